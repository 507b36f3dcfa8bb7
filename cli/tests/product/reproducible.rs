//! `train --reproducible`.

use crate::harness::{Sandbox, assert_says, signal};

const PENDULUM: &str = "--env Pendulum-v1 --demos demos/Pendulum-v1.npz";

fn policies(sandbox: &Sandbox, out: &str) -> [Option<Vec<u8>>; 3] {
    let read = |name| std::fs::read(sandbox.path(&format!("{out}/{name}.safetensors"))).ok();
    ["policy", "best", "kept"].map(read)
}

/// The second run's roles are paused in turn, which changes when every message arrives.
#[test]
fn a_seed_gives_the_same_files_however_the_roles_are_timed_and_another_seed_does_not() {
    let sandbox = Sandbox::new();
    let runs = [
        format!("{PENDULUM} --algo sac --steps 12000 --set bc.trial_episodes=0"),
        format!("{PENDULUM} --algo bc --steps 60000 --set bc.trial_episodes=0"),
        "--env CartPole-v1 --algo dqn --steps 12000 --actors 3".to_owned(),
        "--env CartPole-v1 --algo dqn --steps 1e6 --stop-at-return 100".to_owned(),
        "--env CartPole-v1 --algo vtrace --steps 60000".to_owned(),
        "--env TicTacToe --algo muzero --steps 4000".to_owned(),
    ];
    for (index, run) in runs.iter().enumerate() {
        let command = |name: &str| format!("train {run} --reproducible --out {name}-{index}");
        sandbox.start(&command("first")).succeeds();
        let mut disturbed = sandbox.start(&command("again"));
        assert!(disturbed.disturb_children() > 0, "{run}");
        disturbed.succeeds();
        let [first, again] =
            ["first", "again"].map(|name| policies(&sandbox, &format!("{name}-{index}")));
        assert!(first[0].is_some() && first == again, "{run}");
    }
    sandbox.start(&format!("train {} --reproducible --out other --seed 1", runs[4])).succeeds();
    let [first, other] = ["first-4", "other"].map(|out| sandbox.eval_unseen(out, 20));
    assert_ne!(first["episode_returns"], other["episode_returns"]);
}

#[test]
fn what_cannot_be_reproduced_is_refused_or_ends_the_run() {
    let sandbox = Sandbox::new();
    let run = "--env CartPole-v1 --out run";
    assert_says(&sandbox.refusal(&format!("train {run} --reproducible --time 5")), "give --steps");
    assert_says(
        &sandbox.refusal(&format!("learner {run} --set reproducible=true")),
        "only `understudy train`",
    );

    let mut train = sandbox.start(&format!("train {run} --reproducible --steps 1e9"));
    let address = train.logged("replay is at ").split(',').next().unwrap().to_owned();
    sandbox.await_updates(&address, 1);
    signal(train.child("actor"), "KILL");
    train.logged("can no longer be reproduced");
    assert_eq!(train.wait().code(), Some(1));
    let mut resumed = sandbox.start("train --out run --resume");
    let address = resumed.logged("replay is at ").split(',').next().unwrap().to_owned();
    sandbox.await_updates(&address, 100);
    resumed.terminate();
}
