//! A saved policy as an ONNX graph, from raw observations to its best actions in their own units.

mod graph;

use understudy_common::{DType, RunSpec, Space};

use self::graph::{Graph, Type};
use crate::convolution::{Image, Stem};
use crate::{Archive, ArchiveError, Compute, Encoder, MlpConfig, POLICY, to_vec};

const OUTPUT: &str = "action";

pub fn to_onnx(spec: &RunSpec, policy: &Archive) -> Result<Vec<u8>, ArchiveError> {
    let (mut graph, spaces) = (Graph::default(), &spec.spaces);
    let encoder = Encoder::load(spaces, policy)?;
    let parts = spaces.observation.parts().into_iter();
    let parts: Vec<_> = parts.map(|(suffix, part)| features(&mut graph, &suffix, part)).collect();
    let raw = graph.side_by_side(&parts);
    let [centre, spread] = encoder.observation_scale().map(|row| graph.floats(&[row.len()], row));
    let centred = graph.apply("Sub", &[&raw, &centre]);
    let input = graph.apply("Div", &[&centred, &spread]);

    let width = spaces.action.features();
    let output = network(&mut graph, &MlpConfig::policy(spec), policy, input)?;
    Ok(match spaces.action {
        Space::Discrete(_) => {
            let mut values = output;
            if spaces.masked {
                let mask = graph.input("mask", Type::Bool, &[width]);
                let never = graph.floats(&[], &[f32::NEG_INFINITY]);
                values = graph.apply("Where", &[&mask, &values, &never]);
            }
            graph.apply_with("ArgMax", &[&values], &[("axis", &[1]), ("keepdims", &[0])]);
            graph.finish(OUTPUT, Type::Int64, &[])
        }
        _ => {
            let means = graph.columns(&output, &(0..width));
            let squashed = graph.apply("Tanh", &[&means]);
            let [centre, spread] = encoder.action_scale().map(|row| graph.floats(&[width], row));
            let stretched = graph.apply("Mul", &[&squashed, &spread]);
            let actions = graph.apply("Add", &[&stretched, &centre]);
            let shape = shape(&spaces.action);
            graph.reshape(&actions, &shape);
            graph.finish(OUTPUT, Type::Float, &shape)
        }
    })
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
    graph.apply_with("Cast", &[&flat], &[("to", &[Type::Float as usize])])
}

fn network(
    graph: &mut Graph,
    config: &MlpConfig,
    policy: &Archive,
    input: String,
) -> Result<String, ArchiveError> {
    let parameters = to_vec(config.load(POLICY, policy, &Compute::cpu())?.parameters);
    let (dense, convolutional) = parameters.split_at(config.dense_len());
    let stems = config.stems().iter();
    let stems: Vec<_> = stems.map(|each| stem(graph, each, convolutional, &input)).collect();
    let mut value = if stems.is_empty() { input } else { graph.side_by_side(&stems) };
    for (index, layer) in config.layers().iter().enumerate() {
        if index > 0 {
            value = graph.apply("Relu", &[&value]);
        }
        let weight = graph.floats(&[layer.inputs, layer.outputs], &dense[layer.weight()]);
        let bias = graph.floats(&[layer.outputs], &dense[layer.bias()]);
        value = graph.apply("Gemm", &[&value, &weight, &bias]);
    }
    Ok(value)
}

fn stem(graph: &mut Graph, stem: &Stem, parameters: &[f32], input: &String) -> String {
    let numbers = graph.columns(input, &stem.inputs);
    let Some(Image { shape, channels_last }) = stem.image else { return numbers };
    let mut picture = if channels_last {
        let picture = graph.reshape(&numbers, &[shape[1], shape[2], shape[0]]);
        graph.apply_with("Transpose", &[&picture], &[("perm", &[0, 3, 1, 2])])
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

fn shape(part: &Space) -> Vec<usize> {
    match part {
        Space::Box(array) => array.shape.clone(),
        Space::MultiDiscrete(choices) => vec![choices.len()],
        Space::Discrete(_) | Space::Dict(_) => Vec::new(),
    }
}
