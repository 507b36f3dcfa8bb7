use understudy_agents::{ALGORITHMS, default_spec, find};
use understudy_common::settings::{ContinuousHead, DiscriminatorKind};
use understudy_common::{Done, Space, Spaces, Window};
use understudy_model::{DiscriminatorModel, to_vec};

use super::*;
use crate::benchmark::Synthetic;

/// Lists the algorithms that learn from experience, so that a new one is tested as it is added.
fn online_algorithms() -> impl Iterator<Item = &'static str> {
    ALGORITHMS.iter().filter(|builder| builder.needs_experience()).map(|builder| builder.name())
}

fn spec(algo: &str, imitating: bool) -> RunSpec {
    let builder = find(algo).unwrap();
    let mut actions = [Space::Discrete(3), Space::vector(&[-2.0], &[2.0])].into_iter();
    let action = actions.find(|action| builder.acts_in(action)).unwrap();
    let spaces = Spaces::new(Space::vector(&[-1.0; 3], &[1.0; 3]), action);
    let mut spec = default_spec("test", spaces, builder, imitating);
    spec.settings.actor.slice_steps = 4;
    spec.settings.learner.batch_size = 32;
    spec.settings.muzero.reanalyse = 0.05;
    spec.settings.learner.critic_warmup = spec.settings.learner.critic_warmup.min(3);
    spec
}

fn data_for(spec: &RunSpec) -> Synthetic {
    Synthetic::new(spec, &Compute::cpu()).unwrap()
}

fn synthetic(algo: &str, imitating: bool) -> Synthetic {
    data_for(&spec(algo, imitating))
}

fn setup(spec: &RunSpec, demos: &[History]) -> Setup {
    Setup::new(spec, demos.into(), &Compute::cpu()).unwrap()
}

/// One step from the observation 0 to itself.
fn one_step(spaces: &Spaces, action: i32, reward: f32, done: Done) -> History {
    let mut episode = History::new(spaces);
    episode.observations[0].push(&[0.0f32; 2]);
    episode.actions[0].push(&[action]);
    episode.rewards.push(&[reward]);
    episode.dones.push(&[done as u8]);
    episode
}

fn outputs(trainer: &Trainer) -> Vec<f32> {
    to_vec(trainer.learner.policy().parts()[0].1.forward(Compute::cpu().column(vec![0.0])))
}

fn trained(data: &Synthetic, updates: usize) -> Trainer {
    let mut trainer = data.trainer();
    (0..updates).for_each(|_| data.update(&mut trainer).unwrap());
    trainer
}

#[test]
fn the_environments_reward_matters_only_without_demonstrations() {
    for (algo, imitating) in online_algorithms().flat_map(|algo| [(algo, true), (algo, false)]) {
        let data = synthetic(algo, imitating);
        let mut inverted = synthetic(algo, imitating);
        let invert = |history: &mut History| {
            history
                .rewards
                .values_mut::<f32>()
                .iter_mut()
                .for_each(|reward| *reward = 7.0 - 100.0 * *reward);
        };
        inverted
            .batches
            .iter_mut()
            .chain(&mut inverted.uniform)
            .for_each(|batch| invert(&mut batch.rows));
        Arc::make_mut(&mut inverted.setup.demos).iter_mut().for_each(invert);
        let same = trained(&data, 10).checkpoint() == trained(&inverted, 10).checkpoint();
        assert_eq!(same, imitating, "{algo}");
    }
}

#[test]
fn resuming_from_bytes_equals_never_stopping() {
    for algo in online_algorithms().chain(["bc"]) {
        let mut spec = spec(algo, true);
        spec.settings.sac.learn_temperature = true;
        if let Some(imitation) = spec.settings.imitation.as_mut().filter(|_| algo == "ddpg") {
            imitation.discriminator = DiscriminatorKind::Trajectory;
        }
        spec.settings.network.lstm_width = 5 * usize::from(find(algo).unwrap().abilities().memory);
        let data = data_for(&spec);
        let bytes = trained(&data, 11).checkpoint().to_bytes().unwrap();
        let checkpoint = Archive::from_bytes(&bytes).unwrap();
        let mut resumed = Trainer::resume(&data.setup, &checkpoint).unwrap();
        (0..9).for_each(|_| data.update(&mut resumed).unwrap());
        assert!(resumed.checkpoint() == trained(&data, 20).checkpoint(), "{algo}");
        // Notes are text, and the temperature's has more or fewer digits.
        assert!(resumed.checkpoint().to_bytes().unwrap().len().abs_diff(bytes.len()) <= 8);
    }
}

#[test]
fn every_layer_learns_and_other_threads_change_nothing() {
    for algo in online_algorithms() {
        let checkpoint = |updates| trained(&synthetic(algo, true), updates).checkpoint();
        let initial = checkpoint(0);
        let serial = checkpoint(300);
        std::thread::scope(|scope| {
            let threads = [(); 2].map(|()| scope.spawn(|| checkpoint(300)));
            assert!(threads.into_iter().all(|thread| thread.join().unwrap() == serial), "{algo}");
        });
        let networks: &[&str] = match algo {
            "sac" => &["critic", "twin", "twin_target"],
            "ddpg" => &["critic", "critic_target", "policy_target"],
            "vtrace" => &["policy_value"],
            "dqn" | "soft-q" | "muzero" => &["target"],
            _ => &[],
        };
        for network in [POLICY, AVERAGE, DiscriminatorModel::NAME].iter().chain(networks) {
            for (array, shape) in [("0.bias", &[64][..]), ("1.weight", &[64, 64])] {
                let name = format!("{network}.{array}");
                assert_ne!(
                    initial.get(&name, shape).unwrap(),
                    serial.get(&name, shape).unwrap(),
                    "{name}"
                );
            }
        }
    }
}

#[test]
fn rewards_come_from_the_discriminator_of_the_moment() {
    let data = synthetic("dqn", true);
    for logit in [0.0, 2.0] {
        let mut checkpoint = trained(&data, 0).checkpoint();
        checkpoint.insert("discriminator.2.weight".to_owned(), vec![64, 1], vec![0.0; 64]);
        checkpoint.insert("discriminator.2.bias".to_owned(), vec![1], vec![logit]);
        let trainer = Trainer::resume(&data.setup, &checkpoint).unwrap();
        let mut batch = data.batches[0].clone();
        let absorbing = trainer.reward_stage.unwrap().reward().relabel(&mut batch);
        assert_eq!(absorbing, logit);
        assert!(
            (0..batch.len())
                .all(|window| batch.rows.rewards.row::<f32>(batch.step_row(window, 0)) == [logit])
        );
    }
}

/// Two one-step episodes from the same state and action, which pay 0 and 4.
#[test]
fn values_converge_to_the_importance_weighted_mean() {
    let spaces = Spaces::new(Space::vector(&[0.0], &[1.0]), Space::Discrete(1));
    let spec = default_spec("test", spaces.clone(), find("dqn").unwrap(), false);
    let mut batch = Batch::new(&History::new(&spaces), Window { context: 0, steps: 3 }, 2);
    for (reward, weight) in [(0.0f32, 1.0), (4.0, 1.0 / 3.0)] {
        batch.push(&one_step(&spaces, 0, reward, Done::Terminated), 0, weight);
    }
    let mut trainer = Trainer::start(&setup(&spec, &[]), Some(&batch));
    let errors =
        (0..500).map(|_| trainer.update(batch.clone(), None, 0.0).unwrap().errors).last().unwrap();
    assert!((errors[0] - 1.0).abs() < 0.01 && (errors[1] - 3.0).abs() < 0.01, "{errors:?}");
}

#[test]
fn a_loss_that_is_not_finite_stops_training() {
    let data = synthetic("dqn", false);
    let mut checkpoint = data.trainer().checkpoint();
    checkpoint.insert("policy.2.bias".to_owned(), vec![3], vec![f32::NAN; 3]);
    let error = data.update(&mut Trainer::resume(&data.setup, &checkpoint).unwrap()).unwrap_err();
    assert!(error.to_string().contains("diverged at update 1: value_loss is NaN"), "{error}");
}

/// A replay snapshot or an actor of the first release can still deliver such a reward.
#[test]
fn a_wild_reward_has_a_bounded_priority_or_else_is_named() {
    for algo in ["dqn", "sac", "ddpg", "vtrace"] {
        let mut data = synthetic(algo, false);
        data.batches[0].rows.rewards.values_mut::<f32>()[0] = 1e30;
        let mut trainer = data.trainer();
        let first = trainer.update(data.batches[0].clone(), None, 0.0);
        if algo == "vtrace" {
            let error = first.err().or_else(|| data.update(&mut trainer).err()).unwrap();
            assert!(error.to_string().contains("holds the value 1e30"), "{error}");
        } else {
            assert_eq!(first.unwrap().errors[0], LEAST_ERROR_LIMIT);
            (0..50).for_each(|_| data.update(&mut trainer).unwrap());
            assert!(trainer.errors[1..].iter().all(|error| error.abs() < 20.0), "{algo}");
        }
    }
}

#[test]
fn the_starting_policy_acts_unchanged_until_the_warm_up_ends() {
    for algo in ["dqn", "sac", "ddpg"] {
        let data = synthetic(algo, true);
        let acting = |updates| {
            let weights = trained(&data, updates).acting_weights();
            weights.get("policy.0.bias", &[64]).unwrap().to_vec()
        };
        assert!(acting(2) == acting(0) && acting(4) != acting(0), "{algo}");
    }
}

/// Two actions lead back to the same state and pay 0 and 1, so V = ln(1 + e) / (1 - γ) at α = 1.
#[test]
fn soft_q_converges_to_the_soft_values() {
    let spaces = Spaces::new(Space::vector(&[0.0], &[1.0]), Space::Discrete(2));
    let mut spec = default_spec("test", spaces.clone(), find("soft-q").unwrap(), false);
    spec.settings.soft_q.temperature = 1.0;
    spec.settings.learner.discount = 0.5;
    let mut batch = Batch::new(
        &History::new(&spaces),
        Window { context: 0, steps: spec.settings.learner.n_step },
        2,
    );
    (0..2).for_each(|action| {
        batch.push(&one_step(&spaces, action, action as f32, Done::Truncated), 0, 1.0)
    });
    let mut trainer = Trainer::start(&setup(&spec, &[]), Some(&batch));
    (0..3_000).for_each(|_| drop(trainer.update(batch.clone(), None, 0.0).unwrap().errors));
    let q = outputs(&trainer);
    let future = 1f32.exp().ln_1p();
    assert!((q[0] - future).abs() < 0.01 && (q[1] - future - 1.0).abs() < 0.01, "{q:?}");
}

/// Every fourth episode is held out, and only those take action 2.
#[test]
fn cloning_learns_the_shares_of_actions_and_nothing_from_what_is_held_out() {
    let spaces = Spaces::new(Space::vector(&[0.0], &[1.0]), Space::Discrete(3));
    let mut spec = default_spec("test", spaces.clone(), find("bc").unwrap(), true);
    spec.settings.bc.held_out = 0.25;
    spec.settings.learner.batch_size = 512;
    let demos = [0, 1, 1, 2].map(|action| one_step(&spaces, action, 0.0, Done::Terminated));
    let empty =
        Batch::new(&demos[0], Window { context: 0, steps: spec.settings.learner.n_step }, 0);
    let mut trainer = Trainer::start(&setup(&spec, &demos), None);
    (0..600).for_each(|_| drop(trainer.update(empty.clone(), None, 0.0).unwrap().errors));
    let logits = outputs(&trainer);
    assert!((logits[1] - logits[0] - 2f32.ln()).abs() < 0.1, "{logits:?}");
    assert!(trainer.held_out_loss().unwrap() > 5.0);
}

#[test]
fn a_learned_temperature_moves_towards_the_target_entropy() {
    for learned in [false, true] {
        let mut spec = spec("sac", false);
        spec.settings.sac.learn_temperature = learned;
        let mut trainer = trained(&data_for(&spec), 300);
        let temperature: f64 = trainer.checkpoint().note("temperature").unwrap();
        assert!(trainer.take_metrics()["entropy"] > -1.0);
        assert!(if learned { temperature < 0.09 } else { temperature == 0.1 }, "{temperature}");
    }
}

#[test]
fn a_run_starts_with_another_algorithms_policy_and_normaliser() {
    let cloned = trained(&synthetic("bc", true), 50).policy();
    let started = Trainer::start_from(&setup(&spec("soft-q", false), &[]), &cloned);
    assert!(started.unwrap().acting_weights() == cloned);
}

#[test]
fn a_flow_resumes_exactly_and_keeps_what_it_fitted() {
    let mut spec = spec("bc", true);
    spec.spaces.action = Space::vector(&[-2.0], &[2.0]);
    spec.settings.network.head = ContinuousHead::Flow;
    spec.settings.network.chunk_steps = 3;
    let data = data_for(&spec);
    let mut resumed = Trainer::resume(&data.setup, &trained(&data, 11).checkpoint()).unwrap();
    (0..9).for_each(|_| data.update(&mut resumed).unwrap());
    assert!(resumed.checkpoint() == trained(&data, 20).checkpoint());

    let initial = trained(&data, 0).policy();
    for (name, shape) in [("policy_baseline.0.weight", [3, 6]), ("policy_prior.0.weight", [3, 3])] {
        assert_eq!(resumed.policy().get(name, &shape).unwrap(), initial.get(name, &shape).unwrap());
    }
}

#[test]
fn a_long_average_begins_as_a_plain_mean() {
    let mut spec = spec("dqn", false);
    spec.settings.learner.average_mix = 1e-6;
    let data = data_for(&spec);
    let mut trainer = data.trainer();
    let first_bias = |module: &dyn Module| {
        let mut archive = Archive::default();
        module.save("net", &mut archive);
        archive.get("net.2.bias", &[3]).unwrap()[0]
    };
    let mut sum = first_bias(trainer.learner.policy());
    for _ in 0..9 {
        data.update(&mut trainer).unwrap();
        sum += first_bias(trainer.learner.policy());
    }
    assert!((first_bias(&trainer.average) - sum / 10.0).abs() < 1e-6);
}
