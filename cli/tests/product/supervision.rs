use std::fs;

use crate::harness::{Process, Sandbox, assert_says, eventually, signal};

fn endless_run(sandbox: &Sandbox) -> (Process, String) {
    let mut train = sandbox.start_heeding_hangups("train --env CartPole-v1 --out run --time 1000 --actors 3 --set learner.checkpoint_seconds=0.1 --json");
    let address = train.logged("replay is at ").split(',').next().unwrap().to_owned();
    sandbox.status_when(&address, |status| status["actors"] == 3);
    eventually(|| sandbox.path("run/checkpoint.safetensors").exists().then_some(()));
    (train, address)
}

/// A process that has exited has no arguments, even before it is reaped.
fn is_running(id: u32) -> bool {
    fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|arguments| !arguments.is_empty())
}

#[test]
fn train_leaves_no_child_behind_and_saves_however_it_is_stopped() {
    for name in ["TERM", "INT", "HUP", "KILL"] {
        let sandbox = Sandbox::new();
        let (mut train, _) = endless_run(&sandbox);
        let children = train.children();
        assert_eq!(children.len(), 5, "{children:?}");
        assert_eq!(train.stop_with(name).success(), name != "KILL");
        eventually(|| children.iter().all(|(id, _)| !is_running(*id)).then_some(()));
        let ending = "\"stopped_by\":\"signal\"";
        assert_says(&String::from_utf8(sandbox.read("run/metrics.jsonl")).unwrap(), ending);
        assert!(sandbox.path("run/checkpoint.safetensors").exists());
        assert_eq!(train.output().contains(ending), name != "KILL", "{}", train.output());
    }
}

#[test]
fn train_restarts_each_role_that_is_killed() {
    let sandbox = Sandbox::new();
    let (mut train, address) = endless_run(&sandbox);
    for role in ["actor", "learner", "replay"] {
        signal(train.child(role), "KILL");
        train.logged(&format!("the {role} has stopped"));
        eventually(|| {
            sandbox.start(&format!("status --replay {address}")).wait().success().then_some(())
        });
        sandbox.status_when(&address, |status| {
            status["actors"] == 3 && status["learner_connected"] == true
        });
        sandbox.await_updates(&address, 300);
    }
    train.logged("resuming run");
    train.terminate();
}

#[test]
fn a_hangup_is_ignored_under_nohup() {
    let sandbox = Sandbox::new();
    let mut train =
        sandbox.start_after("trap '' HUP", "train --env CartPole-v1 --out run --time 1000");
    let address = train.logged("replay is at ").split(',').next().unwrap().to_owned();
    sandbox.await_updates(&address, 1);
    train.children().iter().for_each(|&(id, _)| signal(id, "HUP"));
    train.signal("HUP");
    sandbox.await_updates(&address, 3_000);
    assert!(!train.log().contains("has stopped"), "{}", train.log());
    train.terminate();
}
