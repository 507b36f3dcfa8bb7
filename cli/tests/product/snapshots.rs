use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;

use crate::harness::{Sandbox, assert_says, free_address, number};

const RUN: &str = "--env CartPole-v1 --out run --time 1000";

fn slices(status: &Value) -> f64 {
    number(&status["stored_slices"]) + number(&status["evicted_slices"])
}

#[test]
fn twenty_kills_during_snapshots_always_leave_one_that_loads_and_sigterm_loses_nothing() {
    let sandbox = Sandbox::new();
    let address = free_address();
    let _actor = sandbox.start(&format!("actor --replay {address}"));
    let small = "--set replay.capacity_steps=30000";
    let mut learner = sandbox.start(&format!("learner {RUN} {small} --replay {address}"));
    let start = |seconds: f64| {
        let flags = format!("--dir snapshots --snapshot-seconds {seconds} --log-format json");
        let mut replay = sandbox.start(&format!("replay --listen {address} {flags} --log debug"));
        replay.line(0);
        replay
    };
    let mut saved = 0.0;
    for kill in 0..=20 {
        let mut replay = start(0.01);
        replay.logged("\"stored\"");
        sandbox.status_when(&address, |status| status["snapshot_age"].is_f64());
        sleep(Duration::from_millis(30 + 3 * kill));
        replay.signal("KILL");
        replay.wait();
        let events = replay.events();
        let count = |start: &str| {
            let is_it = |event: &&Value| event["message"].as_str().unwrap().starts_with(start);
            events.iter().rfind(is_it).map(|event| number(&event["slices"]))
        };
        assert!(kill == 0 || count("restored") >= Some(saved), "kill {kill}: {}", replay.log());
        saved = count("saved a snapshot").unwrap_or(saved);
    }

    let mut replay = start(1e3);
    sandbox.await_updates(&address, 500);
    learner.terminate();
    let stalled = |status: &Value| status["env_steps_per_s"] == 0.0;
    let before = sandbox.status_when(&address, stalled);
    assert!(slices(&before) > saved);
    let rival = "replay --listen 127.0.0.1:0 --dir snapshots";
    assert_says(&sandbox.refusal(rival), "another server is using it");
    replay.terminate();
    let _replay = start(1e3);
    let after = sandbox.status_when(&address, |_| true);
    assert_eq!(slices(&after), slices(&before));
    assert_eq!(after["stored_bytes"], before["stored_bytes"]);
}

#[test]
fn a_server_that_cannot_save_goes_on_serving_and_keeps_its_last_snapshot() {
    let sandbox = Sandbox::new();
    let address = free_address();
    let command = format!("replay --listen {address} --dir snapshots --snapshot-seconds 0.01");
    let mut replay = sandbox.start_with_file_limit(1 << 20, &command);
    let actor = sandbox.start(&format!("actor --replay {address}"));
    let learner = sandbox.start(&format!("learner {RUN} --replay {address}"));
    replay.logged("cannot save a snapshot");
    sandbox.await_updates(&address, 300);
    assert_eq!(replay.stop_with("TERM").code(), Some(1));
    drop((actor, learner));
    let steps = sandbox.start(&command).logged("restored ");
    assert!(steps.split(' ').next().unwrap().parse::<u64>().unwrap() > 0, "{steps}");
}

#[test]
fn memory_stays_within_the_byte_cap() {
    const CAP: f64 = (96 << 20) as f64;
    let sandbox = Sandbox::new();
    let (replay, address) = sandbox.replay("--dir snapshots --snapshot-seconds 1");
    sandbox.status_when(&address, |_| true);
    let program = replay.memory();
    let _actor = sandbox.start(&format!("actor --replay {address} --envs 64"));
    let unpaced = "--set learner.steps_per_update=1000 --set replay.slack_steps=100000";
    let caps = format!("--set replay.capacity_steps=1e8 --set replay.capacity_bytes={CAP}");
    let _learner = sandbox.start(&format!("learner {RUN} {unpaced} {caps} --replay {address}"));
    sandbox.status_when(&address, |status| {
        number(&status["evicted_slices"]) > number(&status["stored_slices"])
    });
    let share = (replay.memory() - program) * 1024.0 / CAP;
    assert!(share < 1.3, "{share}");
}
