use std::collections::HashSet;

use understudy_common::message::{Push, Reply, Request, Weights};
use understudy_common::{Algorithm, HistorySlice, RunSpec};
use understudy_model::{Archive, Encoder};

use crate::harness::Sandbox;
use crate::mock::{MockReplay, Peer};

fn spec() -> RunSpec {
    let spaces = understudy_envs::EnvSpec::named("CartPole-v1").open(1).unwrap().spaces().clone();
    let mut spec =
        RunSpec::with_settings("CartPole-v1", spaces, Algorithm::Dqn, Default::default());
    spec.settings.network.hidden = vec![1];
    spec.settings.dqn.ladder_epsilon = 0.0;
    spec
}

fn always_right(spec: &RunSpec) -> Weights {
    let mut archive = Archive::default();
    Encoder::new(spec).save(&mut archive);
    archive.insert("policy.0.weight".to_owned(), vec![4, 1], vec![0.0; 4]);
    archive.insert("policy.0.bias".to_owned(), vec![1], vec![0.0]);
    archive.insert("policy.1.weight".to_owned(), vec![1, 2], vec![0.0; 2]);
    archive.insert("policy.1.bias".to_owned(), vec![2], vec![0.0, 1.0]);
    Weights { version: 7, tensors: archive.to_bytes().unwrap().into(), ..Weights::warm_up() }
}

fn join(replay: &MockReplay, spec: &RunSpec, weights: Weights) -> Peer {
    let mut actor = replay.accept();
    actor.send(&Reply::Run(spec.clone().into()));
    actor.send(&Reply::Weights(weights));
    actor
}

fn next_push(actor: &mut Peer) -> Push {
    loop {
        if let Request::Push(push) = actor.receive() {
            return push;
        }
    }
}

fn store(actor: &mut Peer) -> Vec<HistorySlice> {
    let push = next_push(actor);
    actor.send(&Reply::Stored { sequence: push.sequence });
    push.slices
}

fn goes_right(slice: &HistorySlice) -> bool {
    slice.history.actions[0].values::<i32>().iter().all(|&action| action == 1)
}

#[test]
fn new_weights_reach_the_actions_of_running_and_late_actors() {
    let sandbox = Sandbox::new();
    let replay = MockReplay::new();
    let spec = spec();
    let command = format!("actor --replay {}", replay.address());
    let _early = sandbox.start(&command);
    let mut early = join(&replay, &spec, Weights::warm_up());
    assert!(!store(&mut early).iter().all(goes_right));
    early.send(&Reply::Weights(always_right(&spec)));
    (0..10).for_each(|_| drop(store(&mut early)));

    let _late = sandbox.start(&command);
    for mut actor in [early, join(&replay, &spec, always_right(&spec))] {
        for slice in (0..5).flat_map(|_| store(&mut actor)) {
            assert!(goes_right(&slice) && slice.weights_version == 7, "{slice:?}");
            assert_eq!(slice.history.errors.rows(), slice.history.len());
        }
    }
}

#[test]
fn identical_commands_give_different_actors() {
    let sandbox = Sandbox::new();
    let replay = MockReplay::new();
    let spec = spec();
    let _processes =
        [(); 4].map(|()| sandbox.start(&format!("actor --replay {}", replay.address())));
    let mut actors = [(); 4].map(|()| join(&replay, &spec, always_right(&spec)));
    let ids: HashSet<_> = actors.iter().map(|actor| format!("{:?}", actor.role)).collect();
    let starts: HashSet<_> = actors
        .iter_mut()
        .map(|actor| format!("{:?}", store(actor)[0].history.observations))
        .collect();
    assert_eq!((ids.len(), starts.len()), (4, 4));
}

#[test]
fn a_push_that_was_not_acknowledged_is_sent_again() {
    let sandbox = Sandbox::new();
    let replay = MockReplay::new();
    let spec = spec();
    let _process = sandbox.start(&format!("actor --replay {}", replay.address()));
    let [first, second] =
        [(); 2].map(|()| next_push(&mut join(&replay, &spec, Weights::warm_up())));
    assert_eq!((first.sequence, first.slices), (second.sequence, second.slices));
}

#[test]
fn a_step_that_never_returns_ends_the_actor_for_a_restart() {
    let sandbox = Sandbox::new();
    let replay = MockReplay::new();
    let mut spec = spec();
    spec.settings.actor.step_delay_seconds = 1e4;
    spec.settings.actor.step_timeout_seconds = 1.0;
    let mut process = sandbox.start(&format!("actor --replay {}", replay.address()));
    let actor = join(&replay, &spec, Weights::warm_up());
    process.logged(&format!("error: {} is stuck in its rollout", actor.role));
    assert_eq!(process.wait().code(), Some(3));
}

#[test]
fn an_actor_refuses_a_run_whose_spaces_differ_from_its_own() {
    let sandbox = Sandbox::new();
    let replay = MockReplay::new();
    let mut process = sandbox.start(&format!("actor --replay {}", replay.address()));
    let _actor =
        join(&replay, &RunSpec { env: "Acrobot-v1".to_owned(), ..spec() }, Weights::warm_up());
    process.logged("error: Acrobot-v1 has other spaces");
    assert_eq!(process.wait().code(), Some(1));
}
