//! MuZero's own search: pUCT, with Dirichlet noise at the root.

use rand::RngExt;
use rand_distr::Gamma;
use understudy_common::Random;

use super::SearchConfig;

use super::tree::{Tree, best};

/// The paper's c1 weighs the prior against the value.
const C1: f32 = 1.25;
/// The paper's c2 is the number of visits over which that weight grows.
const C2: f32 = 19_652.0;

/// Mixes Dirichlet noise into the priors of the root's legal actions.
pub(super) fn add_noise(tree: &mut Tree, config: &SearchConfig, random: &mut Random) {
    let gamma = Gamma::new(config.dirichlet_alpha, 1.0).expect("the setting is positive");
    let draws = tree.branches(0).iter().map(|branch| {
        if branch.is_legal() { random.sample(gamma).max(f64::MIN_POSITIVE) } else { 0.0 }
    });
    let draws: Vec<f64> = draws.collect();
    let total: f64 = draws.iter().sum();
    for (branch, draw) in tree.root_branches_mut().iter_mut().zip(draws) {
        branch.prior += config.dirichlet_share * ((draw / total) as f32 - branch.prior);
    }
}

/// Picks the action with the highest pUCT score. Each q is normalised over its bounds or, without
/// any, over the range seen in this search.
pub(super) fn choose(tree: &Tree, node: usize) -> usize {
    let bound = tree.q_bound;
    let (least, most) = if bound > 0.0 { (-bound, bound) } else { tree.q_range };
    let (least, range) = if most > least { (least, most - least) } else { (0.0, 1.0) };
    let visits = tree.node(node).visits;
    let exploration = visits.sqrt() * (C1 + ((visits + C2 + 1.0) / C2).ln());
    best(tree.branches(node), |_, branch| {
        let normalized_q = if branch.visits > 0.0 { (branch.q - least) / range } else { 0.0 };
        normalized_q + exploration * branch.prior / (1.0 + branch.visits)
    })
}

/// Returns the root's most visited action. The higher q breaks a tie.
pub(super) fn most_visited(tree: &Tree) -> usize {
    let most = tree.branches(0).iter().map(|branch| branch.visits).fold(0.0, f32::max);
    best(
        tree.branches(0),
        |_, branch| if branch.visits == most { branch.q } else { f32::NEG_INFINITY },
    )
}
