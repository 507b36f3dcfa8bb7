//! NumPy's NPZ format: a zip archive with an `.npy` entry for each array.

mod npy;
mod write;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::Path;

use zip::ZipArchive;
use zip::read::ZipFile;

use crate::array::{Array, Layout, Source};
use crate::error::ReadProblem;
use npy::Npy;

pub(crate) use write::write;

pub(crate) struct Archive(ZipArchive<BufReader<File>>);

impl Archive {
    pub(crate) fn open(path: &Path) -> Result<Self, ReadProblem> {
        // Asked first, because opening a pipe would wait for ever.
        match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(ReadProblem::NotFound),
            Ok(metadata) if metadata.is_dir() => return Err(ReadProblem::Folder),
            Ok(metadata) if !metadata.is_file() => return Err(ReadProblem::NotAFile),
            _ => {}
        }
        let mut file = BufReader::new(File::open(path).map_err(ReadProblem::Unopenable)?);
        match file.fill_buf().map_err(ReadProblem::Unopenable)? {
            [] => Err(ReadProblem::Empty),
            [b'P', b'K', ..] => match ZipArchive::new(file) {
                Ok(archive) => Ok(Self(archive)),
                Err(error) => Err(ReadProblem::DamagedArchive(error.to_string())),
            },
            start if start.starts_with(b"\x93NUMPY") => Err(ReadProblem::LoneArray),
            _ => Err(ReadProblem::NotNpz),
        }
    }

    fn entry(&mut self, name: &str) -> Result<Npy<ZipFile<'_, BufReader<File>>>, ReadProblem> {
        let entry = self.0.by_name(&format!("{name}.npy")).map_err(npy::damaged(name))?;
        Npy::open(name, entry)
    }
}

impl Source for Archive {
    fn names(&self) -> Vec<String> {
        let arrays = self.0.file_names().filter_map(|name| name.strip_suffix(".npy"));
        arrays.map(str::to_owned).collect()
    }

    fn describe(&mut self, name: &str) -> Result<Layout, ReadProblem> {
        Ok(self.entry(name)?.layout())
    }

    fn load(&mut self, name: &str) -> Result<Array, ReadProblem> {
        self.entry(name)?.load()
    }
}
