//! Tree search from many roots in step, so that each simulation is one call to the model.

mod gumbel;
mod puct;
#[cfg(test)]
mod tests;
mod tree;

use rand::RngExt;
use rand_distr::Gumbel;
use understudy_common::settings::SearchKind;
use understudy_common::{Column, Random, RunSpec};

use self::gumbel::SequentialHalving;
use self::tree::Tree;

/// The settings of a run that a search reads.
#[derive(Clone, Copy, Debug)]
pub(super) struct SearchConfig {
    kind: SearchKind,
    actions: usize,
    /// The discount is negated when two players alternate, as one's gain is the other's loss.
    discount: f32,
    q_bound: f32,
    considered_actions: usize,
    dirichlet_alpha: f64,
    dirichlet_share: f32,
}

/// What a search found at one root.
pub struct SearchResult {
    /// This is the best action. With noise, Gumbel search's is a draw from `policy`.
    pub action: usize,
    /// The policy target is the visit distribution or, for Gumbel search, the improved policy.
    pub policy: Vec<f32>,
    pub visits: Vec<f32>,
    /// The search's value of the root is from the mover's side.
    pub value: f32,
    /// This is the network's own value of the root, also from the mover's side.
    pub predicted: f32,
}

/// What the model predicts for one node of each tree.
pub struct Predictions {
    /// Each tree has a row of policy logits.
    pub(crate) logits: Vec<f32>,
    pub values: Vec<f32>,
    pub(crate) rewards: Vec<f32>,
}

/// An action taken at a node. Nodes are numbered by the simulation that made them, and the root is
/// 0.
#[derive(Clone, Copy, Default)]
pub(crate) struct Edge {
    pub(crate) node: usize,
    pub(crate) action: usize,
}

/// All that a search needs of a model, so that tests can search with a game's true rules.
pub(super) trait Dynamics {
    /// Makes each tree's next node, at the end of its edge.
    fn expand(&mut self, edges: &[Edge]) -> Predictions;
}

impl SearchConfig {
    pub(super) fn of(spec: &RunSpec) -> Self {
        let settings = &spec.settings.muzero;
        let sign = if spec.spaces.two_players { -1.0 } else { 1.0 };
        Self {
            kind: settings.search,
            actions: spec.spaces.action.features(),
            discount: spec.settings.learner.discount as f32 * sign,
            q_bound: settings.q_bound as f32,
            considered_actions: settings.considered_actions,
            dirichlet_alpha: settings.dirichlet_alpha,
            dirichlet_share: settings.dirichlet_share as f32,
        }
    }
}

/// Grows a tree from each of `roots`, by one node for each simulation.
pub(super) fn search(
    config: &SearchConfig,
    model: &mut impl Dynamics,
    mut roots: Predictions,
    masks: &Column,
    simulations: usize,
    noise: &mut [Random],
) -> Vec<SearchResult> {
    let actions = config.actions;
    if !masks.is_absent() {
        let illegal =
            roots.logits.iter_mut().zip(masks.values::<u8>()).filter(|(_, flag)| **flag == 0);
        illegal.for_each(|(logit, _)| *logit = f32::NEG_INFINITY);
    }
    let new_tree = |(root, logits): (usize, &[f32])| {
        let mut tree = Tree::new(logits, roots.values[root], config.discount, simulations);
        tree.q_bound = config.q_bound;
        let mut random = noise.get_mut(root);
        if config.kind == SearchKind::Puct {
            if let Some(random) = random {
                puct::add_noise(&mut tree, config, random);
            }
            return (tree, None);
        }
        let standard = Gumbel::new(0f32, 1.0).expect("the scale is positive");
        let draws = (0..actions)
            .map(|_| random.as_mut().map_or(0.0, |random| random.sample(standard).min(f32::MAX)));
        let halving =
            SequentialHalving::new(&tree, draws.collect(), config.considered_actions, simulations);
        (tree, Some(halving))
    };
    let mut trees: Vec<_> = roots.logits.chunks_exact(actions).enumerate().map(new_tree).collect();

    let mut edges = Vec::with_capacity(trees.len());
    let mut scratch = vec![0.0; actions];
    for _ in 0..simulations {
        edges.clear();
        edges.extend(trees.iter().map(|(tree, halving)| {
            tree.select(|node| match halving {
                Some(halving) => halving.choice(node),
                None => puct::choose(tree, node),
            })
        }));
        let Predictions { logits, values, rewards } = model.expand(&edges);
        for (root, ((tree, halving), logits)) in
            trees.iter_mut().zip(logits.chunks_exact(actions)).enumerate()
        {
            tree.expand(edges[root], logits, values[root], rewards[root]);
            halving.iter_mut().for_each(|halving| halving.update_choices(tree, &mut scratch));
        }
    }
    trees.iter().map(|(tree, halving)| summarize(tree, halving.as_ref())).collect()
}

fn summarize(tree: &Tree, halving: Option<&SequentialHalving>) -> SearchResult {
    let root = tree.node(0);
    let visits: Vec<f32> = tree.branches(0).iter().map(|branch| branch.visits).collect();
    let mut policy: Vec<f32> = visits.iter().map(|visits| visits / (root.visits - 1.0)).collect();
    let (action, value) = match halving {
        // Halving visits bad actions as often as good ones, so the mean would undervalue the root.
        Some(halving) => (halving.winner(tree), gumbel::improve(tree, &mut policy)),
        None => (puct::most_visited(tree), root.value),
    };
    SearchResult { action, policy, visits, value, predicted: root.predicted }
}
