use serde_json::json;
use understudy_common::Done::{No, Terminated, Truncated};
use understudy_envs::EnvError;

use crate::{assert_refused, choices, spec, started};

#[test]
fn a_seat_that_leaves_early_stays_done_until_all_have() {
    let mut envs = started(&spec("pettingzoo:relay", json!({})), 2);
    assert!(envs.spaces().seats == 2 && envs.timestep().masks.row::<u8>(3) == [1, 1, 0]);
    assert!(matches!(
        envs.step(&choices(&[0, 0, 0, 2])),
        Err(EnvError::Forbidden { index: 1, .. })
    ));
    let expected = [
        ([No, No], 1.0),
        ([Terminated, No], 1.0),
        ([Terminated, No], 0.0),
        ([Terminated, Truncated], 0.0),
    ];
    for (dones, first_reward) in expected {
        envs.step(&[envs.timestep().observations[1].clone()]).unwrap();
        assert_eq!(envs.timestep().dones, dones.repeat(2));
        assert_eq!(envs.timestep().rewards, [first_reward, 1.0].repeat(2));
    }
    assert!(matches!(envs.step(&choices(&[0; 4])), Err(EnvError::NeedsReset { index: 0 })));
    envs.reset(&[(1, 5)]).unwrap();
    assert_eq!(envs.timestep().dones, [Terminated, Truncated, No, No]);
}

#[test]
fn a_late_agent_waits_and_one_that_never_comes_ends_with_the_others() {
    for (late, waiting) in [(1, [true, false, false]), (9, [true; 3])] {
        let mut envs = started(&spec("pettingzoo:relay", json!({"late": late})), 1);
        for is_waiting in &waiting[..2] {
            assert_eq!([envs.is_waiting(0), envs.is_waiting(1)], [false, *is_waiting]);
            envs.step(&[envs.timestep().observations[1].clone()]).unwrap();
        }
        assert_eq!(envs.is_waiting(1), waiting[2]);
        assert_eq!(envs.timestep().dones, [Terminated, if waiting[2] { Truncated } else { No }]);
        assert_eq!(envs.timestep().rewards, [1.0, f32::from(!waiting[2])]);
    }
}

#[test]
fn a_parallel_env_can_be_given_a_time_limit() {
    let mut envs = started(&spec("pettingzoo:relay", json!({"max_episode_steps": 1})), 1);
    envs.step(&choices(&[0, 0])).unwrap();
    assert_eq!(envs.timestep().dones, [Truncated; 2]);
}

#[test]
fn anything_but_a_parallel_env_of_equal_seats_is_refused() {
    assert_refused(&spec("pettingzoo:relay", json!({"odd": true})), &["agent_1", "same spaces"]);
    assert_refused(&spec("pettingzoo:relay", json!({"seats": 3})), &["env_kwargs"]);
    assert_refused(&spec("pettingzoo:toys", json!({})), &["parallel_env"]);
}
