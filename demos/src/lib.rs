//! Reading and writing demonstration files.
//!
//! Reading has four stages: `files` recognises each file, its format offers named arrays, `table`
//! loads those that `roles` knows, and `episodes` cuts the rows apart. Only `fit` knows an
//! environment.

mod array;
mod arrow;
mod conversion_scripts;
mod episodes;
mod error;
mod files;
mod fit;
mod hdf5;
mod item;
mod jpeg;
mod limits;
mod npz;
mod roles;
mod summary;
mod table;
mod text;

use std::path::{Path, PathBuf};

use understudy_common::{History, Spaces};

use crate::table::Table;

pub use error::DemoError;
pub use summary::{Bounds, Summary};

/// Reads a file or a folder, and checks all that can be checked without an environment.
pub fn read(path: &Path) -> Result<Demonstrations, DemoError> {
    let (mut tables, mut notes) = files::read(path).map_err(|problem| DemoError::Read {
        path: path.to_owned(),
        problem: problem.to_string(),
    })?;
    let mut episodes: Vec<_> = tables.iter_mut().flat_map(|table| &mut table.episodes).collect();
    notes.extend(episodes::infer_unstated_ends(&mut episodes));
    Ok(Demonstrations { path: path.to_owned(), tables, notes })
}

/// Saves episodes as an NPZ archive, replacing `path` only once the whole file is written.
pub fn write(path: &Path, spaces: &Spaces, episodes: &[History]) -> Result<(), DemoError> {
    npz::write(path, spaces, episodes)
        .map_err(|problem| DemoError::Write { path: path.to_owned(), problem: problem.to_string() })
}

/// The contents of a file or a folder, cut into at least one episode.
#[derive(Debug)]
pub struct Demonstrations {
    path: PathBuf,
    /// There is at least one table, and all have the same observations and actions.
    tables: Vec<Table>,
    notes: Vec<String>,
}

impl Demonstrations {
    pub fn summary(&self) -> Summary {
        Summary::of(&self.tables, &self.notes)
    }

    /// Converts the episodes to valid histories, at least one, in the types of `spaces`. What the
    /// files lack is filled in: rewards are zero, actions are a legal constant, and masks allow
    /// everything.
    pub fn fit(&self, spaces: &Spaces) -> Result<Vec<History>, DemoError> {
        Ok(self.fit_each(spaces)?.into_iter().flatten().collect())
    }

    /// Converts the episodes as [`Self::fit`] does, with `None` in the place of each that is too
    /// short to hold a whole step.
    pub fn fit_each(&self, spaces: &Spaces) -> Result<Vec<Option<History>>, DemoError> {
        fit::histories(&self.tables, spaces).map_err(|problem| DemoError::Mismatch {
            path: self.path.clone(),
            problem: problem.to_string(),
        })
    }
}
