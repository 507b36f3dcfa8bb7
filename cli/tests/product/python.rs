//! Users' own Gymnasium environments run in real Python.

use std::fs;

use crate::harness::{EXAMPLES, Sandbox, assert_says, number};

fn with_toys() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("toys.py", include_str!("../../../envs/tests/fixtures/toys.py"));
    sandbox
}

#[test]
fn an_image_task_and_a_masked_dictionary_task_learn_from_rewards_and_from_a_recording() {
    for env in ["gym:toys:Spot-v0", "gym:toys:Parts-v0"] {
        let sandbox = with_toys();
        let train = |flags: &str| {
            let small = "--actors 1 --set learner.batch_size=32 --set network.filters=8,8";
            sandbox.train_to(0.95, &format!("--env {env} {small} {flags}"));
        };
        train("--out teacher");
        sandbox.json("record teacher --episodes 200 --out shown.npz");
        train("--out pupil --demos shown.npz --set imitation.batch_size=32");
        // A policy that reads only one part of the dictionary returns 2/3 at most.
        sandbox.assert_learned("pupil", 200, 0.75);
    }
}

#[test]
fn the_guides_example_is_recorded_checked_learned_and_filmed() {
    let sandbox = Sandbox::new();
    for name in ["docking.py", "docking.toml", "record.py"] {
        sandbox.write(name, fs::read(format!("{EXAMPLES}/own-environment/{name}")).unwrap());
    }
    sandbox.python("record.py");
    let check = "demos demos.npz --env gym:docking:Docking-v0";
    assert_eq!(sandbox.json(check)["terminated_episodes"], 10);
    assert_says(&sandbox.refusal(&format!("{check} --set env_kwargs.Drift=1")), "'Drift'");
    sandbox.train_to(70.0, "docking.toml");
    sandbox.assert_learned("runs/docking", 50, 20.0);

    let length =
        number(&sandbox.json("eval runs/docking --episodes 1 --gif new/dock.gif")["mean_length"]);
    let bytes = sandbox.read("new/dock.gif");
    let frames = gif::Decoder::new(&bytes[..]).unwrap().into_iter();
    let frames: Vec<_> = frames.map(Result::unwrap).collect();
    assert_eq!((frames.len() as f64, frames[0].width, frames[0].delay), (length + 1.0, 240, 5));
    assert!(frames[0].buffer != frames[10].buffer);
    let curve = String::from_utf8(sandbox.read("runs/docking/curve.svg")).unwrap();
    ["gym:docking:Docking-v0", "evaluation", "demonstrations"]
        .iter()
        .for_each(|text| assert_says(&curve, text));
    assert_says(&sandbox.refusal("eval runs/docking --gif docking.toml"), "end it in .gif");
}

#[test]
fn an_environment_that_breaks_once_is_restarted_and_the_run_ends_well() {
    let faults = [
        ("raise", "the gripper jammed"),
        ("hang", "hangs"),
        ("nan", "NaN"),
        ("shape", "shape"),
        ("exit", "exit"),
    ];
    for (fault, cause) in faults {
        let sandbox = with_toys();
        let kwargs = format!(
            "--set env_kwargs.fault='{fault}' --set env_kwargs.step=500 --set env_kwargs.once=once"
        );
        // A busy machine could trip a short timeout, so only the fault that needs one has it.
        let timeout = if fault == "hang" { 5 } else { 60 };
        let flags = format!(
            "--out run --steps 4000 --actors 1 --set actor.step_timeout_seconds={timeout} --json"
        );
        let mut train = sandbox.start(&format!("train --env gym:toys:Faulty-v0 {kwargs} {flags}"));
        assert!(train.result()["eval_return"].is_f64());
        assert_says(&train.log(), "restarts its environments (1 of 10)");
        assert_says(&train.log(), cause);
    }
}

#[test]
fn an_environment_that_keeps_breaking_ends_the_run_with_its_traceback() {
    let sandbox = with_toys();
    let flags = "--out run --actors 1 --set env_kwargs.fault=raise --set actor.max_restarts=2";
    let mut train = sandbox.start(&format!("train --env gym:toys:Faulty-v0 {flags}"));
    assert_eq!(train.wait().code(), Some(1));
    let log = train.log();
    assert_says(log.split_once("gives up after 2 restarts").unwrap().1, "toys.py\", line");
    assert_eq!(log.matches("restarts its environments").count(), 2);
    assert!(!(log + &train.output()).contains("signal"));
    let metrics = String::from_utf8(sandbox.read("run/metrics.jsonl")).unwrap();
    assert_says(metrics.lines().last().unwrap(), "gives up after 2 restarts");
}

#[test]
fn a_reproducible_run_ends_rather_than_restart_an_environment() {
    let sandbox = with_toys();
    let flags = "--out run --reproducible --set env_kwargs.fault=raise";
    let mut train = sandbox.start(&format!("train --env gym:toys:Faulty-v0 {flags}"));
    assert_eq!(train.wait().code(), Some(1));
    assert_says(&train.log(), "can no longer be reproduced");
}

#[test]
fn an_actor_imports_only_a_module_that_it_was_allowed() {
    let sandbox = with_toys();
    let (_replay, address) = sandbox.replay("");
    let run = "--env gym:toys:Parts-v0 --out run --steps 3000";
    let mut learner = sandbox.start(&format!("learner {run} --replay {address}"));
    let mut wary = sandbox.start(&format!("actor --replay {address} --allow-module other"));
    assert_eq!(wary.wait().code(), Some(1));
    assert_says(&wary.log(), "--allow-module toys");
    sandbox.start(&format!("actor --replay {address} --allow-module toys")).succeeds();
    learner.succeeds();
}

#[test]
fn keyword_arguments_keep_their_spelling_and_type_through_a_resume() {
    let sandbox = with_toys();
    sandbox.write(
        "spot.toml",
        "env = 'gym:toys:Spot-v0'\nout = 'run'\n[Env-Kwargs]\nchannels_first = true",
    );
    let small = "--actors 1 --set replay.warmup_steps=64 --set learner.batch_size=8";
    sandbox.json(&format!(
        "train spot.toml {small} --steps 500 --set env_kwargs.channels_first=False"
    ));
    sandbox.json("train --out run --resume --steps 2000");
    assert_says(&sandbox.start("export run --onnx spot.onnx").line(0), "[16, 16, 3]");
    let cases = [
        ("--set env_kwargs.a-b=1", "not the name of a Python argument"),
        ("--set env_kwargs.gravity=nan", "NaN"),
        ("--env CartPole-v1", "CartPole-v1"),
    ];
    for (flags, cause) in cases {
        assert_says(&sandbox.refusal(&format!("train spot.toml --out other {flags}")), cause);
    }
}
