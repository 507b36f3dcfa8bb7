use understudy_common::{Algorithm, Done, Space, Spaces, Window};

use super::*;
use crate::benchmark::Synthetic;

const ALGORITHMS: [Algorithm; 2] = [Algorithm::Dqn, Algorithm::Sac];

fn synthetic(algo: Algorithm, imitating: bool) -> Synthetic {
    let action =
        if algo == Algorithm::Dqn { Space::Discrete(3) } else { Space::vector(&[-2.0], &[2.0]) };
    let spaces = Spaces::new(Space::vector(&[-1.0; 3], &[1.0; 3]), action);
    Synthetic::new(&RunSpec::new("test", spaces, algo, imitating))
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
    for algo in ALGORITHMS {
        let data = synthetic(algo, true);
        let bytes = trained(&data, 11).checkpoint().to_bytes().unwrap();
        let checkpoint = Archive::from_bytes(&bytes).unwrap();
        let mut resumed =
            Trainer::resume(&data.spec, data.demos.clone(), &checkpoint, &Compute::cpu()).unwrap();
        (0..9).for_each(|_| data.update(&mut resumed).unwrap());
        assert!(resumed.checkpoint() == trained(&data, 20).checkpoint(), "{algo}");
        assert_eq!(resumed.checkpoint().to_bytes().unwrap().len(), bytes.len());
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
        let networks: &[&str] =
            if algo == Algorithm::Dqn { &["target"] } else { &["critic", "twin", "twin_target"] };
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
        let absorbing = trainer.imitation.unwrap().rewrite(
            &mut batch,
            &trainer.encoder,
            &mut random_stream(&[]),
        );
        assert_eq!((batch.len(), absorbing), (128, logit));
        assert!(
            (0..128)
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
        let mut episode = History::new(&spaces);
        episode.observations[0].push(&[0.0f32, 1.0]);
        episode.actions[0].push(&[0]);
        episode.rewards.push(&[reward]);
        episode.dones.push(&[Done::Terminated as u8]);
        batch.push(&episode, 0, weight);
    }
    let mut trainer = Trainer::start(&spec, Arc::default(), &batch, &Compute::cpu());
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
