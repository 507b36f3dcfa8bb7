use serde_json::json;

use crate::harness::{Sandbox, assert_says, number};

fn trained(env: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.json(&format!("train --env {env} --out run --steps 4000"));
    sandbox
}

#[test]
fn answers_are_the_actions_that_the_policy_plays() {
    for env in ["Acrobot-v1", "Pendulum-v1"] {
        let sandbox = trained(env);
        sandbox.json("record run --episodes 1 --out played.npz");
        let envs = understudy_envs::EnvSpec::named(env).open(1).unwrap();
        let played = &understudy_demos::read(&sandbox.path("played.npz"))
            .unwrap()
            .fit(envs.spaces())
            .unwrap()[0];
        let mut act = sandbox.start("act run");
        for step in 0..40 {
            let question = json!({ "observation": played.observations[0].row::<f32>(step), "reset": step == 0 });
            let answer = act.ask(&question.to_string());
            if env == "Acrobot-v1" {
                let action = played.actions[0].row::<i32>(step)[0];
                assert!(
                    answer["action"] == action && answer["action_probs"][action as usize] == 1.0,
                    "{answer}"
                );
            } else {
                let action = f64::from(played.actions[0].row::<f32>(step)[0]);
                assert!(
                    (number(&answer["action"][0]) - action).abs() < 1e-6
                        && answer.get("action_probs").is_none()
                );
            }
        }
        act.succeeds();
    }
}

#[test]
fn masks_bind_and_a_peek_changes_nothing() {
    let sandbox = trained("MountainCar-v0");
    let mut act = sandbox.start("act run --stochastic");
    for (mask, action) in [("[true, false, false]", 0), ("[0, 0, 1]", 2)] {
        let answer = act.ask(&format!(r#"{{"observation": [-0.5, 0], "mask": {mask}}}"#));
        assert!(answer["action"] == action && number(&answer["log_prob"]).abs() < 1e-6, "{answer}");
    }

    let sandbox = trained("Pendulum-v1");
    let mut act = sandbox.start("act run --stochastic --seed 3");
    let [peeked, first, second] = [true, false, false]
        .map(|peek| act.ask(&json!({ "observation": [1, 0, 0], "peek": peek }).to_string()));
    assert!(peeked == first && first != second);
}

#[test]
fn a_bad_line_gets_an_error_and_the_next_an_answer() {
    let sandbox = trained("MountainCar-v0");
    let mut act = sandbox.start("act run");
    let cases = [
        ("[0, 0]", "not one JSON object"),
        (r#"{"observation": [NaN, 0]}"#, "not one JSON object"),
        (r#"{"obs": [0, 0]}"#, "unknown field `obs`"),
        (r#"{"observation": [0, 0, 0]}"#, "must be 2 numbers"),
        (r#"{"observation": [1e60, 0]}"#, "must be 2 numbers"),
        (r#"{"observation": [0, 0], "mask": [true]}"#, "must be 3 booleans"),
        (r#"{"observation": [0, 0], "mask": [false, false, false]}"#, "allows no action"),
        (r#"{"observation": [0, 0], "seat": 1}"#, "must be below 1"),
    ];
    for (line, cause) in cases {
        assert_says(act.ask(line)["error"].as_str().unwrap(), cause);
    }
    assert!(act.ask("\r\n{\"observation\": [0, 0]}\r")["action"].is_u64());
    assert_eq!(act.wait().code(), Some(1));
}
