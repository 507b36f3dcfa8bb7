//! Tree search from many roots in step, so that each simulation is one call to the model.

mod gumbel;
mod puct;
#[cfg(test)]
mod tests;
mod tree;

use burn::tensor::Tensor;
use rand::{RngExt, SeedableRng};
use rand_distr::Gumbel;
use understudy_common::settings::SearchKind;
use understudy_common::{Column, Random, RunSpec};

use self::gumbel::Halving;
use self::tree::Tree;
use crate::kernels::Offer;
use crate::world::Imagination;
use crate::{World, to_vec};

/// For a core. With fewer, its time goes to calling the networks and not to running them.
const FEWEST_ROOTS: usize = 32;

/// What a search found at one root.
pub struct Found {
    /// The best action. With noise, Gumbel search's is a draw from `policy`.
    pub action: usize,
    /// What to train on: the shares of the visits or, for Gumbel search, the improved policy.
    pub policy: Vec<f32>,
    pub visits: Vec<f32>,
    /// From the mover's side, as is `predicted`, the network's own value.
    pub value: f32,
    pub predicted: f32,
}

/// For each tree.
pub struct Predictions {
    /// A row of the policy's.
    pub(crate) logits: Vec<f32>,
    pub values: Vec<f32>,
    pub(crate) rewards: Vec<f32>,
}

/// Nodes are numbered by the simulation that made them, and the root is 0.
#[derive(Clone, Copy, Default)]
pub(crate) struct Edge {
    pub(crate) node: usize,
    pub(crate) action: usize,
}

pub(crate) trait Model {
    /// Makes each tree's next node, at the end of its edge.
    fn expand(&mut self, edges: &[Edge]) -> Predictions;
}

impl World<'_> {
    /// From each of `states`. Only the roots know their `masks`. Given a source of randomness for
    /// each, the roots get noise.
    pub fn search(
        self,
        states: Tensor<2>,
        masks: &Column,
        simulations: usize,
        noise: &mut [&mut Random],
    ) -> Vec<Found> {
        let roots = states.dims()[0];
        let share = roots.div_ceil(self.networks.compute().cores).max(FEWEST_ROOTS);
        let mut noise: Vec<Random> = noise.iter_mut().map(|random| random.fork()).collect();
        if share >= roots {
            return self.search_alone(states, masks, simulations, &mut noise);
        }
        let offer = |first: usize| {
            let rows = first..roots.min(first + share);
            let (spec, networks) = (self.spec.clone(), self.networks.clone());
            let masks = masks.select(&Vec::from_iter(rows.clone()));
            let mut noise = noise.get(rows.clone()).unwrap_or_default().to_vec();
            let states = states.clone().slice([rows]);
            Offer::new(move || {
                let world = World { spec: &spec, networks: &networks };
                world.search_alone(states, &masks, simulations, &mut noise)
            })
        };
        let offers = (0..roots).step_by(share).map(offer).collect();
        Offer::finish_all(offers).into_iter().flatten().collect()
    }

    fn search_alone(
        self,
        states: Tensor<2>,
        masks: &Column,
        simulations: usize,
        noise: &mut [Random],
    ) -> Vec<Found> {
        let (roots, width) = (self.decode(self.predict(states.clone())), states.dims()[1]);
        let mut model =
            Imagination { world: self, states: vec![Column::new(width, to_vec(states))] };
        search(self.spec, &mut model, (roots, masks), simulations, noise)
    }
}

fn search(
    spec: &RunSpec,
    model: &mut impl Model,
    (mut roots, masks): (Predictions, &Column),
    simulations: usize,
    noise: &mut [Random],
) -> Vec<Found> {
    let (settings, actions) = (&spec.settings.muzero, spec.spaces.action.features());
    if !masks.is_absent() {
        let illegal =
            roots.logits.iter_mut().zip(masks.values::<u8>()).filter(|(_, flag)| **flag == 0);
        illegal.for_each(|(logit, _)| *logit = f32::NEG_INFINITY);
    }
    let carry =
        spec.settings.learner.discount as f32 * if spec.spaces.two_players { -1.0 } else { 1.0 };
    let plant = |(root, logits): (usize, &[f32])| {
        let (mut tree, mut random) =
            (Tree::new(logits, roots.values[root], carry, simulations), noise.get_mut(root));
        tree.q_bound = settings.q_bound as f32;
        if settings.search == SearchKind::Puct {
            random.into_iter().for_each(|random| puct::add_noise(&mut tree, settings, random));
            return (tree, None);
        }
        let standard = Gumbel::new(0f32, 1.0).expect("the scale is positive");
        let draws = (0..actions)
            .map(|_| random.as_mut().map_or(0.0, |random| random.sample(standard).min(f32::MAX)));
        let halving =
            Halving::new(&tree, draws.collect(), settings.considered_actions, simulations);
        (tree, Some(halving))
    };
    let mut trees: Vec<_> = roots.logits.chunks_exact(actions).enumerate().map(plant).collect();

    let (mut edges, mut scratch) = (Vec::with_capacity(trees.len()), vec![0.0; actions]);
    for _ in 0..simulations {
        edges.clear();
        edges.extend(trees.iter().map(|(tree, halving)| {
            tree.descend(|node| match halving {
                Some(halving) => halving.choice(node),
                None => puct::choose(tree, node),
            })
        }));
        let Predictions { logits, values, rewards } = model.expand(&edges);
        for (root, ((tree, halving), logits)) in
            trees.iter_mut().zip(logits.chunks_exact(actions)).enumerate()
        {
            tree.expand(edges[root], logits, values[root], rewards[root]);
            halving.iter_mut().for_each(|halving| halving.revise(tree, &mut scratch));
        }
    }
    trees.iter().map(|(tree, halving)| harvest(tree, halving.as_ref())).collect()
}

fn harvest(tree: &Tree, halving: Option<&Halving>) -> Found {
    let (root, visits) =
        (tree.node(0), Vec::from_iter(tree.branches(0).iter().map(|branch| branch.visits)));
    let mut policy: Vec<f32> = visits.iter().map(|visits| visits / (root.visits - 1.0)).collect();
    let (action, value) = match halving {
        // Halving visits bad actions as often as good ones, so the mean would undervalue the root.
        Some(halving) => (halving.winner(tree), gumbel::improve(tree, &mut policy)),
        None => (puct::most_visited(tree), root.value),
    };
    Found { action, policy, visits, value, predicted: root.predicted }
}
