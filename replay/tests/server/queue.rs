//! The first-in-first-out mode.

use understudy_common::message::{Draw, Push, Request};
use understudy_common::settings::Sampler;
use understudy_common::status::Bottleneck;
use understudy_common::{Column, ExtraColumn, RunSpec, TableSpec, Window};

use crate::harness::{Replay, push, spec};

/// Batches of two slices of up to 4 steps, and room for far less than the queue may hold. The
/// server has never heard of the algorithm, and goes by the table alone.
fn queued() -> RunSpec {
    let mut spec = RunSpec { algo: "yet-to-come".to_owned().try_into().unwrap(), ..spec() };
    let settings = &mut spec.settings;
    settings.learner.batch_size = 2;
    settings.actor.slice_steps = 4;
    settings.network.lstm_width = 1;
    settings.replay.warmup_steps = 1;
    settings.replay.slack_steps = 10;
    settings.replay.capacity_steps = 7;
    settings.replay.sampler = Sampler::Fifo;
    spec.settings.table = Some(TableSpec::sequences(&spec).with_columns(&[ExtraColumn::LogProbs]));
    spec
}

/// The slice's recurrent state holds its sequence number, so that tests can identify it.
fn slice(spec: &RunSpec, sequence: u64, steps: usize) -> Push {
    let mut push = push(spec, sequence, steps);
    push.slices[0].history.log_probs = Column::new(1, vec![0f32; steps]);
    push.slices[0].memory = vec![sequence as f32; 2];
    push
}

fn next_two(spec: &RunSpec) -> Request {
    Request::Sample(Draw {
        tag: 1,
        sampler: Sampler::Fifo,
        window: spec.replay_table().window,
        size: 2,
        batches: 1,
    })
}

#[test]
fn each_slice_comes_once_and_in_order_and_a_full_queue_holds_actors_back() {
    let replay = Replay::start();
    let spec = queued();
    let learner = replay.learner(&spec, 1);
    let actor = replay.actor(1);
    [4, 3, 4]
        .into_iter()
        .zip(0..)
        .for_each(|(steps, sequence)| actor.store(slice(&spec, sequence, steps)));
    actor.send(Request::Push(slice(&spec, 3, 2)));
    assert_eq!(
        replay.status_when(|status| status.bottleneck == Bottleneck::Learner).stored_steps,
        11
    );
    for (memories, lengths) in [([0f32, 0.0, 1.0, 1.0], [4, 3]), ([2.0, 2.0, 3.0, 3.0], [4, 2])] {
        learner.send(next_two(&spec));
        let batch = &learner.batches().1[0];
        assert_eq!((batch.memories.values(), &batch.lengths[..]), (&memories[..], &lengths[..]));
    }
    assert_eq!(actor.stored(), 3);

    learner.send(next_two(&spec));
    let window = Window { context: 0, steps: 1 };
    learner.send(Request::Sample(Draw {
        tag: 2,
        sampler: Sampler::Uniform,
        window,
        size: 5,
        batches: 1,
    }));
    assert_eq!(learner.batches().0, 2, "a draw that waits for the queue holds up no other");
}

#[test]
fn a_slice_without_its_memory_or_log_probabilities_is_refused() {
    let replay = Replay::start();
    let spec = queued();
    let _learner = replay.learner(&spec, 1);
    let mut forgetful = slice(&spec, 0, 4);
    let mut bare = slice(&spec, 0, 4);
    forgetful.slices[0].memory.pop();
    bare.slices[0].history.log_probs = Column::default();
    for (id, push) in (1..).zip([forgetful, bare]) {
        let actor = replay.actor(id);
        actor.send(Request::Push(push));
        assert!(actor.refusal().contains("lacks the memory or a column"));
    }
}
