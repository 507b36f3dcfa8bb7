//! Several files read as one.

use std::fs;

use tempfile::{TempDir, tempdir};
use understudy_common::Done;
use understudy_demos::read;

use crate::support::{assert_says, ends, fixture, walk_spaces};

#[test]
fn files_are_read_in_natural_order_and_never_linked() {
    let folder = folder(&[
        ("10.CSV", "obs,action\n7,0\n8,0\n9,0\n"),
        ("2.csv", "obs,action\n1,0\n2,0\n3,0\n"),
        ("more runs/a.jsonl", "{\"obs\": [4], \"action\": 1}"),
        ("notes.txt", "recorded on Monday"),
        (".hidden.csv", "?"),
    ]);
    let demonstrations = read(folder.path()).unwrap();
    let episodes = demonstrations.fit(&walk_spaces()).unwrap();
    assert_eq!(
        ends(&episodes),
        [(2, Done::Truncated), (2, Done::Truncated), (1, Done::Terminated)]
    );
    assert_eq!(episodes[0].observations[0].values::<f32>(), [1.0, 2.0, 3.0]);
    let summary = demonstrations.summary();
    assert_eq!(summary.format, "csv + jsonl");
    assert!(summary.notes.contains(&"skipped `notes.txt`".to_owned()));
}

#[test]
fn a_fault_names_its_file() {
    let beside_a_sound_file =
        |text| folder(&[("a.csv", "obs,action\n1,0\n2,0\n"), ("b.csv", text)]);
    let cases = [
        ("obs,action\n1,left\n", "in b.csv: line 2: `action` is `left`"),
        ("obs\n1\n", "in b.csv: it has `observations []`, but a.csv has"),
        ("obs,action\n1,0\n2,7\n", "episode 1, step 1 (row 1 of b.csv)"),
    ];
    for (text, expected) in cases {
        let folder = beside_a_sound_file(text);
        let fitted = read(folder.path()).and_then(|files| files.fit(&walk_spaces()));
        assert_says(&fitted.unwrap_err(), expected);
    }
}

#[test]
fn minari_metadata_reveals_a_partial_copy_and_an_excessive_size() {
    for (steps, expected) in
        [(7, "declares 7 steps, but the episodes have 3"), (60_000_000, "too large")]
    {
        let folder = folder(&[
            ("metadata.json", &format!("{{\"data_format\": \"arrow\", \"total_steps\": {steps}}}")),
            ("0/metadata.json", "{\"id\": 0, \"total_steps\": 3}"),
        ]);
        let episode = fixture("minari-arrow/data/0/part-0.arrow");
        fs::copy(episode, folder.path().join("0/part-0.arrow")).unwrap();
        assert_says(&read(folder.path()).unwrap_err(), expected);
    }
}

#[test]
fn another_programs_metadata_is_not_taken_for_minaris() {
    let folder = folder(&[("metadata.json", r#"{"id": "monday", "total_steps": 1}"#)]);
    fs::copy(fixture("steps.parquet"), folder.path().join("steps.parquet")).unwrap();
    let steps = |path: &std::path::Path| read(path).unwrap().summary().steps;
    assert_eq!(steps(folder.path()), steps(&fixture("steps.parquet")));
}

#[test]
fn what_is_not_read_is_named_with_a_way_to_convert_it() {
    let videos = r#"{"total_frames": 1, "features": {"observation.image": {"dtype": "video"}}}"#;
    let cases: [(&[_], _); 5] = [
        (&[("push.zarr/.zgroup", "{}")], "in push.zarr: it is a Zarr store"),
        (&[("zarr.json", "{}")], "zarr.open("),
        (&[("dataset_info.json", "{}"), ("features.json", "{}")], "tfds.builder_from_directory("),
        (&[("meta/info.json", videos)], "a LeRobot dataset of videos"),
        (&[("monday.MP4", "")], "it is a video"),
    ];
    for (files, expected) in cases {
        assert_says(&read(folder(files).path()).unwrap_err(), expected);
    }
}

#[test]
fn json_files_are_read_only_where_there_is_nothing_else() {
    let steps = ("a.json", r#"[{"obs": 1}, {"obs": 2}]"#);
    assert_eq!(read(folder(&[steps]).path()).unwrap().summary().steps, 2);
    let beside = folder(&[("settings.json", "{}"), ("a.csv", "obs\n1\n")]);
    assert_eq!(read(beside.path()).unwrap().summary().steps, 1);
}

#[test]
fn nesting_is_limited() {
    let folder = folder(&[(&("deeper/".repeat(17) + "a.csv"), "obs\n1\n")]);
    assert_says(&read(folder.path()).unwrap_err(), "17 levels of nesting where the limit is 16");
}

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}
