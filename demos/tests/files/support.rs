//! Builds archives by hand, so that a test can break exactly one thing.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;

use tempfile::NamedTempFile;
use understudy_common::{BoxSpace, DType, Done, History, Space, Spaces};
use understudy_demos::{DemoError, read};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

/// An NPZ archive under construction, as the bytes of each array by name.
pub(crate) struct Archive(BTreeMap<String, Vec<u8>>);

impl Archive {
    /// One episode that walks from 0 to 3 and terminates.
    pub(crate) fn walk() -> Self {
        Self(BTreeMap::new())
            .with("observations", "(3, 1)", &[0.0, 1.0, 2.0])
            .with("next_observations", "(3, 1)", &[1.0, 2.0, 3.0])
            .with("actions", "(3,)", &[0.0, 1.0, 1.0])
            .with("rewards", "(3,)", &[1.0, 1.0, 1.0])
            .with("terminations", "(3,)", &[0.0, 0.0, 1.0])
            .with("truncations", "(3,)", &[0.0, 0.0, 0.0])
    }

    /// Adds an array. `shape` goes into the header as it is, whether or not `values` fill it.
    pub(crate) fn with(mut self, name: &str, shape: &str, values: &[f64]) -> Self {
        let header = format!("{{'descr': '<f8', 'fortran_order': False, 'shape': {shape}, }}\n");
        let mut npy = b"\x93NUMPY\x01\x00".to_vec();
        npy.extend(u16::try_from(header.len()).unwrap().to_le_bytes());
        npy.extend(header.bytes());
        npy.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        self.0.insert(name.to_owned(), npy);
        self
    }

    pub(crate) fn without(mut self, name: &str) -> Self {
        self.0.remove(name);
        self
    }

    pub(crate) fn save(&self) -> NamedTempFile {
        let file = NamedTempFile::new().unwrap();
        let mut zip = ZipWriter::new(File::create(file.path()).unwrap());
        for (name, npy) in &self.0 {
            zip.start_file(format!("{name}.npy"), SimpleFileOptions::default()).unwrap();
            zip.write_all(npy).unwrap();
        }
        zip.finish().unwrap();
        file
    }

    pub(crate) fn fit(&self, spaces: &Spaces) -> Result<Vec<History>, DemoError> {
        read(self.save().path()).unwrap().fit(spaces)
    }
}

pub(crate) fn walk_spaces() -> Spaces {
    Spaces::new(Space::vector(&[0.0], &[9.0]), Space::Discrete(2))
}

pub(crate) fn grid_episodes(name: &str) -> Vec<History> {
    let grid =
        BoxSpace { dtype: DType::F32, shape: vec![2, 3], low: vec![0.0; 6], high: vec![9.0; 6] };
    let grid =
        if name == "lerobot" { dict([("state", Space::Box(grid))]) } else { Space::Box(grid) };
    read(&fixture(name)).unwrap().fit(&Spaces::new(grid, Space::Discrete(3))).unwrap()
}

pub(crate) fn ends(episodes: &[History]) -> Vec<(usize, Done)> {
    episodes.iter().map(|episode| (episode.len(), episode.done(episode.len() - 1))).collect()
}

/// Saves text in a file with no extension to hint at its format.
pub(crate) fn saved(text: &str) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

pub(crate) fn dict<const N: usize>(parts: [(&str, Space); N]) -> Space {
    Space::Dict(parts.map(|(name, part)| (name.to_owned(), part)).into())
}

pub(crate) fn image(shape: &[usize]) -> Space {
    let len = shape.iter().product();
    let low = vec![0.0; len];
    let high = vec![255.0; len];
    Space::Box(BoxSpace { dtype: DType::U8, shape: shape.to_vec(), low, high })
}

pub(crate) fn fixture(name: &str) -> std::path::PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/fixtures", name].iter().collect()
}

#[track_caller]
pub(crate) fn assert_says(error: &DemoError, expected: &str) {
    let (DemoError::Read { path, .. }
    | DemoError::Mismatch { path, .. }
    | DemoError::Write { path, .. }) = error;
    let message = error.to_string();
    assert!(message.contains(expected), "expected {expected:?} in {message:?}");
    assert!(message.contains(path.to_str().unwrap()), "no path in {message:?}");
}
