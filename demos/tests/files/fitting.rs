//! Sound files against the spaces of an environment.

use understudy_common::{BoxSpace, DType, Space, Spaces};

use crate::support::{Archive, assert_says, walk_spaces};

#[test]
fn discrete_actions_must_be_whole_and_in_range() {
    for action in [2.0, -1.0, 0.5] {
        let archive = Archive::walk().with("actions", "(3,)", &[0.0, 1.0, action]);
        let expected = format!(
            "`actions` is {action} at row 2, but the environment expects a whole number from 0 to 1"
        );
        assert_says(&archive.fit(&walk_spaces()).unwrap_err(), &expected);
    }
}

#[test]
fn continuous_actions_may_miss_their_own_bounds_only_by_rounding() {
    let spaces = Spaces { action: Space::vector(&[-1.0, 0.0], &[1.0, 5.0]), ..walk_spaces() };
    let fit = |actions: [f64; 6]| Archive::walk().with("actions", "(3, 2)", &actions).fit(&spaces);

    let rounded = fit([1.0001, 4.0, -1.0001, -0.0001, 0.5, 5.0]).unwrap();
    assert_eq!(rounded[0].actions[0].values::<f32>(), [1.0, 4.0, -1.0, 0.0, 0.5, 5.0]);
    assert_says(
        &fit([0.0, 4.0, 1.1, 4.0, 0.0, 4.0]).unwrap_err(),
        "`actions` is 1.1 at row 1, but the environment expects a number from -1 to 1",
    );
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
    let observation = Space::Dict([("clock".to_owned(), walk_spaces().observation)].into());
    assert_says(
        &Archive::walk().fit(&Spaces { observation, ..walk_spaces() }).unwrap_err(),
        "expects `observations/clock` to hold Box(f32 [1]), but the file has `observations`",
    );
}

#[test]
fn pixels_must_fit_a_byte() {
    let pixel = BoxSpace { dtype: DType::U8, shape: vec![1], low: vec![0.0], high: vec![255.0] };
    let spaces = Spaces { observation: Space::Box(pixel), ..walk_spaces() };
    let archive = Archive::walk().with("next_observations", "(3,)", &[1.0, 2.0, 256.0]);
    assert_says(&archive.fit(&spaces).unwrap_err(), "`next_observations` is 256 at row 2");
}

#[test]
fn masks_allow_every_action() {
    let episodes = Archive::walk().fit(&Spaces { masked: true, ..walk_spaces() }).unwrap();
    assert_eq!(episodes[0].masks.values::<u8>(), [1; 8]);
}
