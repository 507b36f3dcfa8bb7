//! A cluster can be upgraded one machine at a time. The released binary is not optimised, so these
//! runs are tiny.

use crate::harness::{Process, Sandbox, eventually, number};

/// This starts either the current binary or the released one.
type Start = fn(&Sandbox, &str) -> Process;

const TINY: &str = "--steps 3000 --set network.hidden=8 --set learner.batch_size=8 \
                    --set learner.publish_every=2 --set actor.envs=4 --set actor.slice_steps=8 \
                    --set replay.warmup_steps=128 --set replay.slack_steps=128 \
                    --set learner.steps_per_update=32";
const TRAINED: [&str; 4] = [
    "--algo dqn --env CartPole-v1 --demos demos/CartPole-v1.npz --set imitation.hidden=8 \
     --set imitation.batch_size=8",
    "--algo sac --env Pendulum-v1",
    "--algo vtrace --env CartPole-v1",
    "--algo muzero --env CartPole-v1 --set muzero.state_width=8 --set muzero.simulations=2 \
     --set muzero.evaluation_simulations=2 --set learner.n_step=3",
];
const CLONED: &str = "--algo bc --env Pendulum-v1 --demos demos/Pendulum-v1.npz";

#[test]
fn a_released_actor_serves_our_replay_and_learner() {
    for run in TRAINED {
        train(Sandbox::start, Sandbox::start_released, &format!("{run} {TINY}"));
    }
    train(Sandbox::start, Sandbox::start_released, CLONED);
}

#[test]
fn our_actor_serves_a_released_replay_and_learner() {
    for run in TRAINED {
        train(Sandbox::start_released, Sandbox::start, &format!("{run} {TINY}"));
    }
    train(Sandbox::start_released, Sandbox::start, &format!("{CLONED} --steps 1280"));
}

/// Trains with replay and the learner from one binary, and the only actor from the other. All show
/// the one token.
fn train(start_server: Start, start_actor: Start, run: &str) {
    let sandbox = Sandbox::new();
    let with_token = |start: Start| {
        move |sandbox: &Sandbox, line: &str| {
            start(sandbox, &format!("UNDERSTUDY_TOKEN=sesame {line}"))
        }
    };
    let [start_server, start_actor] = [start_server, start_actor].map(with_token);
    let mut replay = start_server(&sandbox, "replay --listen 127.0.0.1:0");
    let address = replay.line(0).replace("listening on ", "");
    let mut actor = start_actor(&sandbox, &format!("actor --replay {address}"));
    // Cloning needs no actor, so it would not wait for a slow one.
    let status = || start_actor(&sandbox, &format!("status --replay {address} --json")).result();
    eventually(|| (status()["actors"] == 1).then_some(()));
    let flags = format!("--out run --set evaluation.episodes=2 --replay {address} --json");
    let mut learner = start_server(&sandbox, &format!("learner {run} {flags}"));
    actor.succeeds();
    let result = learner.result();
    assert!(result["stopped_by"] == "steps" && number(&result["updates"]) > 5.0, "{run}: {result}");

    // The actor earned this return, so the two binaries agree on what the weights mean.
    let reported = number(&result["best_return"]);
    let played = number(&start_server(&sandbox, "eval run --best --json").result()["mean_return"]);
    assert!((played - reported).abs() < 0.02 * reported.abs(), "{run}: {played} against {result}");

    assert_eq!(status()["updates"], result["updates"], "{run}");
}
