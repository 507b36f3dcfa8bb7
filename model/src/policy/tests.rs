use burn::tensor::Tensor;
use rand::RngExt;
use understudy_common::{
    ABSENT, Argument, Batch, BoxSpace, Column, DType, History, Space, Spaces, Window, random_stream,
};

use super::*;
use crate::{Compute, Encoder, test_spec, to_vec};

const SLOTS: usize = 19;
const FUNCTIONS: [Argument; 5] =
    [Argument::Point, Argument::Unit, Argument::Nothing, Argument::Unit, Argument::Point];

pub(crate) fn structured_spec() -> RunSpec {
    let low = vec![-1.0; 3 * SLOTS];
    let high = vec![1.0; 3 * SLOTS];
    let units = BoxSpace { dtype: DType::F32, shape: vec![SLOTS, 3], low, high };
    let screen = [("screen".to_owned(), Space::bytes(&[2, 8, 9], 1))].into();
    let mut spec = test_spec(Spaces::structured(screen, units, &FUNCTIONS, [9, 8]));
    spec.settings.network.filters = vec![4, 8];
    spec.settings.network.lstm_width = 7;
    spec.settings.network.unit_width = 10;
    spec
}

/// Random legal steps. Lists have gaps, some have no unit at all, and empty slots hold `padding`.
pub(crate) fn structured_episode(steps: usize, padding: f32) -> History {
    let spaces = structured_spec().spaces;
    let random = &mut random_stream(&[steps as u64]);
    let mut episode = History::new(&spaces);
    for step in 0..=steps {
        episode.observations[0]
            .push(&Vec::from_iter((0..144).map(|_| random.random_range(0..2u8))));
        let density = [0.5, 0.0, 0.95][step % 3];
        let held: Vec<u8> = (0..SLOTS).map(|_| random.random_bool(density).into()).collect();
        episode.observations[1].push(&held);
        for &flag in &held {
            let vector: [f32; 3] = random.random();
            episode.observations[2].push(&if flag == 0 { [padding; 3] } else { vector });
        }
        let mut mask = [0, 1, 1, 1, 1];
        spaces.unit_list().unwrap().restrict(&mut mask, &FUNCTIONS, &episode.observations, step);
        episode.masks.push(&mask);
        if step < steps {
            let function = (1 + step % 4..5).find(|&function| mask[function] == 1).unwrap();
            let unit = held.iter().rposition(|&flag| flag == 1).unwrap_or(0);
            let call = [function, unit, random.random_range(0..9), random.random_range(0..8)];
            episode
                .actions
                .iter_mut()
                .zip(call)
                .for_each(|(part, value)| part.push(&[value as i32]));
            episode.rewards.push(&[0f32]);
            episode.dones.push(&[0u8]);
        }
    }
    spaces.clear_unused_arguments(&mut episode.actions);
    episode.validate(&spaces).unwrap();
    episode
}

fn distribution(
    spec: &RunSpec,
    model: &PolicyModel,
    episode: &History,
) -> (Box<dyn ActionDistribution>, Sequences) {
    let starts: Vec<_> = (0..episode.len()).step_by(5).map(|start| (episode, start)).collect();
    let batch = Batch::gather(episode, Window { context: 0, steps: 5 }, &starts);
    let sequences = Sequences::new(&batch, 0, spec, &Encoder::new(spec), model.compute());
    (model.distribution(&sequences.inputs, &model.features(&sequences.inputs)), sequences)
}

/// Returns each step's log-probability and entropy.
pub(crate) fn log_probs_and_entropy(
    spec: &RunSpec,
    model: &PolicyModel,
    episode: &History,
) -> (Tensor<2>, Tensor<2>) {
    let (distribution, sequences) = distribution(spec, model, episode);
    // A GPU's sequences also have rows of padding.
    let mut rows = sequences.rows.concat();
    rows.sort();
    let real =
        |all: Option<Tensor<2>>| all.unwrap().select(0, model.compute().indices(rows.clone()));
    (real(distribution.log_probs(&sequences.actions)), real(distribution.entropy(&[])))
}

fn fresh(spec: &RunSpec) -> PolicyModel {
    let config = PolicyModel::config(spec, GaussianNoise::BeforeTanh);
    config.init(&mut random_stream(&[1]), &Compute::cpu())
}

#[test]
fn padded_units_change_no_output_and_a_real_unit_of_zeros_does() {
    let spec = structured_spec();
    let results = |episode: &History| {
        let (log_probs, entropy) = log_probs_and_entropy(&spec, &fresh(&spec), episode);
        (
            to_vec(log_probs),
            to_vec(entropy),
            Encoder::new(&spec).observations(&episode.observations, &[0, 1, 2]),
        )
    };
    let mut zeros = structured_episode(12, 0.0);
    let expected = results(&zeros);
    assert_eq!(results(&structured_episode(12, 1e30)), expected);

    let flags = zeros.observations[1].values_mut::<u8>();
    *flags.iter_mut().find(|flag| **flag == 0).unwrap() = 1;
    assert_ne!(results(&zeros).1, expected.1);
}

#[test]
fn the_joint_probabilities_sum_to_one_over_the_legal_actions_and_give_the_entropy() {
    let spec = structured_spec();
    let episode = structured_episode(3, 0.0);
    let (distribution, _) = distribution(&spec, &fresh(&spec), &episode);
    let mut totals = [0.0; 3];
    let mut entropies = [0.0; 3];
    for (function, takes) in FUNCTIONS.into_iter().enumerate() {
        let arguments: Vec<[i32; 3]> = match takes {
            Argument::Nothing => vec![[ABSENT; 3]],
            Argument::Unit => (0..SLOTS as i32).map(|slot| [slot, ABSENT, ABSENT]).collect(),
            Argument::Point => (0..72).map(|point| [ABSENT, point % 9, point / 9]).collect(),
        };
        for [unit, x, y] in arguments {
            let actions = [function as i32, unit, x, y].map(|value| Column::new(1, vec![value; 3]));
            for (row, log_prob) in
                to_vec(distribution.log_probs(&actions).unwrap()).into_iter().enumerate()
            {
                let is_empty =
                    spec.spaces.unit_list().unwrap().missed(&episode.observations, &actions, row);
                let is_legal = episode.masks.row::<u8>(row)[function] == 1 && is_empty.is_none();
                assert_eq!(log_prob.exp() > 0.0, is_legal);
                totals[row] += log_prob.exp();
                entropies[row] -= log_prob.exp() * log_prob;
            }
        }
    }
    for (row, entropy) in to_vec(distribution.entropy(&[]).unwrap()).into_iter().enumerate() {
        assert!((totals[row] - 1.0).abs() < 1e-5 && (entropy - entropies[row]).abs() < 1e-4);
    }
}

#[test]
fn heads_that_an_action_does_not_use_get_no_gradient() {
    let spec = structured_spec();
    let tracked = crate::weights::with_gradients(&fresh(&spec));
    let mut episode = structured_episode(1, 0.0);
    episode.actions = [4, ABSENT, 2, 3].map(|value| Column::new(1, vec![value])).into();
    let gradients = log_probs_and_entropy(&spec, &tracked, &episode).0.sum().backward();
    let gradient = |part: &Mlp| to_vec(part.parameters.grad(&gradients).unwrap());
    for (_, pointer_layer) in tracked.head.parts() {
        assert!(gradient(pointer_layer).iter().all(|&value| value == 0.0));
    }

    // After the five functions come x for each of two point functions, and then y for each.
    let main = gradient(tracked.main());
    let biases = &main[main.len() - tracked.head.outputs().end..];
    for outputs in [5..23, 23..39] {
        let (of_first, of_last) = biases[outputs.clone()].split_at(outputs.len() / 2);
        assert!(of_first.iter().all(|&value| value == 0.0));
        assert!(of_last.iter().all(|&value| value != 0.0));
    }
}
