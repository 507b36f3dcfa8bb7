//! A policy's torso as ONNX nodes, from the graph's inputs to the features.

use understudy_common::{Argument, RunSpec, UnitList};

use super::graph::{Graph, Type};
use super::layers::{attention, lstm, network};
use super::observations::{input, normalized};
use crate::Encoder;
use crate::policy::torso::{Torso, UNIT_SUM_SCALE, UnitEncoder};

pub(super) struct TorsoValues {
    pub(super) features: String,
    pub(super) units: Option<UnitValues>,
    /// The LSTM's new output and cell, if there is one.
    pub(super) state: Vec<String>,
}

pub(crate) struct UnitValues {
    /// `[batch, slots, width]`, with zeros in the empty slots.
    pub(crate) embeddings: String,
    /// Whether each slot holds a unit, `[batch, slots, 1]`.
    pub(crate) held: String,
}

pub(super) fn export(
    graph: &mut Graph,
    torso: &Torso,
    spec: &RunSpec,
    encoder: &Encoder,
) -> TorsoValues {
    let mut joined = Vec::new();
    for (column, suffix, part) in spec.inputs() {
        if !encoder.units.is_some_and(|list| list.holds(column)) {
            let raw = input(graph, &format!("observation{suffix}"), part);
            joined.push(normalized(graph, &raw, encoder.part(column)));
        }
    }
    let width = spec.memory_width();
    let memory = (width > 0).then(|| graph.input("memory", Type::Float, &[width]));
    if let Some(layer) = &torso.encoder {
        let seen = graph.side_by_side(&joined);
        let sums = network(graph, layer, &seen);
        joined = vec![graph.apply("Relu", &[&sums])];
    }
    let units = torso.units.as_ref().zip(encoder.units);
    let units = units.map(|(layers, list)| UnitValues::read(graph, layers, list, spec, encoder));
    if let Some((units, memory)) = units.as_ref().zip(memory.as_ref()) {
        joined.push(units.sum(graph));
        joined.push(graph.columns(memory, &(width - spec.spaces.functions.len()..width)));
    }
    let mut features = graph.side_by_side(&joined);
    if let Some(body) = &torso.body {
        let sums = network(graph, body, &features);
        features = graph.apply("Relu", &[&sums]);
    }
    let mut state = Vec::new();
    if let Some((gates, memory)) = torso.lstm.as_ref().zip(memory.as_ref()) {
        state.extend(lstm(graph, gates, &features, memory));
        features = graph.side_by_side(&[features, state[0].clone()]);
    }
    TorsoValues { features, units, state }
}

impl UnitValues {
    fn read(
        graph: &mut Graph,
        layers: &UnitEncoder,
        list: UnitList,
        spec: &RunSpec,
        encoder: &Encoder,
    ) -> Self {
        let parts = spec.spaces.observation.parts();
        let [vectors, flags] = [list.vectors, list.mask]
            .map(|part| input(graph, &format!("observation{}", parts[part].0), parts[part].1));
        let flags = graph.reshape(&flags, &[list.slots, 1]);
        let held = graph.cast(&flags, Type::Bool);
        let zero = graph.floats(&[], &[0.0]);
        let vectors = normalized(graph, &vectors, encoder.part(list.vectors));
        let vectors = graph.reshape(&vectors, &[list.slots, list.width]);
        let vectors = graph.apply("Where", &[&held, &vectors, &zero]);

        let alone = network(graph, &layers.embedding, &vectors);
        let projected =
            [&layers.queries, &layers.keys_values].map(|part| network(graph, part, &alone));
        let sizes = [list.slots, layers.embedding.outputs(), layers.attention_heads];
        let attended = attention(graph, projected, &held, sizes);
        let together = graph.apply("Add", &[&alone, &attended]);
        Self { embeddings: graph.apply("Where", &[&held, &together, &zero]), held }
    }

    fn sum(&self, graph: &mut Graph) -> String {
        let sum = graph.reduce("ReduceSum", &self.embeddings, 1, false);
        let scale = graph.floats(&[], &[UNIT_SUM_SCALE]);
        graph.apply("Mul", &[&sum, &scale])
    }

    /// Masks the functions that take a unit, where there is none.
    pub(super) fn restrict(&self, graph: &mut Graph, mask: &String, takes: &[Argument]) -> String {
        let needs = Vec::from_iter(takes.iter().map(|&takes| f32::from(takes == Argument::Unit)));
        let needs = graph.floats(&[needs.len()], &needs);
        let flags = graph.cast(&self.held, Type::Float);
        let count = graph.reduce("ReduceSum", &flags, 1, false);
        let enough = graph.apply("GreaterOrEqual", &[&count, &needs]);
        graph.apply("And", &[mask, &enough])
    }
}
