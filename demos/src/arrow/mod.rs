//! Parquet and Arrow files, and the ways in which tools lay episodes out in them.

mod columns;
mod files;
mod numbers;
mod pieces;

use std::iter::once;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use serde::Deserialize;

use crate::array::Source;
use crate::error::ReadProblem;
use crate::load::Loader;
use crate::minari::{self, Metadata};
use crate::names::Role;
use crate::table::Format;
use columns::Columns;
use files::{Batches, Ipc, Parquet, Stored, has_heavy_rows, ipc_batches};

/// One column of light rows costs as much to read as all, so wider tables of those are loaded.
const MOST_COLUMNS_READ_SINGLY: usize = 32;

pub(crate) fn read_parquet(
    path: &Path,
    origin: &str,
    loader: &mut Loader,
) -> Result<(), ReadProblem> {
    let file = Parquet::open(path)?;
    if is_minari(path) {
        return loader.add(
            &mut Columns::padded(file.batches(None, 1024)?)?,
            Format::MinariParquet,
            origin,
        );
    }
    let Some(first) = file.batches(None, 1)?.next().transpose()? else {
        return Err(ReadProblem::NoRows);
    };
    if has_episodes_in_rows(&first) {
        return add_rows(file.batches(None, 1)?, origin, loader);
    }
    let mut columns = Columns::stored(file, &first);
    let format = format_of_steps(&columns, Format::Parquet);
    loader.add(&mut columns, format, origin)
}

pub(crate) fn read_ipc(path: &Path, origin: &str, loader: &mut Loader) -> Result<(), ReadProblem> {
    let paths = [path.to_owned()];
    if is_minari(path) {
        let mut columns = Columns::padded(ipc_batches(&paths, None))?;
        return loader.add(&mut columns, Format::MinariArrow, origin);
    }
    add_files(&paths, origin, loader)
}

pub(crate) fn is_hugging_face(folder: &Path) -> bool {
    ["dataset_info.json", "state.json"].iter().all(|name| folder.join(name).exists())
}

/// Reads the files that a saved dataset lists. Its folder may also hold caches of the same rows.
pub(crate) fn read_hugging_face(
    folder: &Path,
    origin: &str,
    loader: &mut Loader,
) -> Result<(), ReadProblem> {
    #[derive(Deserialize)]
    struct State {
        _data_files: Vec<DataFile>,
    }
    #[derive(Deserialize)]
    struct DataFile {
        filename: PathBuf,
    }
    let state: State = minari::small_json(&folder.join("state.json"))
        .ok_or_else(|| ReadProblem::damaged("state.json", "it lists no data files"))?;
    let path = |DataFile { filename }| {
        let path = folder.join(filename.file_name().unwrap_or_default());
        let missing = || ReadProblem::damaged(&filename.to_string_lossy(), "it is missing");
        Some(path).filter(|path| path.is_file()).ok_or_else(missing)
    };
    let paths = state._data_files.into_iter().map(path).collect::<Result<Vec<_>, _>>()?;
    add_files(&paths, origin, loader)
}

/// Adds Arrow files as one table, because an episode may run on from one into the next.
fn add_files(paths: &[PathBuf], origin: &str, loader: &mut Loader) -> Result<(), ReadProblem> {
    let mut batches = ipc_batches(paths, None);
    let first = batches.next().ok_or(ReadProblem::NoRows)??;
    if has_episodes_in_rows(&first) {
        return add_rows(Box::new(once(Ok(first)).chain(batches)), origin, loader);
    }
    let mut rest = batches.peekable();
    let reads_singly =
        first.num_columns() <= MOST_COLUMNS_READ_SINGLY || has_heavy_rows(&paths[0])?;
    let mut columns = if rest.peek().is_some() && reads_singly {
        drop(rest);
        Columns::stored(Ipc::count(paths, &first)?, &first)
    } else {
        Columns::loaded(once(Ok(first)).chain(rest))?
    };
    let format = format_of_steps(&columns, Format::Arrow);
    loader.add(&mut columns, format, origin)
}

fn add_rows(batches: Batches, origin: &str, loader: &mut Loader) -> Result<(), ReadProblem> {
    let mut number = 0;
    for batch in batches {
        let batch = batch?;
        for row in 0..batch.num_rows() {
            let mut columns = Columns::in_row(&batch, row);
            loader.add_episode(
                &mut columns,
                Format::Trajectories,
                origin,
                &format!("episode {number}"),
            )?;
            number += 1;
        }
    }
    Ok(())
}

/// Only Minari's files, which lie beside its metadata, end with a row of padding.
fn is_minari(path: &Path) -> bool {
    path.parent().and_then(Metadata::of).is_some()
}

/// Whether a row is an episode, as in `imitation`'s datasets and those that follow RLDS.
fn has_episodes_in_rows(batch: &RecordBatch) -> bool {
    let list = |name: &str| numbers::list_at(batch.column_by_name(name)?, 0);
    let is_scalar = |name: &&String| matches!(Role::of(name), Some((role, _)) if !role.is_vector());
    let schema = batch.schema();
    let mut scalars = schema.fields().iter().map(|field| field.name()).filter(is_scalar);
    let lengths = list("obs").zip(list("acts")).map(|(obs, acts)| (obs.len(), acts.len()));
    let is_imitation = batch.column_by_name("terminal").is_some()
        && batch.column_by_name("infos").is_some()
        && lengths.is_some_and(|(observations, actions)| observations == actions + 1);
    is_imitation
        || list(columns::STEPS).is_some()
        || scalars.any(|name| list(name).is_some_and(|steps| steps.len() > 1))
}

fn format_of_steps(columns: &Columns, plain: Format) -> Format {
    let names = columns.names();
    let is_lerobot = names.iter().any(|name| name == "episode_index")
        && names.iter().any(|name| name.starts_with("observation."));
    if is_lerobot { Format::LeRobot } else { plain }
}
