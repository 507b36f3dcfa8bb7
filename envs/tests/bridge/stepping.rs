//! Episodes, seeds, time limits and masks.

use serde_json::json;
use understudy_common::Done;

use crate::*;

#[test]
fn cart_pole_plays_as_the_built_in_one_does() {
    let [mut python, mut native] =
        ["gym:CartPole-v1", "CartPole-v1"].map(|id| started(&spec(id, json!({})), 3));
    assert_eq!(python.spaces().observation.to_string(), native.spaces().observation.to_string());
    let mut episodes = 0;
    for step in 0..100 {
        let actions = choices(&[0, step % 2, i32::from(step % 3 == 0)]);
        python.step(&actions).unwrap();
        native.step(&actions).unwrap();
        let found = python.timestep();
        let expected = native.timestep();
        assert_eq!((&found.rewards, &found.dones), (&expected.rewards, &expected.dones));
        let [a, b] = [found, expected].map(|now| now.observations[0].values::<f32>());
        assert!(a.iter().zip(b).all(|(a, b)| (a - b).abs() < 1e-5), "{a:?} and {b:?}");

        let ended = (0..3).filter(|&index| found.dones[index] != Done::No);
        let starts: Vec<_> = ended.map(|index| (index, (i32::MAX - step) as u64)).collect();
        python.reset(&starts).unwrap();
        native.reset(&starts).unwrap();
        episodes += starts.len();
    }
    assert!(episodes > 10);
}

#[test]
fn an_ended_copy_keeps_its_last_observation_and_waits_for_its_reset() {
    let mut envs = started(&puppet(json!({"terminated": "action", "max_episode_steps": 2})), 2);
    envs.step(&choices(&[0, 0])).unwrap();
    envs.step(&choices(&[0, 1])).unwrap();
    assert_eq!(envs.timestep().dones, [Done::Truncated, Done::Terminated]);
    envs.reset(&[(1, 0)]).unwrap();
    assert_eq!(envs.timestep().observations[0].values::<f32>(), [2.0, 0.0]);
    assert!(matches!(envs.step(&choices(&[0, 0])), Err(EnvError::NeedsReset { index: 0 })));
    assert!(matches!(envs.reset(&[(2, 0)]), Err(EnvError::NoSuchIndex { .. })));
}

#[test]
fn copies_may_share_one_observation_array() {
    let mut envs = started(&puppet(json!({"observation": "shared.fill(seed + t) or shared"})), 3);
    envs.step(&choices(&[0; 3])).unwrap();
    assert_eq!(envs.timestep().observations[0].values::<f32>(), [1.0, 2.0, 3.0]);
}

#[test]
fn an_endless_episode_is_cut_at_the_default_limit_unless_it_has_another() {
    for (kwargs, limit) in [(json!({}), 10_000), (json!({"max_episode_steps": 10_002}), 10_002)] {
        let mut envs = started(&puppet(kwargs), 1);
        let mut is_running = || {
            envs.step(&choices(&[0])).unwrap();
            envs.timestep().dones == [Done::No]
        };
        assert_eq!((1..20_000).find(|_| !is_running()), Some(limit));
        assert_eq!(envs.timestep().dones, [Done::Truncated]);
        envs.reset(&[(0, 0)]).unwrap();
        envs.step(&choices(&[0])).unwrap();
        assert_eq!(envs.timestep().dones, [Done::No]);
    }
}

#[test]
fn masks_follow_each_step_and_an_ended_episode_allows_everything() {
    let info = "{'action_mask': [seed == t, 1]} if t < 2 else [{'action_mask': [0, 0]}, {}][seed]";
    let mut envs = started(&puppet(json!({"info": info, "terminated": "t == 2"})), 2);
    assert!(envs.spaces().masked);
    assert_eq!(envs.timestep().masks.values::<u8>(), [1, 1, 0, 1]);
    for expected in [[0, 1, 1, 1], [1, 1, 1, 1]] {
        envs.step(&choices(&[1, 1])).unwrap();
        assert_eq!(envs.timestep().masks.values::<u8>(), expected);
    }
}

/// The mean return of one episode in each of 200 copies.
fn mean_return(id: &str, answer: impl Fn(&understudy_envs::Timestep, usize) -> usize) -> f32 {
    let mut envs = started(&spec(id, json!({})), 200);
    let mut total = 0.0;
    while envs.timestep().dones[0] == Done::No {
        let actions: Vec<_> = (0..200).map(|row| answer(envs.timestep(), row) as i32).collect();
        envs.step(&choices(&actions)).unwrap();
        total += envs.timestep().rewards.iter().sum::<f32>();
    }
    total / 200.0
}

#[test]
fn the_toys_are_solved_by_what_they_show_and_not_without() {
    let spot = mean_return("gym:toys:Spot-v0", |now, row| {
        let pixel = now.observations[0].row::<u8>(row).iter().position(|&v| v > 0).unwrap() / 3;
        2 * (pixel / 128) + pixel % 16 / 8
    });
    let parts = mean_return("gym:toys:Parts-v0", |now, row| {
        let door = now.observations[1].row::<i32>(row);
        let level = now.observations[3].row(row);
        door[0] as usize + 2 * usize::from(0f32 < level[0])
    });
    assert_eq!([spot, parts], [1.0, 1.0]);
    assert!(mean_return("gym:toys:Spot-v0", |_, _| 0) < 0.4);
    let first_legal = mean_return("gym:toys:Parts-v0", |now, row| {
        now.masks.row::<u8>(row).iter().position(|&flag| flag == 1).unwrap()
    });
    assert!(first_legal < 0.45);
}

#[test]
fn a_planned_reset_shows_the_last_observation_first_and_yields_to_another_seed() {
    let ending = json!({"observation": "[seed % 8 + t / 2]", "terminated": "seed < 2**31"});
    let mut envs = started(&puppet(ending), 2);
    envs.plan_reset(0, u64::MAX);
    envs.plan_reset(1, 4);
    envs.step(&choices(&[0, 0])).unwrap();
    assert_eq!(envs.timestep().observations[0].values::<f32>(), [0.5, 1.5]);
    envs.reset(&[(0, u64::MAX), (1, 5)]).unwrap();
    assert_eq!(envs.timestep().observations[0].values::<f32>(), [7.0, 5.0]);
    envs.step(&choices(&[0, 0])).unwrap();
    assert_eq!(envs.timestep().ended(1).count(), 2);
}

#[test]
fn each_copy_of_a_vector_environment_has_its_own_time_limit() {
    let walks = json!({"mode": "NextStep", "opaque": true, "max_episode_steps": 4});
    for (id, kwargs) in [("Walks", walks), ("Engine", json!({"max_episode_steps": 4}))] {
        let mut envs = started(&spec(&format!("gym:forms:{id}-v0"), kwargs), 2);
        let mut ends = Vec::new();
        for step in 1..=8 {
            // The first copy terminates after three steps, and spends the fourth on its reset.
            envs.step(&choices(&[i32::from(step <= 3), 0])).unwrap();
            let ended = Vec::from_iter(envs.timestep().ended(1).map(|env| (env, 0)));
            ends.extend(ended.iter().map(|&(env, _)| (step, env)));
            envs.reset(&ended).unwrap();
        }
        assert_eq!(ends, [(3, 0), (4, 1), (6, 1), (8, 0)], "{id}");
    }
}
