use std::collections::BTreeMap;

use understudy_agents::{builder, default_spec, find};
use understudy_common::settings::Settings;
use understudy_common::{Batch, Column, Done, HistorySlice, random_stream};
use understudy_envs::EnvSpec;
use understudy_model::{
    Archive, Compute, Coverage, Encoder, GaussianNoise, Module, POLICY, PolicyModel, Sequences,
    to_vec,
};

use super::*;

/// The slices of a rollout, with the model that chose their actions.
struct Played {
    spec: Arc<RunSpec>,
    model: PolicyModel,
    encoder: Encoder,
    slices: Vec<HistorySlice>,
}

fn table(spec: &RunSpec) -> TableSpec {
    builder(spec.algo).unwrap().table(spec)
}

fn stepped(mut rollout: Rollout, acting: &ActingWeights, steps: usize) -> Push {
    let mut push = Push::default();
    (0..steps).for_each(|_| rollout.step(acting, &mut push, &Activity::default()).unwrap());
    Push { slices: rollout.unsent.into(), ..push }
}

/// Plays four environments with an LSTM of random weights, in slices of 7 steps.
fn play(env: &str, steps: u64, with_partner: bool) -> Played {
    let envs = EnvSpec::named(env).open(4).unwrap();
    let compute = Compute::cpu();
    let mut spec = default_spec(env, envs.spaces().clone(), find("vtrace").unwrap(), false);
    spec.settings.network.lstm_width = 9;
    spec.settings.actor.slice_steps = 7;
    let spec = Arc::new(spec);
    let mut archive = Archive::default();
    let model = PolicyModel::config(&spec, GaussianNoise::BeforeTanh)
        .init(&mut random_stream(&[1]), &compute);
    let encoder = {
        let mut sample = EnvSpec::named(env).open(2).unwrap();
        sample.reset(&[(0, 0), (1, 1)]).unwrap();
        let fitted =
            Encoder::fit_to(&spec, &[vec![&sample.timestep().observations]], Coverage::RandomPlay);
        if spec.spaces.functions.is_empty() { Encoder::new(&spec) } else { fitted }
    };
    encoder.save(&mut archive);
    model.save(POLICY, &mut archive);
    let policy = TrainedPolicy::load(spec.clone(), &archive, &compute).ok();
    let acting = ActingWeights {
        partner: policy.clone().filter(|_| with_partner),
        policy,
        ..ActingWeights::default()
    };
    let rollout =
        Rollout::start(spec.clone(), &table(&spec), envs, random_stream(&[2]), &acting).unwrap();
    let push = stepped(rollout, &acting, steps as usize);
    assert_eq!(push.env_steps, 4 * steps);
    Played { spec, model, encoder, slices: push.slices }
}

impl Played {
    /// Returns the largest gap between the actor's log-probabilities and the learner's, when the
    /// learner starts each slice from `memory`.
    fn disagreement(&self, memory: impl Fn(&HistorySlice) -> Vec<f32>) -> f32 {
        let Self { spec, model, encoder, slices } = self;
        let starts: Vec<_> = slices.iter().map(|slice| (&slice.history, 0)).collect();
        let memories = Column::new(spec.memory_width(), slices.iter().flat_map(memory).collect());
        let batch = Batch { memories, ..Batch::gather(starts[0].0, table(spec).window, &starts) };
        let sequences = Sequences::new(&batch, batch.len(), spec, encoder, model.compute());
        let policy = model.distribution(&sequences.inputs, &model.features(&sequences.inputs));
        let learners = to_vec(policy.log_probs(&sequences.actions).unwrap());
        let pairs = slices
            .iter()
            .zip(&sequences.rows)
            .flat_map(|(slice, rows)| slice.history.log_probs.values::<f32>().iter().zip(rows));
        pairs.map(|(actors, &row)| (actors - learners[row]).abs()).fold(0.0, f32::max)
    }
}

#[test]
fn actor_and_learner_agree_across_slices_and_episodes() {
    let cases = [
        ("CartPole-v1", 90),
        ("Pendulum-v1", 230),
        ("DefeatRoaches", 270),
        ("Overcooked/cramped_room", 420),
    ];
    for (env, steps) in cases {
        let played = play(env, steps, false);
        let starts = || played.slices.iter().filter(|slice| slice.collect_from == 0);
        assert!(
            starts().count() >= 8
                && starts().all(|slice| slice.memory.iter().all(|&value| value == 0.0))
        );
        let stored = played.disagreement(|slice| slice.memory.clone());
        let forgotten = played.disagreement(|slice| vec![0.0; slice.memory.len()]);
        assert!(stored < 1e-5 && forgotten > 1e-3, "{env}: {stored}, and {forgotten} from zeros");
    }
}

#[test]
fn slices_for_a_queue_hold_each_step_once_and_only_legal_actions() {
    let Played { spec, slices, .. } = play("CollectMineralShards", 240, false);
    assert_eq!(slices.iter().map(|slice| slice.history.len()).sum::<usize>(), 4 * 240);
    let mut masked = 0;
    for HistorySlice { history, sampleable, .. } in slices {
        history.validate(&spec.spaces).unwrap();
        for step in sampleable {
            let mask = history.masks.row::<u8>(step);
            assert_eq!(mask[history.actions[0].values::<i32>()[step] as usize], 1);
            masked += usize::from(mask.contains(&0));
        }
    }
    assert!(masked > 100);
}

#[test]
fn a_partners_steps_are_not_sent_and_either_seat_is_taken() {
    let played = play("Overcooked/cramped_room", 1_200, true);
    assert_eq!(played.slices.iter().map(|slice| slice.history.len()).sum::<usize>(), 4 * 1_200);
    assert!([0, 1].iter().all(|seat| played.slices.iter().any(|slice| slice.seat == *seat)));
    assert!(played.disagreement(|slice| slice.memory.clone()) < 1e-5);
}

/// Plays three environments at random, and stores every column that a search fills.
fn play_at_random(
    env: &str,
    steps: usize,
    adjust: impl FnOnce(&mut Settings),
) -> (Arc<RunSpec>, Push) {
    let mut spec = default_spec(
        env,
        EnvSpec::named(env).open(1).unwrap().spaces().clone(),
        find("muzero").unwrap(),
        false,
    );
    adjust(&mut spec.settings);
    let envs = EnvSpec::of(&spec).open(3).unwrap();
    let spec = Arc::new(spec);
    let acting = ActingWeights::default();
    let rollout =
        Rollout::start(spec.clone(), &table(&spec), envs, random_stream(&[steps as u64]), &acting)
            .unwrap();
    let push = stepped(rollout, &acting, steps);
    push.slices.iter().for_each(|slice| slice.history.validate(&spec.spaces).unwrap());
    (spec, push)
}

fn by_episode(push: &Push) -> BTreeMap<u64, Vec<&HistorySlice>> {
    let mut episodes = BTreeMap::<_, Vec<_>>::new();
    push.slices.iter().for_each(|slice| episodes.entry(slice.episode_id).or_default().push(slice));
    episodes
}

#[test]
fn every_step_is_sampleable_once_with_its_whole_window_however_the_slices_fall() {
    let random = &mut random_stream(&[3]);
    for round in 0..60 {
        let env = ["ConnectFour", "CartPole-v1", "Breakout"][round % 3];
        let (spec, push) = play_at_random(env, 100 + round, |settings| {
            settings.actor.slice_steps = random.random_range(1..20);
            settings.learner.n_step = random.random_range(1..12);
            settings.muzero.unroll_steps = random.random_range(1..6);
            settings.game.episode_life = env == "Breakout";
        });
        for slices in by_episode(&push).into_values() {
            let mut expected = 0;
            for HistorySlice { history, sampleable, .. } in slices {
                for row in sampleable.clone() {
                    let mover = if spec.spaces.two_players && expected % 2 == 1 { -1 } else { 1 };
                    assert_eq!(
                        (history.steps.values::<i32>()[row], history.to_play.values::<i32>()[row]),
                        (expected, mover)
                    );
                    assert!(
                        row + table(&spec).window.steps <= history.len()
                            || history.done(history.len() - 1) != Done::No
                    );
                    // The no-op after a lost life is in no history.
                    expected += 1 + i32::from(history.done(row) != Done::No);
                }
            }
        }
    }
}

#[test]
fn a_stored_state_and_the_actions_after_it_give_the_same_observations() {
    for (env, sticky) in
        [("Breakout", true), ("Breakout", false), ("ConnectFour", false), ("Acrobot-v1", true)]
    {
        let (spec, push) = play_at_random(env, 300, |settings| {
            settings.game.env_states = true;
            if sticky {
                settings.game.sticky_prob = 0.4;
                settings.game.sticky_actions = 2;
            }
        });
        let mut again = EnvSpec::of(&spec).open(1).unwrap();
        assert!(push.slices.len() > 10 && again.restore(0, &[7; 5]).is_err());
        for HistorySlice { history, .. } in push.slices {
            let first = history.len() / 3;
            again.restore(0, history.env_states.row(first)).unwrap();
            for step in first..history.len() {
                again.step(&[history.actions[0].select(&[step])]).unwrap();
                assert_eq!(
                    again.timestep().observations[0],
                    history.observations[0].select(&[step + 1])
                );
                assert_eq!(
                    (again.timestep().rewards[0], again.timestep().dones[0]),
                    (history.rewards.values()[step], history.done(step))
                );
            }
        }
    }
}

#[test]
fn a_lost_life_ends_a_history_but_not_the_game() {
    let (_, push) = play_at_random("Breakout", 500, |settings| {
        settings.game.episode_life = true;
        settings.actor.slice_steps = 2_500;
    });
    let whole: Vec<_> = by_episode(&push).into_values().filter(|lives| lives.len() == 3).collect();
    assert!(whole.len() == push.returns.len() && whole.len() > 20);
    let lives = whole.iter().flatten().map(|slice| &slice.history);
    assert!(lives.clone().all(|life| life.done(life.len() - 1) == Done::Terminated));
    assert_eq!(lives.map(History::total_reward).sum::<f64>(), push.returns.iter().sum::<f64>());
}

#[test]
fn repeats_are_summed_and_then_clipped_but_reported_whole() {
    let (_, push) = play_at_random("MountainCar-v0", 67, |settings| {
        settings.game.sticky_actions = 3;
        settings.game.clip_rewards = true;
    });
    assert_eq!(push.returns, [-200.0; 3]);
    assert!(
        push.slices
            .iter()
            .all(|slice| slice.history.total_reward() == -(slice.history.len() as f64))
    );
}
