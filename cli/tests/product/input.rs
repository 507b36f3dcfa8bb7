use std::fs;

use crate::harness::{Sandbox, assert_says, free_address};

#[test]
fn bad_flags_and_files_stop_a_run_before_it_writes_anything() {
    let sandbox = Sandbox::new();
    let whole = sandbox.read("demos/Pendulum-v1.npz");
    sandbox.write("cut.npz", &whole[..whole.len() / 2]);
    sandbox.write("typo.toml", "[learner]\nlearning_rat = 0.1");
    sandbox.write("broken.toml", "seed = 1\nenv = Pendulum-v1");
    sandbox.write("future.toml", "version = 2\nnovelty = true");
    sandbox.write("twice.toml", "seed = 1\nSEED = 2");
    sandbox.write("huge.toml", "#".repeat(2 << 20));
    sandbox.write("nan.npz", include_bytes!("../../../demos/tests/fixtures/nan.npz"));
    let cases = [
        ("typo.toml", "`learner.learning_rat`. Did you mean `learner.learning_rate`?"),
        ("broken.toml", "line 2"),
        ("future.toml", "later release"),
        ("twice.toml", "`seed` is given twice"),
        ("huge.toml", "larger than"),
        ("absent.toml", "absent.toml: No such file"),
        ("--set discount=0.9", "Did you mean `learner.discount`?"),
        ("--set learner.discount", "KEY=VALUE"),
        ("--set learner.discount=1.5", "`learner.discount` is 1.5, but must be from 0 to 1"),
        ("--set learner.discount=nan", "`learner.discount` is NaN"),
        ("--set learner.batch_size=-1", "`learner.batch_size` cannot be -1"),
        ("--set replay.sampler=best", "`prioritized`, `uniform`"),
        ("--set imitation.demo_fraction=0", "add --demos"),
        ("--steps many", "must be a whole number"),
        ("--time 0", "`time` is 0"),
        ("--actors 0", "`actors` is 0"),
        ("--algo trpo", "no algorithm `trpo`"),
        ("--algo dqn", "use --algo sac"),
        ("--device tpu", "unknown device `tpu`"),
        ("--resume", "run holds no run to resume"),
        ("--demos absent.npz", "absent.npz"),
        ("--demos cut.npz", "cut.npz"),
        ("--demos nan.npz", "NaN"),
        ("--demos demos/CartPole-v1.npz", "observations"),
    ];
    for (flags, cause) in cases {
        assert_says(&sandbox.refusal(&format!("train --env Pendulum-v1 --out run {flags}")), cause);
    }
    assert_says(
        &sandbox.refusal("learner --env Pendulum --out run"),
        "Did you mean `Pendulum-v1`?",
    );
    sandbox.start("learner --env Pendulum-v1 --out run --check").succeeds();
    assert_says(
        &sandbox.refusal("learner --env Pendulum-v1 --out run --check typo.toml"),
        "Did you",
    );
    assert_says(&sandbox.refusal("train --out run"), "add --env");
    assert_says(&sandbox.refusal("train --env Pendulum-v1"), "add --out");
    assert!(!sandbox.path("run").exists());
}

#[test]
fn other_peoples_files_are_not_overwritten() {
    let sandbox = Sandbox::new();
    sandbox.write("mine/config.toml", "env = 'CartPole-v1'");
    assert_says(&sandbox.refusal("train mine/config.toml --out mine"), "would be overwritten");
    assert_says(&sandbox.refusal("train mine/config.toml --out mine/config.toml"), "cannot write");
    assert_says(&sandbox.refusal("record --env CartPole-v1 --out mine/config.toml"), ".npz");
    assert_eq!(sandbox.read("mine/config.toml"), b"env = 'CartPole-v1'");
    assert_eq!(fs::read_dir(sandbox.path("mine")).unwrap().count(), 1);
}

#[test]
fn other_commands_name_what_is_wrong() {
    let sandbox = Sandbox::new();
    let (_replay, taken) = sandbox.replay("");
    assert_says(&sandbox.refusal(&format!("replay --listen {taken}")), "already in use");
    assert_says(
        &sandbox.refusal(&format!("status --replay {}", free_address())),
        "no replay server answers",
    );
    assert_says(&sandbox.refusal("eval nowhere"), "nowhere holds no run");
    assert_says(
        &sandbox.refusal("demos demos/Acrobot-v1.npz --env MountainCar-v0"),
        "observations",
    );
    assert_says(&sandbox.refusal("bench update --hidden 0"), "network.hidden");
}

#[test]
fn a_config_means_the_same_however_it_is_typed_and_flags_override_it() {
    let sandbox = Sandbox::new();
    let clean = "env = 'CartPole-v1'\ndemos = '../demos/CartPole-v1.npz'\nsteps = 3000\nseed = 1\n\
                 [learner]\nlearning_rate = 0.002\n[replay]\nsampler = 'uniform'\nbeta = 1.0\n[network]\nhidden = [32, 16]";
    let typed = "\u{feff}# My run\r\n\r\nEnv = 'cartpole-V1'\r\nDEMOS = '../demos/CartPole-v1.npz'\r\nsteps = 3e3\r\nseed = 9\r\n\
                 algo = 'DQN'\r\nlearner.learning-rate = 2e-3\r\n[Replay]\r\nsampler = 'Uniform'\r\nbeta = 1\r\n";
    sandbox.write("configs/clean.toml", clean);
    sandbox.write("configs/typed.toml", typed);
    sandbox.json("train configs/clean.toml --out clean");
    sandbox.json("train configs/typed.toml --out typed --seed 1 --set network.hidden=32,16");
    let stored = String::from_utf8(sandbox.read("clean/config.toml")).unwrap();
    assert_eq!(stored.as_bytes(), sandbox.read("typed/config.toml"));
    for line in [
        "seed = 1\n",
        "steps = 3000\n",
        "learning_rate = 0.002\n",
        "sampler = \"uniform\"\n",
        "hidden = [32, 16]\n",
    ] {
        assert_says(&stored, line);
    }

    let manual = include_str!("../../../docs/config.md");
    for (key, value) in stored.parse::<toml::Table>().unwrap() {
        match value.as_table() {
            Some(section) => {
                section.keys().for_each(|name| assert_says(manual, &format!("`{key}.{name}`")))
            }
            None => assert_says(manual, &format!("`{key}`")),
        }
    }
}

#[test]
fn every_listed_environment_can_be_recorded() {
    let sandbox = Sandbox::new();
    let listed = sandbox.json("envs");
    assert_eq!(listed["envs"].as_array().unwrap().len(), 17);
    for env in listed["envs"].as_array().unwrap().iter().map(|entry| entry["id"].as_str().unwrap())
    {
        let [scripted, random] = ["scripted", "random"].map(|policy| {
            sandbox.json(&format!(
                "record --env {env} --policy {policy} --episodes 3 --out played.npz"
            ))["mean_return"]
                .as_f64()
        });
        // The script plays both sides of a board game.
        assert!(
            scripted > random || ["TicTacToe", "ConnectFour"].contains(&env),
            "{env}: {scripted:?} against {random:?}"
        );
    }
}
