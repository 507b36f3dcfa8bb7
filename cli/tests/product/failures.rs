//! Failures that a restart cannot mend end the run, with their cause.

use std::collections::HashSet;
use std::fs;

use crate::harness::{Process, Sandbox, assert_says, eventually, free_address, signal};

const RUN: &str = "--env CartPole-v1 --out run";

/// Kills each of the next `times` starts of a child.
fn keep_killing(parent: &Process, command: &str, times: usize) {
    let mut killed = HashSet::new();
    while killed.len() < times {
        let id = eventually(|| Some(parent.child(command)).filter(|id| !killed.contains(id)));
        signal(id, "KILL");
        killed.insert(id);
    }
}

#[test]
fn a_learner_that_must_fail_ends_the_cluster_with_its_cause() {
    let sandbox = Sandbox::new();
    sandbox.json(&format!("train {RUN} --steps 3000"));
    for name in ["checkpoint", "checkpoint.previous"] {
        sandbox.write(&format!("run/{name}.safetensors"), "damaged");
    }
    let (mut replay, address) = sandbox.replay("--exit-when-done --restart");
    let mut actor = sandbox.start(&format!("actor --replay {address} --restart"));
    sandbox.status_when(&address, |status| status["actors"] == 1);
    let cause = sandbox
        .refusal(&format!("learner {RUN} --steps 9000 --replay {address} --restart --log error"));
    assert_says(&cause, "no checkpoint is whole");
    actor.succeeds();
    replay.succeeds();
    replay.logged_together(&["learner has failed", "no checkpoint is whole"]);
    sandbox.json("train --env CartPole-v1 --out again --start-from run --steps 3000");
}

#[test]
fn a_second_learner_that_fails_leaves_the_first_at_work() {
    let sandbox = Sandbox::new();
    let (mut replay, address) = sandbox.replay("--exit-when-done");
    let _actor = sandbox.start(&format!("actor --replay {address}"));
    let learner = format!("learner {RUN} --time 1000 --replay {address} --restart");
    let mut first = sandbox.start(&learner);
    sandbox.await_updates(&address, 1);
    assert_says(&sandbox.refusal(&learner), "another learner is using");
    replay.logged("learner has failed");
    assert_eq!(sandbox.await_updates(&address, 100)["finished"], false);

    signal(first.child("learner"), "KILL");
    first.logged("starting it again");
    sandbox
        .status_when(&address, |status| status["weights_version"].as_u64() > Some(2_000_000_000));
    first.terminate();
    assert_says(&first.output(), "--resume continues it");

    sandbox.status_when(&address, |status| status["learner_connected"] == false);
    sandbox.refusal(&format!("learner --env Misspelt --out other --replay {address} --restart"));
    assert_eq!(sandbox.status_when(&address, |_| true)["finished"], false);
}

#[test]
fn train_gives_up_on_a_role_that_crashes_without_progress() {
    let sandbox = Sandbox::new();
    let flags = "--time 1000 --set learner.checkpoint_seconds=1000";
    let mut train = sandbox.start(&format!("train {RUN} {flags}"));
    keep_killing(&train, "learner", 5);
    train.logged_together(&["error: the learner has crashed 5 times without progress", "memory"]);
    assert_eq!(train.wait().code(), Some(1));
}

#[test]
fn a_learner_gives_up_with_the_cause_that_its_actors_failed_with() {
    let sandbox = Sandbox::new();
    sandbox.write("own.py", "import gymnasium\n");
    let (_replay, address) = sandbox.replay("");
    let run = format!("learner --env gym:own:CartPole-v1 --out run --replay {address}");
    let mut waiting = sandbox.start(&run);
    let refusal = sandbox.refusal(&format!("actor --replay {address} --restart --log error"));
    assert_says(&refusal, "--allow-module own");
    sandbox.start(&format!("status --replay {address}")).printed("an actor has failed");
    waiting.terminate();
    let mut impatient = sandbox.start(&format!("{run} --give-up-after 3"));
    impatient.logged_together(&["error: gave up", "--allow-module own"]);
    assert_eq!(impatient.wait().code(), Some(1));
}

#[test]
fn roles_can_give_up_without_a_server() {
    let sandbox = Sandbox::new();
    let flags = format!("--replay {} --give-up-after 0.2 --log error", free_address());
    for role in ["actor".to_owned(), format!("learner {RUN}")] {
        assert_says(&sandbox.refusal(&format!("{role} {flags}")), "no replay server");
    }
}

#[test]
fn a_newline_in_a_runs_id_forges_no_log_line() {
    let sandbox = Sandbox::new();
    let forged = "a\nerror: forged";
    sandbox.json(&format!("train {RUN} --steps 3000"));
    let identity = serde_json::json!({ "format_version": 1, "id": forged, "epoch": 1 });
    fs::write(sandbox.path("run/run.json"), identity.to_string()).unwrap();
    let (mut replay, address) = sandbox.replay("--exit-when-done");
    let mut actor = sandbox.start(&format!("actor --replay {address}"));
    let mut learner = sandbox.start(&format!("learner {RUN} --steps 6000 --replay {address}"));
    for role in [&mut learner, &mut actor, &mut replay] {
        role.succeeds();
        assert!(role.log().contains("a\\nerror") && !role.log().contains(forged), "{}", role.log());
    }
}
