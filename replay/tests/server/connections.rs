//! Binding, the handshake, and clients that misbehave.

use std::io::{Read, Write};

use bytes::Bytes;
use understudy_common::frame;
use understudy_common::message::{Hello, PROTOCOL_VERSION, Reply, Request, Role, Weights};
use understudy_replay::{Options, Server, ServerError};

use crate::harness::{Replay, push, refusal_on, spec, wait_for, weights};

#[test]
fn a_port_in_use_names_the_remedy_and_is_free_straight_after_a_stop() {
    let replay = Replay::start();
    let address = replay.address.to_string();
    let error = Server::bind(&address, Options::default()).err().unwrap().to_string();
    assert!(error.contains(&address) && error.contains("--listen"), "{error}");

    let mut socket = replay.socket(Role::Observer);
    socket.read_exact(&mut [0]).unwrap();
    drop(replay);
    assert!(Server::bind(&address, Options::default()).is_ok());
}

#[test]
fn an_address_that_others_can_reach_needs_a_token() {
    for token in [None, Some(String::new())] {
        let error = Server::bind("0.0.0.0:0", Options { token, ..Options::default() }).err();
        assert!(matches!(error, Some(ServerError::NoToken(_))));
        assert!(error.unwrap().to_string().contains("UNDERSTUDY_TOKEN"));
    }
}

#[test]
fn only_the_right_token_gets_in() {
    let options = Options { token: Some("secret".to_owned()), ..Options::default() };
    let replay = Replay::serve(Server::bind("127.0.0.1:0", options).unwrap());
    for token in [None, Some("secreT"), Some("secret and more")] {
        let error = replay.connect(Role::Observer, token).err().unwrap().to_string();
        assert!(error.contains("UNDERSTUDY_TOKEN") && !error.contains("secret"), "{error}");
    }
    let observer = replay.connect(Role::Observer, Some("secret")).unwrap();
    assert!(matches!(observer.next(), Reply::Status(_)));
}

#[test]
fn a_hello_must_be_small_and_of_this_protocol() {
    let replay = Replay::start();
    let hello = |protocol, token| frame::encode(&Hello { protocol, token, role: Role::Observer });
    let cases = [
        (hello(PROTOCOL_VERSION + 1, None).unwrap(), "one version"),
        (hello(PROTOCOL_VERSION, Some("x".repeat(5_000))).unwrap(), "not a hello"),
        (Bytes::from("GET / HTTP/1.1\r\n\r\n"), "not a hello"),
    ];
    for (bytes, cause) in cases {
        let mut socket = replay.silent_socket();
        socket.write_all(&bytes).unwrap();
        let reason = refusal_on(socket);
        assert!(reason.contains(cause), "{reason}");
    }
}

#[test]
fn a_bad_frame_costs_only_its_own_connection() {
    let replay = Replay::start();
    let spec = spec();
    let _learner = replay.learner(&spec, 1);
    let actor = replay.actor(1);
    let framed = |body: &[u8]| [&(body.len() as u32).to_be_bytes(), body].concat();
    let cases = [
        (vec![0xff; 4], "longer than the limit"),
        (framed(b"\x81\xa4push\x81\xa6slices\xdd\xff\xff\xff\xff"), "not a valid message"),
        (framed(b"garbage"), "not a valid message"),
        (frame::encode(&Request::Finish).unwrap().to_vec(), "role"),
    ];
    for (sequence, (bytes, cause)) in (0..).zip(cases) {
        let mut socket = replay.socket(Role::Actor { id: 2 });
        socket.write_all(&bytes).unwrap();
        let reason = refusal_on(socket);
        assert!(reason.contains(cause), "{reason}");
        actor.store(push(&spec, sequence, 1));
    }
    let status = replay.status();
    assert_eq!((status.actors, status.stored_steps, status.finished), (1, 4, false));
}

#[test]
fn an_actor_that_reads_nothing_delays_nobody() {
    let replay = Replay::start();
    let spec = spec();
    let learner = replay.learner(&spec, 1);
    let actor = replay.actor(1);
    let mut stalled = replay.socket(Role::Actor { id: 2 });
    // In all, far more than a socket's buffers and a connection's queue hold.
    let tensors = Bytes::from(vec![0; 256 << 10]);
    for version in 1..=200 {
        learner.send(Request::Publish(Weights { tensors: tensors.clone(), ..weights(version) }));
        assert_eq!(wait_for!(actor, Reply::Weights(weights) => weights.version), version);
        stalled.write_all(&frame::encode(&Request::Heartbeat).unwrap()).unwrap();
    }
    actor.store(push(&spec, 0, 1));
    assert_eq!(replay.status().actors, 2);
}

#[test]
fn a_thousand_actors_get_new_weights_though_most_of_them_read_nothing() {
    let replay = Replay::start();
    let spec = spec();
    let learner = replay.learner(&spec, 1);
    let mut stalled: Vec<_> = (0..990).map(|id| replay.socket(Role::Actor { id })).collect();
    let readers: Vec<_> = (990..1_000).map(|id| replay.actor(id)).collect();
    let mut keep_alive = || {
        let heartbeat = frame::encode(&Request::Heartbeat).unwrap();
        stalled.iter_mut().for_each(|socket| socket.write_all(&heartbeat).unwrap());
    };
    for version in 1..=20 {
        keep_alive();
        let tensors = Bytes::from(vec![0; 20 << 10]);
        learner.send(Request::Publish(Weights { tensors, ..weights(version) }));
        for reader in &readers {
            assert_eq!(wait_for!(reader, Reply::Weights(weights) => weights.version), version);
        }
    }
    assert_eq!(replay.status().actor_rows.len(), 1_000);
}

#[test]
fn half_sent_frames_hold_up_nobody_and_are_cut_off() {
    let replay = Replay::start();
    let spec = spec();
    let _learner = replay.learner(&spec, 1);
    let actor = replay.actor(1);
    let mut sockets = [replay.silent_socket(), replay.socket(Role::Actor { id: 2 })];
    sockets.iter_mut().for_each(|socket| socket.write_all(b"\0\0\0\x40\x81").unwrap());
    actor.store(push(&spec, 0, 1));
    sockets.iter_mut().for_each(|socket| _ = socket.read_to_end(&mut Vec::new()).unwrap());
    actor.store(push(&spec, 1, 1));
    assert_eq!(replay.status().actors, 1);
}

#[test]
fn an_idle_connection_gets_heartbeats() {
    let replay = Replay::start();
    let expected = [Reply::Welcome, Reply::Heartbeat].map(|reply| frame::encode(&reply).unwrap());
    let mut received = vec![0; expected.concat().len()];
    replay.socket(Role::Actor { id: 1 }).read_exact(&mut received).unwrap();
    assert_eq!(received, expected.concat());
}
