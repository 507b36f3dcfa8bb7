//! Simulators and demonstrations work in the forms that people have them in.

use serde_json::{Value, json};

use crate::harness::{EXAMPLES, Sandbox, assert_says, number};

const SIDES: &str = "--env gym:forms:Sides-v0 --set env_kwargs.form";

fn with_forms() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("forms.py", include_str!("../../../envs/tests/fixtures/forms.py"));
    sandbox
}

/// Writes 40 right answers for a form of `Sides`, whose actions are 1 and -1.
fn write_answers(sandbox: &Sandbox, name: &str, action: impl Fn(i32) -> Value) {
    let step = |episode: i32| {
        let side = episode % 2 * 2 - 1;
        let mut step = json!({"obs": {"side": [side]}, "reward": 1, "terminated": true});
        if !action(side).is_null() {
            step["action"] = action(side);
        }
        format!("{step}\n")
    };
    sandbox.write(name, String::from_iter((0..40).map(step)));
}

#[test]
fn every_action_space_is_learned_recorded_cloned_and_answered_in_its_own_form() {
    let cases = [
        ("start", "", json!(-1)),
        ("branches", "/1", json!(0)),
        ("grid", "/1/0", json!(-1)),
        ("buttons", "/7", json!(1)),
        ("tuple", "/1", json!(0)),
        ("dict", "/turn/0", json!(-1)),
    ];
    for (form, pointer, left) in cases {
        let sandbox = with_forms();
        let env = format!("{SIDES}={form} --actors 1");
        sandbox.train_to(1.0, &format!("{env} --out teacher"));
        sandbox.json("record teacher --episodes 40 --out shown.npz");
        sandbox.train_to(1.0, &format!("{env} --out pupil --demos shown.npz --algo bc"));
        let answer =
            sandbox.start("act pupil").ask(r#"{"observation": {"side": [-1], "note": "go"}}"#);
        assert_eq!(answer["action"].pointer(pointer), Some(&left), "{form}: {answer}");
    }
}

#[test]
fn a_press_that_depends_on_the_stick_is_imitated() {
    let sandbox = Sandbox::new();
    sandbox.write("gamepad.py", std::fs::read(format!("{EXAMPLES}/gamepad/gamepad.py")).unwrap());
    sandbox.python("gamepad.py");
    sandbox.learn("train --env gym:gamepad:Gamepad-v0 --demos demos.npz --out run --steps 12000");
    // The player returns about -7, and a policy that never moves -40.
    sandbox.assert_learned("run", 50, -14.0);
}

#[test]
fn a_vector_environment_gives_the_steps_of_single_ones_under_every_autoreset_mode() {
    let sandbox = with_forms();
    let record = |env: &str, out: &str| {
        let flags = "--policy random --episodes 30 --set actor.envs=4";
        sandbox.json(&format!("record --env gym:forms:{env} {flags} --out {out}"));
    };
    record("Walk-v0", "single.npz");
    sandbox.write(
        "check.py",
        "import numpy as np\n\
         d = np.load('vector.npz')\n\
         now, after = d['observations'], d['next_observations']\n\
         ends = d['terminations'] | d['truncations']\n\
         assert (after - now == np.c_[np.ones(len(now)), d['actions']]).all()\n\
         assert (d['rewards'] == d['actions']).all() and ends.sum() == 30\n\
         assert (ends == (after == [6, 3]).any(1)).all() and not now[np.roll(ends, 1)].any()\n",
    );
    for mode in ["NextStep", "SameStep", "Disabled"] {
        let env = format!("Walks-v0 --set env_kwargs.mode={mode}");
        record(&env, "vector.npz");
        assert!(sandbox.read("vector.npz") == sandbox.read("single.npz"), "{mode}");
        if mode != "Disabled" {
            let opaque = format!("{env} --set env_kwargs.opaque=true");
            record(&opaque, "vector.npz");
            sandbox.python("check.py");
            sandbox.train_to(3.0, &format!("--env gym:forms:{opaque} --actors 1 --out {mode}"));
        }
    }
}

#[test]
fn no_command_opens_more_copies_in_a_process_than_it_is_allowed() {
    let sandbox = with_forms();
    write_answers(&sandbox, "shown.jsonl", |side| json!(side));
    let env = format!("{SIDES}=start --set env_kwargs.shares=true --set actor.envs=1");
    sandbox.train_to(1.0, &format!("{env} --demos shown.jsonl --algo bc --out run"));
    sandbox.assert_learned("run", 50, 0.99);
    assert_eq!(sandbox.json("record run --episodes 50 --out played.npz")["mean_return"], 1.0);
}

#[test]
fn small_actions_in_wide_bounds_are_cloned_and_the_run_resumes() {
    let sandbox = with_forms();
    write_answers(&sandbox, "shown.jsonl", |side| json!([side]));
    let flags = "--demos shown.jsonl --algo bc --set network.head=gaussian --out run";
    sandbox.json(&format!("train {SIDES}=wide {flags} --steps 100000"));
    sandbox.json("train --out run --resume --steps 120000");
    sandbox.assert_learned("run", 50, 0.99);
}

#[test]
fn actions_beyond_a_narrowed_range_can_be_scored() {
    let sandbox = with_forms();
    write_answers(&sandbox, "shown.jsonl", |side| json!([side]));
    write_answers(&sandbox, "wild.jsonl", |side| json!([400 * side]));
    sandbox.json(&format!("train {SIDES}=wide --demos shown.jsonl --out run --steps 6000"));
    let scores = sandbox.json("score run wild.jsonl");
    assert!(scores["episode_rewards"][39].is_number(), "{scores}");
}

#[test]
fn several_files_are_weighted_merged_and_may_lack_actions() {
    let sandbox = with_forms();
    write_answers(&sandbox, "right.jsonl", |side| json!(side));
    write_answers(&sandbox, "wrong.jsonl", |side| json!(-side));
    write_answers(&sandbox, "video.jsonl", |_| Value::Null);
    let weights = "--set data.path_weights=1,0.05,0.05,1";
    let paths = ["right.jsonl", "wrong.jsonl", "./wrong.jsonl", "video.jsonl"];
    let merged = sandbox.json(&format!("demos {} {weights} --out all.npz", paths.join(" ")));
    assert_eq!(merged["episodes"], 160);

    let separate =
        format!("--demos {} {weights} --algo bc --out separate", paths.join(" --demos "));
    for flags in [&separate, "--demos all.npz --out merged"] {
        sandbox.train_to(1.0, &format!("{SIDES}=start {flags}"));
    }
    sandbox.json("train --out separate --resume --steps 40000");
    sandbox.assert_learned("separate", 20, 0.99);

    let weightless = "--demos right.jsonl --demos video.jsonl --set data.path_weights=0,1";
    let refusal =
        sandbox.refusal(&format!("train {SIDES}=start {weightless} --algo bc --out none"));
    assert_says(&refusal, "every demonstrated action has the weight 0");
}

#[test]
fn each_flag_adds_names_to_those_before_it() {
    let sandbox = Sandbox::new();
    sandbox.write("odd.csv", "x,over\n0,0\n1,1\n2,0\n3,1\n");
    let report = sandbox.json("demos odd.csv --set data.names=dones=over --set data.names=obs=x");
    assert_eq!(report["episodes"], 2);
}

#[test]
fn a_game_of_points_is_not_taken_for_one_of_wins_and_losses() {
    let sandbox = with_forms();
    sandbox.learn("train --env gym:forms:Points-v0 --out run --steps 50000 --actors 1");
    let answer = sandbox.start("act run").ask(r#"{"observation": [0]}"#);
    assert!(answer["action"] == 1 && (number(&answer["value"]) - 40.0).abs() < 2.0, "{answer}");
}

#[test]
fn large_observations_train_and_a_run_that_cannot_fit_is_refused() {
    let sandbox = with_forms();
    let env = "train --env gym:forms:Photo-v0 --actors 1 --set evaluation.episodes=1";
    let small = "--set network.filters=1,1 --set replay.warmup_steps=64 --set replay.slack_steps=0";
    let report = sandbox.json(&format!("{env} {small} --out run --steps 200"));
    assert!(number(&report["updates"]) > 0.0, "{report}");

    let huge = "--out huge --set network.filters=[] --set network.hidden=8192";
    let refusal = sandbox.refusal(&format!("{env} {huge}"));
    ["of memory", "network.hidden"].iter().for_each(|text| assert_says(&refusal, text));
    assert!(!sandbox.path("huge").exists());
}
