//! The default for demonstrations: clone, improve in the simulator, keep the best, and say so.

use serde_json::Value;

use crate::harness::{Sandbox, assert_says, number};

const HOMING: &str = "train --env gym:homing:Homing-v0 --demos homing.npz --actors 1";
const SWING: &str = "train --env Pendulum-v1 --demos demos/Pendulum-v1.npz";
/// These demonstrations have every action reversed, so copying them ruins a good policy.
const RUINOUS: &str = "train --env gym:homing:Homing-v0 --demos reversed.npz --actors 1 \
                       --start-from good --steps 16000 --set learner.average_mix=0.1";

fn with_homing() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("homing.py", include_str!("../fixtures/homing.py"));
    sandbox.python("homing.py");
    sandbox
}

fn evaluations(sandbox: &Sandbox, run: &str) -> Vec<Value> {
    let metrics = String::from_utf8(sandbox.read(&format!("{run}/metrics.jsonl"))).unwrap();
    let records = metrics.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    records.filter(|record| record["event"] == "evaluation").collect()
}

fn success_rate(sandbox: &Sandbox, run: &str) -> f64 {
    number(&sandbox.eval_unseen(run, 50)["success_rate"])
}

#[test]
fn the_discriminators_reward_alone_improves_a_poor_clone() {
    let sandbox = with_homing();
    sandbox.json(&format!("{HOMING} --algo bc --out poor --steps 64 --set network.head=gaussian"));
    assert!(success_rate(&sandbox, "poor") < 0.2);
    // No demonstrated action is copied or valued, and the environment's reward leads away.
    let flags = "--set imitation.cloning_weight=0 --set imitation.demo_fraction=0";
    let result =
        sandbox.learn(&format!("{HOMING} --start-from poor --out run --steps 60000 {flags}"));
    assert!(success_rate(&sandbox, "run") > 0.7, "{result}");
    let distance = |policy: &str| number(&result["selection"][policy]["demo_distance"]);
    assert!(distance("kept") < distance("clone") / 2.0, "{result}");
}

#[test]
fn a_run_that_collapses_keeps_its_clone_and_says_so_whatever_the_reward_prefers() {
    let sandbox = with_homing();
    sandbox.json(&format!("{HOMING} --algo bc --out good --set network.head=gaussian"));
    let mut run = sandbox.start(&format!("{RUINOUS} --out run"));
    run.succeeds();
    for words in ["Training collapsed", "added nothing", "clone  return", "success 100%"] {
        assert_says(&run.output(), words);
    }
    assert!(success_rate(&sandbox, "run") > 0.9);
    assert!(success_rate(&sandbox, "run --latest") < 0.6);
    let returned = |run: &str| number(&sandbox.eval_unseen(run, 20)["mean_return"]);
    assert!(returned("run --best") > 2.0 * returned("run"));

    // A resumed run remembers what it kept.
    let result = sandbox.json("train --out run --resume --steps 20000");
    assert_eq!(result["selection"]["kept_is_clone"], true, "{result}");
    assert_eq!(sandbox.json("eval run")["mean_return"], result["eval_return"]);

    let mixed = "--set imitation.env_reward_weight=1";
    let result = sandbox.learn(&format!("{RUINOUS} --out mixed {mixed}"));
    assert_eq!(result["selection"]["chosen_by"], "return");
    assert!(returned("mixed") > 2.0 * returned("run"), "{result}");
}

/// No demonstration terminates, and the environment does so at the goal without saying why.
#[test]
fn a_task_that_ends_on_success_is_still_finished() {
    let sandbox = with_homing();
    let ends = "--set env_kwargs.ends=True --set env_kwargs.key=other";
    let flags = "--steps 60000 --set imitation.cloning_weight=0.01";
    sandbox.learn(&format!("{HOMING} --out run {ends} {flags}"));
    let rate = success_rate(&sandbox, "run --latest --set env_kwargs.key=success");
    assert!(rate > 0.7, "{rate}");
}

#[test]
fn a_flow_clone_is_improved_with_its_own_head() {
    let sandbox = with_homing();
    let flow = "--set network.chunk_steps=2 --set network.hidden=32,32";
    sandbox.json(&format!("{HOMING} --algo bc --out clone --steps 256000 {flow}"));
    let result = sandbox.learn(&format!("{HOMING} --start-from clone --out run --steps 16000"));
    assert_says(&String::from_utf8(sandbox.read("run/config.toml")).unwrap(), "head = \"flow\"");
    let first = |run: &str| sandbox.json(&format!("eval {run}"))["mean_return"].clone();
    assert_eq!(result["selection"]["clone"]["mean_return"], first("clone"));
    assert_ne!(first("run --latest"), first("clone"));
    assert!(success_rate(&sandbox, "run --latest") > 0.7);
}

#[test]
fn a_slow_simulator_is_evaluated_twenty_times_and_eval_can_change_it() {
    let sandbox = with_homing();
    let slow = "--set env_kwargs.delay=0.004 --set replay.warmup_steps=64 --set actor.envs=4";
    sandbox.json(&format!("{HOMING} --out run --steps 2000 {slow} --set bc.trial_episodes=0"));
    let evaluations = evaluations(&sandbox, "run");
    assert!(evaluations.len() >= 20, "{}", evaluations.len());
    assert!(
        evaluations
            .iter()
            .all(|each| each["demo_distance"].is_f64() && each["success_rate"].is_f64())
    );
    assert_says(&String::from_utf8(sandbox.read("run/metrics.jsonl")).unwrap(), "eval_age_seconds");

    let eval = "eval run --episodes 3 --set env_kwargs.delay=0";
    let usual = sandbox.json(eval);
    let doubled = sandbox.json(&format!("{eval} --set env_kwargs.pay=2"));
    for episode in 0..3 {
        let [usual, doubled] =
            [&usual, &doubled].map(|each| number(&each["episode_returns"][episode]));
        assert!((doubled - 2.0 * usual).abs() < 1e-4, "{usual} and {doubled}");
    }
    assert_eq!(number(&usual["demo_distance"]), number(&doubled["demo_distance"]));
    assert!(sandbox.json(&format!("{eval} --set env_kwargs.key=other"))["success_rate"].is_null());
    assert_says(&sandbox.refusal("eval run --env Pendulum-v1"), "other spaces");
    assert_says(&sandbox.refusal("eval run --set learner.discount=0.5"), "only to training");
}

#[test]
fn a_run_that_is_stopped_while_it_clones_goes_on_from_there() {
    let sandbox = Sandbox::new();
    let endless = "--steps 1e9 --set imitation.clone_updates=1e8 --set bc.trial_episodes=0";
    let mut run = sandbox.start(&format!("{SWING} --out run {endless}"));
    run.logged("cloning first");
    run.terminate();
    sandbox.json("eval run");
    let mut resumed = sandbox.start("train --out run --resume --steps 8000 --json");
    assert!(resumed.result()["selection"]["clone"].is_object());
    assert_says(&resumed.log(), "improving the clone");
}

#[test]
fn one_wild_reward_or_observation_is_named_and_ruins_nothing() {
    let sandbox = with_homing();
    for (what, value) in [("reward", "1e4"), ("reward", "-1e30"), ("observation", "1e30")] {
        let run = format!("{what}{value}");
        let flags = format!("--out {run} --steps 30000 --json --set env_kwargs.{what}={value}");
        let mut train = sandbox.start(&format!("train --env gym:homing:Spike-v0 {flags}"));
        train.succeeds();
        train.logged_together(&["warning", what, value]);
        // The evaluations have a process of their own, which is wild once too.
        assert!(number(&train.result()["best_return"]) <= 20.0);
        sandbox.assert_learned(&format!("{run} --set env_kwargs.{what}=0"), 50, 17.0);
    }
}
