//! Roles behind a long or a narrow link. `bench/network.py` has the rates.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::channel;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::harness::{Process, Sandbox, assert_says, eventually, number};

/// Returns an address that leads to `server` with this delay each way, at this many bytes a second.
fn far_address(server: &str, delay: Duration, rate: f64) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let server = server.to_owned();
    spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(&server) else { return };
            carry(near.try_clone().unwrap(), far.try_clone().unwrap(), delay, rate);
            carry(far, near, delay, rate);
        }
    });
    address
}

fn carry(mut from: TcpStream, mut to: TcpStream, delay: Duration, rate: f64) {
    to.set_nodelay(true).unwrap();
    let (sender, in_transit) = channel::<(Instant, Vec<u8>)>();
    spawn(move || {
        let mut buffer = [0; 4_096];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            sleep(Duration::from_secs_f64(count as f64 / rate));
            let _ = sender.send((Instant::now() + delay, buffer[..count].to_vec()));
        }
    });
    spawn(move || {
        let _ = in_transit.iter().try_for_each(|(due, bytes)| {
            sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        });
        let _ = to.shutdown(Shutdown::Both);
    });
}

/// The time at which a process logged `message` for a push, if it has.
fn logged_at(process: &Process, message: &str, push: u64) -> Option<String> {
    let is_it = |event: &Value| event["message"] == message && event["push"] == push;
    Some(process.events().into_iter().find(is_it)?["time"].as_str()?.to_owned())
}

#[test]
fn a_far_actor_has_several_pushes_in_flight_and_status_shows_its_link() {
    let sandbox = Sandbox::new();
    let log = "--log debug --log-format json";
    let (replay, address) = sandbox.replay(log);
    let far = far_address(&address, Duration::from_millis(200), f64::INFINITY);
    let actor = sandbox.start(&format!("actor --replay {far} {log}"));
    let run = "--env CartPole-v1 --algo vtrace --out run --time 1000";
    let _learner = sandbox.start(&format!("learner {run} --replay {address}"));
    let mut push = 0;
    eventually(|| {
        let acknowledged = logged_at(&actor, "acknowledged", push + 1)?;
        push += 1;
        logged_at(&replay, "stored", push + 4).filter(|stored| *stored < acknowledged)
    });

    let status = sandbox.status_when(&address, |status| {
        status["actor_rows"][0]["link"]["received_bytes_per_s"].as_f64() > Some(10_000.0)
    });
    assert!(number(&status["actor_rows"][0]["link"]["round_trip_ms"]) >= 400.0, "{status}");
    assert!(number(&status["learner_link"]["round_trip_ms"]) < 400.0, "{status}");
    sandbox
        .start(&format!("status --replay {address}"))
        .printed("farthest actor's link: round trip");
}

#[test]
fn a_narrow_link_to_an_actor_is_the_bottleneck_and_a_released_client_can_still_read_the_status() {
    let sandbox = Sandbox::new();
    let (_replay, address) = sandbox.replay("");
    let far = far_address(&address, Duration::ZERO, 50_000.0);
    let _actor = sandbox.start(&format!("actor --replay {far}"));
    let run = "--env CartPole-v1 --algo vtrace --out run --time 1000";
    let _learner = sandbox.start(&format!("learner {run} --replay {address}"));
    sandbox.status_when(&address, |status| status["bottleneck"] == "network");
    let released = sandbox.start_released(&format!("status --replay {address} --json")).result();
    assert_eq!(released["actors"], 1);
}

/// Each reply takes several seconds to arrive.
#[test]
fn a_slow_reply_is_not_taken_for_silence() {
    let sandbox = Sandbox::new();
    let (_replay, address) = sandbox.replay("");
    let _actor = sandbox.start(&format!("actor --replay {address}"));
    sandbox.status_when(&address, |status| status["actors"] == 1);
    let far = far_address(&address, Duration::ZERO, 40_000.0);
    let run = "--env CartPole-v1 --out run --time 1000 --log-format json";
    let mut learner = sandbox.start(&format!("learner {run} --replay {far}"));
    learner.logged("bottleneck: network");
    let lines =
        Vec::from_iter(learner.events().into_iter().filter(|event| event["actors"].is_u64()));
    assert!(lines.iter().all(|line| line["actors"] == 1), "{}", learner.log());
    learner.terminate();
    assert_says(&learner.output(), "Stopped by a signal");
    let metrics = String::from_utf8(sandbox.read("run/metrics.jsonl")).unwrap();
    let end: Value = serde_json::from_str(metrics.lines().last().unwrap()).unwrap();
    assert!(number(&end["seconds"]) > 3.0, "{end}");
}
