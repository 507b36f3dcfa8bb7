//! A run's life: its start, takeovers, weights, evaluations and end.

use understudy_common::message::{Evaluation, EvaluationJob, Reply, Request, Role, Score};
use understudy_common::status::Bottleneck;
use understudy_common::{RunSpec, Space};
use understudy_replay::{Options, Server};

use crate::harness::{Client, Replay, draw, progress, push, spec, wait_for, weights};

fn incarnation(learner: &Client, spec: &RunSpec) -> u64 {
    learner.send(Request::Sample(draw(spec, 0)));
    learner.batches().1[0].incarnation
}

fn finish(learner: &Client) -> String {
    learner.send(Request::Finish);
    wait_for!(learner, Reply::Finished { run_id, .. } => run_id)
}

fn evaluate(version: u64) -> Request {
    Request::Evaluate(EvaluationJob { weights: weights(version), episodes: 1, seed: 0 })
}

fn evaluated(weights_version: u64) -> Request {
    let score = Score { episodes: 1, mean_return: 1.0, mean_length: 1.0, ..Score::default() };
    Request::Evaluated(Evaluation { weights_version, score, milliseconds: 0 })
}

fn next_job(actor: &Client) -> u64 {
    wait_for!(actor, Reply::Evaluate(job) => job.weights.version)
}

fn exiting_replay() -> Replay {
    let options = Options { exit_when_done: true, ..Options::default() };
    Replay::serve(Server::bind("127.0.0.1:0", options).unwrap())
}

#[test]
fn a_late_joiner_gets_the_run_and_then_the_newest_weights() {
    let replay = Replay::start();
    let spec = spec();
    let learner = replay.announce(&spec, 1);
    (1..=3).for_each(|version| learner.send(Request::Publish(weights(version))));
    replay.status_when(|status| status.weights_version == 3);
    let actor = replay.actor(1);
    assert!(matches!(actor.next(), Reply::Run(run) if *run == spec));
    assert!(matches!(actor.next(), Reply::Weights(weights) if weights.version == 3));
}

#[test]
fn a_higher_epoch_takes_over_with_the_data_and_fences_lower_ones() {
    let replay = Replay::start();
    let mut spec = spec();
    let old = replay.learner(&spec, 1);
    let actor = replay.actor(1);
    actor.store(push(&spec, 0, 20));
    actor.store(push(&spec, 1, 20));
    let table = incarnation(&old, &spec);

    spec.settings.replay.capacity_steps = 35;
    let new = replay.announce(&spec, 2);
    assert!(old.refusal().contains("taken over"));
    assert!(matches!(actor.next(), Reply::Run(run) if *run == spec));
    assert!(replay.announce(&spec, 1).refusal().contains("epoch 2"));
    assert_eq!(incarnation(&new, &spec), table);
    let status = replay.status();
    assert_eq!((status.stored_slices, status.evicted_slices, status.stored_steps), (1, 1, 20));
}

#[test]
fn a_learner_that_only_reconnects_does_not_disturb_actors() {
    let replay = Replay::start();
    let spec = spec();
    let old = replay.learner(&spec, 1);
    let actor = replay.actor(1);
    assert!(matches!(actor.next(), Reply::Run(_)));
    let new = replay.announce(&spec, 1);
    new.send(Request::Publish(weights(1)));
    assert!(matches!(actor.next(), Reply::Weights(_)));
    assert!(old.refusal().contains("taken over"));
}

#[test]
fn a_second_run_is_refused_until_the_first_learner_leaves_and_then_clears_replay() {
    let replay = Replay::start();
    let first = spec();
    let second = spec();
    let learner = replay.learner(&first, 5);
    let actor = replay.actor(1);
    learner.send(Request::Publish(weights(9)));
    wait_for!(actor, Reply::Weights(_) => ());
    actor.store(push(&first, 0, 60));
    actor.send(Request::Push(push(&first, 1, 60)));
    let table = incarnation(&learner, &first);
    assert!(replay.announce(&second, 1).refusal().contains(&first.id));

    drop(learner);
    replay.status_when(|status| !status.learner_connected);
    let learner = replay.announce(&second, 1);
    assert_eq!(actor.stored(), 1);
    let status = replay.status_when(|status| status.run_id.as_ref() == Some(&second.id));
    assert_eq!((status.stored_steps, status.env_steps, status.weights_version), (0, 0, 0));

    let late = replay.actor(2);
    assert!(matches!(late.next(), Reply::Run(run) if *run == second));
    late.send(Request::Push(push(&second, 0, 16)));
    assert!(matches!(late.next(), Reply::Stored { .. }), "the old weights are gone");
    assert_ne!(incarnation(&learner, &second), table);
}

#[test]
fn a_learner_that_comes_only_to_end_its_run_displaces_no_other() {
    let replay = Replay::start();
    let paused = spec();
    drop(replay.learner(&paused, 1));
    replay.status_when(|status| !status.learner_connected);
    let late = replay.connect(Role::Learner, None).unwrap();
    late.send(Request::Announce { spec: spec().into(), epoch: 2, closing: true });
    assert!(late.refusal().contains(&paused.id));
    assert_eq!(replay.status().run_id, Some(paused.id));
}

#[test]
fn an_announcement_must_come_first_and_be_valid() {
    let replay = Replay::start();
    let spec = spec();
    let _learner = replay.learner(&spec, 1);
    let unannounced = replay.connect(Role::Learner, None).unwrap();
    unannounced.send(Request::Finish);
    assert!(unannounced.refusal().contains("not announced"));

    let mut bad_setting = spec.clone();
    let mut other_spaces = spec;
    bad_setting.settings.learner.steps_per_update = f64::NAN;
    other_spaces.spaces.action = Space::Discrete(3);
    assert!(replay.announce(&bad_setting, 2).refusal().contains("learner.steps_per_update"));
    assert!(replay.announce(&other_spaces, 2).refusal().contains("spaces"));
    let status = replay.status();
    assert!(status.learner_connected && !status.finished);
}

#[test]
fn a_job_waits_for_an_actor_and_moves_on_if_that_one_leaves() {
    let replay = Replay::start();
    let spec = spec();
    let learner = replay.learner(&spec, 1);
    learner.send(evaluate(1));
    learner.send(evaluate(2));
    learner.send(progress(1));
    replay.status_when(|status| status.updates == 1);

    let first = replay.actor(1);
    assert!(matches!(first.next(), Reply::Run(_)));
    assert_eq!(next_job(&first), 2);
    let second = replay.actor(2);
    drop(first);
    assert_eq!(next_job(&second), 2);
    second.send(evaluated(1));
    second.send(evaluated(2));
    assert_eq!(wait_for!(learner, Reply::Evaluated(result) => result.weights_version), 2);
}

#[test]
fn actors_take_jobs_in_turn() {
    let replay = Replay::start();
    let spec = spec();
    let actors = [1, 2, 3].map(|id| replay.actor(id));
    let learner = replay.announce(&spec, 1);
    for (version, actor) in (1..=6).zip(actors.iter().cycle()) {
        learner.send(evaluate(version));
        assert_eq!(next_job(actor), version);
    }
}

#[test]
fn a_finished_run_tells_everyone_and_can_be_extended() {
    let replay = Replay::start();
    let spec = spec();
    let learner = replay.learner(&spec, 1);
    let actor = replay.actor(1);
    learner.send(Request::Publish(weights(1)));
    wait_for!(actor, Reply::Weights(_) => ());
    assert_eq!(finish(&learner), spec.id);
    assert!(matches!(actor.next(), Reply::Finished { run_id, .. } if run_id == spec.id));
    actor.store(push(&spec, 0, 5));
    let status = replay.status();
    assert_eq!((status.finished, status.stored_steps), (true, 5), "what is acknowledged is kept");
    assert_eq!(status.bottleneck, Bottleneck::None);

    let late = replay.actor(2);
    assert!(matches!(late.next(), Reply::Finished { .. }));
    let _extending = replay.announce(&spec, 2);
    assert!(matches!(late.next(), Reply::Run(_)));
    assert!(!replay.status().finished);
}

#[test]
fn a_finished_runs_learner_does_not_keep_the_next_run_out() {
    let replay = Replay::start();
    let next = spec();
    let learner = replay.announce(&spec(), 1);
    finish(&learner);
    let _next_learner = replay.learner(&next, 1);
    assert_eq!(replay.status().run_id, Some(next.id));
}

#[test]
fn a_server_that_exits_when_done_first_acknowledges_the_end() {
    let replay = exiting_replay();
    let spec = spec();
    assert_eq!(finish(&replay.announce(&spec, 1)), spec.id);
    assert!(replay.exits_by_itself());
}

#[test]
fn a_server_that_exits_when_done_tells_actors_but_does_not_wait_for_ever() {
    let replay = exiting_replay();
    let spec = spec();
    let staying = replay.actor(1);
    finish(&replay.announce(&spec, 1));
    assert_eq!(wait_for!(staying, Reply::Finished { run_id, last: true } => run_id), spec.id);
    assert!(replay.exits_by_itself());
}
