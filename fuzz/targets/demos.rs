//! Reads the input as a demonstration file, whose format the reader tells from its contents.

#![no_main]

use std::fs;

use libfuzzer_sys::fuzz_target;
use understudy_common::{BoxSpace, DType, Space, Spaces};

// The reader turns a panic in a format's library into an error. Without libFuzzer's panic hook,
// only a panic that escapes the reader counts as a crash.
fuzz_target!(init: drop(std::panic::take_hook()), |bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("input");
    fs::write(&file, bytes).unwrap();
    let plain = understudy_demos::read(&file);
    // Beside its metadata, an Arrow or Parquet file is read as Minari's.
    fs::write(folder.path().join("metadata.json"), r#"{"total_steps": 1}"#).unwrap();
    let Ok(demos) = understudy_demos::read(&file).or(plain) else { return };
    assert!(demos.summary().episodes > 0);

    // Most of the seeds fit these spaces.
    let grid =
        BoxSpace { dtype: DType::F32, shape: vec![2, 3], low: vec![0.0; 6], high: vec![9.0; 6] };
    let spaces = Spaces::new(Space::Box(grid), Space::Discrete(3));
    for episode in demos.fit(&spaces).unwrap_or_default() {
        episode.validate(&spaces).unwrap();
    }
});
