//! Gumbel search (Danihelka et al., 2022), which improves on the policy with few simulations.

use understudy_kernels::{exp, larger};

use super::tree::{Branch, Tree, best};

/// A normalised q counts against a logit by `C_SCALE * (C_VISIT + the most visits)`, the paper's σ.
const C_SCALE: f32 = 0.1;
const C_VISIT: f32 = 50.0;

/// The sequential halving of one root's actions.
pub(super) struct SequentialHalving {
    /// Each action has one Gumbel draw.
    noise: Vec<f32>,
    /// Each simulation goes to an action that has had exactly this many visits so far.
    schedule: Vec<f32>,
    /// Each node has the action that its next visit takes.
    choices: Vec<usize>,
}

/// A node's completed q values.
struct CompletedQ {
    /// The paper's v_mix stands in for the q of an unvisited action.
    mixed_value: f32,
    least: f32,
    factor: f32,
}

impl SequentialHalving {
    pub(super) fn new(tree: &Tree, noise: Vec<f32>, considered: usize, simulations: usize) -> Self {
        let mut left =
            tree.branches(0).iter().filter(|branch| branch.is_legal()).count().clamp(1, considered);
        let rounds = (left.next_power_of_two().ilog2() as usize).max(1);
        let fewest = left.min(2);
        let mut schedule = Vec::with_capacity(simulations + left);
        let mut visits = 0.0;
        while schedule.len() < simulations {
            for _ in 0..(simulations / (rounds * left)).max(1) {
                schedule.resize(schedule.len() + left, visits);
                visits += 1.0;
            }
            left = (left / 2).max(fewest);
        }
        let mut halving = Self { noise, schedule, choices: vec![0; simulations + 1] };
        halving.update_choices(tree, &mut []);
        halving
    }

    pub(super) fn choice(&self, node: usize) -> usize {
        self.choices[node]
    }

    /// Chooses anew at the nodes above the newest leaf. On the way down, each choice would have to
    /// wait for the one before. `scratch` has room for a number for each action.
    pub(super) fn update_choices(&mut self, tree: &Tree, scratch: &mut [f32]) {
        for node in tree.newest_path() {
            let branches = tree.branches(node);
            let visits = tree.node(node).visits;
            self.choices[node] = if node == 0 {
                self.schedule.get(visits as usize - 1).map_or(0, |&turn| self.best_with(tree, turn))
            } else if visits == 1.0 {
                best(branches, |_, branch| branch.logit)
            } else {
                let total = CompletedQ::at(tree, node).policy_weights(branches, scratch);
                best(branches, |action, branch| scratch[action] * visits - branch.visits * total)
            };
        }
    }

    /// Returns the action that is left at the end.
    pub(super) fn winner(&self, tree: &Tree) -> usize {
        self.best_with(tree, most_visits(tree.branches(0)))
    }

    fn best_with(&self, tree: &Tree, visits: f32) -> usize {
        let completed = CompletedQ::at(tree, 0);
        best(tree.branches(0), |action, branch| {
            if branch.visits == visits {
                self.noise[action] + completed.logit(branch)
            } else {
                f32::NEG_INFINITY
            }
        })
    }
}

/// Writes the root's improved policy, and returns its value under that policy.
pub(super) fn improve(tree: &Tree, policy: &mut [f32]) -> f32 {
    let completed = CompletedQ::at(tree, 0);
    let branches = tree.branches(0);
    let total = completed.policy_weights(branches, policy);
    policy.iter_mut().for_each(|weight| *weight /= total);
    policy.iter().zip(branches).map(|(probability, branch)| probability * completed.q(branch)).sum()
}

impl CompletedQ {
    #[inline(always)]
    fn at(tree: &Tree, node: usize) -> Self {
        let branches = tree.branches(node);
        let node = tree.node(node);
        let mut weighted = 0.0;
        let mut mass = 0.0;
        for branch in branches {
            let prior =
                if branch.visits > 0.0 { larger(branch.prior, f32::MIN_POSITIVE) } else { 0.0 };
            weighted += prior * branch.q;
            mass += prior;
        }
        let mean = weighted / larger(mass, f32::MIN_POSITIVE);
        let raw = Self {
            mixed_value: (node.predicted + (node.visits - 1.0) * mean) / node.visits,
            least: 0.0,
            factor: 1.0,
        };
        let all = branches.iter().map(|branch| raw.q(branch));
        let least = -all.clone().map(|q| -q).fold(f32::MIN, larger);
        let most = all.fold(f32::MIN, larger);
        // Without a bound, the least difference between two actions counts as much as the greatest.
        let range = if tree.q_bound > 0.0 { tree.q_bound } else { larger(most - least, 1e-8) };
        Self { least, factor: C_SCALE * (C_VISIT + most_visits(branches)) / range, ..raw }
    }

    /// Writes numbers in proportion to the improved policy, and returns their sum.
    #[inline(always)]
    fn policy_weights(&self, branches: &[Branch], weights: &mut [f32]) -> f32 {
        let highest = branches.iter().map(|branch| self.logit(branch)).fold(f32::MIN, larger);
        let mut total = 0.0;
        for (weight, branch) in weights.iter_mut().zip(branches) {
            *weight = if branch.is_legal() { exp(self.logit(branch) - highest) } else { 0.0 };
            total += *weight;
        }
        total
    }

    fn q(&self, branch: &Branch) -> f32 {
        if branch.visits > 0.0 { branch.q } else { self.mixed_value }
    }

    fn logit(&self, branch: &Branch) -> f32 {
        branch.logit + self.factor * (self.q(branch) - self.least)
    }
}

fn most_visits(branches: &[Branch]) -> f32 {
    branches.iter().map(|branch| branch.visits).fold(0.0, larger)
}
