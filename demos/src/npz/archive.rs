//! A zip archive with an `.npy` entry for each array.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use zip::ZipArchive;
use zip::read::ZipFile;

use super::npy::{self, Npy};
use crate::array::{Layout, Sink, Source};
use crate::error::{ReadProblem, damaged, damaged_file};
use crate::foreign;

/// An NPZ file's arrays as they are stored, before any tool's layout is interpreted.
pub(super) struct Archive(ZipArchive<BufReader<File>>);

impl Archive {
    pub(super) fn open(path: &Path) -> Result<Self, ReadProblem> {
        let archive =
            Self(ZipArchive::new(BufReader::new(File::open(path)?)).map_err(damaged_file)?);
        if archive.names().is_empty() && !archive.0.is_empty() {
            return Err(foreign::zip(path, &Vec::from_iter(archive.0.file_names())));
        }
        Ok(archive)
    }

    pub(super) fn is_pickled(&mut self, name: &str) -> Result<bool, ReadProblem> {
        npy::is_pickled(name, self.entry(name)?)
    }

    fn entry(&mut self, name: &str) -> Result<ZipFile<'_, BufReader<File>>, ReadProblem> {
        self.0.by_name(&format!("{name}.npy")).map_err(damaged(name))
    }
}

impl Source for Archive {
    fn names(&self) -> Vec<String> {
        let arrays = self.0.file_names().filter_map(|name| name.strip_suffix(".npy"));
        arrays.map(str::to_owned).collect()
    }

    fn describe(&mut self, name: &str) -> Result<Layout, ReadProblem> {
        Ok(Npy::open(name, self.entry(name)?)?.layout)
    }

    fn stream(&mut self, name: &str, sink: &mut Sink) -> Result<(), ReadProblem> {
        Npy::open(name, self.entry(name)?)?.stream(sink)
    }
}
