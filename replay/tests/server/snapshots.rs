use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;
use understudy_common::message::{Reply, Request};
use understudy_replay::{Options, Server};

use crate::harness::{Replay, draw, push, spec, wait_for};

/// Starts a server that saves a snapshot only when it stops.
fn replay_in(dir: &Path) -> Replay {
    let snapshot_every = Duration::from_secs(1_000);
    let options = Options { dir: Some(dir.to_owned()), snapshot_every, ..Options::default() };
    Replay::serve(Server::bind("127.0.0.1:0", options).unwrap())
}

#[test]
fn a_restarted_server_has_the_experience_and_knows_a_resent_push() {
    let dir = TempDir::new().unwrap();
    let spec = spec();
    let replay = replay_in(dir.path());
    let learner = replay.learner(&spec, 3);
    replay.actor(1).store(push(&spec, 0, 20));
    drop((replay, learner));

    let replay = replay_in(dir.path());
    let actor = replay.actor(1);
    let status = replay.status();
    assert_eq!((status.run_id, status.stored_steps), (Some(spec.id.clone()), 20));
    let learner = replay.announce(&spec, 3);
    wait_for!(actor, Reply::Run(_) => ());
    learner.send(Request::Sample(draw(&spec, 0)));
    assert_eq!(learner.batches().1.len(), 100, "there is no second warm-up");
    actor.store(push(&spec, 0, 20));
    actor.store(push(&spec, 1, 3));
    assert_eq!(replay.status().stored_steps, 23);
}

#[test]
fn a_new_run_takes_the_place_of_a_restored_one() {
    let dir = TempDir::new().unwrap();
    for (spec, steps) in [(spec(), 20), (spec(), 7)] {
        let replay = replay_in(dir.path());
        let _learner = replay.learner(&spec, 1);
        replay.actor(1).store(push(&spec, 0, steps));
    }
    assert_eq!(replay_in(dir.path()).status().stored_steps, 7);
    assert_eq!(dir.path().read_dir().unwrap().count(), 3, "a lock, a manifest and one segment");
}
