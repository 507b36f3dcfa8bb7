//! What is written reads back the same, and a failed write harms nothing.

use std::fs;

use tempfile::tempdir;
use understudy_common::{Done, History, Space, Spaces};
use understudy_demos::{read, write};

use crate::support::{assert_says, dict, image};

#[test]
fn dictionaries_and_masks_survive_a_round_trip() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("demos.npz");
    let episodes = [episode(3, Done::Terminated), episode(2, Done::Truncated)];
    write(&path, &spaces(), &episodes).unwrap();

    let demonstrations = read(&path).unwrap();
    assert_eq!(demonstrations.fit(&spaces()).unwrap(), episodes);
    let arrays = [
        ("observations/clock", vec![1]),
        ("observations/dials", vec![2]),
        ("observations/screen", vec![2, 2]),
        ("actions/gear", vec![]),
        ("actions/steer", vec![1]),
    ];
    assert_eq!(
        demonstrations.summary().shapes,
        arrays.map(|(name, row)| (name.to_owned(), row)).into()
    );
    let archive = zip::ZipArchive::new(fs::File::open(&path).unwrap()).unwrap();
    assert!(archive.file_names().any(|name| name == "format_version.npy"));
}

#[test]
fn an_unfinished_episode_is_saved_as_truncated() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("demos.npz");
    let mut follower = episode(3, Done::Terminated);
    follower.drop_first(2);
    write(&path, &spaces(), &[episode(2, Done::No), follower.clone()]).unwrap();
    let episodes = read(&path).unwrap().fit(&spaces()).unwrap();
    assert_eq!(episodes, [episode(2, Done::Truncated), follower]);
}

#[test]
fn a_refused_write_leaves_the_folder_as_it_was() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("demos.npz");
    fs::write(&path, "earlier").unwrap();
    let sound = [episode(1, Done::Terminated)];
    let mut broken = sound.clone();
    broken[0].rewards.values_mut()[0] = f32::NAN;

    assert_says(&write(&path, &spaces(), &[]).unwrap_err(), "no steps");
    assert_says(&write(&path, &spaces(), &broken).unwrap_err(), "episode 0 is not valid");
    assert_says(&write(folder.path(), &spaces(), &sound).unwrap_err(), "it is a folder");
    let homeless = folder.path().join("absent/demos.npz");
    assert_says(&write(&homeless, &spaces(), &sound).unwrap_err(), "its folder exists");
    assert_eq!(fs::read_to_string(&path).unwrap(), "earlier");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

fn spaces() -> Spaces {
    let observation = dict([
        ("clock", Space::vector(&[0.0], &[9.0])),
        ("dials", Space::MultiDiscrete(vec![2, 5])),
        ("screen", image(&[2, 2])),
    ]);
    let action = dict([("gear", Space::Discrete(4)), ("steer", Space::vector(&[-1.0], &[1.0]))]);
    Spaces { masked: true, ..Spaces::new(observation, action) }
}

fn episode(steps: u8, end: Done) -> History {
    let mut history = History::new(&spaces());
    for step in 0..=steps {
        history.observations[0].push(&[f32::from(step)]);
        history.observations[1].push(&[1, i32::from(step)]);
        history.observations[2].push(&[step, 10, 200, 255 - step]);
        history.masks.push(&[step % 2, 1, 1, 1]);
    }
    for step in 1..=steps {
        history.actions[0].push(&[i32::from(step)]);
        history.actions[1].push(&[1.0 / f32::from(step)]);
        history.rewards.push(&[-f32::from(step)]);
        history.dones.push(&[if step == steps { end } else { Done::No } as u8]);
    }
    history
}
