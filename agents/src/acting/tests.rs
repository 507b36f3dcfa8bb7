use understudy_common::settings::{Exploration, Noise, Settings};
use understudy_common::{Algorithm, Space, Spaces};

use super::*;
use crate::{builder, default_spec};

const ROWS: usize = 4_000;

/// A policy at some step of its run.
struct Fixture {
    policy: Box<dyn Policy>,
    env_steps: u64,
}

/// Two outputs are the values of two actions. Four belong to actions from 0 to 10 and from -3 to -1.
fn spaces(outputs: &[f32]) -> Spaces {
    let continuous = Space::vector(&[0.0, -3.0], &[10.0, -1.0]);
    let action = if outputs.len() == 2 { Space::Discrete(2) } else { continuous };
    Spaces::new(Space::vector(&[0.0], &[1.0]), action)
}

/// Loads a policy whose network always gives `outputs`.
fn constant(algo: Algorithm, outputs: &[f32], adjust: impl FnOnce(&mut Settings)) -> Fixture {
    let builder = builder(algo).unwrap();
    let mut spec = default_spec("test", spaces(outputs), builder, false);
    spec.settings.network.hidden = vec![1];
    adjust(&mut spec.settings);
    let width = outputs.len();
    let mut archive = Archive::default();
    archive.insert("policy.0.weight".to_owned(), vec![1, 1], vec![0.0]);
    archive.insert("policy.0.bias".to_owned(), vec![1], vec![0.0]);
    archive.insert("policy.1.weight".to_owned(), vec![1, width], vec![0.0; width]);
    archive.insert("policy.1.bias".to_owned(), vec![width], outputs.to_vec());
    let encoder = &Encoder::new(&spec);
    let setup =
        PolicySetup { spec: &spec.into(), archive: &archive, encoder, compute: &Compute::cpu() };
    Fixture { policy: builder.policy(setup).unwrap(), env_steps: u64::MAX }
}

fn states() -> Vec<ActorState> {
    (0..ROWS as u64).map(ActorState::typical).collect()
}

/// Draws actions if it is given states, and otherwise takes the best.
fn decide(fixture: &Fixture, states: Option<&mut [ActorState]>) -> Decision {
    let seen = Observations { parts: &zeros(), masks: &Column::default() };
    match states {
        Some(states) => fixture.policy.act(seen, states, Mode::Stochastic, fixture.env_steps),
        None => fixture.policy.act(seen, &mut self::states(), Mode::Best, fixture.env_steps),
    }
}

fn zeros() -> [Column; 1] {
    [Column::new(1, vec![0f32; ROWS])]
}

fn share_of_zeros(decision: &Decision) -> f32 {
    let zeros = decision.actions[0].values::<i32>().iter().filter(|&&action| action == 0);
    zeros.count() as f32 / ROWS as f32
}

/// The mean and deviation of one dimension of the actions.
fn moments(decision: &Decision, dimension: usize) -> (f32, f32) {
    let values = (0..ROWS).map(|row| decision.actions[0].row::<f32>(row)[dimension]);
    let mean = values.clone().sum::<f32>() / ROWS as f32;
    (mean, (values.map(|value| (value - mean).powi(2)).sum::<f32>() / ROWS as f32).sqrt())
}

#[track_caller]
fn assert_near(found: f32, expected: f32, slack: f32) {
    assert!((found - expected).abs() <= slack, "{found} against {expected}");
}

#[test]
fn each_row_explores_by_its_own_coin_and_the_runs_step_count() {
    let decay = |settings: &mut Settings| settings.dqn.exploration = Exploration::Decay;
    for (env_steps, epsilon) in [(0, 0.9), (10_000, 0.362_7), (u64::MAX, 0.05)] {
        let fixture = Fixture { env_steps, ..constant(Algorithm::Dqn, &[1.0, 8.0], decay) };
        let decision = decide(&fixture, Some(&mut states()));
        assert_near(decision.probabilities.values::<f32>()[0], epsilon / 2.0, 1e-5);
        assert_near(share_of_zeros(&decision), epsilon / 2.0, 0.025);
        assert_eq!(share_of_zeros(&decide(&fixture, None)), 0.0);
    }
}

#[test]
fn episodes_spread_over_the_ladder() {
    let mut states: Vec<_> = (0..ROWS as u64).map(ActorState::new).collect();
    let decision = decide(&constant(Algorithm::Dqn, &[1.0, 8.0], |_| {}), Some(&mut states));
    let epsilons = (0..ROWS).map(|row| 2.0 * decision.probabilities.row::<f32>(row)[0]);
    assert_near(epsilons.clone().fold(0.0, f32::max), 0.4, 0.01);
    assert_near(epsilons.fold(1.0, f32::min), 0.4f32.powi(8), 1e-5);
}

#[test]
fn softmax_policies_sample_in_training_and_take_the_best_in_evaluation() {
    for (algo, temperature) in
        [(Algorithm::SoftQ, 0.1), (Algorithm::Vtrace, 1.0), (Algorithm::Bc, 1.0)]
    {
        let fixture = constant(algo, &[0.0, temperature * 3f32.ln()], |_| {});
        let drawn = decide(&fixture, Some(&mut states()));
        let best = decide(&fixture, None);
        assert_near(share_of_zeros(&drawn), 0.25, 0.025);
        assert_eq!((share_of_zeros(&best), &best.probabilities), (0.0, &drawn.probabilities));
        assert_near(best.log_probs[0], 0.75f32.ln(), 1e-6);
    }
}

#[test]
fn no_policy_explores_past_a_mask() {
    let seen = Observations { parts: &zeros(), masks: &Column::new(2, [1u8, 0].repeat(ROWS)) };
    let trained =
        [Algorithm::Dqn, Algorithm::SoftQ, Algorithm::Vtrace, Algorithm::Bc].map(|algo| {
            constant(algo, &[1.0, 1.1], |_| {}).policy.act(seen, &mut states(), Mode::Stochastic, 0)
        });
    let random = uniform(&spaces(&[0.0; 2]), seen, &mut states());
    for decision in trained.iter().chain([&random]) {
        assert_eq!((share_of_zeros(decision), decision.probabilities.row::<f32>(0)[1]), (1.0, 0.0));
        assert_near(decision.log_probs[0], 0.0, 1e-6);
    }
}

#[test]
fn noise_and_bounds_are_each_dimensions_own() {
    let deviation_of_a_fifth = ((0.2f32.ln() + 1.5) / 3.5).atanh();
    for algo in [Algorithm::Ddpg, Algorithm::Bc] {
        let fixture =
            constant(algo, &[0.0, 50.0, deviation_of_a_fifth, deviation_of_a_fifth], |_| {});
        assert_eq!(decide(&fixture, None).actions[0].row::<f32>(0), [5.0, -1.0]);
        let drawn = decide(&fixture, Some(&mut states()));
        assert_near(moments(&drawn, 0).0, 5.0, 0.06);
        assert_near(moments(&drawn, 0).1, 1.0, 0.05);
        let second = (0..ROWS).map(|row| drawn.actions[0].row::<f32>(row)[1]);
        assert!(second.clone().all(|action| (-3.0..=-1.0).contains(&action)));
        assert_near(second.filter(|&action| action == -1.0).count() as f32, 2_000.0, 100.0);
    }
}

#[test]
fn ornstein_uhlenbeck_noise_builds_up_until_its_own_episode_ends() {
    let fixture = constant(Algorithm::Ddpg, &[0.0; 4], |settings| {
        settings.ddpg.noise = Noise::OrnsteinUhlenbeck
    });
    let mut states = states();
    let late = (0..100).map(|_| decide(&fixture, Some(&mut states))).last().unwrap();
    let kept = 1.0f32 - 0.15 * 0.01;
    assert_near(
        moments(&late, 1).1,
        0.02 * ((1.0 - kept.powi(200)) / (1.0 - kept * kept)).sqrt(),
        0.01,
    );

    let unbroken = decide(&fixture, Some(&mut states.clone()));
    states[1..].iter_mut().for_each(ActorState::begin_episode);
    let after = decide(&fixture, Some(&mut states));
    assert_near(moments(&after, 1).1, 0.02, 0.003);
    assert_eq!(after.actions[0].row::<f32>(0), unbroken.actions[0].row::<f32>(0));
}

#[test]
fn some_of_ddpgs_rows_act_at_random() {
    let fixture = constant(Algorithm::Ddpg, &[0.0; 4], |settings| {
        settings.ddpg.rnd_prob = 0.3;
        settings.ddpg.noise_std = 0.0;
    });
    let drawn = decide(&fixture, Some(&mut states()));
    let random = (0..ROWS).filter(|&row| drawn.actions[0].row::<f32>(row) != [5.0, -2.0]).count();
    assert_near(random as f32 / ROWS as f32, 0.3, 0.025);
    assert_near(moments(&drawn, 0).1, 5.0 * 0.1f32.sqrt(), 0.08);
}
