use understudy_common::settings::DiscriminatorKind;
use understudy_common::{Algorithm, Done, Space, Spaces, Window};
use understudy_model::{Discriminator, to_vec};

use super::*;
use crate::benchmark::Synthetic;

const ALGORITHMS: [Algorithm; 6] = [
    Algorithm::Dqn,
    Algorithm::SoftQ,
    Algorithm::Sac,
    Algorithm::Ddpg,
    Algorithm::Vtrace,
    Algorithm::Muzero,
];

fn spec(algo: Algorithm, imitating: bool) -> RunSpec {
    let mut actions = [Space::Discrete(3), Space::vector(&[-2.0], &[2.0])].into_iter();
    let action = actions.find(|action| Algorithm::acting_in(action).contains(&algo)).unwrap();
    let mut spec = RunSpec::new(
        "test",
        Spaces::new(Space::vector(&[-1.0; 3], &[1.0; 3]), action),
        algo,
        imitating,
    );
    spec.settings.actor.slice_steps = 4;
    (spec.settings.learner.batch_size, spec.settings.muzero.reanalyse) = (32, 0.05);
    spec
}

fn synthetic(algo: Algorithm, imitating: bool) -> Synthetic {
    Synthetic::new(&spec(algo, imitating))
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
    to_vec(trainer.algorithm.policy().main().forward(Compute::cpu().column(vec![0.0])))
}

fn trained(data: &Synthetic, updates: usize) -> Trainer {
    let mut trainer = data.trainer(&Compute::cpu());
    (0..updates).for_each(|_| data.update(&mut trainer).unwrap());
    trainer
}

#[test]
fn the_environments_reward_matters_only_without_demonstrations() {
    for (algo, imitating) in ALGORITHMS.into_iter().flat_map(|algo| [(algo, true), (algo, false)]) {
        let (data, mut inverted) = (synthetic(algo, imitating), synthetic(algo, imitating));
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
        Arc::make_mut(&mut inverted.demos).iter_mut().for_each(invert);
        let same = trained(&data, 10).checkpoint() == trained(&inverted, 10).checkpoint();
        assert_eq!(same, imitating, "{algo}");
    }
}

#[test]
fn resuming_from_bytes_equals_never_stopping() {
    for algo in ALGORITHMS.into_iter().chain([Algorithm::Bc]) {
        let mut spec = spec(algo, true);
        spec.settings.sac.learn_temperature = true;
        if let Some(imitation) =
            spec.settings.imitation.as_mut().filter(|_| algo == Algorithm::Ddpg)
        {
            imitation.discriminator = DiscriminatorKind::Trajectory;
        }
        spec.settings.network.lstm_width = 5 * usize::from(algo.can_remember());
        let data = Synthetic::new(&spec);
        let bytes = trained(&data, 11).checkpoint().to_bytes().unwrap();
        let checkpoint = Archive::from_bytes(&bytes).unwrap();
        let mut resumed =
            Trainer::resume(&data.spec, data.demos.clone(), &checkpoint, &Compute::cpu()).unwrap();
        (0..9).for_each(|_| data.update(&mut resumed).unwrap());
        assert!(resumed.checkpoint() == trained(&data, 20).checkpoint(), "{algo}");
        // Notes are text, and the temperature's has more or fewer digits.
        assert!(resumed.checkpoint().to_bytes().unwrap().len().abs_diff(bytes.len()) <= 8);
    }
}

#[test]
fn every_layer_learns_and_other_threads_change_nothing() {
    for algo in ALGORITHMS {
        let checkpoint = |updates| trained(&synthetic(algo, true), updates).checkpoint();
        let (initial, serial) = (checkpoint(0), checkpoint(300));
        std::thread::scope(|scope| {
            let threads = [(); 2].map(|()| scope.spawn(|| checkpoint(300)));
            assert!(threads.into_iter().all(|thread| thread.join().unwrap() == serial), "{algo}");
        });
        let networks: &[&str] = match algo {
            Algorithm::Sac => &["critic", "twin", "twin_target"],
            Algorithm::Ddpg => &["critic", "critic_target", "policy_target"],
            Algorithm::Vtrace => &["policy_value"],
            _ => &["target"],
        };
        for network in [POLICY, AVERAGE, Discriminator::NAME].iter().chain(networks) {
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
    let data = synthetic(Algorithm::Dqn, true);
    for logit in [0.0, 2.0] {
        let mut checkpoint = trained(&data, 0).checkpoint();
        checkpoint.insert("discriminator.2.weight".to_owned(), vec![64, 1], vec![0.0; 64]);
        checkpoint.insert("discriminator.2.bias".to_owned(), vec![1], vec![logit]);
        let trainer =
            Trainer::resume(&data.spec, data.demos.clone(), &checkpoint, &Compute::cpu()).unwrap();
        let mut batch = data.batches[0].clone();
        let absorbing = trainer.imitation.unwrap().relabel(&mut batch, &trainer.encoder);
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
    let spec = RunSpec::new("test", spaces.clone(), Algorithm::Dqn, false);
    let mut batch = Batch::new(&History::new(&spaces), Window { context: 0, steps: 3 }, 2);
    for (reward, weight) in [(0.0f32, 1.0), (4.0, 1.0 / 3.0)] {
        batch.push(&one_step(&spaces, 0, reward, Done::Terminated), 0, weight);
    }
    let mut trainer = Trainer::start(&spec, Arc::default(), Some(&batch), &Compute::cpu());
    let errors = (0..500).map(|_| trainer.update(batch.clone(), None).unwrap()).last().unwrap();
    assert!((errors[0] - 1.0).abs() < 0.01 && (errors[1] - 3.0).abs() < 0.01, "{errors:?}");
}

#[test]
fn a_loss_that_is_not_finite_stops_training() {
    let mut data = synthetic(Algorithm::Dqn, false);
    data.batches[0].rows.rewards.values_mut::<f32>().fill(1e30);
    let error = data.update(&mut data.trainer(&Compute::cpu())).unwrap_err();
    assert!(error.to_string().contains("diverged at update 1: value_loss is inf"), "{error}");
}

/// Two actions lead back to the same state and pay 0 and 1, so V = ln(1 + e) / (1 - γ) at α = 1.
#[test]
fn soft_q_converges_to_the_soft_values() {
    let spaces = Spaces::new(Space::vector(&[0.0], &[1.0]), Space::Discrete(2));
    let mut spec = RunSpec::new("test", spaces.clone(), Algorithm::SoftQ, false);
    (spec.settings.soft_q.temperature, spec.settings.learner.discount) = (1.0, 0.5);
    let mut batch = Batch::new(&History::new(&spaces), spec.window(), 2);
    (0..2).for_each(|action| {
        batch.push(&one_step(&spaces, action, action as f32, Done::Truncated), 0, 1.0)
    });
    let mut trainer = Trainer::start(&spec, Arc::default(), Some(&batch), &Compute::cpu());
    (0..3_000).for_each(|_| drop(trainer.update(batch.clone(), None).unwrap()));
    let (q, future) = (outputs(&trainer), 1f32.exp().ln_1p());
    assert!((q[0] - future).abs() < 0.01 && (q[1] - future - 1.0).abs() < 0.01, "{q:?}");
}

/// Every fourth episode is held out, and only those take action 2.
#[test]
fn cloning_learns_the_shares_of_actions_and_nothing_from_what_is_held_out() {
    let spaces = Spaces::new(Space::vector(&[0.0], &[1.0]), Space::Discrete(3));
    let mut spec = RunSpec::new("test", spaces.clone(), Algorithm::Bc, true);
    (spec.settings.bc.held_out, spec.settings.learner.batch_size) = (0.25, 512);
    let demos = [0, 1, 1, 2].map(|action| one_step(&spaces, action, 0.0, Done::Terminated));
    let empty = Batch::new(&demos[0], spec.window(), 0);
    let mut trainer = Trainer::start(&spec, demos.into(), None, &Compute::cpu());
    (0..600).for_each(|_| drop(trainer.update(empty.clone(), None).unwrap()));
    let logits = outputs(&trainer);
    assert!((logits[1] - logits[0] - 2f32.ln()).abs() < 0.1, "{logits:?}");
    assert!(trainer.held_out_loss().unwrap() > 5.0);
}

#[test]
fn a_learned_temperature_moves_towards_the_target_entropy() {
    for learned in [false, true] {
        let mut spec = spec(Algorithm::Sac, false);
        spec.settings.sac.learn_temperature = learned;
        let mut trainer = trained(&Synthetic::new(&spec), 300);
        let temperature: f64 = trainer.checkpoint().note("temperature").unwrap();
        assert!(trainer.take_metrics()["entropy"] > -1.0);
        assert!(if learned { temperature < 0.09 } else { temperature == 0.1 }, "{temperature}");
    }
}

#[test]
fn a_run_starts_with_another_algorithms_policy_and_normaliser() {
    let cloned = trained(&synthetic(Algorithm::Bc, true), 50).policy();
    let started = Trainer::start_from(
        &spec(Algorithm::SoftQ, false),
        Arc::default(),
        &cloned,
        &Compute::cpu(),
    );
    assert!(started.unwrap().acting_weights() == cloned);
}
