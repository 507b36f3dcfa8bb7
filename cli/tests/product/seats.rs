//! Policies learn in self-play, beside partners and from cloned people.

use serde_json::{Value, json};

use crate::harness::{Sandbox, assert_says, number};

const KITCHEN: &str = "--env Overcooked/cramped_room";

fn clone_the_script(sandbox: &Sandbox, flags: &str) {
    sandbox.json(&format!("record {KITCHEN} --episodes 2 --out cooks.npz"));
    sandbox.json(&format!("train {KITCHEN} --algo bc --demos cooks.npz --out clone --set network.inputs=features {flags}"));
}

#[test]
fn two_cooks_learn_by_self_play_and_any_two_policies_pair_up() {
    let sandbox = Sandbox::new();
    let result =
        sandbox.train_to(150.0, &format!("{KITCHEN} --out both --set network.inputs=features"));
    sandbox.assert_learned("both", 40, 100.0);
    let alone = sandbox.json("eval both");
    assert_eq!(alone["mean_return"], result["eval_return"]);
    assert!(number(&alone["mean_shaped_return"]) > 0.0 && alone.get("seat_returns").is_none());

    sandbox.json(&format!("train {KITCHEN} --out planes --steps 3000 --set network.inputs=planes"));
    for partner in ["both", "planes", "Scripted", "random"] {
        let paired = sandbox.json(&format!("eval both --partner {partner} --episodes 4"));
        let [first, second] = [0, 1].map(|seat| number(&paired["seat_returns"][seat]));
        assert_eq!(first.midpoint(second), number(&paired["mean_return"]));
    }
    sandbox.json("train --env CartPole-v1 --out pole --steps 3000");
    assert_says(&sandbox.refusal("eval both --partner pole"), "cannot be a partner");
    assert_says(&sandbox.refusal("eval pole --partner both"), "one seat");
    assert_says(
        &sandbox.refusal("train --env Overcooked/coordination_ring --partner both --out ring"),
        "cannot be a partner",
    );
}

#[test]
fn a_partner_reaches_actors_over_the_wire_and_the_run_outlives_its_folder() {
    let sandbox = Sandbox::new();
    clone_the_script(&sandbox, "--steps 100000");
    let (_replay, address) = sandbox.replay("");
    let elsewhere = Sandbox::new();
    let mut actor = elsewhere.start(&format!("actor --replay {address}"));
    let flags = "--partner clone --out pupil --set network.inputs=features --stop-at-return 100 --steps 2e7";
    let result = sandbox.json(&format!("learner {KITCHEN} {flags} --replay {address}"));
    actor.succeeds();
    let paired = sandbox.json("eval pupil --partner clone");
    assert!(result["stopped_by"] == "return" && paired["mean_return"] == result["eval_return"]);
    sandbox.assert_learned("pupil", 40, 70.0);

    assert_says(
        &sandbox.refusal("train --out pupil --resume --partner pupil"),
        "without this partner",
    );
    let searching =
        "--algo muzero --partner clone --out planner --steps 4000 --set evaluation.episodes=2";
    assert_eq!(sandbox.json(&format!("train {KITCHEN} {searching}"))["stopped_by"], "steps");
    std::fs::remove_dir_all(sandbox.path("clone")).unwrap();
    assert_eq!(sandbox.json("eval pupil"), paired);
    assert_eq!(sandbox.json("record pupil --episodes 3 --out own.npz")["episodes"], 3);
    let more = number(&result["env_steps"]) + 5_000.0;
    assert_eq!(
        sandbox.json(&format!("train --out pupil --resume --steps {more}"))["stopped_by"],
        "steps"
    );
}

#[test]
fn a_peek_changes_no_later_action_and_seats_share_no_memory() {
    let sandbox = Sandbox::new();
    clone_the_script(&sandbox, "--steps 20000 --set network.lstm_width=16");
    let answers = |meddle: bool| -> Vec<Value> {
        let mut act = sandbox.start("act clone --stochastic --seed 1");
        let mut ask = |seat: usize, sight: usize, peek: bool, reset: bool| {
            let features = Vec::from_iter((0..96).map(|place| (place * sight) % 3));
            act.ask(&json!({ "observation": { "features": features }, "seat": seat, "peek": peek, "reset": reset }).to_string())
        };
        let step = |step: usize| {
            if !meddle {
                return ask(0, 1, false, false);
            }
            ask(0, 2, true, true);
            ask(1, step, false, step.is_multiple_of(5));
            let peeked = ask(0, 1, true, false);
            assert_eq!(peeked, ask(0, 1, false, false));
            peeked
        };
        (0..20).map(step).collect()
    };
    let undisturbed = answers(false);
    assert!(
        undisturbed == answers(true)
            && undisturbed[0]["action_probs"] != undisturbed[1]["action_probs"]
    );
}

#[test]
fn logged_actions_become_demonstrations() {
    let sandbox = Sandbox::new();
    let moves = "nwieniwieniwieniwsinen..............isesi".chars();
    let soup = json!(Vec::from_iter(moves.map(|letter| ["nsew.i".find(letter).unwrap(), 4])));
    sandbox.write("log.jsonl", format!("\u{feff}{soup}\r\n\r\n[[4, 4]]"));
    let record = format!("record {KITCHEN} --actions log.jsonl --out log.npz");
    let recorded = sandbox.json(&record);
    assert!(recorded["episodes"] == 4 && recorded["mean_return"] == 10.0, "{recorded}");
    assert_says(
        &sandbox.refusal(&format!("{record} --set env_kwargs.max_episode_steps=9")),
        "line 1 of log.jsonl: the episode ends",
    );
    for (log, cause) in [
        ("[[4, 4], [4]]", "step 1: it must be a list of 2"),
        ("[[4, 6]]", "below 6"),
        ("4 4", "not a JSON list"),
        ("", "no episode"),
    ] {
        sandbox.write("log.jsonl", log);
        assert_says(&sandbox.refusal(&record), cause);
    }
}

#[test]
fn agents_that_leave_at_different_times_learn_through_the_bridge() {
    let sandbox = Sandbox::new();
    sandbox.write("relay.py", include_str!("../../../envs/tests/fixtures/relay.py"));
    for algo in ["vtrace", "dqn"] {
        sandbox.train_to(3.0, &format!("--env pettingzoo:relay --algo {algo} --out {algo}"));
        // Random play returns 1.5.
        sandbox.assert_learned(algo, 100, 2.5);
    }
}
