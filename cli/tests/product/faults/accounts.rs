//! Balances what actors were told was stored against what the servers stored, from debug logs.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

type Log = Vec<Value>;
/// An actor and its push's number.
type PushId = (String, u64);

#[derive(Debug, Default)]
pub(super) struct Accounts {
    acknowledged_slices: u64,
    lost_slices: u64,
    repeated_pushes: u64,
}

/// `shards` has the log of each of a server's processes in turn, and its status at the end.
pub(super) fn balance(actors: &[Log], shards: &[(Vec<Log>, Value)]) -> Accounts {
    let mut accounts = Accounts::default();
    let (mut copies, mut lost) = (HashMap::<PushId, u64>::new(), HashSet::new());
    for (lives, status) in shards {
        let (kept, dropped) = follow(lives);
        let counted =
            status["stored_slices"].as_u64().unwrap() + status["evicted_slices"].as_u64().unwrap();
        assert_eq!(kept.iter().map(|(_, slices)| slices).sum::<u64>(), counted);
        let distinct: HashSet<_> = kept.iter().map(|(push, _)| push.clone()).collect();
        assert_eq!(distinct.len(), kept.len(), "one server stored a push twice");
        distinct.into_iter().for_each(|push| *copies.entry(push).or_default() += 1);
        lost.extend(dropped);
    }
    for log in actors {
        // Only the push in flight when an actor changes server may be stored on both.
        let mut moves = 0;
        for event in log {
            if says(event, "connected to replay") {
                moves += 1;
            } else if says(event, "acknowledged") {
                let (push, slices) = push_in(event);
                let count = copies.get(&push).copied().unwrap_or(0);
                assert!(count > 0 || lost.contains(&push), "{push:?} has vanished");
                assert!(count <= 1 + moves, "{push:?} is stored {count} times");
                accounts.acknowledged_slices += slices;
                accounts.lost_slices += if count == 0 { slices } else { 0 };
                accounts.repeated_pushes += u64::from(count > 1);
                moves = 0;
            }
        }
    }
    assert!(accounts.acknowledged_slices > 0);
    accounts
}

/// The pushes that a server holds or has evicted, with their slices, and those that kills cost it.
fn follow(lives: &[Log]) -> (Vec<(PushId, u64)>, Vec<PushId>) {
    let (mut kept, mut lost) = (Vec::<(PushId, u64)>::new(), Vec::new());
    let mut saved = 0;
    for log in lives {
        let restored = log.iter().find(|event| says(event, "restored")).map_or(0, slices_in);
        assert!(restored >= saved, "a kill lost what a snapshot held");
        let mut held: u64 = kept.iter().map(|(_, slices)| slices).sum();
        while held > restored {
            let (push, slices) = kept.pop().unwrap();
            held -= slices;
            lost.push(push);
        }
        assert_eq!(held, restored, "a snapshot holds whole pushes");
        kept.extend(log.iter().filter(|event| says(event, "stored")).map(push_in));
        saved =
            log.iter().rfind(|event| says(event, "saved a snapshot")).map_or(restored, slices_in);
    }
    (kept, lost)
}

fn says(event: &Value, start: &str) -> bool {
    event["message"].as_str().unwrap().starts_with(start)
}

fn slices_in(event: &Value) -> u64 {
    event["slices"].as_u64().unwrap()
}

fn push_in(event: &Value) -> (PushId, u64) {
    let actor = event["actor"].as_str().unwrap().to_owned();
    ((actor, event["push"].as_u64().unwrap()), slices_in(event))
}
