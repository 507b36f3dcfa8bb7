//! Files that must be refused whatever the environment, and what is said about them.

use std::fs;

use rand::RngExt;
use tempfile::{NamedTempFile, tempdir};
use understudy_common::random_stream;
use understudy_demos::read;

use crate::support::{Archive, assert_says, fixture};

#[test]
fn what_is_not_an_archive() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("demos.npz");
    assert_says(&read(folder.path()).unwrap_err(), "the folder has no demonstrations");
    assert_says(&read(&path).unwrap_err(), "no such file");

    let whole = fs::read(fixture("plain.npz")).unwrap();
    let cases: [(&[u8], _); 7] = [
        (b"", "the file is empty"),
        (b"x,y\n1,2\n", "no header that names observations"),
        (b"\xff\xfeo\0b\0s\0", "save text as UTF-8"),
        (b"\x80\x04\x95", "pickle.load(open("),
        (b"ARROW1\0\0", "truncated or damaged"),
        (b"\x93NUMPY\x01\x00", "a single .npy array"),
        (&whole[..whole.len() / 2], "truncated or damaged"),
    ];
    for (bytes, expected) in cases {
        fs::write(&path, bytes).unwrap();
        assert_says(&read(&path).unwrap_err(), expected);
    }
}

#[test]
fn arrays_that_are_not_numbers() {
    let cases = [
        ("pickled.npz", "`actions` holds pickled Python objects"),
        ("pickled.npz", "np.array(list(rows))"),
        ("ragged.npz", "np.concatenate(data[name]) for name in [\"obs\", \"acs\", \"rews\"]"),
        ("text.npz", "`actions` has type '<U1'"),
        ("fields.npz", "`actions` has named fields"),
    ];
    for (name, expected) in cases {
        assert_says(&read(&fixture(name)).unwrap_err(), expected);
    }
}

#[test]
fn missing_arrays_are_listed_beside_those_present() {
    let archive = Archive::walk().without("observations").with("seen", "()", &[]);
    assert_refused(&archive, "missing `observations`; it has `actions`, `next_observations`");
    let archive = Archive::walk().without("observations").with("observations/x", "(3,)", &[0.0; 3]);
    assert_refused(&archive, "missing `next_observations/x`");
}

#[test]
fn one_faulty_array() {
    let cases: [(_, _, &[f64], _); 18] = [
        ("actions", "(2,)", &[0.0; 2], "`actions` has 2 rows but `next_observations` has 3"),
        ("action_masks", "(5, 1)", &[1.0; 5], "`action_masks` has 5 rows but"),
        ("episode", "(3,)", &[0.0, 0.0, 1e9], "must be below 16777216"),
        ("actions", "()", &[0.0], "`actions` has shape []"),
        ("actions", "(3, 0)", &[], "`actions` has shape [3, 0]"),
        ("rewards", "(3, 2)", &[0.0; 6], "[3, 2], but must have one number per step"),
        ("next_observations", "(3, 2)", &[0.0; 6], "must have that of `observations`, [3, 1]"),
        ("observations", "(3,)", &[0.0, f64::NAN, 2.0], "`observations` is NaN at row 1"),
        ("actions", "(3, 2)", &[0.0, 0.0, 0.0, 0.0, 0.0, 1e300], "for float32) at row 2"),
        ("rewards", "(3,)", &[f64::NEG_INFINITY, 0.0, 0.0], "`rewards` is infinite"),
        ("terminations", "(3,)", &[0.0, 0.5, 1.0], "`terminations` is 0.5 at row 1"),
        ("Actions", "(3,)", &[0.0; 3], "`Actions` and `actions` name the same thing"),
        ("actions", "(3,)", &[0.0; 2], "`actions` is truncated or damaged"),
        ("actions", "(3,)", &[0.0; 4], "longer than its header says"),
        ("actions", "(3, 4294967296, 4294967296)", &[], "its shape is impossible"),
        ("format_version", "()", &[3.0], "format version 3, newer than the version 2"),
        ("format_version", "()", &[0.0], "must be one whole number"),
        ("format_version", "(2,)", &[1.0; 2], "must be one whole number"),
    ];
    for (name, shape, values, expected) in cases {
        assert_refused(&Archive::walk().with(name, shape, values), expected);
    }
}

#[test]
fn sizes_are_judged_from_the_headers() {
    let claiming = |shape: &str| {
        let names = ["observations", "next_observations", "actions", "terminations", "truncations"];
        let archive = Archive::walk().without("rewards");
        names.iter().fold(archive, |archive, name| archive.with(name, shape, &[]))
    };
    assert_refused(&claiming("(0,)"), "no rows");
    assert_refused(&claiming("(50000001,)"), "50000001 steps where the limit is 50000000");
    let wide = Archive::walk().with("actions", "(3, 1000000000)", &[]);
    assert_refused(&wide, "bytes where the limit is 8589934592");
    assert_says(&read(&fixture("huge.hdf5")).unwrap_err(), "with 1000000000 steps");
    assert_says(&read(&fixture("cycle.hdf5")).unwrap_err(), "17 levels of nesting");
}

#[test]
fn the_indices_of_imitation_must_rise_within_the_steps() {
    let bare = ["next_observations", "actions", "terminations", "truncations"];
    for indices in [[2.0, 1.0], [0.0, 1.0], [1.0, 3.0]] {
        let archive = bare.iter().fold(Archive::walk(), |archive, name| archive.without(name));
        let archive = archive.with("acts", "(3,)", &[0.0; 3]).with("terminal", "(3,)", &[1.0; 3]);
        assert_refused(&archive.with("indices", "(2,)", &indices), "it must rise within `acts`");
    }
}

#[test]
fn a_changed_byte_is_refused_or_harmless() {
    let mut random = random_stream(&[0]);
    let file = NamedTempFile::new().unwrap();
    for name in ["plain.npz", "unusual.npz"] {
        let original = fs::read(fixture(name)).unwrap();
        let intact = read(&fixture(name)).unwrap().summary();
        for _ in 0..300 {
            let mut bytes = original.clone();
            bytes[random.random_range(0..original.len())] = random.random();
            fs::write(file.path(), bytes).unwrap();
            match read(file.path()).map(|demonstrations| demonstrations.summary()) {
                // No checksum covers names, and a renamed `rewards` is just an extra array.
                Ok(summary) => {
                    assert_eq!((summary.steps, summary.episodes), (intact.steps, intact.episodes));
                    assert!([None, intact.mean_return].contains(&summary.mean_return));
                }
                Err(error) => assert_says(&error, "cannot read"),
            }
        }
    }
}

#[test]
fn a_cut_file_is_refused_in_every_binary_format() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("metadata.json"), r#"{"id": 0, "total_steps": 3}"#).unwrap();
    for name in ["d4rl.hdf5", "minari-hdf5/data/main_data.hdf5", "minari-arrow/data/0/part-0.arrow"]
    {
        let whole = fs::read(fixture(name)).unwrap();
        let path = folder.path().join("cut");
        fs::write(&path, &whole[..whole.len() / 3]).unwrap();
        assert_says(&read(&path).unwrap_err(), "truncated or damaged");
    }
}

#[track_caller]
fn assert_refused(archive: &Archive, expected: &str) {
    assert_says(&read(archive.save().path()).unwrap_err(), expected);
}
