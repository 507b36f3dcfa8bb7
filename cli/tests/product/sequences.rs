//! V-trace learns with a memory and with structured actions.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{EXAMPLES, Sandbox, assert_ranked_above, assert_says, number};

fn with_games() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("toys.py", include_str!("../../../envs/tests/fixtures/toys.py"));
    sandbox.write("skirmish.py", fs::read(format!("{EXAMPLES}/structured/skirmish.py")).unwrap());
    sandbox
}

#[test]
fn only_a_policy_with_a_memory_recalls_a_cue_and_a_clone_of_it_does_too() {
    let sandbox = with_games();
    let train = "train --env gym:toys:Recall-v0 --stop-at-return 1 --set evaluation.episodes=64";
    let recall = |name: &str, flags: &str| {
        sandbox.learn(&format!("{train} --out {name} {flags}"));
        number(&sandbox.eval_unseen(name, 400)["mean_return"])
    };
    assert!(recall("lstm", "--algo vtrace --set network.lstm_width=32") > 0.95);
    assert!(recall("plain", "--algo vtrace --steps 30000") < 0.6);
    sandbox.json("record lstm --episodes 100 --out shown.npz");
    assert!(recall("clone", "--algo bc --demos shown.npz --set network.lstm_width=32") > 0.95);

    let mut act = sandbox.start("act lstm");
    let mut ask = |cue: i32, asked: i32, reset: bool| {
        act.ask(&json!({ "observation": [cue, asked], "reset": reset }).to_string())
    };
    for (cue, action) in [(1, 1), (-1, 0), (1, 1)] {
        ask(cue, 0, true);
        (0..8).for_each(|_| drop(ask(0, 0, false)));
        assert_eq!(ask(0, 1, false)["action"], action);
    }
}

/// The second run learns nothing, so its actors always have the learner's weights.
#[test]
fn log_probabilities_survive_the_way_through_replay() {
    let sandbox = Sandbox::new();
    sandbox.json("train --env DefeatRoaches --out first --steps 8000");
    sandbox.json("train --env DefeatRoaches --out frozen --steps 20000 --start-from first --set learner.learning_rate=0");
    let metrics = String::from_utf8(sandbox.read("frozen/metrics.jsonl")).unwrap();
    let gaps: Vec<_> = metrics
        .lines()
        .filter_map(|line| line.parse::<Value>().unwrap()["log_ratio"].as_f64())
        .collect();
    assert!(!gaps.is_empty() && gaps.iter().all(|&gap| gap < 1e-5), "{gaps:?}");
}

#[test]
fn the_beacon_is_reached_from_rewards_and_its_recordings_are_scored() {
    let sandbox = Sandbox::new();
    // Random play returns 3, and the script 26.
    sandbox.train_to(20.0, "--env MoveToBeacon --out run");
    sandbox.assert_learned("run", 20, 12.0);
    sandbox.json("record run --episodes 50 --out shown.npz");
    let imitate = "train --env MoveToBeacon --demos shown.npz --set evaluation.episodes=1 \
                   --set imitation.discriminator=previous-action --set imitation.halved_actions=5";
    assert_eq!(
        sandbox.json(&format!("{imitate} --out cloning --steps 2000"))["stopped_by"],
        "steps"
    );
    // Without cloning the pupil stays near random play, which its discriminator then learns to tell
    // from the recordings.
    let plain = "--set imitation.cloning_weight=0 --set imitation.demo_fraction=0";
    sandbox.learn(&format!("{imitate} {plain} --out pupil --steps 20000"));
    sandbox.json("record run --episodes 20 --seed 5000 --out good.npz");
    sandbox
        .json("record --env MoveToBeacon --policy random --episodes 20 --seed 5000 --out bad.npz");
    assert_ranked_above(&sandbox.scores("pupil", "good.npz"), &sandbox.scores("pupil", "bad.npz"));
}

#[test]
fn a_python_game_with_structured_actions_is_learned_and_served() {
    let sandbox = with_games();
    sandbox.train_to(4.0, "--env gym:skirmish:Skirmish-v0 --out run");
    sandbox.assert_learned("run", 200, 2.5);

    let mut act = sandbox.start("act run");
    let mut ask = |held: [u8; 6], padding: f32, mask: [u8; 3]| {
        let unit = |slot: usize| {
            if held[slot] == 1 { [f32::from(slot == 3), 0.5, 0.5] } else { [padding; 3] }
        };
        let observation = json!({ "screen": vec![0; 64], "units": Vec::from_iter((0..6).map(unit)), "unit_mask": held });
        act.ask(&json!({ "observation": observation, "mask": mask, "reset": true }).to_string())
    };
    let shot = ask([1, 0, 0, 1, 1, 0], 0.0, [1; 3]);
    assert!(
        shot["action"] == json!({ "function": 0, "unit": 3 })
            && shot == ask([1, 0, 0, 1, 1, 0], 77.0, [1; 3]),
        "{shot}"
    );
    let moved = ask([0; 6], 1.0, [1, 1, 0]);
    assert!(
        moved["action_probs"] == json!([0.0, 1.0, 0.0])
            && moved["action"].as_object().unwrap().keys().eq(["function", "x", "y"])
    );
    assert_says(ask([0; 6], 0.0, [1, 0, 0])["error"].as_str().unwrap(), "there is none");
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let sandbox = with_games();
    let game = String::from_utf8(sandbox.read("skirmish.py")).unwrap();
    sandbox.write(
        "maskless.py",
        game.replace("unit_mask", "present").replace("skirmish:", "maskless:"),
    );
    let cases = [
        ("CartPole-v1 --set network.lstm_width=8", "use --algo vtrace"),
        ("CartPole-v1 --set replay.sampler=fifo", "for no other algorithm"),
        ("MoveToBeacon --algo dqn", "use --algo vtrace"),
        ("MoveToBeacon --set network.attention_heads=0", "a divisor"),
        ("MoveToBeacon --set network.inputs=minimap", "`minimap`"),
        ("MoveToBeacon --set env_kwargs.screen_size=4", "from 16 to 256"),
        ("MoveToBeacon --set env_kwargs.size=32", "screen_size"),
        ("gym:maskless:Skirmish-v0", "unit_mask must be MultiBinary(6)"),
    ];
    for (flags, remedy) in cases {
        assert_says(&sandbox.refusal(&format!("train --out run --env {flags}")), remedy);
    }
}

#[test]
fn the_pipeline_benchmark_reports_its_rate() {
    assert!(
        number(&Sandbox::new().json("bench pipeline --hidden 8 --seconds 1")["env_steps_per_s"])
            > 0.0
    );
}
