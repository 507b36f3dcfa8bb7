//! Pushes, draws and the pace between them.

use understudy_common::message::{Draw, Errors, Progress, Push, Reply, Request};
use understudy_common::status::Bottleneck;
use understudy_common::{History, MAX_IN_FLIGHT, Window};

use crate::harness::{Replay, draw, progress, push, spec, wait_for, weights};

#[test]
fn a_push_resent_on_a_new_connection_is_stored_once() {
    let replay = Replay::start();
    let spec = spec();
    let learner = replay.learner(&spec, 1);
    replay.actor(1).store(push(&spec, 0, 5));
    let again = replay.actor(1);
    again.store(push(&spec, 0, 5));
    again.store(push(&spec, 1, 3));
    let other = replay.actor(2);
    other.store(push(&spec, 0, 2));
    let status = replay.status();
    let rows: Vec<_> = status.actor_rows.iter().map(|row| row.env_steps).collect();
    assert_eq!((status.stored_steps, status.stored_slices, rows), (10, 3, vec![3, 2]));
    let mut told = 0;
    while told < 10 {
        told += wait_for!(learner, Reply::Supply(supply) => supply.env_steps);
    }
    assert_eq!((told, wait_for!(learner, Reply::Supply(supply) => supply.env_steps)), (10, 0));
}

#[test]
fn a_push_for_no_run_or_another_is_acknowledged_and_dropped() {
    let replay = Replay::start();
    let actor = replay.actor(1);
    actor.store(push(&spec(), 0, 5));
    let _learner = replay.learner(&spec(), 1);
    actor.store(push(&spec(), 1, 5));
    let status = replay.status();
    assert_eq!((status.stored_steps, status.env_steps), (0, 0));
}

#[test]
fn draws_wait_for_the_warm_up_and_updates_for_steps() {
    let replay = Replay::start();
    let spec = spec();
    let learner = replay.learner(&spec, 1);
    let actor = replay.actor(1);
    actor.store(push(&spec, 0, 15));
    learner.send(Request::Reserve { updates: 100 });
    learner.send(Request::Sample(draw(&spec, 3)));
    learner.send(progress(1));
    assert_eq!(replay.status_when(|status| status.updates == 1).samples_per_s, 0.0);

    actor.store(push(&spec, 1, 1));
    let supply = wait_for!(learner, Reply::Supply(supply) if supply.windows > 0 => supply);
    assert_eq!((supply.updates, supply.windows, supply.priority_mass.round()), (1, 16, 16.0));
    let (tag, batches) = learner.batches();
    assert!(batches[0].rows.same_layout(&History::new(&spec.spaces)));
    assert_eq!((tag, batches.len(), batches[0].len(), batches[0].ids.len()), (3, 100, 8, 8));
    actor.store(push(&spec, 2, 20));
    assert_eq!(learner.granted(), 5);
}

#[test]
fn throttled_pushes_keep_their_order_and_hold_up_no_weights() {
    let replay = Replay::start();
    let spec = spec();
    let learner = replay.learner(&spec, 1);
    let first = replay.actor(1);
    let second = replay.actor(2);
    first.store(push(&spec, 0, 60));
    second.send(Request::Push(push(&spec, 0, 50)));
    replay.status_when(|status| status.bottleneck == Bottleneck::Learner);
    first.send(Request::Push(push(&spec, 1, 40)));
    learner.send(Request::Publish(weights(1)));
    assert!(matches!(first.next(), Reply::Weights(_)));
    assert_eq!(replay.status().stored_steps, 60);

    learner.send(Request::Reserve { updates: 12 });
    assert_eq!(second.stored(), 0);
    assert_eq!(replay.status().stored_steps, 110);
    learner.send(Request::Reserve { updates: 12 });
    assert_eq!(first.stored(), 1);
}

#[test]
fn without_a_learner_pushes_stall_until_it_is_back() {
    let replay = Replay::start();
    let spec = spec();
    drop(replay.learner(&spec, 1));
    let actor = replay.actor(1);
    actor.store(push(&spec, 0, 60));
    actor.send(Request::Push(push(&spec, 1, 10)));
    let status = replay.status_when(|status| !status.learner_connected);
    assert_eq!((status.stored_steps, status.bottleneck), (60, Bottleneck::Learner));
    let _learner = replay.announce(&spec, 2);
    assert_eq!(actor.stored(), 1);
}

#[test]
fn the_status_sums_up_the_run() {
    const EPOCH: u64 = 1_000_000_000;
    let replay = Replay::start();
    let spec = spec();
    assert_eq!(replay.status().bottleneck, Bottleneck::None);
    let learner = replay.announce(&spec, 2);
    let actor = replay.actor(1);
    learner.send(Request::Publish(weights(2 * EPOCH + 50)));
    wait_for!(actor, Reply::Weights(_) => ());
    for (sequence, version) in (0..).zip([0, EPOCH + 7, 2 * EPOCH + 20, 2 * EPOCH + 40]) {
        let mut push = Push { returns: vec![sequence as f64; 50], ..push(&spec, sequence, 4) };
        push.slices[0].weights_version = version;
        actor.store(push);
    }
    learner.send(Request::Sample(draw(&spec, 0)));
    let batch = learner.batches().1.remove(0);
    let incarnation = batch.incarnation;
    let errors = vec![f32::NAN; 8];
    learner.send(Request::Prioritize(Errors { incarnation, ids: batch.ids, errors }));
    learner.send(Request::Reserve { updates: 12 });
    learner.send(progress(51));

    let status = wait_for!(learner, Reply::Status(status) if status.updates == 51 => status);
    assert_eq!((status.run_id, status.env.as_deref()), (Some(spec.id), Some("Test")));
    assert_eq!((status.env_steps, status.weights_version), (204, 2 * EPOCH + 50));
    assert_eq!((status.weight_lag, status.train_return), (Some(20.0), Some(2.5)));
    assert_eq!((status.refused_priorities, status.bottleneck), (8, Bottleneck::Actors));
    assert_eq!(status.updates_per_s, 0.0, "a resumed learner's first report is no work done");
}

#[test]
fn an_invalid_push_is_refused_whole() {
    let replay = Replay::start();
    let spec = spec();
    let _learner = replay.learner(&spec, 1);
    let actor = replay.actor(1);
    let mut broken = push(&spec, 0, 5);
    broken.slices.push(broken.slices[0].clone());
    broken.slices[1].history.rewards.values_mut()[2] = f32::NAN;
    actor.send(Request::Push(broken));
    assert_eq!(actor.refusal(), "a slice is invalid: `rewards` is not a finite number at step 2");
    assert_eq!(replay.status().stored_steps, 0);
}

#[test]
fn invalid_requests_of_a_learner_are_refused_with_their_cause() {
    let replay = Replay::start();
    let spec = spec();
    let valid = draw(&spec, 0);
    let metrics = [("a\"} 1".to_owned(), 0.0)].into();
    let cases = [
        (Request::Sample(Draw { size: 0, ..valid }), 1, "at least one"),
        (Request::Sample(Draw { size: usize::MAX, ..valid }), 1, "would not fit"),
        (Request::Sample(Draw { window: Window { context: 0, steps: 4 }, ..valid }), 1, "3 steps"),
        (Request::Sample(valid), 257, "draws are waiting"),
        (Request::Prioritize(Errors { ids: vec![0], ..Errors::default() }), 1, "one error for"),
        (Request::Push(Push::default()), 1, "role"),
        (Request::Progress(Progress { metrics, ..Progress::default() }), 1, "a-z"),
    ];
    for (request, times, cause) in cases {
        let learner = replay.announce(&spec, 1);
        (0..times).for_each(|_| learner.send(request.clone()));
        let reason = learner.refusal();
        assert!(reason.contains(cause), "{reason}");
    }
}

#[test]
fn a_draw_for_endless_batches_gets_what_fits() {
    let replay = Replay::start();
    let spec = spec();
    let learner = replay.learner(&spec, 1);
    replay.actor(1).store(push(&spec, 0, 16));
    let endless = Draw { size: 10_000, batches: usize::MAX, ..draw(&spec, 0) };
    learner.send(Request::Sample(endless));
    assert!((1..100).contains(&learner.batches().1.len()));
}

#[test]
fn an_actor_cannot_end_a_run_by_its_count_of_steps() {
    let replay = Replay::start();
    let spec = spec();
    let learner = replay.learner(&spec, 1);
    let actor = replay.actor(1);
    replay.actor(2).store(push(&spec, 0, 10));
    actor.store(Push { env_steps: 1_000_000, slices: Vec::new(), ..push(&spec, 0, 5) });
    actor.store(Push { env_steps: 1_000_000, ..push(&spec, 1, 5) });
    let mut told = 0;
    while told < 30 {
        told += wait_for!(learner, Reply::Supply(supply) => supply.env_steps);
    }
    assert_eq!((told, wait_for!(learner, Reply::Supply(supply) => supply.env_steps)), (30, 0));
    actor.send(Request::Push(Push { env_steps: 1 << 63, ..push(&spec, 2, 5) }));
    assert!(actor.refusal().contains("more than an actor can take"));
}

#[test]
fn an_actor_may_fill_its_window_but_not_push_without_end() {
    let replay = Replay::start();
    let spec = spec();
    let _learner = replay.learner(&spec, 1);
    let actor = replay.actor(1);
    actor.store(push(&spec, 0, 60));
    let send = |sequence| actor.send(Request::Push(push(&spec, sequence as u64, 1)));
    (1..=MAX_IN_FLIGHT).for_each(send);
    send(0);
    assert_eq!(actor.stored(), 0);
    (MAX_IN_FLIGHT + 1..=MAX_IN_FLIGHT + 3).for_each(send);
    assert!(actor.refusal().contains("too many pushes"));
}
