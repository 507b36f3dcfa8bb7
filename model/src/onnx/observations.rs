//! The graph's inputs for the parts of an observation, and their normalisation.

use understudy_common::{Branch, DType, Space};

use super::graph::{Graph, Type};
use crate::encoder::Part;

/// Adds the input for one part, and returns it flattened, with discrete values one-hot.
pub(super) fn input(graph: &mut Graph, name: &str, part: &Space) -> String {
    let element = match part {
        Space::Box(array) if array.dtype == DType::F32 => Type::Float,
        Space::Box(array) if array.dtype == DType::U8 => Type::Uint8,
        _ => Type::Int64,
    };
    let shape = shape(part);
    let input = graph.input(name, element, &shape);
    let width = [shape.iter().product()];
    if part.choices().is_empty() {
        // TensorRT takes bytes only as the input of a cast.
        let numbers = graph.cast(&input, Type::Float);
        return graph.reshape(&numbers, &width);
    }
    let flat = graph.reshape(&input, &width);
    flags(graph, &flat, &part.branches(), "Equal")
}

/// Compares each branch's value with each of its choices, and gives 1 where `comparison` holds.
pub(super) fn flags(
    graph: &mut Graph,
    values: &String,
    branches: &[Branch],
    comparison: &str,
) -> String {
    let owners = graph.integers(branches.iter().flat_map(|each| vec![each.index; each.choices]));
    let repeated = graph.apply_with("Gather", &[values, &owners], &[("axis", &[1])]);
    let choices = branches.iter().flat_map(|each| (i64::from(each.start)..).take(each.choices));
    let choices = graph.signed_integers(&Vec::from_iter(choices));
    let holds = graph.apply(comparison, &[&repeated, &choices]);
    graph.cast(&holds, Type::Float)
}

pub(super) fn normalized(graph: &mut Graph, raw: &String, part: &Part) -> String {
    let centre = graph.floats(&[part.centre.len()], &part.centre);
    let spread = graph.floats(&[part.spread.len()], &part.spread);
    let centred = graph.apply("Sub", &[raw, &centre]);
    let scaled = graph.apply("Div", &[&centred, &spread]);
    if part.limit.is_infinite() {
        return scaled;
    }
    let [low, high] = [-part.limit, part.limit].map(|bound| graph.floats(&[], &[bound]));
    graph.apply("Clip", &[&scaled, &low, &high])
}

/// The axes of a part's value, after the batch axis.
pub(super) fn shape(part: &Space) -> Vec<usize> {
    match part {
        Space::Box(array) => array.shape.clone(),
        Space::MultiDiscrete(choices) => vec![choices.len()],
        Space::Discrete(_) | Space::Dict(_) => Vec::new(),
    }
}
