//! Reading and writing demonstration files.
//!
//! Reading has three stages: a format (`npz`) offers named arrays, `table` picks and checks those
//! that make a row per step, and `episodes` cuts the rows apart. Only `fit` knows an environment.

mod array;
mod episodes;
mod error;
mod fit;
mod npz;
mod table;

use std::path::{Path, PathBuf};

use understudy_common::{Done, History, Spaces};

use crate::episodes::Episode;
use crate::table::Table;

pub use error::DemoError;

/// Reads a file and checks all that can be checked without an environment.
pub fn read(path: &Path) -> Result<Demonstrations, DemoError> {
    let table = npz::Archive::open(path).and_then(|mut archive| Table::read(&mut archive));
    let table = table.map_err(|problem| DemoError::Read {
        path: path.to_owned(),
        problem: problem.to_string(),
    })?;
    let episodes = episodes::split(&table);
    Ok(Demonstrations { path: path.to_owned(), format: "npz", table, episodes })
}

/// Saves episodes as an NPZ archive, replacing `path` only once the whole file is written.
pub fn write(path: &Path, spaces: &Spaces, episodes: &[History]) -> Result<(), DemoError> {
    npz::write(path, spaces, episodes)
        .map_err(|problem| DemoError::Write { path: path.to_owned(), problem: problem.to_string() })
}

/// The contents of a file, cut into at least one episode.
#[derive(Debug)]
pub struct Demonstrations {
    path: PathBuf,
    format: &'static str,
    table: Table,
    episodes: Vec<Episode>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub format: &'static str,
    pub episodes: usize,
    pub steps: usize,
    pub terminated_episodes: usize,
    /// `None` if the file has no rewards.
    pub mean_return: Option<f64>,
    /// The name of each array of observations or actions, and the shape of one of its rows.
    pub arrays: Vec<(String, Vec<usize>)>,
}

impl Demonstrations {
    pub fn summary(&self) -> Summary {
        let Self { table, episodes, .. } = self;
        let terminated = episodes.iter().filter(|episode| episode.end == Done::Terminated);
        let arrays = table.observations.iter().chain(&table.actions);
        Summary {
            format: self.format,
            episodes: episodes.len(),
            steps: table.rows(),
            terminated_episodes: terminated.count(),
            mean_return: table.rewards.as_ref().map(|rewards| {
                rewards.numbers().map(f64::from).sum::<f64>() / episodes.len() as f64
            }),
            arrays: arrays.map(|array| (array.name.clone(), array.shape[1..].to_vec())).collect(),
        }
    }

    /// A valid history for each episode, in the types of `spaces`. Without rewards in the file
    /// they are zero, and where the spaces have masks every action counts as legal.
    pub fn fit(&self, spaces: &Spaces) -> Result<Vec<History>, DemoError> {
        fit::histories(&self.table, &self.episodes, spaces).map_err(|problem| DemoError::Mismatch {
            path: self.path.clone(),
            problem: problem.to_string(),
        })
    }
}
