//! Any episodes read back the same from every tool's layout, and damage never gives a panic.

use std::fs;

use prost::encoding::{bytes, int32};
use rand::RngExt;
use tempfile::NamedTempFile;
use understudy_common::{Random, Space, Spaces, random_stream};
use understudy_demos::read;

use crate::encoders::{ENCODERS, Episode, ml_agents_record, save_ml_agents};
use crate::support::{assert_says, fixture, image};

#[test]
fn random_episodes_survive_every_layout() {
    let file = NamedTempFile::new().unwrap();
    for seed in 0..20 {
        let (episodes, spaces) = random_episodes(&mut random_stream(&[seed]));
        for (format, encode) in ENCODERS {
            encode(file.path(), &episodes);
            let demonstrations = read(file.path()).unwrap();
            let summary = demonstrations.summary();
            let steps = episodes.iter().map(|one| one.rewards.len()).sum();
            assert_eq!(
                (&*summary.format, summary.episodes, summary.steps),
                (format, episodes.len(), steps)
            );
            for (found, saved) in demonstrations.fit(&spaces).unwrap().iter().zip(&episodes) {
                // A last step is dropped where it met a time limit and nothing follows it.
                let kept = found.len();
                assert!(kept + 1 >= saved.rewards.len());
                let observed = saved.observations[..kept].concat();
                assert!(
                    found.observations[0].values().starts_with(&observed),
                    "{format}, seed {seed}"
                );
                assert_eq!(
                    found.actions[0].values::<f32>(),
                    saved.actions[..kept].concat(),
                    "{format}"
                );
                assert!(
                    format == "godot" || found.rewards.values::<f32>() == &saved.rewards[..kept]
                );
            }
        }
    }
}

#[test]
fn a_changed_or_cut_file_is_read_or_refused() {
    let mut random = random_stream(&[0]);
    let (episodes, spaces) = random_episodes(&mut random);
    let file = NamedTempFile::new().unwrap();
    for (format, encode) in ENCODERS {
        encode(file.path(), &episodes);
        let whole = fs::read(file.path()).unwrap();
        for _ in 0..50 {
            let mut bytes = whole.clone();
            bytes[random.random_range(0..whole.len())] = random.random();
            fs::write(file.path(), bytes).unwrap();
            match read(file.path()).and_then(|found| found.fit(&spaces)) {
                Ok(found) => found.iter().for_each(|episode| episode.validate(&spaces).unwrap()),
                Err(error) => assert_says(&error, "the demonstrations in"),
            }
        }
        fs::write(file.path(), &whole[..whole.len() / 2 + 1]).unwrap();
        assert!(read(file.path()).is_err(), "{format}");
    }
}

#[test]
fn an_ml_agents_camera_has_the_axes_and_channels_that_it_declares() {
    let cases: [([usize; 3], &[u8]); 3] = [
        ([2, 2, 3], &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]),
        ([3, 2, 2], &[0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11]),
        ([1, 2, 2], &[1, 4, 7, 10]),
    ];
    let file = NamedTempFile::new().unwrap();
    for (shape, expected) in cases {
        let mut sensor = Vec::new();
        int32::encode_packed(1, &shape.map(|axis| axis as i32), &mut sensor);
        bytes::encode(3, &fs::read(fixture("frame.png")).unwrap(), &mut sensor);
        save_ml_agents(
            file.path(),
            &[false, true].map(|done| ml_agents_record(&sensor, 0.0, done, &[0.0])),
        );
        let spaces = Spaces::new(image(&shape), Space::vector(&[-1.0], &[1.0]));
        let episodes = read(file.path()).unwrap().fit(&spaces).unwrap();
        assert_eq!(episodes[0].observations[0].row::<u8>(0), expected);
    }
}

#[test]
fn an_ml_agents_record_is_refused_by_its_declared_size() {
    let file = NamedTempFile::new().unwrap();
    save_ml_agents(file.path(), &[Vec::new()]);
    let mut bytes = fs::read(file.path()).unwrap();
    bytes.pop();
    prost::encoding::encode_varint((64 << 20) + 1, &mut bytes);
    fs::write(file.path(), bytes).unwrap();
    assert_says(&read(file.path()).unwrap_err(), "where the limit is 67108864");
}

fn random_episodes(random: &mut Random) -> (Vec<Episode>, Spaces) {
    let [observed, acted] = [6, 4].map(|most| random.random_range(1..most));
    let episodes = (0..random.random_range(1..13)).map(|_| {
        let steps = random.random_range(2..12);
        let mut rows = |count, width| {
            let mut row = |_| (0..width).map(|_| random.random_range(-1.0..1.0f32)).collect();
            Vec::<Vec<f32>>::from_iter((0..count).map(&mut row))
        };
        let observations = rows(steps + 1, observed);
        Episode { observations, actions: rows(steps, acted), rewards: rows(steps, 1).concat() }
    });
    let space = |width| Space::vector(&vec![-1.0; width], &vec![1.0; width]);
    (episodes.collect(), Spaces::new(space(observed), space(acted)))
}
