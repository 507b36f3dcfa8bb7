//! Whatever an environment does wrong, it is reported and the timestep stays as it was.

use std::time::Duration;

use serde_json::json;

use crate::*;

/// Asserts that the first step of two copies fails with these phrases.
#[track_caller]
fn assert_fails(spec: &EnvSpec, phrases: &[&str]) {
    let mut envs = started(spec, 2);
    let before = envs.timestep().clone();
    let error = envs.step(&choices(&[1, 1])).unwrap_err();
    assert!(error.is_transient(), "{error}");
    assert_says(&error, &[&spec.id]);
    assert_says(&error, phrases);
    assert_eq!(*envs.timestep(), before);
    assert_says(&envs.reset(&[(0, 0)]).unwrap_err(), &["earlier failure"]);
}

#[test]
fn an_exception_brings_its_traceback() {
    let phrases = ["Traceback", "toys.py\", line", "RuntimeError: the gripper jammed"];
    assert_fails(&faulty("raise", 2), &phrases);
    assert_fails(&puppet(json!({"reward": "__import__('sys').exit(0)"})), &["SystemExit"]);
}

#[test]
fn a_death_brings_its_status() {
    assert_fails(&faulty("exit", 2), &["exit status: 3"]);
    let with_heir = "(os := __import__('os')).fork() and os._exit(4) or os.system('sleep 600')";
    assert_fails(&puppet(json!({"reward": with_heir})), &["exit status: 4"]);
}

#[test]
fn a_hang_is_ended() {
    let spec = EnvSpec { patience: Duration::from_secs(2), ..faulty("hang", 2) };
    assert_fails(&spec, &["no answer in 2s", "`actor.step_timeout_seconds`"]);
}

#[test]
fn printing_and_reading_disturb_nothing() {
    let [noisy, quiet] = [faulty("print", 1), faulty("raise", 99)].map(|spec| {
        let mut envs = started(&spec, 2);
        (0..2).for_each(|_| envs.step(&choices(&[0, 1])).unwrap());
        envs.timestep().clone()
    });
    assert_eq!(noisy, quiet);
}

#[test]
fn observations_that_leave_their_space_are_stopped() {
    assert_fails(&faulty("nan", 2), &["element 0 of observation is NaN"]);
    assert_fails(&faulty("shape", 2), &["shape (2,), but should have (1,)"]);
    let cases = [
        ("Box(0, 1, (1,), np.float64)", "[1e300]", "observation is inf"),
        ("Box(0, 1, (1,))", "None", "observation is None"),
        ("Box(0, 255, (1,), np.uint8)", "[256]", "holds 256"),
        ("Box(0, 9, (1,), np.int64)", "[2**31]", "is 2147483648, outside"),
        ("Discrete(3)", "1.5", "holds 1.5"),
        ("Discrete(3)", "2**32", "outside 0 to 2"),
        ("Dict(a=MultiDiscrete([5, 2]))", "{'a': [4, 2]}", "element 1 of observation/a is 2"),
        ("MultiBinary(2)", "[0, -1]", "is -1, outside 0 to 1"),
        ("Dict(a=Discrete(2))", "{'b': 0}", "has ['b'], but should have the keys ['a']"),
        ("Tuple([Discrete(2)])", "(0, 0)", "not a tuple of 1"),
    ];
    for (space, wrong, phrase) in cases {
        let observation = format!("{wrong} if t and seed else observation_space.sample()");
        assert_fails(&puppet(json!({"space": space, "observation": observation})), &[phrase]);
    }
}

#[test]
fn a_reward_must_be_one_finite_number() {
    assert_fails(&puppet(json!({"reward": "-np.inf"})), &["the reward is -inf"]);
    assert_fails(&puppet(json!({"reward": "[1, 2]"})), &["should be one number"]);
}

#[test]
fn a_running_episode_needs_a_sound_mask() {
    let cases = [
        ("{'action_mask': [0, 0] if t else [1, 1]}", "allows no action"),
        ("{} if t else {'action_mask': [1, 1]}", "is missing"),
        ("{'action_mask': [1] * (2 + t)}", "shape (3,)"),
        ("{'action_mask': [1, 1]} if t else {}", "the first reset had none"),
    ];
    for (info, phrase) in cases {
        assert_fails(&puppet(json!({"info": info})), &["action_mask", phrase]);
    }
}
