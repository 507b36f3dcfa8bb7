//! MuZero learns alone and in games of turns, and the game options apply to any algorithm.

use serde_json::json;

use crate::harness::{Sandbox, assert_says, number};

const LIVES: &str =
    "--set game.episode_life=true --set game.clip_rewards=true --set game.sticky_prob=0.1";

#[test]
fn self_play_learns_tic_tac_toe_and_takes_on_scripts_runs_and_people() {
    let sandbox = Sandbox::new();
    let result = sandbox.train_to(-0.15, "--env TicTacToe --out run");
    let against =
        |opponent: &str| sandbox.json(&format!("eval run --opponent {opponent} --episodes 100"));
    let [perfect, itself] = ["perfect", "run"].map(against);
    assert!(perfect["wins"] == 0 && perfect["mean_return"] == result["eval_return"], "{perfect}");
    // Random play wins 44% of these games, and 29% of those in which it moves second.
    let random = sandbox.eval_unseen("run --opponent random", 200);
    assert!(
        number(&random["wins"]) > 125.0 && number(&random["seat_results"][1]["wins"]) > 45.0,
        "{random}"
    );
    assert_eq!(itself["seat_results"][0]["wins"], itself["seat_results"][1]["losses"]);
    assert_says(&sandbox.refusal("eval run --opponent depth-12"), "depth-1 to depth-9");
    assert_says(&sandbox.refusal("export run --onnx run.onnx"), "understudy act");

    let question = json!({ "observation": [[1, 1, 0], [-1, -1, 0], [0, 0, 0]], "mask": [0, 0, 1, 0, 0, 1, 1, 1, 1] });
    let answer = sandbox.start("act run").ask(&question.to_string());
    let visits: Vec<f64> = answer["visits"].as_array().unwrap().iter().map(number).collect();
    // Square 2 wins and square 5 blocks. Every other move loses at once.
    let is_sound = answer["action"] == 2 || answer["action"] == 5;
    assert!(is_sound && visits[0] == 0.0 && visits.iter().sum::<f64>() == 64.0, "{answer}");

    let mut duel = sandbox.start("play run --second");
    duel.type_in("ten\n0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n1\n2\n3\n4\n5\n6\n7\n8\n9");
    duel.succeeds();
    let shown = duel.output();
    let endings = ["You win.\n", "You lose.\n", "a draw.\n"];
    assert_says(&shown, "Choose one of [");
    assert!(endings.iter().any(|ending| shown.ends_with(ending)), "{shown}");
}

#[test]
fn breakout_improves_with_every_game_option_on() {
    let sandbox = Sandbox::new();
    let flags =
        format!("--env Breakout --algo muzero --out run {LIVES} --set game.env_states=true");
    sandbox.train_to(5.0, &flags);
    // Random play returns 1.4.
    sandbox.assert_learned("run", 64, 2.5);
}

#[test]
fn puct_reanalysis_and_convolutions_train_and_resume() {
    let sandbox = Sandbox::new();
    let pole =
        "--env CartPole-v1 --algo muzero --set muzero.search=puct --set muzero.reanalyse=0.2";
    sandbox.train_to(100.0, &format!("{pole} --out pole"));
    sandbox.assert_learned("pole", 50, 45.0);
    let small = "--set muzero.channels=4 --set learner.batch_size=16 --set evaluation.episodes=2";
    sandbox.json(&format!(
        "train --env ConnectFour --out four --steps 4000 --set muzero.network=convolutional {small}"
    ));
    assert_eq!(sandbox.json("train --out four --resume --steps 8000")["stopped_by"], "steps");
    assert_eq!(
        sandbox.json("eval four --opponent depth-2")["seat_results"].as_array().unwrap().len(),
        2
    );
    assert_says(
        &sandbox.refusal("train --env CartPole-v1 --start-from pole --out other"),
        "suit no other",
    );
    let rescaled = "train --env CartPole-v1 --algo muzero --start-from pole --out other --set muzero.support=2";
    assert_says(&sandbox.refusal(rescaled), "muzero.support = 20");
    assert_says(
        &sandbox.refusal("train --out pole --resume --set game.env_states=true"),
        "cannot change",
    );
    assert_says(&sandbox.refusal("play pole"), "no board game");
    assert!(number(&sandbox.json("bench search --seconds 1")["simulations_per_s"]) > 0.0);
}

#[test]
fn the_game_options_serve_other_algorithms_and_python() {
    let sandbox = Sandbox::new();
    sandbox.write("toys.py", include_str!("../../../envs/tests/fixtures/toys.py"));
    for algo in ["dqn", "vtrace"] {
        let flags =
            format!("--algo {algo} --out {algo} --steps 5000 {LIVES} --set game.sticky_actions=2");
        assert_eq!(
            sandbox.json(&format!("train --env gym:toys:Cat-v0 {flags}"))["eval_return"],
            90.0
        );
        assert_eq!(sandbox.json(&format!("eval {algo}"))["mean_length"], 6.0);
    }
}

#[test]
fn options_that_an_environment_cannot_serve_are_refused() {
    let sandbox = Sandbox::new();
    let cases = [
        ("TicTacToe --algo dqn", "--algo muzero"),
        ("TicTacToe --set game.sticky_actions=2", "need one player"),
        ("TicTacToe --set evaluation.opponent=me", "depth-1"),
        ("Pendulum-v1 --algo muzero", "cannot act"),
        ("CartPole-v1 --set game.episode_life=true", "reports none"),
        ("Maze --set game.env_states=true", "cannot save"),
        ("CartPole-v1 --algo muzero --set muzero.network=convolutional", "two or three axes"),
    ];
    let record = "record --env MountainCar-v0 --policy random --episodes 1 --out a.npz --set";
    assert_eq!(sandbox.json(&format!("{record} game.sticky_actions=2"))["steps"], 100);
    assert_says(&sandbox.refusal(&format!("{record} game.clip_rewards=true")), "only to training");
    let full =
        sandbox.start("act --env TicTacToe").ask(&json!({ "observation": vec![1; 9] }).to_string());
    assert_says(full["error"].as_str().unwrap(), "no move");
    for (flags, remedy) in cases {
        assert_says(&sandbox.refusal(&format!("train --out run --env {flags}")), remedy);
    }
}
