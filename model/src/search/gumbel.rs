//! Gumbel search (Danihelka et al., 2022), which improves on the policy with few simulations.

use super::tree::{Branch, Tree, best};

/// How much a rescaled q counts against a logit: `SCALE * (HEAD_START + the most visits)`.
const SCALE: f32 = 0.1;
const HEAD_START: f32 = 50.0;

/// The sequential halving of one root's actions.
pub(super) struct Halving {
    /// For each action.
    noise: Vec<f32>,
    /// For each simulation, the visits that an action must have so far to get it.
    turns: Vec<f32>,
}

/// A node's completed q values.
struct Completed {
    /// That of an unvisited action.
    guess: f32,
    least: f32,
    factor: f32,
}

impl Halving {
    pub(super) fn new(tree: &Tree, noise: Vec<f32>, considered: usize, simulations: usize) -> Self {
        let mut left =
            tree.branches(0).iter().filter(|branch| branch.is_legal()).count().clamp(1, considered);
        let (rounds, fewest) = ((left.next_power_of_two().ilog2() as usize).max(1), left.min(2));
        let (mut turns, mut visits) = (Vec::with_capacity(simulations + left), 0.0);
        while turns.len() < simulations {
            for _ in 0..(simulations / (rounds * left)).max(1) {
                turns.resize(turns.len() + left, visits);
                visits += 1.0;
            }
            left = (left / 2).max(fewest);
        }
        Self { noise, turns }
    }

    /// `scratch` has room for a number for each action.
    pub(super) fn choose(&self, tree: &Tree, node: usize, scratch: &mut [f32]) -> usize {
        let visits = tree.node(node).visits;
        if node == 0 {
            return self.best_with(tree, self.turns[visits as usize - 1]);
        }
        improve(tree, node, scratch);
        best(tree.branches(node), |action, branch| scratch[action] - branch.visits / visits)
    }

    /// The action that is left at the end.
    pub(super) fn winner(&self, tree: &Tree) -> usize {
        self.best_with(tree, most_visits(tree.branches(0)))
    }

    fn best_with(&self, tree: &Tree, visits: f32) -> usize {
        let completed = Completed::at(tree, 0);
        best(tree.branches(0), |action, branch| {
            if branch.visits == visits {
                self.noise[action] + completed.logit(branch)
            } else {
                f32::NEG_INFINITY
            }
        })
    }
}

/// Writes a node's improved policy, and returns its value under that policy.
pub(super) fn improve(tree: &Tree, node: usize, policy: &mut [f32]) -> f32 {
    let (completed, branches) = (Completed::at(tree, node), tree.branches(node));
    policy.iter_mut().zip(branches).for_each(|(logit, branch)| *logit = completed.logit(branch));
    let highest = policy.iter().copied().fold(f32::MIN, f32::max);
    policy.iter_mut().for_each(|logit| *logit = (*logit - highest).exp());
    let total: f32 = policy.iter().sum();
    policy.iter_mut().for_each(|odds| *odds /= total);
    policy.iter().zip(branches).map(|(chance, branch)| chance * completed.q(branch)).sum()
}

impl Completed {
    fn at(tree: &Tree, node: usize) -> Self {
        let (branches, node) = (tree.branches(node), tree.node(node));
        let visited = branches.iter().filter(|branch| branch.visits > 0.0);
        let (weighted, mass) = visited.fold((0.0, 0.0), |(weighted, mass), branch| {
            let prior = branch.prior.max(f32::MIN_POSITIVE);
            (weighted + prior * branch.q, mass + prior)
        });
        let mean = if mass > 0.0 { weighted / mass } else { 0.0 };
        let raw = Self {
            guess: (node.predicted + (node.visits - 1.0) * mean) / node.visits,
            least: 0.0,
            factor: 1.0,
        };
        let all = branches.iter().map(|branch| raw.q(branch));
        let (least, most) =
            all.fold((f32::MAX, f32::MIN), |(least, most), q| (least.min(q), most.max(q)));
        // Without a bound, the least difference between two actions counts as much as the greatest.
        let range = if tree.q_bound > 0.0 { tree.q_bound } else { (most - least).max(1e-8) };
        Self { least, factor: SCALE * (HEAD_START + most_visits(branches)) / range, ..raw }
    }

    fn q(&self, branch: &Branch) -> f32 {
        if branch.visits > 0.0 { branch.q } else { self.guess }
    }

    fn logit(&self, branch: &Branch) -> f32 {
        branch.logit + self.factor * (self.q(branch) - self.least)
    }
}

fn most_visits(branches: &[Branch]) -> f32 {
    branches.iter().map(|branch| branch.visits).fold(0.0, f32::max)
}
