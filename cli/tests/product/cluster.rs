use std::thread::sleep;
use std::time::Duration;

use crate::harness::{Process, Sandbox, assert_says, free_address, number};

const RUN: &str = "--env CartPole-v1 --demos demos/CartPole-v1.npz --json";

fn actors<const N: usize>(sandbox: &Sandbox, address: &str) -> [Process; N] {
    [(); N].map(|()| sandbox.start(&format!("actor --replay {address}")))
}

#[test]
fn roles_start_in_any_order_and_all_exit_when_the_run_ends() {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let sandbox = Sandbox::new();
        let address = free_address();
        let commands = [
            format!("replay --listen {address} --exit-when-done"),
            format!("learner {RUN} --out run --steps 6000 --replay {address}"),
            format!("actor --replay {address}"),
        ];
        let mut processes = order.map(|role| {
            let process = sandbox.start(&commands[role]);
            sleep(Duration::from_millis(300));
            process
        });
        processes.iter_mut().for_each(Process::succeeds);
        let result = processes[order.iter().position(|&role| role == 1).unwrap()].result();
        assert!(
            result["stopped_by"] == "steps" && number(&result["updates"]) > 100.0,
            "{order:?}: {result}"
        );
    }
}

#[test]
fn one_server_serves_a_run_its_extension_and_then_another() {
    let sandbox = Sandbox::new();
    let (_replay, address) = sandbox.replay("");
    let runs =
        [(RUN, "first", 6_000), (RUN, "first", 12_000), ("--env Pendulum-v1", "second", 4_000)];
    let updates = runs.map(|(run, out, steps)| {
        let mut actors = actors::<2>(&sandbox, &address);
        sandbox.status_when(&address, |status| status["actors"] == 2);
        let mut learner =
            sandbox.start(&format!("learner {run} --out {out} --steps {steps} --replay {address}"));
        learner.succeeds();
        actors.iter_mut().for_each(Process::succeeds);
        let status = sandbox.status_when(&address, |status| status["finished"] == true);
        assert!(
            (0.0..6_000.0).contains(&(number(&status["env_steps"]) - f64::from(steps))),
            "{status}"
        );
        number(&status["updates"])
    });
    assert!(updates[0] < updates[1] && updates[2] < updates[1], "{updates:?}");
}

#[test]
fn every_role_logs_its_throughput_and_stops_cleanly_on_sigterm() {
    let sandbox = Sandbox::new();
    let (mut replay, address) = sandbox.replay("");
    let [mut actor] = actors(&sandbox, &address);
    let mut learner =
        sandbox.start(&format!("learner {RUN} --out run --time 1000 --replay {address}"));
    learner.logged_together(&[
        "steps/s",
        "updates/s",
        "actors 1",
        "replay",
        "weight lag",
        "eval",
        "discriminator accuracy",
        "bottleneck",
    ]);
    actor.logged("steps/s, weights version");
    replay.logged("samples/s out");
    let mut watcher = sandbox.start(&format!("status --replay {address} --watch"));
    assert_says(&watcher.line(0), "CartPole-v1: training | actors 1");
    let fields = [
        "actors",
        "env_steps",
        "env_steps_per_s",
        "updates",
        "updates_per_s",
        "weights_version",
        "stored_steps",
    ];
    sandbox.status_when(&address, |status| fields.iter().all(|field| number(&status[field]) > 0.0));

    let mut rival = sandbox.start(&format!("learner {RUN} --out other --replay {address}"));
    rival.logged("whose learner is still connected");
    assert_says(
        &sandbox.refusal(&format!("learner {RUN} --out run --replay {address}")),
        "another learner is using run",
    );

    learner.terminate();
    let result = learner.result();
    assert_eq!(result["stopped_by"], "signal");
    [&mut watcher, &mut actor, &mut replay].into_iter().for_each(Process::terminate);

    // Now each waits for a server that is gone.
    let mut learner = sandbox.start(&format!("learner --out run --replay {address}"));
    learner.logged(&format!("and {} updates", result["updates"]));
    let [mut actor] = actors(&sandbox, &address);
    for process in [&mut learner, &mut actor] {
        process.logged("no connection to replay");
        process.terminate();
    }
}

#[test]
fn training_goes_on_after_replay_is_killed_or_frozen() {
    let sandbox = Sandbox::new();
    let address = free_address();
    let start_replay = || {
        let mut replay = sandbox.start(&format!("replay --listen {address}"));
        replay.line(0);
        replay
    };
    let replay = start_replay();
    let [mut actor] = actors(&sandbox, &address);
    let mut learner =
        sandbox.start(&format!("learner {RUN} --out run --time 1000 --replay {address}"));
    let before = sandbox.await_updates(&address, 100);
    drop(replay);
    actor.logged("no connection to replay");
    let replay = start_replay();
    sandbox.status_when(&address, |status| {
        number(&status["updates"]) > number(&before["updates"]) + 2_000.0
    });

    replay.signal("STOP");
    actor.logged("nothing arrived for 10 s");
    learner.logged("nothing arrived for 10 s");
    replay.signal("CONT");
    sandbox.await_updates(&address, 500);
}

#[test]
fn an_outage_neither_uses_up_a_time_limit_nor_hides_the_end_of_a_run() {
    let sandbox = Sandbox::new();
    let address = free_address();
    // The actor must be frozen within the limit, and the limit must end before replay gives up on
    // that actor. This one leaves several seconds for each.
    let limit = "--time 4 --set replay.warmup_steps=256";
    let mut learner = sandbox.start(&format!("learner {RUN} --out run {limit} --replay {address}"));
    let [mut actor] = actors(&sandbox, &address);
    learner.logged("no connection to replay");
    sleep(Duration::from_millis(4_500));
    let serve = || sandbox.start(&format!("replay --listen {address} --exit-when-done"));
    let mut replay = serve();
    replay.line(0);
    sandbox.await_updates(&address, 1);
    actor.signal("STOP");
    learner.logged("waiting for an actor to evaluate");
    drop(replay);
    actor.signal("CONT");
    sleep(Duration::from_secs(4));
    serve().succeeds();
    actor.succeeds();
    let result = learner.result();
    assert!(result["eval_return"].is_f64() && number(&result["updates"]) > 0.0, "{result}");
}

#[test]
fn a_learner_that_is_turned_away_saves_first() {
    let sandbox = Sandbox::new();
    let (replay, address) = sandbox.replay("");
    let _actors = actors::<1>(&sandbox, &address);
    let rarely = "--time 1000 --set learner.checkpoint_seconds=1000";
    let mut learner =
        sandbox.start(&format!("learner {RUN} --out run {rarely} --replay {address}"));
    sandbox.await_updates(&address, 1);
    drop(replay);
    let _locked = sandbox.start(&format!("UNDERSTUDY_TOKEN=new replay --listen {address}"));
    assert_eq!(learner.wait().code(), Some(1));
    sandbox.json("eval run --episodes 1");
}

#[test]
fn memory_stays_flat_while_training_and_while_the_learner_is_paused() {
    let sandbox = Sandbox::new();
    let (replay, address) = sandbox.replay("");
    let actors = actors::<8>(&sandbox, &address);
    let learner = sandbox.start(&format!(
        "learner {RUN} --out run --time 1000 --set replay.capacity_steps=10000 --replay {address}"
    ));
    let memory =
        || actors.iter().chain([&replay, &learner]).map(Process::memory).collect::<Vec<_>>();
    sandbox.await_updates(&address, 10_000);
    let early = memory();
    sandbox.await_updates(&address, 20_000);
    learner.signal("STOP");
    // The pause lasts until replay takes the learner for dead.
    sandbox.status_when(&address, |status| status["learner_connected"] == false);
    let late = memory();
    assert!(
        late.iter().zip(&early).all(|(late, early)| *late < 1.1 * early),
        "{early:?} to {late:?}"
    );
    assert!(late[..8].iter().all(|&actor| actor < 40.0 * 1024.0), "{late:?}");
    learner.signal("CONT");
    sandbox.await_updates(&address, 500);
}
