//! Cloning with a flow head, and the trials that choose a head.

use serde_json::{Value, json};

use crate::harness::{Sandbox, assert_says, number};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const SWING: &str = "train --env Pendulum-v1 --demos demos/Pendulum-v1.npz --algo bc";

/// A run that predicts chunks of 4 actions.
fn chunked() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.json(&format!("{SWING} --out run --steps 51200 --set network.chunk_steps=4"));
    sandbox
}

fn config(sandbox: &Sandbox, run: &str) -> String {
    String::from_utf8(sandbox.read(&format!("{run}/config.toml"))).unwrap()
}

fn action(answer: &Value) -> f64 {
    number(&answer["action"][0])
}

#[test]
fn trials_choose_a_flow_where_demonstrators_disagree_and_keys_override_them() {
    let sandbox = Sandbox::new();
    sandbox.python(&format!("{FIXTURES}/fork.py"));
    let path = format!("PYTHONPATH={FIXTURES}");
    // A small network keeps the trials far from their time limit on a busy machine.
    let flags = "--demos fork.npz --algo bc --set network.hidden=48,48";
    let train = format!("{path} train --env gym:fork:Fork-v0 {flags}");
    let played = |run: &str| {
        number(
            &sandbox.json(&format!("{path} eval {run} --episodes 50 --seed 9000"))["mean_return"],
        )
    };

    let mut chosen = sandbox.start(&format!("{train} --out chosen"));
    chosen.succeeds();
    assert_says(&chosen.log(), "chose a flow head");
    assert_says(&config(&sandbox, "chosen"), "head = \"flow\"");
    assert!(played("chosen") > 7.0);
    let mut tuned = sandbox.start(&format!(
        "{path} train --env gym:fork:Fork-v0 --start-from chosen --out tuned --steps 3000"
    ));
    tuned.succeeds();
    assert_says(&tuned.log(), "starting from its Gaussian trial");

    let mut given = sandbox.start(&format!("{train} --out given --set network.head=gaussian"));
    given.succeeds();
    assert!(!given.log().contains("chose "), "{}", given.log());
    assert!(played("given") < 3.0);
}

#[test]
fn act_answers_with_the_chunks_that_record_plays() {
    let sandbox = chunked();
    sandbox.json("record run --episodes 1 --seed 7 --out played.npz");
    let envs = understudy_envs::EnvSpec::named("Pendulum-v1").open(1).unwrap();
    let played = understudy_demos::read(&sandbox.path("played.npz")).unwrap();
    let played = &played.fit(envs.spaces()).unwrap()[0];

    let mut act = sandbox.start("act run --seed 7");
    for step in 0..20 {
        // Only the first observation of a chunk is read.
        let seen = if step % 4 == 0 { played.observations[0].row::<f32>(step) } else { &[0.0; 3] };
        let answer = act.ask(&json!({ "observation": seen }).to_string());
        let expected = f64::from(played.actions[0].row::<f32>(step)[0]);
        assert!((action(&answer) - expected).abs() < 1e-4, "step {step}: {answer}, {expected}");
    }
}

#[test]
fn a_reset_drops_the_rest_of_a_chunk_and_a_peek_takes_nothing_from_it() {
    let sandbox = chunked();
    let mut act = sandbox.start("act run");
    let mut ask = |observation: [f32; 3], peek: bool, reset: bool| {
        act.ask(&json!({ "observation": observation, "peek": peek, "reset": reset }).to_string())
    };
    let left = [0.0, 1.0, -4.0];
    let right = [0.0, -1.0, 4.0];
    ask(left, false, false);
    let second = ask(left, true, false);
    assert_eq!(ask(right, true, false), second);
    assert_ne!(ask(right, true, true), ask(left, true, true));
    assert_eq!(ask(right, false, false), second);
}

#[test]
fn a_flow_resumes_with_its_own_head_and_is_refused_where_it_cannot_work() {
    let sandbox = chunked();
    assert_eq!(sandbox.json("train --out run --resume --steps 76800")["updates"], 300);
    assert_says(&config(&sandbox, "run"), "chunk_steps = 4");
    let refused = |line: &str, remedy: &str| assert_says(&sandbox.refusal(line), remedy);
    refused("train --out run --resume --set network.chunk_steps=2", "network.chunk_steps");
    refused("train --env Pendulum-v1 --out other --set network.head=flow", "give --demos");
    refused("train --env Pendulum-v1 --out other --start-from run", "network.head=gaussian");
    refused(&format!("{SWING} --out other --set network.chunk_steps=65"), "from 1 to 64");
    refused(
        "train --env CartPole-v1 --demos demos/CartPole-v1.npz --algo bc --out other \
         --set network.head=flow",
        "continuous actions",
    );
}

#[test]
fn every_device_plays_the_same_chunk() {
    let sandbox = chunked();
    let chunk = |device: &str| {
        let mut act = sandbox.start(&format!("act run --device {device}"));
        [0; 4].map(|_| action(&act.ask(r#"{"observation": [0.6, 0.8, -1]}"#)))
    };
    let expected = chunk("cpu-plain");
    for device in ["cpu"].into_iter().chain(cfg!(feature = "wgpu").then_some("wgpu")) {
        let found = chunk(device);
        let agree = found.iter().zip(expected).all(|(found, other)| (found - other).abs() < 1e-3);
        assert!(agree, "{device}: {found:?} against {expected:?}");
    }
}
