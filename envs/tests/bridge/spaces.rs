//! How each of Gymnasium's spaces maps, and which are refused.

use serde_json::json;
use understudy_common::Space;

use crate::*;

#[test]
fn every_kind_of_part_arrives_in_its_column() {
    let space = "Dict([
        ('wide', Box(-np.inf, 1e300, (2,), np.float64)),
        ('image', Box(0, 255, (2, 3), np.uint8)),
        ('count', Box(-10**12, 10**12, (), np.int64)),
        ('flag', Box(0, 1, (1,), np.bool_)),
        ('more', Tuple([Discrete(5), Dict(grid=MultiDiscrete([[2, 3], [4, 5]]))])),
        ('lamps', MultiBinary([1, 2]))])";
    let observation = "dict(
        wide=np.array([0.5, -1e30]), image=np.arange(6, dtype=np.uint8).reshape(3, 2).T,
        count=-2**31 + seed, flag=np.array([True]), lamps=np.int8([[0, 1]]),
        more=(4, dict(grid=np.array([[1, 2], [3, 4]]))))";
    let envs = started(&puppet(json!({"space": space, "observation": observation})), 2);
    let space = &envs.spaces().observation;
    assert_eq!(
        space.to_string(),
        "Dict(count: Box(i32 []), flag: Box(u8 [1]), image: Box(u8 [2, 3]), lamps: Box(u8 [1, 2]), \
         more: Dict(0: Discrete(5), 1: Dict(grid: MultiDiscrete([2, 3, 4, 5]))), wide: Box(f32 [2]))"
    );
    assert_eq!(space.parts()[6].1, &Space::vector(&[-f32::INFINITY; 2], &[f32::INFINITY; 2]));
    let expected = [
        Column::new(1, vec![i32::MIN, i32::MIN + 1]),
        Column::new(1, vec![1u8; 2]),
        Column::new(6, [0u8, 2, 4, 1, 3, 5].repeat(2)),
        Column::new(2, [0u8, 1].repeat(2)),
        Column::new(1, vec![4; 2]),
        Column::new(4, [1, 2, 3, 4].repeat(2)),
        Column::new(2, [0.5f32, -1e30].repeat(2)),
    ];
    assert_eq!(envs.timestep().observations, expected);
}

#[test]
fn a_long_tuple_keeps_each_value_under_its_position() {
    let tuple = json!({"space": "Tuple([Discrete(12)] * 12)", "observation": "tuple(range(12))"});
    let envs = started(&puppet(tuple), 1);
    let parts = envs.spaces().observation.parts();
    assert_eq!(parts.len(), 12);
    for ((name, _), column) in parts.iter().zip(&envs.timestep().observations) {
        assert_eq!(*name, format!("/{}", column.values::<i32>()[0]));
    }
}

#[test]
fn actions_come_in_the_shape_type_and_bounds_of_their_space() {
    let echo = json!({
        "actions": "Box(-0.1, 0.1, (2, 1), np.float64)",
        "space": "Box(-1, 1, (2, 1))",
        "observation": "action if t else np.zeros((2, 1))",
        "reward": "action.dtype == np.float64 and action in action_space",
    });
    let mut envs = started(&puppet(echo), 2);
    // In single precision, 0.1 is a little beyond the bound.
    let actions = [Column::new(2, vec![0.1f32, -0.1, 0.0, 0.0625])];
    envs.step(&actions).unwrap();
    assert_eq!(envs.timestep().observations, actions);
    assert_eq!(envs.timestep().rewards, [1.0, 1.0]);

    let error = envs.step(&[Column::new(2, vec![0.0, 0.0, 0.0, f32::NAN])]).unwrap_err();
    assert!(matches!(error, EnvError::IllegalAction { index: 1, .. }), "{error}");
}

#[test]
fn text_is_left_out_and_a_start_keeps_its_values() {
    let space = "Dict(note=Text(5), face=Discrete(6, start=1), turn=Discrete(3, start=-1))";
    let observation = "dict(note='go', face=6, turn=-1)";
    let envs = started(&puppet(json!({"space": space, "observation": observation})), 1);
    assert_eq!(envs.spaces().observation.to_string(), "Dict(face: Discrete(7), turn: Box(i32 []))");
    assert_eq!(envs.timestep().observations, [Column::new(1, vec![6]), Column::new(1, vec![-1])]);
    assert_eq!(envs.notes(), ["observation/note is text, which the policy does not read"]);
}

#[test]
fn a_compound_action_comes_in_its_own_form_and_is_masked_in_each_branch() {
    let actions = "Dict(b=MultiBinary(2), a=Tuple([Discrete(3, start=-1), Box(0, 1, (1,))]))";
    let nested = "dict(a=(np.int8([1, 0, 1]), None), b=np.int8([2, 0]))";
    for mask in [nested, "[1, 0, 1, 1, 1, 1, 0]"] {
        let echo = json!({
            "actions": actions,
            "info": format!("{{'action_mask': {mask}}}"),
            "reward": "action in action_space and action['a'][0] + action['a'][1][0] + 4 * action['b'][0]",
        });
        let mut envs = started(&puppet(echo), 1);
        assert_eq!(envs.timestep().masks.values::<u8>(), [1, 0, 1, 1, 1, 1, 0]);
        let action = |turn: i32, buttons: [u8; 2]| {
            [
                Column::new(1, vec![turn]),
                Column::new(1, vec![0.5f32]),
                Column::new(2, buttons.into()),
            ]
        };
        for masked in [action(0, [0, 0]), action(1, [0, 1])] {
            assert!(matches!(envs.step(&masked), Err(EnvError::Forbidden { .. })));
        }
        assert!(matches!(envs.step(&action(2, [0, 0])), Err(EnvError::IllegalAction { .. })));
        envs.step(&action(-1, [1, 0])).unwrap();
        assert_eq!(envs.timestep().rewards, [3.5]);
    }
}

#[test]
fn a_flat_mask_has_the_parts_of_a_long_tuple_by_position() {
    let info = "{'action_mask': [1, 1] * 10 + [0, 1]}";
    let envs = started(&puppet(json!({"actions": "Tuple([Discrete(2)] * 11)", "info": info})), 1);
    let tenth = envs.spaces().action.parts().iter().position(|(name, _)| name == "/10");
    let forbidden = envs.timestep().masks.values::<u8>().iter().position(|&flag| flag == 0);
    assert_eq!(forbidden, tenth.map(|part| 2 * part));
}

#[test]
fn other_observations_are_refused_by_name() {
    let cases: [(&str, &[&str]); 5] = [
        ("Text(5)", &["observation is a Text space", "ObservationWrapper"]),
        ("Sequence(Discrete(2))", &["a Sequence space"]),
        ("Tuple([Discrete(2), Dict()])", &["observation/1", "holds nothing"]),
        ("Dict({'a/b': Discrete(2)})", &["'a/b'", "Rename"]),
        ("Discrete(10**12)", &["the limit is 1,048,576"]),
    ];
    for (space, phrases) in cases {
        assert_refused(&puppet(json!({"space": space})), phrases);
    }
}

#[test]
fn other_actions_are_refused_by_name() {
    let cases: [(&str, &[&str]); 4] = [
        ("Dict(say=Text(5))", &["action/say is a Text space", "ActionWrapper"]),
        ("MultiBinary(129)", &["129 discrete numbers", "the limit is 128"]),
        ("Box(0, 10**5, (1,), np.int32)", &["the limit is 65,536"]),
        ("Box(0, np.inf, (1,))", &["needs finite bounds"]),
    ];
    for (space, phrases) in cases {
        assert_refused(&puppet(json!({"actions": space})), phrases);
    }
    let masked_box = json!({"actions": "Box(0, 1, (1,))", "info": "{'action_mask': [1]}"});
    assert_refused(&puppet(masked_box), &["action_mask", "needs Discrete actions"]);
}
