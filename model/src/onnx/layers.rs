//! Writes a ReLU network, an LSTM's step and attention as ONNX nodes.

use super::graph::Graph;
use crate::layers::convolution::{Image, Stem};
use crate::{Mlp, to_vec};

/// Adds the forward pass of `network`. Without images, `input` may have any axes before its last.
pub(crate) fn network(graph: &mut Graph, network: &Mlp, input: &String) -> String {
    let config = &network.config;
    let parameters = to_vec(network.parameters.clone());
    let (dense, convolutional) = parameters.split_at(config.dense_len());
    let stems = config.stems().iter();
    let stems: Vec<_> = stems.map(|each| stem(graph, each, convolutional, input)).collect();
    let mut value = if stems.is_empty() { input.clone() } else { graph.side_by_side(&stems) };
    for (index, layer) in config.layers().iter().enumerate() {
        if index > 0 {
            value = graph.apply("Relu", &[&value]);
        }
        let weight = graph.floats(&[layer.inputs, layer.outputs], &dense[layer.weight()]);
        let bias = graph.floats(&[layer.outputs], &dense[layer.bias()]);
        let product = graph.apply("MatMul", &[&value, &weight]);
        value = graph.apply("Add", &[&product, &bias]);
    }
    value
}

/// Adds one LSTM step, and returns the new output and cell. `memory` starts with the old ones.
pub(crate) fn lstm(graph: &mut Graph, gates: &Mlp, input: &str, memory: &String) -> [String; 2] {
    let width = gates.outputs() / 4;
    let [output, cell] =
        [0, 1].map(|part| graph.columns(memory, &(part * width..(part + 1) * width)));
    let joined = graph.side_by_side(&[input.to_owned(), output]);
    let sums = network(graph, gates, &joined);
    let [input_gate, forget_gate, output_gate, candidate] = [0, 1, 2, 3].map(|gate| {
        let sums = graph.columns(&sums, &(gate * width..(gate + 1) * width));
        graph.apply(if gate == 3 { "Tanh" } else { "Sigmoid" }, &[&sums])
    });
    let kept = graph.apply("Mul", &[&forget_gate, &cell]);
    let added = graph.apply("Mul", &[&input_gate, &candidate]);
    let cell = graph.apply("Add", &[&kept, &added]);
    let squashed = graph.apply("Tanh", &[&cell]);
    [graph.apply("Mul", &[&output_gate, &squashed]), cell]
}

/// Adds self-attention among the slots that are `held`. `queries` is `[batch, slots, width]`, and
/// `pairs` has the keys and then the values.
pub(crate) fn attention(
    graph: &mut Graph,
    [queries, pairs]: [String; 2],
    held: &String,
    [slots, width, heads]: [usize; 3],
) -> String {
    let depth = width / heads;
    let [queries, pairs] = [(queries, heads), (pairs, 2 * heads)].map(|(value, heads)| {
        let split = graph.reshape(&value, &[slots, heads, depth]);
        graph.transpose(&split, &[0, 2, 1, 3])
    });
    let [keys, values] = [0..heads, heads..2 * heads].map(|range| graph.columns(&pairs, &range));
    let keys = graph.transpose(&keys, &[0, 1, 3, 2]);
    let scores = graph.apply("MatMul", &[&queries, &keys]);
    let scale = graph.floats(&[], &[(depth as f32).sqrt()]);
    let scores = graph.apply("Div", &[&scores, &scale]);
    let held = graph.reshape(held, &[1, 1, slots]);
    let scores = masked(graph, &scores, &held);
    let weights = graph.apply("Softmax", &[&scores]);
    let mixtures = graph.apply("MatMul", &[&weights, &values]);
    let mixtures = graph.transpose(&mixtures, &[0, 2, 1, 3]);
    graph.reshape(&mixtures, &[slots, width])
}

/// Replaces a score with the lowest finite number wherever a flag is false.
pub(crate) fn masked(graph: &mut Graph, scores: &String, flags: &String) -> String {
    let never = graph.floats(&[], &[f32::MIN]);
    graph.apply("Where", &[flags, scores, &never])
}

fn stem(graph: &mut Graph, stem: &Stem, parameters: &[f32], input: &String) -> String {
    let numbers = graph.columns(input, &stem.inputs);
    let Some(Image { shape, channels_last }) = stem.image.filter(|_| !stem.layers.is_empty())
    else {
        return numbers;
    };
    let mut picture = if channels_last {
        let picture = graph.reshape(&numbers, &[shape[1], shape[2], shape[0]]);
        graph.transpose(&picture, &[0, 3, 1, 2])
    } else {
        graph.reshape(&numbers, &shape)
    };
    for layer in &stem.layers {
        let weight = graph.floats(&layer.weight_shape(), &parameters[layer.weight()]);
        let bias = graph.floats(&[layer.bias().len()], &parameters[layer.bias()]);
        let attributes = [("strides", &[layer.stride; 2][..]), ("pads", &[layer.padding(); 4])];
        let sums = graph.apply_with("Conv", &[&picture, &weight, &bias], &attributes);
        picture = graph.apply("Relu", &[&sums]);
    }
    graph.reshape(&picture, &[stem.outputs()])
}
