//! MuZero's learned model (Schrittwieser et al., 2020).
//!
//! Representation turns an observation into a hidden state. Dynamics adds to a state what an action
//! changes. Prediction reads from a state the policy's logits, its value, and the reward that led
//! to it.

mod search;
mod support;

use std::ops::Range;

use burn::tensor::Tensor;
use burn::tensor::activation::{log_softmax, relu};
use rand::SeedableRng;
use understudy_common::settings::MuzeroNetwork;
use understudy_common::{Column, Random, RunSpec, Space};
use understudy_kernels::{CrossEntropy, Normalize, VARIANCE_FLOOR, expectations, parallel};

use self::search::{Dynamics, Edge, SearchConfig};
pub use self::search::{Predictions, SearchResult};
pub use self::support::Support;
use self::support::unsquash;
use crate::device::apply;
use crate::layers::convolution::Image;
use crate::{Compute, Mlp, MlpConfig, Module, ModuleConfig, to_vec};

/// With fewer roots than this, a core spends its time calling the networks and not running them.
const MIN_ROOTS_PER_CORE: usize = 32;

/// MuZero's three networks, and the tree search that plans with them.
#[derive(Clone, Debug)]
pub struct MuzeroModel {
    pub representation: Mlp,
    pub dynamics: Mlp,
    pub prediction: Mlp,
    kind: MuzeroNetwork,
    actions: usize,
    two_players: bool,
    heads: [Range<usize>; 3],
    support: Support,
    search: SearchConfig,
}

/// The model as a search steps through it, with the hidden states reached so far.
struct LatentDynamics<'a> {
    model: &'a MuzeroModel,
    /// Each node has a row for its state in each tree.
    states: Vec<Column>,
}

impl MuzeroModel {
    pub(crate) const DYNAMICS: &str = "_dynamics";
    pub(crate) const PREDICTION: &str = "_prediction";

    /// Describes the networks of a run.
    pub fn config(spec: &RunSpec) -> ModuleConfig<Self> {
        let hidden = &spec.settings.network.hidden;
        let settings = &spec.settings.muzero;
        let actions = spec.spaces.action.features();
        let outputs = Self::heads(spec)[2].end;
        // Dynamics and prediction run at every simulation, so they have only the first hidden
        // layer.
        let slim = &hidden[..1];
        let board = Self::board(spec).filter(|_| settings.network == MuzeroNetwork::Convolutional);
        let parts = match board {
            None => {
                let width = settings.state_width;
                [
                    MlpConfig::of_run(spec, 0, hidden, width),
                    MlpConfig::new(width + actions, slim, width),
                    MlpConfig::new(width, slim, outputs),
                ]
            }
            Some(board) => {
                let channels = settings.channels;
                let (representation, [height, width]) =
                    MlpConfig::spatial(board, channels, hidden.len());
                let with_action =
                    Image { shape: [channels + actions, height, width], channels_last: false };
                let (dynamics, _) = MlpConfig::spatial(with_action, channels, 2);
                [representation, dynamics, MlpConfig::new(channels * height * width, slim, outputs)]
            }
        };
        ModuleConfig::new(Self::from_parts(spec, parts.map(|part| part.placeholder())))
    }

    /// Makes a fresh model that predicts a nearly uniform policy, and values and rewards near zero.
    pub fn init(spec: &RunSpec, random: &mut Random, compute: &Compute) -> Self {
        let mut model = Self::config(spec).init(random, compute);
        model.prediction.start_near(|_| 0.0);
        model
    }

    pub(crate) fn from_parts(
        spec: &RunSpec,
        [representation, dynamics, prediction]: [Mlp; 3],
    ) -> Self {
        Self {
            representation,
            dynamics,
            prediction,
            kind: spec.settings.muzero.network,
            actions: spec.spaces.action.features(),
            two_players: spec.spaces.two_players,
            heads: Self::heads(spec),
            support: Support::of(&spec.settings.muzero),
            search: SearchConfig::of(spec),
        }
    }

    /// Says whether the run reads one array of two or three axes, as the convolutional networks
    /// need.
    pub fn can_convolve(spec: &RunSpec) -> bool {
        Self::board(spec).is_some()
    }

    /// Says where a row of predictions has the policy's logits, the value's and the reward's.
    pub fn heads(spec: &RunSpec) -> [Range<usize>; 3] {
        let actions = spec.spaces.action.features();
        let bins = spec.settings.muzero.support_bins;
        [0..actions, actions..actions + bins, actions + bins..actions + 2 * bins]
    }

    /// Returns the hidden states of encoded observations.
    pub fn represent(&self, observations: Tensor<2>) -> Tensor<2> {
        self.first_states(self.representation.forward(observations))
    }

    /// Finishes [`Self::represent`], given the representation network's output.
    pub fn first_states(&self, raw: Tensor<2>) -> Tensor<2> {
        let zeros = Tensor::zeros(raw.dims(), &self.compute().device);
        self.normalize(zeros, raw)
    }

    /// Returns the hidden states that follow from taking one action in each of `states`.
    pub fn advance(
        &self,
        states: Tensor<2>,
        actions: impl ExactSizeIterator<Item = usize>,
    ) -> Tensor<2> {
        let rows = actions.len();
        let width = self.dynamics.config.inputs() - states.dims()[1];
        // In a convolutional state, an action is a whole plane.
        let span = width / self.actions;
        let mut one_hots = vec![0.0; rows * width];
        one_hots
            .chunks_exact_mut(width)
            .zip(actions)
            .for_each(|(row, action)| row[action * span..][..span].fill(1.0));
        let states = if self.two_players { swap_halves(states, span) } else { states };
        let input =
            Tensor::cat(vec![states.clone(), self.compute().tensor(one_hots, [rows, width])], 1);
        self.normalize(states, self.dynamics.forward(input))
    }

    /// Returns logits, laid out as [`Self::heads`] says.
    pub fn predict(&self, states: Tensor<2>) -> Tensor<2> {
        self.prediction.forward(states)
    }

    /// Returns each head's cross-entropy, `[rows, 3]`. A head's targets sum to its weight.
    pub fn cross_entropy(&self, logits: Tensor<2>, targets: Column) -> Tensor<2> {
        let compute = self.compute();
        let heads = self.heads.clone();
        let targets = compute.matrix(targets);
        if let Some(arch) = compute.kernels {
            return apply(CrossEntropy { arch, heads }, targets, logits);
        }
        let each = heads.map(|head| {
            let [logits, targets] =
                [&logits, &targets].map(|all| all.clone().narrow(1, head.start, head.len()));
            -(log_softmax(logits, 1) * targets).sum_dim(1)
        });
        Tensor::cat(each.into(), 1)
    }

    /// Reads logits back from the device, and turns those of values and rewards into numbers.
    pub fn decode(&self, logits: Tensor<2>) -> Predictions {
        let [policy, value, reward] = self.heads.clone();
        let logits = to_vec(logits);
        let width = reward.end;
        let mut means = expectations(&logits, width, &[value, reward], &self.support.positions());
        means.iter_mut().flatten().for_each(|mean| *mean = unsquash(*mean));
        let [values, rewards] = means;
        let policies = logits.chunks_exact(width).flat_map(|row| &row[policy.clone()]);
        Predictions { logits: policies.copied().collect(), values, rewards }
    }

    /// Searches from each of `states`, sharing the roots among the cores. `masks` applies only at
    /// the roots. `noise` is empty, or has a generator for each root's exploration noise.
    pub fn search(
        &self,
        states: Tensor<2>,
        masks: &Column,
        simulations: usize,
        noise: &mut [&mut Random],
    ) -> Vec<SearchResult> {
        let roots = states.dims()[0];
        let roots_per_core = roots.div_ceil(self.compute().cores).max(MIN_ROOTS_PER_CORE);
        let mut noise: Vec<Random> = noise.iter_mut().map(|random| random.fork()).collect();
        if roots_per_core >= roots {
            return self.search_on_one_core(states, masks, simulations, &mut noise);
        }
        let firsts = (0..roots).step_by(roots_per_core).collect();
        let results = parallel::map(firsts, |first: usize| {
            let rows = first..roots.min(first + roots_per_core);
            let masks = masks.select(&Vec::from_iter(rows.clone()));
            let mut noise = noise.get(rows.clone()).unwrap_or_default().to_vec();
            self.search_on_one_core(states.clone().slice([rows]), &masks, simulations, &mut noise)
        });
        results.into_iter().flatten().collect()
    }

    fn search_on_one_core(
        &self,
        states: Tensor<2>,
        masks: &Column,
        simulations: usize,
        noise: &mut [Random],
    ) -> Vec<SearchResult> {
        let roots = self.decode(self.predict(states.clone()));
        let width = states.dims()[1];
        let mut dynamics =
            LatentDynamics { model: self, states: vec![Column::new(width, to_vec(states))] };
        search::search(&self.search, &mut dynamics, roots, masks, simulations, noise)
    }

    fn board(spec: &RunSpec) -> Option<Image> {
        let [(.., Space::Box(array))] = spec.inputs()[..] else { return None };
        Image::of_any_size(&array.shape)
    }

    /// Keeps states to one scale: by layer normalisation and a ReLU or, if convolutional, in [0,
    /// 1].
    fn normalize(&self, old: Tensor<2>, change: Tensor<2>) -> Tensor<2> {
        if self.kind == MuzeroNetwork::Convolutional {
            let sum = old + change;
            let lowest = sum.clone().min_dim(1);
            let range = (sum.clone().max_dim(1) - lowest.clone()).clamp_min(VARIANCE_FLOOR);
            return (sum - lowest) / range;
        }
        if let Some(arch) = self.compute().kernels {
            return apply(Normalize { arch, width: old.dims()[1] }, old, change);
        }
        let sum = old + change;
        let centred = sum.clone() - sum.mean_dim(1);
        relu(centred.clone() / (centred.square().mean_dim(1) + VARIANCE_FLOOR).sqrt())
    }
}

impl Module for MuzeroModel {
    fn parts(&self) -> Vec<(&'static str, &Mlp)> {
        vec![
            ("", &self.representation),
            (Self::DYNAMICS, &self.dynamics),
            (Self::PREDICTION, &self.prediction),
        ]
    }

    fn parts_mut(&mut self) -> Vec<(&'static str, &mut Mlp)> {
        vec![
            ("", &mut self.representation),
            (Self::DYNAMICS, &mut self.dynamics),
            (Self::PREDICTION, &mut self.prediction),
        ]
    }

    /// A search asks at every simulation, so this avoids listing the parts.
    fn compute(&self) -> &Compute {
        self.representation.compute()
    }
}

/// A state is seen from the mover's side and has one half for each player. Swapping the halves
/// hands over the turn, which the dynamics then need not learn.
fn swap_halves(states: Tensor<2>, plane: usize) -> Tensor<2> {
    let width = states.dims()[1];
    let half = width / plane / 2 * plane;
    Tensor::cat(vec![states.clone().narrow(1, half, width - half), states.narrow(1, 0, half)], 1)
}

impl Dynamics for LatentDynamics<'_> {
    fn expand(&mut self, edges: &[Edge]) -> Predictions {
        let model = self.model;
        let width = self.states[0].width();
        let mut parents = Vec::with_capacity(edges.len() * width);
        for (tree, edge) in edges.iter().enumerate() {
            parents.extend_from_slice(self.states[edge.node].row::<f32>(tree));
        }
        let parents = model.compute().tensor(parents, [edges.len(), width]);
        let states = model.advance(parents, edges.iter().map(|edge| edge.action));
        let predictions = model.decode(model.predict(states.clone()));
        self.states.push(Column::new(width, to_vec(states)));
        predictions
    }
}
