//! Every task against what Gymnasium itself did, as `tests/fixtures/record.py` wrote it down.

use serde_json::Value;
use understudy_common::{Column, Done, Space};

use super::*;
use crate::batch::Batch;
use crate::{Environments, Timestep};

#[test]
fn cart_pole_matches_gymnasium() {
    check::<CartPole, 4>(|action| action as i32);
}

#[test]
fn pendulum_matches_gymnasium() {
    check::<Pendulum, 2>(|action| action as f32);
}

#[test]
fn acrobot_matches_gymnasium() {
    check::<Acrobot, 4>(|action| action as i32);
}

#[test]
fn mountain_car_matches_gymnasium() {
    check::<MountainCar, 2>(|action| action as i32);
}

#[test]
fn continuous_mountain_car_matches_gymnasium() {
    check::<MountainCarContinuous, 2>(|action| action as f32);
}

/// Gymnasium does parts of some tasks in single precision, which adds up over an episode.
const STEP_TOLERANCE: f64 = 3e-7;
const EPISODE_TOLERANCE: f64 = 2e-5;

fn check<T: Task<State = [f64; N]>, const N: usize>(action: fn(f64) -> T::Action) {
    let text = include_str!("../../tests/fixtures/gymnasium.jsonl");
    let records = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut kinds = Vec::new();
    for record in records.filter(|record| record["id"] == T::ID) {
        let kind = record["kind"].as_str().unwrap();
        match kind {
            "spaces" => check_spaces::<T>(&record),
            "start" => {
                let observation = observed(started::<T>(&record).timestep());
                assert_close(&observation, &record, "observation", STEP_TOLERANCE);
            }
            "transition" => check_transition::<T, N>(&record, action),
            _ => check_episode::<T>(&record, action),
        }
        kinds.push(kind.to_owned());
    }
    kinds.dedup();
    assert_eq!(kinds, ["spaces", "start", "transition", "episode"]);
}

fn check_spaces<T: Task>(record: &Value) {
    let space = |value: &Value| match value.as_u64() {
        Some(choices) => Space::Discrete(choices as usize),
        None => {
            // JSON has no infinity, so bounds are text.
            let bounds = |side: &str| -> Vec<f32> {
                value[side].as_str().unwrap().split(' ').map(|x| x.parse().unwrap()).collect()
            };
            Space::vector(&bounds("low"), &bounds("high"))
        }
    };
    assert_eq!(T::spaces(), Spaces::new(space(&record["observation"]), space(&record["action"])));
    assert_eq!(record["max_steps"], T::MAX_STEPS);
}

fn check_transition<T: Task<State = [f64; N]>, const N: usize>(
    record: &Value,
    action: fn(f64) -> T::Action,
) {
    let mut state = numbers(&record["state"]).try_into().unwrap();
    let outcome = T::step(&mut state, action(record["action"].as_f64().unwrap()));
    assert_close(T::observe(&state).as_ref(), record, "observation", STEP_TOLERANCE);
    assert_close(&[outcome.reward], record, "reward", STEP_TOLERANCE);
    assert_eq!(record["terminated"], outcome.terminated, "{record}");
}

fn check_episode<T: Task>(record: &Value, action: fn(f64) -> T::Action) {
    let mut batch = started::<T>(record);
    let hold = record["hold"].as_u64().unwrap() as usize;
    let cycle = numbers(&record["cycle"]);
    let mut steps = 0;
    let mut total = 0.0;
    while batch.timestep().dones == [Done::No] {
        batch.step(&[Column::new(1, vec![action(cycle[steps / hold % cycle.len()])])]).unwrap();
        steps += 1;
        total += f64::from(batch.timestep().rewards[0]);
    }
    assert_eq!(record["steps"], steps, "{record}");
    assert_eq!(record["terminated"], batch.timestep().dones == [Done::Terminated], "{record}");
    assert_close(&[total], record, "return", EPISODE_TOLERANCE);
    assert_close(&observed(batch.timestep()), record, "observation", EPISODE_TOLERANCE);
}

fn started<T: Task>(record: &Value) -> Batch<TaskRules<T>> {
    let mut batch = Batch::new(T::ID, TaskRules::default(), 1);
    batch.reset(&[(0, record["seed"].as_u64().unwrap())]).unwrap();
    batch
}

fn observed(timestep: &Timestep) -> Vec<f64> {
    timestep.observations[0].values::<f32>().iter().map(|&value| value.into()).collect()
}

fn numbers(value: &Value) -> Vec<f64> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().map(|item| item.as_f64().unwrap()).collect()
}

fn assert_close(found: &[f64], record: &Value, field: &str, tolerance: f64) {
    let expected = numbers(&record[field]);
    let close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs().max(1.0);
    assert!(
        found.len() == expected.len() && found.iter().zip(&expected).all(close),
        "`{field}` is {found:?}, but Gymnasium recorded {record}"
    );
}
