use serde_json::Value;
use understudy_common::Batch;
use understudy_common::message::{Reply, Request, Supply};
use understudy_common::settings::Sampler;

use crate::harness::{Sandbox, assert_says, eventually, free_address, number};
use crate::mock::MockReplay;

const RUN: &str = "--env Pendulum-v1 --demos demos/Pendulum-v1.npz --out run";

#[test]
fn two_shards_train_one_policy_beside_an_empty_one_and_one_that_is_away() {
    let sandbox = Sandbox::new();
    let [(_first, first), (_second, second), (_empty, empty)] =
        [(); 3].map(|()| sandbox.replay(""));
    let all = format!("{first},{second},{empty},{}", free_address());
    let mut actors =
        [&first, &second].map(|shard| sandbox.start(&format!("actor --replay {shard}")));
    let mut watcher = sandbox.start(&format!("status --watch --replay {all}"));
    for row in [&format!("shard {first}: actors 1"), &format!("shard {second}: actors 1")] {
        watcher.printed(row);
    }
    let limits = "--stop-at-return -209 --steps 2e7";
    let result = sandbox.json(&format!("learner {RUN} {limits} --replay {all}"));
    assert_eq!(result["stopped_by"], "return");
    sandbox.assert_learned("run", 100, -500.0);
    actors.iter_mut().for_each(|actor| actor.succeeds());

    let status = sandbox.json(&format!("status --replay {all}"));
    let stored = |shard: usize| number(&status["shards"][shard]["stored_steps"]);
    assert!(stored(0) > 0.0 && stored(1) > 0.0 && stored(2) == 0.0, "{status}");
    assert_eq!(number(&status["stored_steps"]), stored(0) + stored(1));
    assert!(status["updates"] == result["updates"] && status["shards"][3]["error"].is_string());
    watcher.terminate();
    for row in ["  actor ", "does not answer"] {
        assert_says(&watcher.output(), row);
    }
    assert_says(&sandbox.refusal(&format!("status --replay {first},{first}")), "twice");
}

#[test]
fn the_learner_and_actors_carry_on_when_either_shard_is_frozen_or_killed() {
    let sandbox = Sandbox::new();
    let mut shards = [(); 2].map(|()| sandbox.replay("")).map(Some);
    let addresses = shards.each_ref().map(|shard| shard.as_ref().unwrap().1.clone());
    let both = addresses.join(",");
    let _settled =
        addresses.each_ref().map(|shard| sandbox.start(&format!("actor --replay {shard}")));
    let _roaming = sandbox.start(&format!("actor --replay {both}"));
    let _learner = sandbox.start(&format!("learner {RUN} --time 1000 --replay {both}"));
    let is_drawn_on = |shard: &Value| shard["samples_per_s"].as_f64() > Some(0.0);
    let status = sandbox.status_when(&both, |status| {
        status["actors"] == 3 && status["shards"].as_array().unwrap().iter().all(is_drawn_on)
    });
    let home = usize::from(status["shards"][1]["actors"] == 2);

    let other = &shards[1 - home].as_ref().unwrap().0;
    other.signal("STOP");
    sandbox.await_updates(&addresses[home], 2_000);
    other.signal("CONT");
    shards[home] = None;
    sandbox.status_when(&addresses[1 - home], |status| status["actors"] == 2);
    sandbox.await_updates(&addresses[1 - home], 2_000);

    let _back = sandbox.start(&format!("replay --listen {}", addresses[home]));
    sandbox.status_when(&both, |status| {
        status["shards"][home]["actors"] == 2 && is_drawn_on(&status["shards"][home])
    });
}

#[test]
fn prioritized_draws_follow_priority_mass_and_uniform_ones_follow_size() {
    let sandbox = Sandbox::new();
    let shards = [(); 2].map(|()| MockReplay::new());
    let envs = understudy_envs::EnvSpec::named("Pendulum-v1").open(1).unwrap();
    let demos = understudy_demos::read(&sandbox.path("demos/Pendulum-v1.npz")).unwrap();
    let episode = &demos.fit(envs.spaces()).unwrap()[0];
    let addresses = shards.each_ref().map(MockReplay::address).join(",");
    let _learner = sandbox
        .start(&format!("learner {RUN} --set replay.sampler=prioritized --replay {addresses}"));
    let draws = std::sync::Mutex::new(Vec::new());
    // The first has a quarter of the mass, in four fifths of the windows.
    let serve = |place: usize, windows: u64, priority_mass: f64| {
        let mut learner = shards[place].accept();
        while draws.lock().unwrap().len() < 300 {
            let mut supply = Supply { updates: 0, env_steps: 0, windows, priority_mass };
            match learner.receive() {
                Request::Reserve { updates } => supply.updates = updates,
                Request::Sample(draw) => {
                    draws.lock().unwrap().push((draw.sampler, place));
                    let batch = Batch::gather(episode, draw.window, &vec![(episode, 0); draw.size]);
                    learner.send(&Reply::Batches {
                        tag: draw.tag,
                        batches: vec![batch; draw.batches],
                    });
                }
                _ => {}
            }
            learner.send(&Reply::Supply(supply));
        }
        learner
    };
    std::thread::scope(|scope| {
        let threads = [scope.spawn(|| serve(0, 400, 1.0)), scope.spawn(|| serve(1, 100, 3.0))];
        eventually(|| threads.iter().all(|thread| thread.is_finished()).then_some(()));
    });
    let draws = draws.into_inner().unwrap();
    for (sampler, share) in [(Sampler::Prioritized, 0.25), (Sampler::Uniform, 0.8)] {
        let places: Vec<_> = draws[50..].iter().filter(|draw| draw.0 == sampler).collect();
        let found = places.iter().filter(|draw| draw.1 == 0).count() as f64 / places.len() as f64;
        assert!((found - share).abs() < 0.05, "{sampler:?}: {found}");
    }
}
