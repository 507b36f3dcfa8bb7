//! Runs that are resumed after their files were moved, changed or damaged.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::harness::{Sandbox, assert_says, number};

fn records(sandbox: &Sandbox) -> Vec<Option<Value>> {
    let metrics = String::from_utf8(sandbox.read("run/metrics.jsonl")).unwrap();
    metrics.lines().map(|line| serde_json::from_str(line).ok()).collect()
}

#[test]
fn moved_demonstrations_are_asked_for_and_other_ones_are_noted() {
    let sandbox = Sandbox::new();
    sandbox.write("here/shown.npz", sandbox.read("demos/CartPole-v1.npz"));
    sandbox.json(
        "train --env CartPole-v1 --algo bc --demos here/shown.npz --out here/run --steps 2000",
    );
    fs::rename(sandbox.path("here"), sandbox.path("there")).unwrap();
    let resume = |steps: u32| format!("train --out there/run --resume --steps {steps}");
    assert_says(&sandbox.refusal(&resume(4_000)), "say where they are with --demos");
    let cases =
        [(4_000, "there/shown.npz", false), (6_000, "demos/CartPole-v1.park-right.npz", true)];
    for (steps, demos, differs) in cases {
        let mut train = sandbox.start(&format!("{} --demos {demos}", resume(steps)));
        train.succeeds();
        assert_eq!(train.log().contains("the demonstrations differ"), differs, "{}", train.log());
    }
}

#[test]
fn a_short_extension_trains_and_a_torn_line_of_metrics_costs_only_itself() {
    let sandbox = Sandbox::new();
    let mut result = sandbox.json("train --env CartPole-v1 --out run --steps 5000");
    let metrics = sandbox.read("run/metrics.jsonl");
    sandbox.write("run/metrics.jsonl", &metrics[..metrics.len() - 10]);
    let torn = records(&sandbox).len() - 1;
    for more in [2_000.0, 1.0] {
        let steps = number(&result["env_steps"]) + more;
        let extended = sandbox.json(&format!("train --out run --resume --steps {steps}"));
        assert!(number(&extended["updates"]) > number(&result["updates"]), "{result} {extended}");
        result = extended;
    }
    let records = records(&sandbox);
    assert_eq!(Vec::from_iter((0..records.len()).filter(|&line| records[line].is_none())), [torn]);
    assert_eq!(sandbox.read("run/metrics.jsonl")[metrics.len() - 10], b'\n');
}

#[test]
fn a_finished_runs_damaged_policy_is_rebuilt_from_its_checkpoint() {
    let sandbox = Sandbox::new();
    sandbox.json("train --env CartPole-v1 --demos demos/CartPole-v1.npz --out run --steps 5000");
    let latest = sandbox.json("eval run --latest");
    for name in ["policy", "kept"] {
        sandbox.write(&format!("run/{name}.safetensors"), "damaged");
    }
    sandbox.start("train --out run --resume").logged("already finished");
    assert_eq!(sandbox.json("eval run")["episode_returns"], latest["episode_returns"]);
    assert_eq!(sandbox.read("run/kept.damaged.safetensors"), b"damaged");
}

#[test]
fn a_pause_of_the_learner_does_not_count_as_time_trained() {
    const PAUSE: Duration = Duration::from_secs(3);
    let sandbox = Sandbox::new();
    let (_replay, address) = sandbox.replay("");
    let started = Instant::now();
    let run = "--env CartPole-v1 --algo bc --demos demos/CartPole-v1.npz --out run --time 1000";
    let mut learner = sandbox.start(&format!("learner {run} --replay {address} --json"));
    sandbox.await_updates(&address, 1);
    learner.signal("STOP");
    sleep(PAUSE);
    learner.signal("CONT");
    sandbox.await_updates(&address, 1);
    learner.signal("TERM");
    let seconds = number(&learner.result()["seconds"]);
    assert!(seconds < (started.elapsed() - PAUSE).as_secs_f64() + 0.3, "{seconds}");
}
