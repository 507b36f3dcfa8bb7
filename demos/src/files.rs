//! Walks the path that the user named, and tells each file's format from its first bytes.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use crate::error::{ReadProblem, check_steps, damaged_file, list};
use crate::load::{Loader, joined};
use crate::minari::{self, Environment, Metadata};
use crate::npz::Npz;
use crate::{arrow, conversion_scripts, foreign, hdf5, lerobot, limits, ml_agents, text};

/// Only files with these extensions are read from a folder. Pickles are listed only to be refused
/// with advice.
const EXTENSIONS: [&str; 13] = [
    "npz", "hdf5", "h5", "arrow", "feather", "csv", "tsv", "jsonl", "ndjson", "parquet", "demo",
    "pkl", "pickle",
];

/// Adds at least one table, and returns the environment of each Minari dataset, or one `None`.
pub(crate) fn read(
    path: &Path,
    loader: &mut Loader,
) -> Result<Vec<Option<Environment>>, ReadProblem> {
    let metadata = [minari::METADATA, lerobot::INFO].into_iter().find(|name| path.ends_with(name));
    let levels = metadata.filter(|_| path.exists()).map(|name| name.split('/').count());
    let dataset = levels.and_then(|levels| path.ancestors().nth(levels));
    let path = &dataset.map_or_else(|| path.to_owned(), |folder| folder.join("."));

    let tables_before = loader.tables.len();
    let mut walk =
        Walk { loader, entries: 0, skipped: Vec::new(), foreign: None, environments: Vec::new() };
    walk.visit(path, "", 0)?;
    // Beside other data, a `.json` file is more likely to be settings than steps.
    if walk.loader.tables.len() == tables_before {
        if let Some(problem) = walk.foreign {
            return Err(problem);
        }
        let is_json = |(path, _): &mut (PathBuf, String)| has_extension(path, &["json"]);
        for (path, origin) in Vec::from_iter(walk.skipped.extract_if(.., is_json)) {
            walk.visit(&path, &origin, 0)?;
        }
    }
    let Walk { loader, skipped, mut environments, .. } = walk;
    if loader.tables.len() == tables_before {
        return Err(ReadProblem::EmptyFolder);
    }
    if !skipped.is_empty() {
        let names = Vec::from_iter(skipped.iter().map(|(_, origin)| origin));
        loader.note(format!("skipped {}", list(&names)));
    }
    if environments.is_empty() {
        environments.push(path.parent().and_then(Metadata::of).and_then(|one| one.environment()));
    }
    Ok(environments)
}

/// The state of a walk through a folder.
struct Walk<'a, 'b> {
    loader: &'a mut Loader<'b>,
    entries: u64,
    /// The path and origin of each entry that was not read.
    skipped: Vec<(PathBuf, String)>,
    /// This describes the first skipped entry that could be converted.
    foreign: Option<ReadProblem>,
    environments: Vec<Option<Environment>>,
}

impl Walk<'_, '_> {
    fn visit(&mut self, path: &Path, origin: &str, depth: u64) -> Result<(), ReadProblem> {
        // The metadata is read first, because opening a pipe would wait for ever.
        let outcome = match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() => return self.folder(path, origin, depth),
            Ok(metadata) if metadata.is_file() => guarded(|| self.file(path, origin)),
            Ok(_) => Err(ReadProblem::NotAFile),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(minari::absence(path)),
            Err(error) => Err(error.into()),
        };
        outcome.map_err(|problem| problem.within(origin))
    }

    fn folder(&mut self, path: &Path, origin: &str, depth: u64) -> Result<(), ReadProblem> {
        let here = |problem: ReadProblem| problem.within(origin);
        limits::NESTING.check(depth).map_err(here)?;
        if let Some(problem) = foreign::folder(path) {
            self.skip(path, origin, Some(problem));
            return Ok(());
        }
        if arrow::is_hugging_face(path) {
            return guarded(|| arrow::read_hugging_face(path, origin, self.loader)).map_err(here);
        }
        let steps_before = self.loader.usage.steps;
        let tables_before = self.loader.tables.len();
        if let Some(info) = lerobot::Info::of(path) {
            self.loader.usage.plus(info.total_frames, 0).map_err(here)?;
            let note = info.check_videos(path).map_err(here)?;
            self.visit(&path.join("data"), &joined(origin, "data"), depth + 1)?;
            note.into_iter().for_each(|note| self.loader.note(note));
            let found = self.loader.usage.steps - steps_before;
            return check_steps(info.total_frames, found).map_err(here);
        }
        let metadata = Metadata::of(path);
        let declared = metadata.as_ref().map(|metadata| metadata.total_steps);
        self.loader.usage.plus(declared.unwrap_or(0), 0).map_err(here)?;
        self.environments.extend(metadata.and_then(|metadata| metadata.environment()).map(Some));

        for name in self.entries(path).map_err(here)? {
            let path = path.join(&name);
            let name = name.to_string_lossy();
            let origin = joined(origin, &name);
            if name.starts_with('.') || name == minari::METADATA {
                continue;
            }
            if path.is_dir() || has_extension(&path, &EXTENSIONS) {
                self.visit(&path, &origin, depth + 1)?;
            } else {
                self.skip(&path, &origin, foreign::file(&path, &[]));
            }
        }

        let tables = &self.loader.tables[tables_before..];
        let is_minari = tables.iter().all(|table| table.format.is_minari());
        let found = self.loader.usage.steps - steps_before;
        declared
            .filter(|_| is_minari)
            .map_or(Ok(()), |steps| check_steps(steps, found).map_err(here))
    }

    fn skip(&mut self, path: &Path, origin: &str, foreign: Option<ReadProblem>) {
        self.skipped.push((path.to_owned(), origin.to_owned()));
        self.foreign = self.foreign.take().or(foreign.map(|problem| problem.within(origin)));
    }

    /// Shorter names come first, so that `2.csv` is before `10.csv`.
    fn entries(&mut self, folder: &Path) -> Result<Vec<OsString>, ReadProblem> {
        let mut names = Vec::new();
        for entry in fs::read_dir(folder)? {
            self.entries += 1;
            limits::FOLDER_ENTRIES.check(self.entries)?;
            names.push(entry?.file_name());
        }
        names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        Ok(names)
    }

    fn file(&mut self, path: &Path, origin: &str) -> Result<(), ReadProblem> {
        let mut start = Vec::new();
        File::open(path)?.take(512).read_to_end(&mut start)?;
        if let Some(problem) = foreign::file(path, &start) {
            return Err(problem);
        }
        let loader = &mut *self.loader;
        match start.as_slice() {
            [] => Err(ReadProblem::Empty),
            [b'P', b'K', 3 | 5, ..] => {
                let mut npz = Npz::open(path, loader.mapping)?;
                let format = npz.format;
                loader.add(&mut npz, format, origin)
            }
            [0x89, b'H', b'D', b'F', ..] => hdf5::read(path, origin, loader),
            [b'A', b'R', b'R', b'O', b'W', b'1', ..] | [0xff, 0xff, 0xff, 0xff, ..] => {
                arrow::read_ipc(path, origin, loader)
            }
            [b'P', b'A', b'R', b'1', ..] => arrow::read_parquet(path, origin, loader),
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Err(ReadProblem::LoneArray),
            [0x80, 2..=5, ..] => Err(ReadProblem::Pickled {
                what: "it holds".to_owned(),
                script: conversion_scripts::pickled_trajectories(path),
            }),
            start if ml_agents::is_recording(start) => ml_agents::read(path, origin, loader),
            start if start.contains(&0) => Err(ReadProblem::UnknownFormat),
            start => text::read(path, start, origin, loader),
        }
    }
}

/// The libraries that parse binary formats can panic on a damaged file.
fn guarded(read: impl FnOnce() -> Result<(), ReadProblem>) -> Result<(), ReadProblem> {
    let outcome = catch_unwind(AssertUnwindSafe(read));
    outcome.unwrap_or_else(|_| Err(damaged_file("its structure is not valid")))
}

fn has_extension(path: &Path, known: &[&str]) -> bool {
    let extension = path.extension().unwrap_or_default();
    known.iter().any(|known| extension.eq_ignore_ascii_case(known))
}
