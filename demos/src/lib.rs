//! Reading and writing demonstration files.
//!
//! Reading has four stages: `files` recognises each file, its format offers named arrays, `load`
//! cuts those that `names` knows into the episodes of a `table`, and `select` keeps the ones asked
//! for. Only `fit` knows an environment.

mod array;
mod arrow;
mod conversion_scripts;
mod error;
mod files;
mod fit;
mod foreign;
mod hdf5;
mod image;
mod item;
mod lerobot;
mod limits;
mod load;
mod minari;
mod ml_agents;
mod names;
mod npz;
mod save;
mod select;
mod summary;
mod table;
mod text;

use std::path::{Path, PathBuf};

use understudy_common::{Column, History, Spaces};

use crate::error::{Mismatch, ReadProblem, WriteProblem, list};
use crate::fit::Fitter;
use crate::load::Loader;
use crate::names::{Mapping, Role};
use crate::save::Recorded;
use crate::select::Selection;
use crate::table::{Format, Table};

pub use error::DemoError;
pub use minari::{Environment, locate};
pub use summary::{Bounds, Summary};

/// How to read demonstrations, and which of their episodes to keep.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Each entry is `ROLE=NAME`, such as `observations/arm=q`. Repeating a role joins the columns
    /// side by side.
    pub names: Vec<String>,
    /// Only episodes whose return is at least this are kept.
    pub min_return: Option<f64>,
    /// Only this share of the episodes is kept, those with the highest returns.
    pub best_share: Option<f64>,
    /// Only episodes that end with their success flag set are kept.
    pub only_successes: bool,
    /// Each entry is an index or an inclusive range such as `10-19`, counted over all paths.
    pub episodes: Vec<String>,
    /// The list is empty, or has a weight for the steps of each path.
    pub path_weights: Vec<f64>,
}

/// Reads a file, a folder or a Minari id, and checks all that can be checked without an
/// environment.
pub fn read(path: &Path) -> Result<Demonstrations, DemoError> {
    read_all(&[path.to_owned()], &ReadOptions::default())
}

/// Reads several paths as [`read`] does, and keeps the episodes that `options` asks for.
pub fn read_all(paths: &[PathBuf], options: &ReadOptions) -> Result<Demonstrations, DemoError> {
    let label = label(paths);
    let of_all = |problem| unreadable(&label, problem);
    if paths.is_empty() {
        return Err(of_all(ReadProblem::NoPaths));
    }
    let selection = Selection::new(options, paths.len()).map_err(of_all)?;
    let mut mapping = Mapping::parse(&options.names).map_err(of_all)?;
    if !options.only_successes {
        mapping.leave_unfilled(Role::Successes);
    }

    let mut loader = Loader::new(&mapping);
    let mut environments = Vec::new();
    for (index, path) in paths.iter().enumerate() {
        let tables_before = loader.tables.len();
        loader.path = index;
        let found = files::read(&locate(path), &mut loader);
        environments.extend(found.map_err(|problem| unreadable(path, problem))?);
        let tables = &mut loader.tables[tables_before..];
        for table in tables.iter_mut().filter(|_| paths.len() > 1) {
            table.origin = load::joined(&path.to_string_lossy(), &table.origin);
        }
        let mut episodes: Vec<_> =
            tables.iter_mut().flat_map(|table| &mut table.episodes).collect();
        if let Some(note) = load::infer_unstated_ends(&mut episodes) {
            loader.note(note);
        }
    }
    let Loader { mut tables, mut notes, ignored, .. } = loader;
    let ignored = Vec::from_iter(&ignored);
    mapping.check_used(&ignored).map_err(of_all)?;
    notes.extend(selection.apply(&mut tables).map_err(of_all)?);
    notes.extend(summary::notes(&tables));
    notes.extend((!ignored.is_empty()).then(|| format!("ignored {}", list(&ignored))));
    environments.dedup();
    let environment = environments.pop().flatten().filter(|_| environments.is_empty());
    Ok(Demonstrations { label, tables, notes, environment })
}

/// Saves episodes as an NPZ archive, replacing `path` only once the whole file is written. An
/// episode's action columns may be absent. An actor's `errors` are not saved.
pub fn write(path: &Path, spaces: &Spaces, episodes: &[History]) -> Result<(), DemoError> {
    save::histories(path, spaces, episodes, &[]).map_err(|problem| unwritable(path, problem))
}

/// The contents of some files or folders, cut into at least one episode.
#[derive(Debug)]
pub struct Demonstrations {
    /// Messages name the paths by this.
    label: PathBuf,
    /// There is at least one table. All have the same observations, and the same actions or none.
    tables: Vec<Table>,
    notes: Vec<String>,
    environment: Option<Environment>,
}

/// Demonstrations in the types of an environment's spaces.
#[derive(Debug)]
pub struct Fitted {
    pub episodes: Vec<History>,
    /// The notes say what fitting clipped, allowed or skipped.
    pub notes: Vec<String>,
    /// For each episode, this tells what its file held from what was filled in.
    recorded: Vec<Recorded>,
}

impl Demonstrations {
    pub fn summary(&self) -> Summary {
        Summary::of(&self.tables, &self.notes)
    }

    /// Counts the steps that have actions and that training keeps.
    pub fn steps_with_actions(&self) -> usize {
        let acted = table::episodes(&self.tables).filter(|episode| episode.actions.is_some());
        acted.map(table::Episode::whole_steps).sum()
    }

    /// Returns the environment that the paths name, if all are Minari datasets that agree.
    pub fn environment(&self) -> Option<Environment> {
        self.environment.clone()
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
        let unfit = |problem| unfit(&self.label, problem);
        let fitter = Fitter::new(&self.tables, spaces).map_err(unfit)?;
        let mut histories = Vec::new();
        for (index, table) in self.tables.iter().enumerate() {
            for episode in &table.episodes {
                histories.push(fitter.history(index, episode.clone()).map_err(unfit)?);
            }
        }
        Ok(histories)
    }

    /// Converts the episodes as [`Self::fit`] does, moving their values instead of copying them.
    ///
    /// If only some episodes have actions, the action columns of the others are absent. If weights
    /// differ, every episode has them in `errors`.
    pub fn into_fitted(self, spaces: &Spaces) -> Result<Fitted, DemoError> {
        let some_have_actions = self.steps_with_actions() > 0;
        let unfit = |problem| unfit(&self.label, problem);
        let fitter = Fitter::new(&self.tables, spaces).map_err(unfit)?;
        let mut episodes = Vec::new();
        let mut recorded = Vec::new();
        for (index, table) in self.tables.into_iter().enumerate() {
            for mut episode in table.episodes {
                let held = Recorded::in_history_of(&episode);
                let weights = episode.weights.take();
                let Some(mut history) = fitter.history(index, episode).map_err(unfit)? else {
                    continue;
                };
                if some_have_actions && !held.actions {
                    history.actions.fill(Column::default());
                }
                if let Some(mut weights) = weights {
                    weights.truncate(history.len());
                    history.errors = Column::new(1, weights);
                }
                episodes.push(history);
                recorded.push(held);
            }
        }
        let weightless = |history: &History| {
            !history.errors.is_absent()
                && history.errors.values::<f32>().iter().all(|&weight| weight == 0.0)
        };
        if episodes.iter().all(weightless) {
            return Err(unfit(Mismatch::NoWeight));
        }
        Ok(Fitted { episodes, notes: fitter.notes, recorded })
    }

    /// Saves the kept episodes as one NPZ archive, replacing `path` only once it is whole. The notes
    /// say what only fitting could have converted.
    pub fn save(self, path: &Path) -> Result<Vec<String>, DemoError> {
        save::tables(path, &self.tables).map_err(|problem| unwritable(path, problem))?;
        let has = |format| self.tables.iter().any(|table| table.format == format);
        let unconverted = [
            (Format::MlAgents, "any camera's pixels are written from 0 to 255"),
            (Format::Godot, "any buttons are written as recorded, and not as 0 or 1"),
        ];
        let notes = unconverted.into_iter().filter(|(format, _)| has(*format));
        Ok(notes
            .map(|(_, what)| format!("{what}; add --env to write them as it takes them"))
            .collect())
    }
}

impl Fitted {
    /// Saves the episodes as [`write`] does, with their weights and without what was filled in.
    /// The list of episodes must be as [`Demonstrations::into_fitted`] left it.
    pub fn save(&self, path: &Path, spaces: &Spaces) -> Result<(), DemoError> {
        save::histories(path, spaces, &self.episodes, &self.recorded)
            .map_err(|problem| unwritable(path, problem))
    }
}

fn label(paths: &[PathBuf]) -> PathBuf {
    match paths {
        [] => "no path".into(),
        [path] => path.clone(),
        _ => Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())).join(", ").into(),
    }
}

fn unreadable(path: &Path, problem: ReadProblem) -> DemoError {
    DemoError::Read { path: path.to_owned(), problem: problem.to_string() }
}

fn unfit(path: &Path, problem: Mismatch) -> DemoError {
    DemoError::Mismatch { path: path.to_owned(), problem: problem.to_string() }
}

fn unwritable(path: &Path, problem: WriteProblem) -> DemoError {
    DemoError::Write { path: path.to_owned(), problem: problem.to_string() }
}
