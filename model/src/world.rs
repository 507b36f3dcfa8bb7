//! MuZero's learned model (Schrittwieser et al., 2020).
//!
//! Representation, the main network, turns an observation into a state. Dynamics adds what an action
//! changes. Prediction reads from a state the policy's logits, its value, and the reward that led to it.

use std::ops::Range;

use burn::tensor::Tensor;
use burn::tensor::activation::{log_softmax, relu};
use understudy_common::settings::MuzeroNetwork;
use understudy_common::{Column, RunSpec, Space};

use crate::convolution::Image;
use crate::kernels::{self, CrossEntropy, Normalize, VARIANCE_FLOOR};
use crate::search::{Edge, Model, Predictions};
use crate::support::unsquash;
use crate::{Blueprint, MlpConfig, Networks, Support, to_vec};

const DYNAMICS: &str = "_dynamics";
pub(crate) const PREDICTION: &str = "_prediction";

#[derive(Clone, Copy)]
pub struct World<'a> {
    pub spec: &'a RunSpec,
    pub networks: &'a Networks,
}

/// The world as a search walks it.
pub(crate) struct Imagination<'a> {
    pub(crate) world: World<'a>,
    /// For each node, its state in each tree.
    pub(crate) states: Vec<Column>,
}

impl World<'_> {
    pub(crate) fn blueprint(spec: &RunSpec) -> Blueprint {
        let (hidden, settings) = (&spec.settings.network.hidden, &spec.settings.muzero);
        let (actions, outputs) = (spec.spaces.action.features(), Self::heads(spec)[2].end);
        // Search runs the other two at every simulation, so they have only the first hidden layer.
        let slim = &hidden[..1];
        let Some(board) =
            Self::board(spec).filter(|_| settings.network == MuzeroNetwork::Convolutional)
        else {
            let width = settings.state_width;
            return Blueprint::new(MlpConfig::of_run(spec, 0, hidden, width))
                .with(DYNAMICS, MlpConfig::new(width + actions, slim, width))
                .with(PREDICTION, MlpConfig::new(width, slim, outputs));
        };
        let channels = settings.channels;
        let (representation, [height, width]) = MlpConfig::spatial(board, channels, hidden.len());
        let with_action =
            Image { shape: [channels + actions, height, width], channels_last: false };
        Blueprint::new(representation)
            .with(DYNAMICS, MlpConfig::spatial(with_action, channels, 2).0)
            .with(PREDICTION, MlpConfig::new(channels * height * width, slim, outputs))
    }

    /// Whether the run reads one array of two or three axes, as the convolutional networks need.
    pub fn can_convolve(spec: &RunSpec) -> bool {
        Self::board(spec).is_some()
    }

    /// Where a row of predictions has the policy's logits, the value's and the reward's.
    pub fn heads(spec: &RunSpec) -> [Range<usize>; 3] {
        let (actions, bins) = (spec.spaces.action.features(), spec.settings.muzero.support_bins);
        [0..actions, actions..actions + bins, actions + bins..actions + 2 * bins]
    }

    /// The states of encoded observations.
    pub fn represent(self, observations: Tensor<2>) -> Tensor<2> {
        self.first_states(self.networks.main().forward(observations))
    }

    /// The same, from what the main network made of them.
    pub fn first_states(self, raw: Tensor<2>) -> Tensor<2> {
        let zeros = Tensor::zeros(raw.dims(), &self.networks.compute().device);
        self.settle(zeros, raw)
    }

    /// The states after an action each.
    pub fn advance(
        self,
        states: Tensor<2>,
        actions: impl ExactSizeIterator<Item = usize>,
    ) -> Tensor<2> {
        let (dynamics, rows) = (&self.networks[DYNAMICS], actions.len());
        let width = dynamics.config.inputs() - states.dims()[1];
        // In a convolutional state, an action is a whole plane.
        let (span, mut marks) =
            (width / self.spec.spaces.action.features(), vec![0.0; rows * width]);
        marks
            .chunks_exact_mut(width)
            .zip(actions)
            .for_each(|(row, action)| row[action * span..][..span].fill(1.0));
        let states = if self.spec.spaces.two_players { swap_halves(states, span) } else { states };
        let input =
            Tensor::cat(vec![states.clone(), dynamics.compute().tensor(marks, [rows, width])], 1);
        self.settle(states, dynamics.forward(input))
    }

    /// Logits, laid out as [`Self::heads`] says.
    pub fn predict(self, states: Tensor<2>) -> Tensor<2> {
        self.networks[PREDICTION].forward(states)
    }

    /// Of each head, `[rows, 3]`. A head's targets sum to its weight.
    pub fn cross_entropy(self, logits: Tensor<2>, targets: Column) -> Tensor<2> {
        let (compute, heads) = (self.networks.compute(), Self::heads(self.spec));
        let targets = compute.matrix(targets);
        if let Some(arch) = compute.kernels {
            return kernels::apply(CrossEntropy { arch, heads }, targets, logits);
        }
        let each = heads.map(|head| {
            let [logits, targets] =
                [&logits, &targets].map(|all| all.clone().narrow(1, head.start, head.len()));
            -(log_softmax(logits, 1) * targets).sum_dim(1)
        });
        Tensor::cat(each.into(), 1)
    }

    /// Reads logits back as numbers.
    pub fn decode(self, logits: Tensor<2>) -> Predictions {
        let (support, [policy, value, reward]) =
            (Support::of(&self.spec.settings.muzero), Self::heads(self.spec));
        let (logits, width) = (to_vec(logits), reward.end);
        let mut means =
            kernels::expectations(&logits, width, &[value, reward], &support.positions());
        means.iter_mut().flatten().for_each(|mean| *mean = unsquash(*mean));
        let ([values, rewards], policies) =
            (means, logits.chunks_exact(width).flat_map(|row| &row[policy.clone()]));
        Predictions { logits: policies.copied().collect(), values, rewards }
    }

    fn board(spec: &RunSpec) -> Option<Image> {
        let [(.., Space::Box(array))] = spec.inputs()[..] else { return None };
        Image::of_any_size(&array.shape)
    }

    /// Keeps states to one scale: by layer normalisation and a ReLU or, if convolutional, in [0, 1].
    fn settle(self, old: Tensor<2>, change: Tensor<2>) -> Tensor<2> {
        if self.spec.settings.muzero.network == MuzeroNetwork::Convolutional {
            let sum = old + change;
            let lowest = sum.clone().min_dim(1);
            let range = (sum.clone().max_dim(1) - lowest.clone()).clamp_min(VARIANCE_FLOOR);
            return (sum - lowest) / range;
        }
        if let Some(arch) = self.networks.compute().kernels {
            return kernels::apply(Normalize { arch, width: old.dims()[1] }, old, change);
        }
        let sum = old + change;
        let centred = sum.clone() - sum.mean_dim(1);
        relu(centred.clone() / (centred.square().mean_dim(1) + VARIANCE_FLOOR).sqrt())
    }
}

/// A state is from the mover's side. With one half for each player, handing over the turn need not be learned.
fn swap_halves(states: Tensor<2>, plane: usize) -> Tensor<2> {
    let (width, half) = (states.dims()[1], states.dims()[1] / plane / 2 * plane);
    Tensor::cat(vec![states.clone().narrow(1, half, width - half), states.narrow(1, 0, half)], 1)
}

impl Model for Imagination<'_> {
    fn expand(&mut self, edges: &[Edge]) -> Predictions {
        let (world, width) = (self.world, self.states[0].width());
        let mut parents = Vec::with_capacity(edges.len() * width);
        for (tree, edge) in edges.iter().enumerate() {
            parents.extend_from_slice(self.states[edge.node].row::<f32>(tree));
        }
        let parents = world.networks.compute().tensor(parents, [edges.len(), width]);
        let states = world.advance(parents, edges.iter().map(|edge| edge.action));
        let predictions = world.decode(world.predict(states.clone()));
        self.states.push(Column::new(width, to_vec(states)));
        predictions
    }
}
