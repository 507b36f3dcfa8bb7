use understudy_common::{Algorithm, Batch, Column, HistorySlice, random_stream};
use understudy_envs::Recipe;
use understudy_model::{
    Archive, Compute, Distribution, Encoder, Networks, POLICY, PolicyNetwork, Sequences, to_vec,
};

use super::*;

struct Played {
    spec: Arc<RunSpec>,
    networks: Networks,
    encoder: Encoder,
    slices: Vec<HistorySlice>,
}

/// Four environments, with an LSTM of random weights and slices of 7 steps.
fn play(env: &str, steps: u64, with_partner: bool) -> Played {
    let (envs, compute) = (Recipe::named(env).open(4).unwrap(), Compute::cpu());
    let mut spec = RunSpec::new(env, envs.spaces().clone(), Algorithm::Vtrace, false);
    (spec.settings.network.lstm_width, spec.settings.actor.slice_steps) = (9, 7);
    let (spec, mut archive) = (Arc::new(spec), Archive::default());
    let networks = PolicyNetwork::blueprint(&spec).init(&mut random_stream(&[1]), &compute);
    let encoder = {
        let mut sample = Recipe::named(env).open(2).unwrap();
        sample.reset(&[(0, 0), (1, 1)]).unwrap();
        let fitted = Encoder::fit(&spec, &[vec![&sample.timestep().observations]]);
        if spec.spaces.functions.is_empty() { Encoder::new(&spec) } else { fitted }
    };
    encoder.save(&mut archive);
    networks.save(POLICY, &mut archive);
    let agent = Agent::load(spec.clone(), &archive, &compute).ok();
    let behaviour = Behaviour {
        partner: agent.clone().filter(|_| with_partner),
        agent,
        ..Behaviour::default()
    };
    let mut rollout = Rollout::start(spec.clone(), envs, random_stream(&[2]), &behaviour).unwrap();
    let mut push = Push::default();
    (0..steps).for_each(|_| rollout.step(&behaviour, &mut push, &Activity::default()).unwrap());
    assert_eq!(push.env_steps, 4 * steps);
    Played { spec, networks, encoder, slices: push.slices }
}

impl Played {
    /// The largest gap between an actor's log-probability and the learner's, from these memories.
    fn disagreement(&self, memory: impl Fn(&HistorySlice) -> Vec<f32>) -> f32 {
        let Self { spec, networks, encoder, slices } = self;
        let starts: Vec<_> = slices.iter().map(|slice| (&slice.history, 0)).collect();
        let memories = Column::new(spec.memory_width(), slices.iter().flat_map(memory).collect());
        let batch = Batch { memories, ..Batch::gather(starts[0].0, spec.window(), &starts) };
        let sequences = Sequences::new(&batch, batch.len(), spec, encoder, networks.compute());
        let output = PolicyNetwork { spec, networks }.forward(&sequences.inputs);
        let policy = Distribution::new(spec, &sequences.inputs, &output, networks.compute());
        let learners = to_vec(policy.log_probs(&sequences.actions, encoder));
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
        let (stored, forgotten) = (
            played.disagreement(|slice| slice.memory.clone()),
            played.disagreement(|slice| vec![0.0; slice.memory.len()]),
        );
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
