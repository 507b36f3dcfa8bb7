//! Sound files against the spaces of an environment.

use understudy_common::{Space, Spaces};
use understudy_demos::read;

use crate::support::{Archive, assert_says, dict, fixture, image, saved, walk_spaces};

#[test]
fn discrete_actions_must_be_whole_and_in_range() {
    for action in [2.0, -1.0, 0.5] {
        let archive = Archive::walk().with("actions", "(3,)", &[0.0, 1.0, action]);
        let expected = format!(
            "step 2 (row 2): `actions` is {action}, but must be a whole number from 0 to 1"
        );
        assert_says(&archive.fit(&walk_spaces()).unwrap_err(), &expected);
    }
}

#[test]
fn continuous_actions_are_clipped_and_counted_unless_they_are_in_other_units() {
    let spaces = Spaces { action: Space::vector(&[-1.0, 0.0], &[1.0, 5.0]), ..walk_spaces() };
    let fit = |actions: [f64; 6]| {
        let file = Archive::walk().with("actions", "(3, 2)", &actions).save();
        read(file.path()).unwrap().into_fitted(&spaces)
    };
    let rounded = fit([1.0001, 4.0, -1.0001, -0.0001, 0.5, 5.0]).unwrap();
    assert_eq!(rounded.episodes[0].actions[0].values::<f32>(), [1.0, 4.0, -1.0, 0.0, 0.5, 5.0]);
    assert!(rounded.notes.is_empty());

    let raw = fit([-1.2, 4.0, 1.9, 4.0, 0.0, 4.0]).unwrap();
    assert_eq!(raw.episodes[0].actions[0].values::<f32>(), [-1.0, 4.0, 1.0, 4.0, 0.0, 4.0]);
    assert!(raw.notes[0].starts_with("clipped 2 of 6 action values"), "{:?}", raw.notes);

    let degrees = fit([45.0, 4.0, -90.0, 4.0, 0.0, 4.0]).unwrap_err();
    assert_says(&degrees, "(row 1): `actions`[0] is -90, where the bounds are from -1 to 1");
}

#[test]
fn shapes_must_agree() {
    let wider = Spaces { observation: Space::vector(&[0.0; 4], &[1.0; 4]), ..walk_spaces() };
    assert_says(
        &Archive::walk().fit(&wider).unwrap_err(),
        "each row of `observations` has shape [1], but the environment expects shape [4]",
    );
    let one_hot = Archive::walk().with("actions", "(3, 2)", &[0.0, 1.0, 0.0, 1.0, 1.0, 0.0]);
    assert_says(&one_hot.fit(&walk_spaces()).unwrap_err(), "one whole number, for Discrete(2)");
}

#[test]
fn every_part_of_a_dictionary_must_be_there() {
    let observation = dict([("clock", walk_spaces().observation), ("gear", Space::Discrete(2))]);
    assert_says(
        &Archive::walk().fit(&Spaces { observation, ..walk_spaces() }).unwrap_err(),
        "expects `observations/clock` to hold Box(f32 [1]), but the file has `observations`",
    );
}

#[test]
fn pixels_must_fit_a_byte() {
    let spaces = Spaces { observation: image(&[1]), ..walk_spaces() };
    let archive = Archive::walk().with("next_observations", "(3,)", &[1.0, 2.0, 256.0]);
    assert_says(&archive.fit(&spaces).unwrap_err(), "(row 2): `next_observations` is 256");
}

#[test]
fn masks_allow_every_action() {
    let episodes = Archive::walk().fit(&Spaces { masked: true, ..walk_spaces() }).unwrap();
    assert_eq!(episodes[0].masks.values::<u8>(), [1; 8]);
}

#[test]
fn a_mask_is_only_advice_unless_it_forbids_nearly_every_action() {
    let archive = Archive::walk().with("action_masks", "(3, 2)", &[1.0, 0.0, 1.0, 0.0, 0.0, 1.0]);
    let masked = Spaces { masked: true, ..walk_spaces() };
    let fitted = read(archive.save().path()).unwrap().into_fitted(&masked).unwrap();
    assert_eq!(fitted.episodes[0].masks.values::<u8>(), [1, 0, 1, 1, 0, 1, 1, 1]);
    assert!(fitted.notes[0].ends_with("allowed anyway: 1"), "{:?}", fitted.notes);

    let inverted = saved(&format!("obs,action,action_mask\n{}", "0,1,[1 0]\n".repeat(20)));
    assert_says(&read(inverted.path()).unwrap().fit(&masked).unwrap_err(), "1 must mean legal");

    let filled = archive.without("actions").fit(&masked).unwrap();
    assert_eq!(filled[0].actions[0].values::<i32>(), [0, 0, 1]);
}

#[test]
fn missing_actions_become_a_legal_constant() {
    let spaces = Spaces { action: Space::vector(&[2.0, -1.0], &[3.0, 1.0]), ..walk_spaces() };
    let episodes = Archive::walk().without("actions").fit(&spaces).unwrap();
    assert_eq!(episodes[0].actions[0].values::<f32>(), [2.0, 0.0].repeat(3));
}

#[test]
fn mismatches_are_listed_by_episode_and_row_and_the_rest_counted() {
    let file = saved(&format!("obs,action,terminated\n0,0,0\n0,0,1\n{}", "0,5,0\n".repeat(23)));
    let error = read(file.path()).unwrap().fit(&walk_spaces()).unwrap_err();
    assert_says(&error, "\n  episode 1, step 0 (row 2): `action` is 5, but");
    assert_says(
        &error,
        "(row 21): `action` is 5, but must be a whole number from 0 to 1\n  and 3 more",
    );
}

#[test]
fn axes_in_another_order_do_not_fit() {
    let spaces = Spaces::new(image(&[3, 2]), Space::Discrete(3));
    let error = read(&fixture("steps.jsonl")).unwrap().fit(&spaces).unwrap_err();
    assert_says(&error, "has shape [2, 3], but the environment expects shape [3, 2]");
}

#[test]
fn a_flat_row_fills_a_tuple_but_not_a_dictionary() {
    let file = saved("{\"obs\": [2, [1, 3]], \"terminated\": true}");
    let fit = |[first, second]: [&str; 2]| {
        let parts = [(first, Space::Discrete(3)), (second, Space::MultiDiscrete(vec![2, 4]))];
        read(file.path()).unwrap().fit(&Spaces { observation: dict(parts), ..walk_spaces() })
    };
    // Columns are in the order of their names, where 10 is before 9.
    let observations = &fit(["9", "10"]).unwrap()[0].observations;
    assert_eq!((observations[0].row(0), observations[1].row(0)), (&[1, 3][..], &[2][..]));
    assert_says(&fit(["a", "b"]).unwrap_err(), "expects `observations/a` to hold Discrete(3)");
}

#[test]
fn steps_that_lead_nowhere_are_not_enough() {
    let file = saved("obs,truncated\n0,1\n1,1\n");
    let error = read(file.path()).unwrap().fit(&walk_spaces()).unwrap_err();
    assert_says(&error, "every episode is a single step");
}
