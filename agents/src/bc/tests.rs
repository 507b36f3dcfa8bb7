use std::sync::Arc;

use understudy_common::{Batch, Column, Done, History, NStep, Spaces, random_stream};
use understudy_model::{Archive, Compute, Encoder, POLICY};

use super::*;
use crate::{ActorState, DemoSampler, Mode, Observations, TrainingBatch, default_spec};

const ROWS: usize = 200;

/// Clones two episodes that start from one state. One steers left three times, ever harder, and the
/// other does the same to the right.
fn clone_of_two_ways(head: ContinuousHead, chunk_steps: usize) -> Box<dyn Policy> {
    let spaces = Spaces::new(Space::vector(&[0.0], &[3.0]), Space::vector(&[-4.0], &[4.0]));
    let mut spec = default_spec("test", spaces, &Cloning, true);
    spec.settings.network.head = head;
    spec.settings.network.chunk_steps = chunk_steps;
    spec.settings.learner.learning_rate = 5e-3;
    spec.settings.bc.cosine_decay = true;
    let spec = &Arc::new(spec);
    let episodes = [-1f32, 1.0].map(|side| {
        let mut episode = History::new(&spec.spaces);
        episode.observations[0].push(&[0f32, 1.0, 2.0, 3.0]);
        episode.actions[0].push(&[side, 2.0 * side, 3.0 * side]);
        episode.rewards.push(&[0f32; 3]);
        episode.dones.push(&[0, 0, Done::Terminated as u8]);
        episode
    });
    let demos = &DemoSampler::new(&episodes.into(), true);
    let encoder = &Encoder::new(spec);
    let compute = &Compute::cpu();
    let random = &mut random_stream(&[1]);
    let setup = LearnerSetup { spec, encoder, compute, start: None, demos };
    let mut learner = Cloning.learner(setup, random).unwrap();
    for update in 0..1_500 {
        let mut windows = Batch::new(&History::new(&spec.spaces), Cloning.table(spec).window, 128);
        demos.draw(&mut windows, 128, 1.0, random);
        let batch = TrainingBatch {
            windows: &windows,
            first_demo: 0,
            n_step: NStep { discount: 0.0, absorbing_reward: 0.0 },
            progress: f64::from(update) / 1_500.0,
            is_warm_up: false,
            error_limit: f32::INFINITY,
            spec,
            encoder,
            compute,
        };
        assert_eq!(learner.update(batch, random).cloned_steps, 128);
    }
    let mut archive = Archive::default();
    learner.policy().save(POLICY, &mut archive);
    Cloning.policy(PolicySetup { spec, archive: &archive, encoder, compute }).unwrap()
}

fn act(policy: &dyn Policy, observation: f32, states: &mut [ActorState]) -> Vec<f32> {
    let parts = [Column::new(1, vec![observation; states.len()])];
    let seen = Observations { parts: &parts, masks: &Column::default() };
    policy.act(seen, states, Mode::Best, 0).actions.remove(0).into_values()
}

fn states() -> Vec<ActorState> {
    (0..ROWS as u64).map(ActorState::typical).collect()
}

#[test]
fn a_gaussian_takes_the_mean_of_two_ways_and_a_flow_takes_each() {
    let gaussian = act(&*clone_of_two_ways(ContinuousHead::Gaussian, 1), 0.0, &mut states());
    assert!(gaussian.iter().all(|action| action.abs() < 0.2), "{gaussian:?}");

    let flow = act(&*clone_of_two_ways(ContinuousHead::Flow, 1), 0.0, &mut states());
    let near = |way: f32| flow.iter().filter(|action| (*action - way).abs() < 0.3).count();
    assert!(near(-1.0) > 60 && near(1.0) > 60 && near(-1.0) + near(1.0) > 170, "{flow:?}");
}

#[test]
fn a_chunk_keeps_to_one_way_and_repeats_the_last_action_past_the_end() {
    let policy = clone_of_two_ways(ContinuousHead::Flow, 4);
    let mut states = states();
    // Only the first observation is read, so the others can be anything.
    let played = [0.0, 1e9, 1e9, 1e9].map(|observation| act(&*policy, observation, &mut states));
    let follows = |row: usize, side: f32| {
        let mut pairs = played.iter().zip([1.0, 2.0, 3.0, 3.0]);
        pairs.all(|(actions, size)| (actions[row] - side * size).abs() < 0.5)
    };
    let [left, right] = [-1.0, 1.0].map(|side| (0..ROWS).filter(|&row| follows(row, side)).count());
    assert!(left > 60 && right > 60 && left + right > 160, "{left} and {right}");
}

#[test]
fn a_new_episode_drops_only_its_own_rows_chunk() {
    let policy = clone_of_two_ways(ContinuousHead::Flow, 4);
    let mut states = states();
    act(&*policy, 0.0, &mut states);
    let unbroken = act(&*policy, 0.0, &mut states.clone());
    states[1..].iter_mut().for_each(ActorState::begin_episode);
    let after = act(&*policy, 0.0, &mut states);
    assert_eq!(after[0], unbroken[0]);
    assert!(after[1..].iter().filter(|action| action.abs() < 1.5).count() > 190, "{after:?}");
}
