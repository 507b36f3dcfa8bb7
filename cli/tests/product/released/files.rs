//! The run folders, recordings and snapshot that the release stored still open whole.

use serde_json::{Value, json};
use understudy_common::{Column, DType, History};

use super::{known, with_released_files};
use crate::harness::{Sandbox, assert_says, number};

/// Processors round differently, so an answer may move by this much.
const ANSWER_TOLERANCE: f64 = 1e-4;
/// Rounding errors add up over an episode, so its values may move by this much.
const EPISODE_TOLERANCE: f64 = 1e-2;

/// Lists each run's name with what the release recorded about it.
fn runs() -> serde_json::Map<String, Value> {
    let runs = known()["runs"].as_object().unwrap().clone();
    assert_eq!(runs.len(), 8);
    runs
}

/// Tells whether `found` has all that `expected` has. An object may have gained fields.
fn agrees(found: &Value, expected: &Value, tolerance: f64) -> bool {
    match (found, expected) {
        (Value::Object(found), Value::Object(expected)) => expected.iter().all(|(key, value)| {
            found.get(key).is_some_and(|found| agrees(found, value, tolerance))
        }),
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len()
                && found.iter().zip(expected).all(|(found, value)| agrees(found, value, tolerance))
        }
        (Value::Number(_), Value::Number(value)) if value.is_f64() => {
            (number(found) - number(expected)).abs() <= tolerance
        }
        _ => found == expected,
    }
}

#[track_caller]
fn assert_agrees(run: &str, found: &Value, expected: &Value, tolerance: f64) {
    assert!(agrees(found, expected, tolerance), "{run} gives {found}, and gave {expected}");
}

fn config(sandbox: &Sandbox, run: &str) -> Value {
    let text = String::from_utf8(sandbox.read(&format!("{run}/config.toml"))).unwrap();
    toml::from_str(&text).unwrap()
}

/// Reads a recording of one episode, and returns its observations, actions and rewards.
fn episode(sandbox: &Sandbox, env: &str, file: &str) -> Value {
    let envs = understudy_envs::EnvSpec::named(env).open(1).unwrap();
    let episodes = understudy_demos::read(&sandbox.path(file)).unwrap().fit(envs.spaces()).unwrap();
    let [History { observations, actions, rewards, .. }] = &episodes[..] else {
        panic!("{file} holds {} episodes", episodes.len())
    };
    let values = |column: &Column| match column.dtype() {
        DType::F32 => json!(column.values::<f32>()),
        DType::U8 => json!(column.values::<u8>()),
        DType::I32 => json!(column.values::<i32>()),
    };
    observations.iter().chain(actions).chain([rewards]).map(values).collect()
}

#[test]
fn every_run_gives_the_answers_that_it_gave() {
    let sandbox = with_released_files();
    for (run, known) in runs() {
        let mut act = sandbox.start(&format!("act {run}"));
        let questions = known["questions"].as_array().unwrap();
        let answers = questions.iter().map(|question| act.ask(&question.to_string())).collect();
        assert_agrees(&run, &answers, &known["answers"], ANSWER_TOLERANCE);
        act.succeeds();
    }
}

#[test]
fn every_recording_reads_and_its_run_plays_it_again() {
    let sandbox = with_released_files();
    for (run, known) in runs() {
        let recording = format!("{run}.recording.npz");
        let read = sandbox.json(&format!("demos {recording}"));
        assert_agrees(&run, &read, &known["recorded"], ANSWER_TOLERANCE);

        sandbox.json(&format!("record {run} --episodes 1 --out again.npz"));
        let config = config(&sandbox, &run);
        let env = config["env"].as_str().unwrap();
        let played = episode(&sandbox, env, "again.npz");
        assert_agrees(&run, &played, &episode(&sandbox, env, &recording), EPISODE_TOLERANCE);
    }
}

#[test]
fn every_best_policy_earns_the_return_that_its_metrics_record() {
    let sandbox = with_released_files();
    for run in runs().keys() {
        let metrics = String::from_utf8(sandbox.read(&format!("{run}/metrics.jsonl"))).unwrap();
        let end: Value = metrics.lines().last().unwrap().parse().unwrap();
        let score = sandbox.json(&format!("eval {run} --best"));
        let tolerance = EPISODE_TOLERANCE * number(&end["best_return"]).abs();
        assert_agrees(run, &score["mean_return"], &end["best_return"], tolerance);
    }
}

#[test]
fn every_run_without_a_search_exports() {
    let sandbox = with_released_files();
    for run in runs().keys().filter(|run| *run != "muzero") {
        let result = sandbox.json(&format!("export {run} --onnx {run}.onnx"));
        let graph = sandbox.read(&format!("{run}.onnx"));
        assert_eq!(result["bytes"], graph.len(), "{run}");
        for name in ["observation", "action"] {
            assert_says(&String::from_utf8_lossy(&graph), name);
        }
    }
}

#[test]
fn every_discriminator_gives_the_scores_that_it_gave() {
    let sandbox = with_released_files();
    let scores: Value = serde_json::from_slice(&sandbox.read("scores.json")).unwrap();
    for run in ["gail-dqn", "gail-sac", "gail-trajectory"] {
        let config = config(&sandbox, run);
        let result =
            sandbox.json(&format!("score {run} {run}/{}", config["demos"].as_str().unwrap()));
        assert_agrees(run, &result, &scores[run], ANSWER_TOLERANCE);
    }
}

#[test]
fn every_run_resumes_with_its_own_settings() {
    let sandbox = with_released_files();
    for (run, known) in runs() {
        let mut settings = config(&sandbox, &run);
        let metrics = sandbox.read(&format!("{run}/metrics.jsonl"));
        let mut train = sandbox.start(&format!("train --out {run} --resume --steps 16000 --json"));
        let result = train.result();
        assert_says(&train.log(), &format!("steps and {} updates", known["updates"]));
        assert!(number(&result["updates"]) > number(&known["updates"]), "{run}: {result}");
        assert!(sandbox.read(&format!("{run}/metrics.jsonl")).starts_with(&metrics), "{run}");

        assert!(!sandbox.path(&format!("{run}/kept.safetensors")).exists(), "{run}");
        let resumed = config(&sandbox, &run);
        assert!(
            resumed["network"]["input_limit"] == 0.0 && resumed["bc"]["mixing"] == 0.0,
            "{run}"
        );
        settings["steps"] = 16_000.into();
        // A learner stores the path of its demonstrations as an absolute one.
        settings.as_object_mut().unwrap().remove("demos");
        assert_agrees(&run, &config(&sandbox, &run), &settings, 0.0);
    }
}

#[test]
fn the_snapshot_loads_with_all_its_steps_and_is_saved_again() {
    let sandbox = with_released_files();
    for _ in 0..2 {
        let (mut replay, address) = sandbox.replay("--dir snapshot");
        let status = sandbox.json(&format!("status --replay {address}"));
        assert_eq!(status["stored_steps"], known()["stored_steps"], "{}", replay.log());
        assert_eq!(status["env"], "CartPole-v1");
        replay.terminate();
    }
}
