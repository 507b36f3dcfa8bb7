//! The layers in front of a policy's main network, where it has a memory or reads a unit list.

use burn::tensor::Tensor;
use burn::tensor::activation::relu;
use understudy_common::settings::NetworkSettings;
use understudy_common::{Column, RunSpec};

use super::Inputs;
use super::inputs::one_hot;
use crate::layers::convolution::ImageKind;
use crate::layers::lstm;
use crate::{Mlp, MlpConfig, to_vec};

/// This factor keeps the sum of a few dozen units near the size of the body's other inputs.
pub(crate) const UNIT_SUM_SCALE: f32 = 0.25;

/// An empty torso passes the encoded observation on as it is.
#[derive(Clone, Debug, Default)]
pub(crate) struct Torso {
    /// This layer encodes what a structured observation holds beside its units.
    pub(crate) encoder: Option<Mlp>,
    pub(crate) units: Option<UnitEncoder>,
    /// These are the hidden layers, which the policy shares with a value network.
    pub(crate) body: Option<Mlp>,
    pub(crate) lstm: Option<Mlp>,
}

/// Embeds each unit, and adds what it attends to among the others.
#[derive(Clone, Debug)]
pub(crate) struct UnitEncoder {
    pub(crate) embedding: Mlp,
    pub(crate) queries: Mlp,
    pub(crate) keys_values: Mlp,
    pub(crate) attention_heads: usize,
}

/// What a torso makes of its inputs.
pub struct Features {
    /// `[observations, width]`
    pub values: Tensor<2>,
    /// A row for each unit, if there is a unit list.
    pub(crate) embeddings: Option<Tensor<2>>,
    /// Each sequence's LSTM output and cell after its last observation.
    state: Option<Tensor<2>>,
}

impl Torso {
    pub(super) fn placeholder(spec: &RunSpec) -> Self {
        if spec.memory_width() == 0 {
            return Self::default();
        }
        let NetworkSettings { ref hidden, ref filters, lstm_width, unit_width, .. } =
            spec.settings.network;
        let (&width, inner) = hidden.split_last().expect("there is a hidden layer");
        let lstm = (lstm_width > 0).then(|| lstm::gates_network(width, lstm_width).placeholder());
        let Some(list) = spec.spaces.unit_list() else {
            let body = Some(MlpConfig::of_run(spec, 0, inner, width).placeholder());
            return Self { body, lstm, ..Self::default() };
        };

        let others = spec.inputs().into_iter().filter(|(column, ..)| !list.holds(*column));
        let others: Vec<_> = others.map(|(.., part)| part).collect();
        let encoder = (!others.is_empty()).then(|| {
            MlpConfig::observing(&others, 0, (filters, ImageKind::Picture), &[], hidden[0])
                .placeholder()
        });
        let units = Some(UnitEncoder {
            embedding: MlpConfig::new(list.width, &[unit_width], unit_width).placeholder(),
            queries: MlpConfig::new(unit_width, &[], unit_width).placeholder(),
            keys_values: MlpConfig::new(unit_width, &[], 2 * unit_width).placeholder(),
            attention_heads: spec.settings.network.attention_heads,
        });
        let joined =
            encoder.as_ref().map_or(0, Mlp::outputs) + unit_width + spec.spaces.functions.len();
        let body = Some(MlpConfig::new(joined, inner, width).placeholder());
        Self { encoder, units, body, lstm }
    }

    /// The width of the features, unless the torso is empty.
    pub(super) fn width(&self) -> Option<usize> {
        let lstm_width = self.lstm.as_ref().map_or(0, |gates| gates.outputs() / 4);
        Some(self.body.as_ref()?.outputs() + lstm_width)
    }

    pub(super) fn forward(&self, inputs: &Inputs) -> Features {
        let mut joined = Vec::from_iter(inputs.surroundings.clone());
        if let Some(encoder) = &self.encoder {
            joined = joined.into_iter().map(|seen| relu(encoder.forward(seen))).collect();
        }
        let embeddings = self.units.as_ref().zip(inputs.units.as_ref()).map(|(layers, units)| {
            let alone = layers.embedding.forward(units.vectors.clone());
            let queries = layers.queries.forward(alone.clone());
            let keys_values = layers.keys_values.forward(alone.clone());
            let embeddings = alone + units.attend(queries, keys_values, layers.attention_heads);
            joined.push(units.sum(embeddings.clone()) * UNIT_SUM_SCALE);
            embeddings
        });
        joined.extend(inputs.previous_functions.clone());
        let mut values = if joined.len() == 1 { joined.remove(0) } else { Tensor::cat(joined, 1) };
        if let Some(body) = &self.body {
            values = relu(body.forward(values));
        }
        // What follows reads the body beside the LSTM, so what needs no memory is learned without it.
        let state = self.lstm.as_ref().zip(inputs.state.clone()).map(|(gates, state)| {
            let [outputs, state] = lstm::unroll(gates, values.clone(), state, &inputs.counts);
            values = Tensor::cat(vec![values.clone(), outputs], 1);
            state
        });
        Features { values, embeddings, state }
    }

    pub(super) fn parts(&self) -> Vec<(&'static str, &Mlp)> {
        let mut parts = Vec::new();
        parts.extend(self.lstm.as_ref().map(|part| ("_lstm", part)));
        parts.extend(self.encoder.as_ref().map(|part| ("_senses", part)));
        if let Some(UnitEncoder { embedding, queries, keys_values, .. }) = &self.units {
            parts.extend([
                ("_units", embedding),
                ("_queries", queries),
                ("_keys_values", keys_values),
            ]);
        }
        parts.extend(self.body.as_ref().map(|part| ("_body", part)));
        parts
    }

    pub(super) fn parts_mut(&mut self) -> Vec<(&'static str, &mut Mlp)> {
        let mut parts = Vec::new();
        parts.extend(self.lstm.as_mut().map(|part| ("_lstm", part)));
        parts.extend(self.encoder.as_mut().map(|part| ("_senses", part)));
        if let Some(UnitEncoder { embedding, queries, keys_values, .. }) = &mut self.units {
            parts.extend([
                ("_units", embedding),
                ("_queries", queries),
                ("_keys_values", keys_values),
            ]);
        }
        parts.extend(self.body.as_mut().map(|part| ("_body", part)));
        parts
    }
}

impl Features {
    /// The recurrent state of each row of [`Inputs::step`], once it has taken these actions.
    pub fn memories(&self, spec: &RunSpec, actions: &[Column]) -> Column {
        let state_width = 2 * spec.settings.network.lstm_width;
        let functions = spec.spaces.functions.len();
        let state = self.state.clone().map(to_vec).unwrap_or_default();
        let mut memories = Vec::new();
        for row in 0..actions[0].rows() {
            memories.extend_from_slice(&state[row * state_width..][..state_width]);
            if functions > 0 {
                memories.extend(one_hot(actions[0].values::<i32>()[row] as usize, functions));
            }
        }
        Column::new(state_width + functions, memories)
    }
}
