//! Each learner and discriminator learns. Floors leave room for the rounding of other processors.

use serde_json::json;

use crate::harness::{Sandbox, assert_ranked_above, assert_says, number};

const LEFT: &str = "--env CartPole-v1 --demos demos/CartPole-v1.always-left.npz --steps 40000";
const UP: &str = "--env CartPole-v1 --demos demos/CartPole-v1.npz";
const SWING: &str = "--env Pendulum-v1 --demos demos/Pendulum-v1.npz";

#[test]
fn every_algorithm_learns_from_rewards() {
    let sandbox = Sandbox::new();
    // Each task has a target and a floor. Random play returns 22 and -1,250.
    let pole = ("CartPole-v1", 300.0, 150.0);
    let swing = ("Pendulum-v1", -250.0, -600.0);
    let cases = [
        ("dqn", pole),
        ("soft-q", pole),
        ("sac", swing),
        ("ddpg", swing),
        ("vtrace", pole),
        ("VTrace", swing),
    ];
    for (algo, (env, target, floor)) in cases {
        let result = sandbox.train_to(target, &format!("--algo {algo} --out {algo} --env {env}"));
        assert!(result["demo_return"].is_null(), "{result}");
        sandbox.assert_learned(algo, 100, floor);
    }
    assert_says(&String::from_utf8(sandbox.read("dqn/metrics.jsonl")).unwrap(), "\"epsilon\":");
    assert_says(&sandbox.refusal("score dqn demos/CartPole-v1.npz"), "has no discriminator");
}

#[test]
fn demonstrations_and_not_survival_decide_how_long_the_pole_stands() {
    let kinds = ["previous-action", "trajectory"]
        .map(|kind| format!("--set imitation.discriminator={kind}"));
    for flags in ["", "--algo Soft_Q", "--algo vtrace", "--algo muzero", &kinds[0], &kinds[1]] {
        // With no cloning loss, only the learned reward can tell the policy what to do.
        let flags = format!("{flags} --set imitation.cloning_weight=0");
        let sandbox = Sandbox::new();
        // Random play lasts 22 steps, and pushing one way lasts 9.
        sandbox.learn(&format!("train {LEFT} --out left {flags}"));
        let length = number(&sandbox.eval_unseen("left", 50)["mean_length"]);
        assert!(length < 15.0, "{flags}: {length}");
        sandbox.train_to(300.0, &format!("{UP} --out up {flags}"));
        sandbox.assert_learned("up", 50, 150.0);
    }
}

#[test]
fn a_clone_collects_nothing_and_another_run_starts_from_it() {
    let sandbox = Sandbox::new();
    let cloned =
        sandbox.json(&format!("train {SWING} --algo bc --out clone --set network.hidden=48,48"));
    assert!(cloned["env_steps"] == 0 && cloned["cloned_steps"] == 400_000, "{cloned}");
    assert!(number(&cloned["held_out_loss"]) < 0.2 && cloned["eval_return"].is_f64(), "{cloned}");
    sandbox.assert_learned("clone", 100, -600.0);
    assert_eq!(sandbox.json("train --out clone --resume --steps 464000")["updates"], 7_250);

    let start = format!("{SWING} --algo ddpg --start-from clone --out");
    sandbox.json(&format!("train {start} frozen --steps 3000 --set learner.learning_rate=0"));
    assert_eq!(sandbox.json("eval frozen"), sandbox.json("eval clone"));
    assert_says(
        &sandbox.refusal(&format!("train {start} wide --set network.hidden=64,64")),
        "[48, 48]",
    );
    assert_says(
        &sandbox.refusal("train --env CartPole-v1 --start-from clone --out pole"),
        "spaces",
    );
    assert_says(&sandbox.refusal("train --out clone --resume --start-from frozen"), "has begun");
    sandbox.train_to(-209.0, &format!("{start} tuned"));
    sandbox.assert_learned("tuned", 100, -500.0);
    sandbox.json("train --out frozen --resume --start-from frozen/../clone");
    std::fs::remove_dir_all(sandbox.path("clone")).unwrap();
    assert_eq!(sandbox.json("train --out frozen --resume --steps 6000")["stopped_by"], "steps");
}

#[test]
fn scores_repeat_and_rank_scripted_episodes_above_random_ones() {
    let sandbox = Sandbox::new();
    sandbox.json("record --env Pendulum-v1 --seed 500 --out good.npz");
    sandbox.json("record --env Pendulum-v1 --policy random --out bad.npz");
    sandbox.learn(&format!(
        "train {SWING} --out run --steps 10000 --set imitation.discriminator=trajectory"
    ));
    let [good, again, bad] =
        ["good", "good", "bad"].map(|name| sandbox.scores("run", &format!("{name}.npz")));
    assert!(good == again && good.len() == 10);
    assert_ranked_above(&good, &bad);

    sandbox.write(
        "short.csv",
        "episode,obs_0,obs_1,obs_2,action,truncated\n0,1,0,0,0,1\n1,1,0,0,0,0\n1,1,0,0,0,1\n",
    );
    let rewards = &sandbox.json("score run short.csv")["episode_rewards"];
    assert!(rewards[0].is_null() && rewards[1].is_f64(), "{rewards}");
    sandbox.write("seen.csv", "obs_0,obs_1,obs_2\n1,0,0\n1,0,0\n");
    assert_says(&sandbox.refusal("score run seen.csv"), "has no actions");
    assert_says(&sandbox.refusal("score run demos/CartPole-v1.npz"), "observations");
}

#[test]
fn state_only_leaves_the_demonstrated_actions_alone() {
    let sandbox = Sandbox::new();
    let flags = "--set imitation.discriminator=state-only --set imitation.halved_actions=0";
    sandbox.json(&format!("train {LEFT} --out run --stop-at-return 0 {flags}"));
    assert_says(
        &String::from_utf8(sandbox.read("run/config.toml")).unwrap(),
        "demo_fraction = 0.0\n",
    );
    sandbox.write("seen.csv", "obs_0,obs_1,obs_2,obs_3\n0,0,0,0\n0,0,0,0\n");
    assert_says(&sandbox.refusal("score run seen.csv"), "has no actions");
}

#[test]
fn the_solver_records_and_answers_like_any_policy() {
    let sandbox = Sandbox::new();
    let recorded = sandbox.json("record --env Maze --policy solver --episodes 100 --out mazes.npz");
    let optimal = 1.0 - 0.01 * number(&recorded["steps"]) / 100.0;
    assert!(
        recorded["terminated_episodes"] == 100
            && (number(&recorded["mean_return"]) - optimal).abs() < 1e-6
    );

    let maze = |goal: usize| {
        let mut planes = [[1; 81], [0; 81], [0; 81]];
        [10, 11, 12, 14].into_iter().for_each(|cell| planes[0][cell] = 0);
        planes[1][10] = 1;
        planes[2][goal] = 1;
        json!({ "observation": planes.concat() }).to_string()
    };
    let mut solver = sandbox.start("act --env Maze --policy solver");
    assert_eq!(solver.ask(&maze(12))["action_probs"], json!([0.0, 0.0, 1.0, 0.0]));
    let masked = maze(12).replace('}', r#", "mask": [1, 1, 0, 1]}"#);
    assert_says(solver.ask(&masked)["error"].as_str().unwrap(), "`mask` forbids");
    assert_says(solver.ask(&maze(14))["error"].as_str().unwrap(), "no path leads to the goal");
    let mut random = sandbox.start("act --env Maze --policy random");
    assert_eq!(random.ask(&maze(12))["action_probs"], json!([0.25, 0.25, 0.25, 0.25]));
}

#[test]
fn a_combination_that_cannot_work_is_refused_with_one_that_would() {
    let sandbox = Sandbox::new();
    sandbox.write("seen.csv", "obs_0,obs_1,obs_2,obs_3\n0,0,0,0\n0,0,0,0\n");
    sandbox.write("unpaid.csv", "obs_0,obs_1,obs_2,obs_3,action\n0,0,0,0,1\n0,0,0,0,1\n");
    let cases = [
        ("--algo ddpg", "use --algo dqn or soft-q"),
        ("--algo bc", "add --demos"),
        ("--algo bc --demos seen.csv", "have none"),
        ("--algo solver", "--policy solver"),
        ("--algo bc --demos unpaid.csv --set imitation.reward=classic", "another --algo"),
        ("--demos unpaid.csv --set imitation.halved_actions=0,2", "has 2"),
        ("--demos unpaid.csv --set imitation.env_reward_weight=1", "demo_fraction=0"),
        ("--demos seen.csv --set imitation.discriminator=trajectory", "state-only"),
        ("--start-from absent", "cannot start from absent"),
    ];
    for (flags, remedy) in cases {
        assert_says(
            &sandbox.refusal(&format!("train --env CartPole-v1 --out run {flags}")),
            remedy,
        );
    }
    assert_says(
        &sandbox.refusal("record --env CartPole-v1 --policy solver --out a.npz"),
        "scripted",
    );
    assert!(!sandbox.path("run").exists() && !sandbox.path("a.npz").exists());
}
