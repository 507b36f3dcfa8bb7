//! The graph's inputs for the parts of an observation, and their normalisation.

use understudy_common::{DType, Space};

use super::graph::{Graph, Type};
use crate::encoder::Part;

/// Adds the input for one part, and returns it flattened, with discrete values one-hot.
pub(super) fn input(graph: &mut Graph, suffix: &str, part: &Space) -> String {
    let element = match part {
        Space::Box(array) if array.dtype == DType::F32 => Type::Float,
        Space::Box(array) if array.dtype == DType::U8 => Type::Uint8,
        _ => Type::Int64,
    };
    let shape = shape(part);
    let input = graph.input(&format!("observation{suffix}"), element, &shape);
    let width = [shape.iter().product()];
    let choices = part.choices();
    if choices.is_empty() {
        // TensorRT takes bytes only as the input of a cast.
        let numbers = graph.cast(&input, Type::Float);
        return graph.reshape(&numbers, &width);
    }
    let flat = graph.reshape(&input, &width);
    let owners = choices.iter().enumerate().flat_map(|(place, &count)| vec![place; count]);
    let owners = graph.integers(owners);
    let repeated = graph.apply_with("Gather", &[&flat, &owners], &[("axis", &[1])]);
    let candidates = graph.integers(choices.iter().flat_map(|&count| 0..count));
    let one_hot = graph.apply("Equal", &[&repeated, &candidates]);
    graph.cast(&one_hot, Type::Float)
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
