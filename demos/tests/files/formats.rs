//! The same steps as other tools save them.

use understudy_common::{Done, Space, Spaces};
use understudy_demos::read;

use crate::support::{assert_says, dict, ends, fixture, grid_episodes, image};

#[test]
fn formats_that_state_everything_give_the_same_episodes() {
    let cases = [
        ("d4rl.hdf5", "d4rl"),
        ("minari-hdf5", "minari-hdf5"),
        ("minari-hdf5/data", "minari-hdf5"),
        ("minari-hdf5/data/main_data.hdf5", "minari-hdf5"),
        ("minari-arrow", "minari-arrow"),
        ("minari-arrow/data/metadata.json", "minari-arrow"),
        ("columns.csv", "csv"),
        ("cells.csv", "csv"),
        ("steps.jsonl", "jsonl"),
        ("latest.hdf5", "d4rl"),
        ("links.hdf5", "d4rl"),
        ("rlds.npz", "npz"),
        ("steps.parquet", "parquet"),
        ("unity.demo", "ml-agents"),
        ("steps.feather", "arrow"),
        ("hugging-face", "arrow"),
        ("minari-parquet", "minari-parquet"),
    ];
    for (name, format) in cases {
        assert_eq!(grid_episodes(name), grid_episodes("plain.npz"), "{name}");
        let summary = read(&fixture(name)).unwrap().summary();
        assert_eq!((&*summary.format, summary.steps, summary.mean_return), (format, 7, Some(7.0)));
    }
    assert_eq!(grid_episodes("minari-arrow/data/1/part-0.arrow"), grid_episodes("plain.npz")[1..2]);
}

#[test]
fn imitation_keeps_last_observations_and_an_unfinished_episode_is_truncated() {
    let episodes = grid_episodes("imitation.npz");
    let plain = grid_episodes("plain.npz");
    for (episode, plain) in episodes.iter().zip(&plain) {
        assert_eq!(
            (&episode.observations, &episode.actions),
            (&plain.observations, &plain.actions)
        );
    }
    assert_eq!(
        ends(&episodes),
        [(3, Done::Terminated), (2, Done::Terminated), (2, Done::Truncated)]
    );
    let summary = read(&fixture("imitation.npz")).unwrap().summary();
    assert_eq!(
        (&*summary.format, summary.notes.last().unwrap().as_str()),
        ("imitation", "ignored `infos`")
    );
}

#[test]
fn stable_baselines_marks_where_episodes_start() {
    let episodes = grid_episodes("stable-baselines.npz");
    assert_eq!(ends(&episodes), [3, 2, 2].map(|steps| (steps, Done::Terminated)));
    assert_eq!(episodes[1].actions, grid_episodes("plain.npz")[1].actions);
    assert_eq!(
        read(&fixture("stable-baselines.npz")).unwrap().summary().format,
        "stable-baselines"
    );
}

#[test]
fn baselines_stacks_episodes_and_its_pickled_rewards_are_skipped() {
    let episodes = grid_episodes("baselines.npz");
    assert_eq!(ends(&episodes), [(1, Done::Truncated); 2]);
    assert_eq!(episodes[1].observations[0].row::<f32>(1)[0], 21.0);
    let summary = read(&fixture("baselines.npz")).unwrap().summary();
    assert_eq!((&*summary.format, summary.steps, summary.mean_return), ("baselines", 4, None));
    assert_eq!(summary.notes.last().unwrap(), "ignored `pickled rews`");
}

#[test]
fn minari_holds_jpeg_images_tuples_and_masks() {
    let pair = dict([("0", Space::Discrete(3)), ("1", Space::MultiDiscrete(vec![2, 4]))]);
    let parts = [("colour", image(&[32, 40, 3])), ("grey", image(&[32, 32])), ("pair", pair)];
    let spaces = Spaces { masked: true, ..Spaces::new(dict(parts), Space::Discrete(3)) };
    for name in ["images-hdf5", "images-arrow"] {
        let episode = &read(&fixture(name)).unwrap().fit(&spaces).unwrap()[0];
        let [colour, grey, first, second] = &episode.observations[..] else {
            panic!("four parts were asked for");
        };
        let last_frame = colour.row::<u8>(1);
        let corners = last_frame[..3].iter().chain(&last_frame[last_frame.len() - 3..]);
        for (found, drawn) in corners.zip([200, 100, 50, 0, 50, 250]) {
            assert!(found.abs_diff(drawn) <= 3, "{found} for {drawn} in {name}");
        }
        assert_eq!(grey.values::<u8>(), [77; 2 * 32 * 32]);
        assert_eq!((first.values(), second.values()), (&[1, 2][..], &[0, 3, 1, 2][..]));
        assert_eq!(episode.masks.values::<u8>(), [0, 1, 1, 1, 0, 0]);
    }
}

#[test]
fn other_tools_give_the_same_steps_and_the_ends_that_they_state() {
    use Done::{Terminated, Truncated};
    let cases = [
        ("d3rlpy-1.h5", "d3rlpy", [(3, Terminated), (1, Truncated), (1, Truncated)]),
        ("d3rlpy-2.h5", "d3rlpy", [(3, Terminated), (1, Truncated), (1, Truncated)]),
        ("robomimic.hdf5", "robomimic", [(3, Terminated), (2, Truncated), (2, Truncated)]),
        ("imitation", "imitation", [(3, Terminated), (2, Terminated), (2, Truncated)]),
        ("lerobot", "lerobot", [(3, Terminated), (2, Terminated), (1, Truncated)]),
    ];
    let plain = grid_episodes("plain.npz");
    for (name, format, expected) in cases {
        let summary = read(&fixture(name)).unwrap().summary();
        assert_eq!((&*summary.format, summary.steps, summary.mean_return), (format, 7, Some(7.0)));
        let episodes = grid_episodes(name);
        assert_eq!(ends(&episodes), expected, "{name}");
        for (episode, plain) in episodes.iter().zip(&plain) {
            let observed = &episode.observations[0].values::<f32>()[..6 * episode.len()];
            assert!(plain.observations[0].values().starts_with(observed), "{name}");
            assert!(plain.actions[0].values::<i32>().starts_with(episode.actions[0].values()));
        }
    }
}

#[test]
fn lerobot_holds_png_images_and_its_videos_are_named() {
    let demonstrations = read(&fixture("lerobot")).unwrap();
    assert!(
        demonstrations.summary().notes.iter().any(|note| note.contains("`observation.images.top`"))
    );
    let spaces = Spaces::new(dict([("image", image(&[2, 2, 3]))]), Space::Discrete(3));
    let episodes = demonstrations.fit(&spaces).unwrap();
    assert_eq!(episodes[0].observations[0].row::<u8>(1), Vec::from_iter(1..13));
    let is_lossy = |notes: Vec<String>| notes.iter().any(|note| note.contains("JPEG"));
    assert!(!is_lossy(demonstrations.summary().notes));
    assert!(is_lossy(read(&fixture("images-hdf5")).unwrap().summary().notes));
}

#[test]
fn a_link_to_a_missing_file_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("links.hdf5");
    std::fs::copy(fixture("links.hdf5"), &path).unwrap();
    assert_says(&read(&path).unwrap_err(), "`actions` is a link to \"/actions\" in \"d4rl.hdf5\"");
}

#[test]
fn godot_keeps_last_observations_and_has_no_rewards() {
    for (episode, plain) in grid_episodes("godot.json").iter().zip(grid_episodes("plain.npz")) {
        assert_eq!(
            (&episode.observations, &episode.actions),
            (&plain.observations, &plain.actions)
        );
    }
    assert_eq!(read(&fixture("godot.json")).unwrap().summary().mean_return, None);
}
