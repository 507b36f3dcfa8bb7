//! MuZero's own search: pUCT, with Dirichlet noise at the root.

use rand::RngExt;
use rand_distr::Gamma;
use understudy_common::Random;
use understudy_common::settings::MuzeroSettings;

use super::tree::{Tree, best};

const BOLDNESS: f32 = 1.25;
/// The visits over which boldness grows.
const BASE: f32 = 19_652.0;

pub(super) fn add_noise(tree: &mut Tree, settings: &MuzeroSettings, random: &mut Random) {
    let gamma = Gamma::new(settings.dirichlet_alpha, 1.0).expect("the setting is positive");
    let draws = tree.branches(0).iter().map(|branch| {
        if branch.is_legal() { random.sample(gamma).max(f64::MIN_POSITIVE) } else { 0.0 }
    });
    let draws: Vec<f64> = draws.collect();
    let (total, share) = (draws.iter().sum::<f64>(), settings.dirichlet_share as f32);
    for (branch, draw) in tree.root_branches_mut().iter_mut().zip(draws) {
        branch.prior += share * ((draw / total) as f32 - branch.prior);
    }
}

/// Scales q over its bounds or, without any, over the range seen in this search.
pub(super) fn choose(tree: &Tree, node: usize) -> usize {
    let bound = tree.q_bound;
    let (least, most) = if bound > 0.0 { (-bound, bound) } else { tree.q_range };
    let (least, range) = if most > least { (least, most - least) } else { (0.0, 1.0) };
    let visits = tree.node(node).visits;
    let boldness = visits.sqrt() * (BOLDNESS + ((visits + BASE + 1.0) / BASE).ln());
    best(tree.branches(node), |_, branch| {
        let worth = if branch.visits > 0.0 { (branch.q - least) / range } else { 0.0 };
        worth + boldness * branch.prior / (1.0 + branch.visits)
    })
}

/// The most visited action, and of several the best valued.
pub(super) fn most_visited(tree: &Tree) -> usize {
    let most = tree.branches(0).iter().map(|branch| branch.visits).fold(0.0, f32::max);
    best(
        tree.branches(0),
        |_, branch| if branch.visits == most { branch.q } else { f32::NEG_INFINITY },
    )
}
