//! Ids, modules and arguments.

use serde_json::json;

use crate::*;

#[test]
fn mistakes_in_the_id_come_with_their_remedy() {
    let cases: [(&str, &[&str]); 4] = [
        ("gym:CartPol-v1", &["Did you mean: `CartPole`", "gym:module:CartPol-v1"]),
        ("gym:CartPole-v9", &["v1"]),
        // The module lies in the working folder, but nothing names it.
        ("gym:Spot-v0", &["gym:module:Spot-v0"]),
        ("gym:absent.inner:Spot-v0", &["no module `absent.inner`", "PYTHONPATH"]),
    ];
    for (id, phrases) in cases {
        assert_refused(&spec(id, json!({})), phrases);
    }
}

#[test]
fn mistakes_in_the_arguments_are_named() {
    let cart_pole = |kwargs| spec("gym:CartPole-v1", kwargs);
    assert_refused(&cart_pole(json!({"gravty": 3})), &["'gravty'", "`env_kwargs`"]);
    assert_refused(&cart_pole(json!({"max_episode_steps": "9"})), &["whole number", "'9'"]);
    assert_refused(&faulty("rust", 1), &["Traceback", "toys.py", "there is no fault 'rust'"]);
}

#[test]
fn a_batch_too_large_for_memory_is_refused_before_it_is_made() {
    let images = puppet(json!({"space": "Box(0, 255, (1024, 1024), np.uint8)"}));
    assert_says(&images.open(1000).err().unwrap(), &["up to 127 copies", "`actor.envs`"]);
}

#[test]
fn copies_must_agree_on_their_spaces() {
    let growing = puppet(json!({"actions": "Discrete(int(np.add(shared, 1, out=shared)[0]))"}));
    assert_refused(&growing, &["same spaces", "Discrete(1)", "Discrete(2)"]);
}

#[test]
fn a_rendered_environment_draws_what_it_shows() {
    let mut envs = spec("gym:toys:Spot-v0", json!({})).open_rendered().unwrap();
    envs.reset(&[(0, 5)]).unwrap();
    envs.step(&choices(&[0])).unwrap();
    let picture = envs.draw().unwrap();
    assert_eq!((picture.width, picture.height, picture.seconds), (16, 16, 0.25));
    assert_eq!(picture.rgb, envs.timestep().observations[0].values::<u8>());
}

#[test]
fn a_picture_loses_its_alpha_and_anything_else_is_explained() {
    let draw = |picture| puppet(json!({"picture": picture})).open_rendered().unwrap().draw();
    let picture = draw("np.arange(8, dtype=np.uint8).reshape(1, 2, 4)").unwrap();
    assert_eq!((picture.width, picture.height, picture.rgb), (2, 1, vec![0, 1, 2, 4, 5, 6]));
    assert_says(&draw("np.zeros((4, 4))").unwrap_err(), &["float64 of shape (4, 4)"]);

    let blind = puppet(json!({"metadata": "{'render_modes': []}"}));
    assert_says(&blind.open_rendered().err().unwrap(), &["cannot draw", "rgb_array"]);
    let unaware = spec("gym:toys:Parts-v0", json!({}));
    assert_says(&unaware.open_rendered().err().unwrap(), &["needs a `render_mode` to draw"]);
}

#[test]
fn wrappers_apply_in_order_and_their_arguments_are_only_data() {
    let wrapped = |wrappers: &[&str]| {
        let mut spec = spec("gym:forms:Walk-v0", json!({}));
        spec.game.wrappers = wrappers.iter().map(|&text| text.to_owned()).collect();
        spec
    };
    let both =
        wrapped(&["ClipReward(max_reward=0.5)", "forms.scaled(4)", "FrameStackObservation(3)"]);
    assert_eq!(both.modules(), ["forms", "forms"]);
    let mut envs = started(&both, 1);
    envs.step(&choices(&[1])).unwrap();
    assert_eq!(envs.timestep().rewards, [2.0]);
    assert_eq!(envs.spaces().observation.to_string(), "Box(f32 [3, 2])");

    assert_refused(&wrapped(&["forms.scaled(len('a'))"]), &["plain Python values"]);
    assert_refused(&wrapped(&["forms.scaled(1)(2)"]), &["plain Python values"]);
    assert_refused(&wrapped(&["Nothing"]), &["`Nothing`", "no wrapper"]);
    assert_refused(&wrapped(&["a b(1)"]), &["not of the form"]);
}
