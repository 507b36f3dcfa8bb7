//! The network that chooses actions, for every algorithm.
//!
//! At its simplest it is one ReLU network from observations to outputs. With a memory or a unit list,
//! that main network is only the last layer, behind these parts:
//!
//! ```text
//! screen, scalars ── senses ──┐
//! units ── attention ── sum ──┼── body ──┬──────────┬── main ── function, x, y
//! previous function ──────────┘          └── LSTM ──┘    └───── pointer over the units
//! ```

#![allow(deprecated)]

mod distribution;
#[cfg(test)]
pub(crate) mod tests;

use burn::tensor::Tensor;
use burn::tensor::activation::relu;
use understudy_common::settings::NetworkSettings;
use understudy_common::{Algorithm, Argument, Column, Random, RunSpec, Space};

pub(crate) use self::distribution::Heads;
pub use self::distribution::{Distribution, Head};
use crate::layers::convolution::ImageKind;
use crate::layers::lstm;
use crate::layers::units::Units;
use crate::{Blueprint, Compute, Encoder, MlpConfig, Module, MuzeroModel, Networks, to_vec};

/// The suffixes of its parts.
pub(crate) const SENSES: &str = "_senses";
pub(crate) const UNITS: &str = "_units";
pub(crate) const QUERIES: &str = "_queries";
pub(crate) const PAIRS: &str = "_keys_values";
pub(crate) const BODY: &str = "_body";
pub(crate) const LSTM: &str = "_lstm";
pub(crate) const POINTER_KEYS: &str = "_pointer_keys";
pub(crate) const POINTER: &str = "_pointer";
/// Keeps the sum of a few dozen units near the size of the body's other inputs.
pub(crate) const UNIT_SUM_SCALE: f32 = 0.25;

#[derive(Clone, Copy)]
pub struct PolicyNetwork<'a> {
    pub spec: &'a RunSpec,
    pub networks: &'a Networks,
}

/// The observations of some sequences, in order of time. At each time the longest come first.
pub struct Inputs {
    /// Absent if the observation is nothing but units.
    surroundings: Option<Tensor<2>>,
    units: Option<Units>,
    masks: Column,
    /// Each sequence's LSTM output and cell before its first observation.
    state: Option<Tensor<2>>,
    /// One-hot, for each observation.
    previous_functions: Option<Tensor<2>>,
    /// The number of observations at each time.
    counts: Vec<usize>,
}

/// A row for each observation.
pub struct Output {
    /// The values or logits of discrete actions, or the means and then the deviations of continuous ones.
    pub scores: Tensor<2>,
    /// What the main network read.
    pub features: Tensor<2>,
    /// `[rows, slots, functions that take a unit]`
    unit_scores: Option<Tensor<3>>,
    state: Option<Tensor<2>>,
}

impl PolicyNetwork<'_> {
    /// All algorithms but MuZero share it, so one can start from another's.
    pub fn blueprint(spec: &RunSpec) -> Blueprint {
        let NetworkSettings { ref hidden, ref filters, lstm_width, unit_width, .. } =
            spec.settings.network;
        if spec.algo == Algorithm::Muzero {
            return Blueprint::new(MuzeroModel::config(spec).shapes().parameters());
        }
        let heads = Heads::of(spec);
        let (&width, inner) = hidden.split_last().expect("there is a hidden layer");
        if spec.memory_width() == 0 {
            return Blueprint::of(MlpConfig::of_run(spec, 0, hidden, heads.width));
        }
        let mut blueprint = Blueprint::of(MlpConfig::new(width + lstm_width, &[], heads.width));
        if lstm_width > 0 {
            blueprint = blueprint.with(LSTM, lstm::gates_network(width, lstm_width));
        }
        let Some(list) = spec.spaces.unit_list() else {
            return blueprint.with(BODY, MlpConfig::of_run(spec, 0, inner, width));
        };
        let parts = spec.inputs().into_iter().filter(|(column, ..)| !list.holds(*column));
        let parts: Vec<_> = parts.map(|(.., part)| part).collect();
        let mut joined = unit_width + spec.spaces.functions.len();
        if !parts.is_empty() {
            blueprint = blueprint.with(
                SENSES,
                MlpConfig::observing(&parts, 0, (filters, ImageKind::Picture), &[], hidden[0]),
            );
            joined += hidden[0];
        }
        let pointers = heads.owners(Argument::Unit).len();
        if pointers > 0 {
            blueprint = blueprint
                .with(POINTER_KEYS, MlpConfig::new(unit_width, &[], unit_width))
                .with(POINTER, MlpConfig::new(unit_width, &[], pointers));
        }
        blueprint
            .with(UNITS, MlpConfig::new(list.width, &[unit_width], unit_width))
            .with(QUERIES, MlpConfig::new(unit_width, &[], unit_width))
            .with(PAIRS, MlpConfig::new(unit_width, &[], 2 * unit_width))
            .with(BODY, MlpConfig::new(joined, inner, width))
    }

    /// A policy that explores by its own distribution starts out nearly uniform.
    pub fn init(spec: &RunSpec, random: &mut Random, compute: &Compute) -> Networks {
        /// Gives a deviation of 0.84 before the tanh.
        const WIDE: f32 = 0.4;
        if spec.algo == Algorithm::Muzero {
            return MuzeroModel::init(spec, random, compute).parameters();
        }
        let mut networks = Self::blueprint(spec).init(random, compute);
        if spec.algo == Algorithm::Vtrace {
            let action = &spec.spaces.action;
            let is_deviation =
                |output| matches!(action, Space::Box(_)) && output >= action.features();
            networks.0[0].1.start_near(|output| if is_deviation(output) { WIDE } else { 0.0 });
        }
        networks
    }

    /// A network that values [`Output::features`]. Without a body to share, it has layers of its own.
    pub fn value_network(spec: &RunSpec) -> MlpConfig {
        match spec.memory_width() {
            0 => MlpConfig::of_run(spec, 0, &spec.settings.network.hidden, 1),
            _ => MlpConfig::new(Self::blueprint(spec).shapes().main().config.inputs(), &[], 1),
        }
    }

    pub fn forward(self, inputs: &Inputs) -> Output {
        let (networks, settings) = (self.networks, &self.spec.settings.network);
        let (mut features, mut embeddings) = (Vec::from_iter(inputs.surroundings.clone()), None);
        if let Some(units) = &inputs.units {
            let alone = networks[UNITS].forward(units.vectors.clone());
            let [queries, pairs] =
                [QUERIES, PAIRS].map(|part| networks[part].forward(alone.clone()));
            let together = alone + units.attend(queries, pairs, settings.attention_heads);
            features =
                features.into_iter().map(|seen| relu(networks[SENSES].forward(seen))).collect();
            features.push(units.sum(together.clone()) * UNIT_SUM_SCALE);
            features.extend(inputs.previous_functions.clone());
            embeddings = Some(together);
        }
        let mut features =
            if features.len() == 1 { features.remove(0) } else { Tensor::cat(features, 1) };
        if let Some(body) = networks.part(BODY) {
            features = relu(body.forward(features));
        }
        let state = inputs.state.clone().map(|state| {
            let [outputs, state] =
                lstm::unroll(&networks[LSTM], features.clone(), state, &inputs.counts);
            features = Tensor::cat(vec![features.clone(), outputs], 1);
            state
        });
        let scores = networks.main().forward(features.clone());
        let pointing = inputs.units.as_ref().zip(embeddings).zip(networks.part(POINTER));
        let unit_scores = pointing.map(|((units, embeddings), pointer)| {
            let queries = scores.clone().slice([0..scores.dims()[0], Heads::of(self.spec).query()]);
            units.in_slots(
                pointer.forward(units.point(queries, networks[POINTER_KEYS].forward(embeddings))),
            )
        });
        Output { scores, features, unit_scores, state }
    }
}

impl Blueprint {
    fn of(main: MlpConfig) -> Self {
        Self::new(main.placeholder().into())
    }

    fn with(self, suffix: &'static str, part: MlpConfig) -> Self {
        Self::new(self.shapes().clone().with(suffix, part.placeholder()))
    }
}

impl Inputs {
    /// One observation each, after the `memories` that [`Output::memories`] gave, or zeros.
    pub fn step(
        spec: &RunSpec,
        encoder: &Encoder,
        seen: (&[Column], &Column),
        memories: &Column,
        compute: &Compute,
    ) -> Self {
        let rows: Vec<usize> = (0..seen.0.iter().map(Column::rows).max().unwrap_or(0)).collect();
        Self::new(spec, encoder, seen, (&rows, vec![rows.len()]), (memories, &[]), compute)
    }

    /// `memories` has a row for each sequence, and `called` the previous function for each later row.
    pub(crate) fn new(
        spec: &RunSpec,
        encoder: &Encoder,
        (observations, masks): (&[Column], &Column),
        (rows, counts): (&[usize], Vec<usize>),
        (memories, called): (&Column, &[usize]),
        compute: &Compute,
    ) -> Self {
        let (split, functions) =
            (2 * spec.settings.network.lstm_width, spec.spaces.functions.len());
        let (mut state, mut previous) = (Vec::new(), Vec::new());
        for sequence in 0..memories.rows() {
            let (lstm, function) = memories.row::<f32>(sequence).split_at(split);
            state.extend_from_slice(lstm);
            previous.extend_from_slice(function);
        }
        previous.extend(called.iter().flat_map(|&called| one_hot(called, functions)));
        let present = |rows: Column| (!rows.is_absent()).then(|| compute.matrix(rows));
        Self {
            surroundings: present(encoder.surroundings(observations, rows)),
            units: encoder.units.map(|list| Units::new(list, observations, rows, encoder, compute)),
            masks: masks.select(rows),
            state: present(Column::new(split, state)),
            previous_functions: present(Column::new(functions, previous)),
            counts,
        }
    }

    pub fn masks(&self) -> &Column {
        &self.masks
    }
}

impl Output {
    /// What each row of [`Inputs::step`] remembers once it has taken these actions.
    pub fn memories(&self, spec: &RunSpec, actions: &[Column]) -> Column {
        let (split, functions) =
            (2 * spec.settings.network.lstm_width, spec.spaces.functions.len());
        let (state, mut memories) =
            (self.state.clone().map(to_vec).unwrap_or_default(), Vec::new());
        for row in 0..actions[0].rows() {
            memories.extend_from_slice(&state[row * split..][..split]);
            if functions > 0 {
                memories.extend(one_hot(actions[0].values::<i32>()[row] as usize, functions));
            }
        }
        Column::new(split + functions, memories)
    }
}

fn one_hot(hot: usize, width: usize) -> impl Iterator<Item = f32> {
    (0..width).map(move |place| f32::from(place == hot))
}
