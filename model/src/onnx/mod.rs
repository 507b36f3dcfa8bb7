//! A saved policy as an ONNX graph, from raw observations to its best actions in their own units.

#![allow(deprecated)]

mod calls;
mod graph;
mod layers;

use understudy_common::{DType, RunSpec, Space};

use self::calls::Units;
use self::graph::{Graph, Type};
use self::layers::{lstm, masked, network};
use crate::encoder::Part;
use crate::policy::{BODY, LSTM, SENSES};
use crate::{Archive, ArchiveError, Compute, Encoder, POLICY, PolicyNetwork};

const ACTION: &str = "action";

pub fn to_onnx(spec: &RunSpec, policy: &Archive) -> Result<Vec<u8>, ArchiveError> {
    let (encoder, spaces) = (Encoder::load(spec, policy)?, &spec.spaces);
    let networks = PolicyNetwork::blueprint(spec).load(POLICY, policy, &Compute::cpu())?;
    let (mut file, memory_width) = (Graph::default(), spec.memory_width());
    let graph = &mut file;
    let mut joined = Vec::new();
    for (column, suffix, part) in spec.inputs() {
        if !encoder.units.is_some_and(|list| list.holds(column)) {
            let raw = features(graph, &suffix, part);
            joined.push(scaled(graph, &raw, encoder.part(column)));
        }
    }
    let memory = (memory_width > 0).then(|| graph.input("memory", Type::Float, &[memory_width]));
    if let Some(senses) = networks.part(SENSES) {
        let seen = graph.side_by_side(&joined);
        let sums = network(graph, senses, &seen);
        joined = vec![graph.apply("Relu", &[&sums])];
    }
    let policy = PolicyNetwork { spec, networks: &networks };
    let units = encoder.units.map(|list| Units::read(graph, policy, list, &encoder));
    if let Some((units, memory)) = units.as_ref().zip(memory.as_ref()) {
        joined.push(units.sum(graph));
        joined.push(graph.columns(memory, &(memory_width - spaces.functions.len()..memory_width)));
    }
    let (mut features, mut remembered) = (graph.side_by_side(&joined), Vec::new());
    if let Some(body) = networks.part(BODY) {
        let sums = network(graph, body, &features);
        features = graph.apply("Relu", &[&sums]);
    }
    if let Some((gates, memory)) = networks.part(LSTM).zip(memory.as_ref()) {
        remembered.extend(lstm(graph, gates, &features, memory));
        features = graph.side_by_side(&[features, remembered[0].clone()]);
    }
    let scores = network(graph, networks.main(), &features);

    let choices = spaces.mask_column().width();
    let mask = (choices > 0).then(|| graph.input("mask", Type::Bool, &[choices]));
    if let Some((units, mask)) = units.zip(mask.as_ref()) {
        let [call, function] = units.call(graph, &scores, mask);
        graph.output(ACTION, &call, Type::Int64, &[spaces.action.parts().len()]);
        remembered.push(function);
    } else if let Space::Discrete(_) = spaces.action {
        let scores = mask.map_or(scores.clone(), |mask| masked(graph, &scores, &mask));
        let best = graph.reduce("ArgMax", &scores, 1, false);
        graph.output(ACTION, &best, Type::Int64, &[]);
    } else {
        let (width, Part { centre, spread, .. }) =
            (spaces.action.features(), encoder.action_scale());
        let means = graph.columns(&scores, &(0..width));
        let squashed = graph.apply("Tanh", &[&means]);
        let [centre, spread] = [centre, spread].map(|row| graph.floats(&[width], row));
        let stretched = graph.apply("Mul", &[&squashed, &spread]);
        let actions = graph.apply("Add", &[&stretched, &centre]);
        let actions = graph.reshape(&actions, &shape(&spaces.action));
        graph.output(ACTION, &actions, Type::Float, &shape(&spaces.action));
    }
    if memory_width > 0 {
        let next = graph.side_by_side(&remembered);
        graph.output("next_memory", &next, Type::Float, &[memory_width]);
    }
    Ok(file.into_file())
}

/// An input for one part of the observation, flattened and with discrete values one-hot.
fn features(graph: &mut Graph, suffix: &str, part: &Space) -> String {
    let element = match part {
        Space::Box(array) if array.dtype == DType::F32 => Type::Float,
        Space::Box(array) if array.dtype == DType::U8 => Type::Uint8,
        _ => Type::Int64,
    };
    let (shape, choices) = (shape(part), part.choices());
    let input = graph.input(&format!("observation{suffix}"), element, &shape);
    let mut flat = graph.reshape(&input, &[shape.iter().product()]);
    if !choices.is_empty() {
        let owners = choices.iter().enumerate().flat_map(|(place, &count)| vec![place; count]);
        let owners = graph.integers(owners);
        let repeated = graph.apply_with("Gather", &[&flat, &owners], &[("axis", &[1])]);
        let candidates = graph.integers(choices.iter().flat_map(|&count| 0..count));
        flat = graph.apply("Equal", &[&repeated, &candidates]);
    }
    graph.cast(&flat, Type::Float)
}

fn scaled(graph: &mut Graph, raw: &String, Part { centre, spread, .. }: &Part) -> String {
    let [centre, spread] = [centre, spread].map(|row| graph.floats(&[row.len()], row));
    let centred = graph.apply("Sub", &[raw, &centre]);
    graph.apply("Div", &[&centred, &spread])
}

fn shape(part: &Space) -> Vec<usize> {
    match part {
        Space::Box(array) => array.shape.clone(),
        Space::MultiDiscrete(choices) => vec![choices.len()],
        Space::Discrete(_) | Space::Dict(_) => Vec::new(),
    }
}
