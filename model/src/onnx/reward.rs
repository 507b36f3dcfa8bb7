//! A discriminator's reward as an ONNX graph, from one raw step to its reward.

use std::f32::consts::LN_2;

use understudy_common::RunSpec;
use understudy_common::settings::{DiscriminatorKind, ImitationSettings, RewardForm};

use super::graph::{Graph, Type};
use super::layers::{lstm, network};
use super::observations::{flags, input, normalized, shape};
use crate::discriminator::CLASSIC_FLOOR;
use crate::{DiscriminatorModel, Encoder, Mlp};

pub fn reward_to_onnx(spec: &RunSpec, model: &DiscriminatorModel) -> Vec<u8> {
    let mut file = Graph::default();
    let graph = &mut file;
    let settings = model.settings();
    let kind = settings.discriminator;
    let encoder = &model.encoder;
    let mut features = vec![observation(graph, "observation", spec, encoder)];
    let zero = filled_like(graph, &features[0], 0.0);
    let action = settings.reward_reads_actions().then(|| action(graph, spec, encoder));
    features.extend(action.clone().filter(|_| kind.reads_actions()));
    let step = features.clone();
    let action_width = spec.spaces.action.action_features();
    let mut next_memory = None;
    if kind == DiscriminatorKind::StateTransition {
        features.push(observation(graph, "next_observation", spec, encoder));
    }
    if kind == DiscriminatorKind::PreviousAction {
        features.push(graph.input("memory", Type::Float, &[action_width]));
        next_memory = action.clone().map(|action| (action, action_width));
        let choices = spec.spaces.mask_column().width();
        let mask = (choices > 0).then(|| graph.input("mask", Type::Bool, &[choices]));
        features.extend(mask.map(|mask| graph.cast(&mask, Type::Float)));
    }
    // This is the absorbing state's flag.
    features.push(zero.clone());
    if let Some(gates) = &model.lstm {
        let sizes = [encoder.features() + action_width, settings.context()];
        let (output, memory) = earlier_steps(graph, gates, &step, sizes);
        features.push(output);
        next_memory = Some(memory);
    }

    let features = graph.side_by_side(&features);
    let logit = network(graph, model.head(), &features);
    let mut reward = paid(graph, logit, settings);
    if let Some(action) = action.filter(|_| !settings.halved_actions.is_empty()) {
        reward = halved(graph, &reward, &action, settings);
    }
    let absorbing = filled_like(graph, &zero, model.absorbing_reward(&spec.spaces));
    for (name, value) in [("reward", reward), ("absorbing_reward", absorbing)] {
        let value = graph.reshape(&value, &[]);
        graph.output(name, &value, Type::Float, &[]);
    }
    if let Some((memory, width)) = next_memory {
        graph.output("next_memory", &memory, Type::Float, &[width]);
    }
    file.into_file("reward")
}

/// Adds the inputs for an observation, and encodes it as [`Encoder::observations`] does.
fn observation(graph: &mut Graph, name: &str, spec: &RunSpec, encoder: &Encoder) -> String {
    let inputs = spec.inputs();
    let raw = inputs
        .iter()
        .map(|(column, suffix, part)| (*column, input(graph, &format!("{name}{suffix}"), part)));
    let raw = Vec::from_iter(raw);
    let mut parts = Vec::new();
    for (column, values) in &raw {
        let mut part = normalized(graph, values, encoder.part(*column));
        if let Some(units) = encoder.units.filter(|units| units.vectors == *column)
            && let Some((_, held)) = raw.iter().find(|(column, _)| *column == units.mask)
        {
            let held = graph.reshape(held, &[units.slots, 1]);
            let vectors = graph.reshape(&part, &[units.slots, units.width]);
            let kept = graph.apply("Mul", &[&vectors, &held]);
            part = graph.reshape(&kept, &[units.slots * units.width]);
        }
        parts.push(part);
    }
    graph.side_by_side(&parts)
}

/// Adds the inputs for an action, and encodes it as [`Encoder::actions`] does.
fn action(graph: &mut Graph, spec: &RunSpec, encoder: &Encoder) -> String {
    let parts = spec.spaces.action.parts().into_iter().zip(&encoder.action);
    let encoded = parts.map(|((suffix, space), part)| {
        let name = format!("action{suffix}");
        if space.is_continuous() {
            let raw = input(graph, &name, space);
            return normalized(graph, &raw, part);
        }
        let values = graph.input(&name, Type::Int64, &shape(space));
        let flat = graph.reshape(&values, &[part.branches.len()]);
        let comparison = if part.is_coordinate { "GreaterOrEqual" } else { "Equal" };
        flags(graph, &flat, &part.branches, comparison)
    });
    let encoded = Vec::from_iter(encoded);
    graph.side_by_side(&encoded)
}

/// Adds the input `memory`, which has `count` earlier steps, each followed by 1 if it happened.
/// Returns the LSTM's output for them, and the next memory with its width.
fn earlier_steps(
    graph: &mut Graph,
    gates: &Mlp,
    step: &[String],
    [step_width, count]: [usize; 2],
) -> (String, (String, usize)) {
    let stride = step_width + 1;
    let memory = graph.input("memory", Type::Float, &[count * stride]);
    let width = gates.outputs() / 4;
    let one = filled_like(graph, &memory, 1.0);
    let zeros = graph.floats(&[2 * width], &vec![0.0; 2 * width]);
    let mut state = graph.apply("Mul", &[&one, &zeros]);
    for start in (0..count).map(|index| index * stride) {
        let earlier = graph.columns(&memory, &(start..start + step_width));
        let happened = graph.columns(&memory, &(start + step_width..start + stride));
        let next = lstm(graph, gates, &earlier, &state);
        let next = graph.side_by_side(&next);
        state = graph.apply("Mul", &[&next, &happened]);
    }
    let all = graph.side_by_side(&[&[memory], step, &[one]].concat());
    let next_memory = graph.columns(&all, &(stride..(count + 1) * stride));
    (graph.columns(&state, &(0..width)), (next_memory, count * stride))
}

/// Converts a logit to its reward, as `discriminator::reward` does.
fn paid(graph: &mut Graph, mut logit: String, settings: &ImitationSettings) -> String {
    if settings.logit_bound > 0.0 {
        let bound = settings.logit_bound as f32;
        logit = with_number(graph, "Div", &logit, bound);
        logit = graph.apply("Tanh", &[&logit]);
        logit = with_number(graph, "Mul", &logit, bound);
    }
    match settings.reward {
        RewardForm::Logit => logit,
        RewardForm::Classic => {
            // Runtimes approximate `Sigmoid` too coarsely for the logarithm of its tail.
            let odds = graph.apply("Exp", &[&logit]);
            let sum = with_number(graph, "Add", &odds, 1.0);
            let of_policy = graph.apply("Reciprocal", &[&sum]);
            let floored = with_number(graph, "Add", &of_policy, CLASSIC_FLOOR as f32);
            let log = graph.apply("Log", &[&floored]);
            let reward = graph.apply("Neg", &[&log]);
            graph.apply("Relu", &[&reward])
        }
        RewardForm::LogD => {
            let negated = graph.apply("Neg", &[&logit]);
            let loss = graph.apply("Softplus", &[&negated]);
            graph.apply("Neg", &[&loss])
        }
    }
}

/// Penalises the halved actions, as `discriminator::reward` does.
fn halved(
    graph: &mut Graph,
    reward: &String,
    action: &String,
    settings: &ImitationSettings,
) -> String {
    let ids = graph.integers(settings.halved_actions.iter().copied());
    let chosen = graph.apply_with("Gather", &[action, &ids], &[("axis", &[1])]);
    let count = graph.reduce("ReduceSum", &chosen, 1, true);
    let is_halved = graph.cast(&count, Type::Bool);
    let lowered = match settings.reward {
        RewardForm::LogD => with_number(graph, "Sub", reward, LN_2),
        RewardForm::Logit | RewardForm::Classic => {
            let half = with_number(graph, "Div", reward, 2.0);
            graph.apply("Min", &[reward, &half])
        }
    };
    graph.apply("Where", &[&is_halved, &lowered, reward])
}

/// Gives `number` for each row of `rows`, as `[batch, 1]`.
fn filled_like(graph: &mut Graph, rows: &String, number: f32) -> String {
    let first = graph.columns(rows, &(0..1));
    let zeros = with_number(graph, "Mul", &first, 0.0);
    with_number(graph, "Add", &zeros, number)
}

fn with_number(graph: &mut Graph, operator: &str, value: &String, number: f32) -> String {
    let number = graph.floats(&[], &[number]);
    graph.apply(operator, &[value, &number])
}
