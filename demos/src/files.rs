//! Walks the path that the user named, and tells each file's format from its first bytes.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use serde::Deserialize;

use crate::array::{Source, same_shape};
use crate::arrow::Arrow;
use crate::error::{ReadProblem, damaged_file, list};
use crate::limits::{self, Usage};
use crate::npz::Npz;
use crate::table::{Format, Table};
use crate::{conversion_scripts, hdf5, text};

/// Only files with these extensions are read from a folder. Some are listed only to be refused with
/// advice.
const EXTENSIONS: [&str; 11] =
    ["npz", "hdf5", "h5", "arrow", "csv", "tsv", "jsonl", "ndjson", "parquet", "pkl", "pickle"];
const MINARI_METADATA: &str = "metadata.json";

/// Reads at least one table, and returns notes on what was skipped.
pub(crate) fn read(path: &Path) -> Result<(Vec<Table>, Vec<String>), ReadProblem> {
    let path = match path.parent() {
        Some(folder) if path.ends_with(MINARI_METADATA) && path.exists() => &folder.join("."),
        _ => path,
    };
    let mut walk = Walk::default();
    walk.visit(path, "", 0)?;
    if walk.tables.is_empty() {
        return Err(ReadProblem::EmptyFolder);
    }
    let skipped = (!walk.skipped.is_empty()).then(|| format!("skipped {}", list(&walk.skipped)));
    Ok((walk.tables, skipped.into_iter().collect()))
}

/// The state of a walk through a folder: the tables read, and what counts against the limits.
#[derive(Default)]
struct Walk {
    tables: Vec<Table>,
    usage: Usage,
    entries: u64,
    skipped: Vec<String>,
}

impl Walk {
    fn visit(&mut self, path: &Path, origin: &str, depth: u64) -> Result<(), ReadProblem> {
        // The metadata is read first, because opening a pipe would wait for ever.
        let outcome = match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() => return self.folder(path, origin, depth),
            // The libraries that parse binary formats can panic on a damaged file.
            Ok(metadata) if metadata.is_file() => {
                catch_unwind(AssertUnwindSafe(|| self.file(path, origin)))
                    .unwrap_or_else(|_| Err(damaged_file("its structure is not valid")))
            }
            Ok(_) => Err(ReadProblem::NotAFile),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(ReadProblem::NotFound),
            Err(error) => Err(error.into()),
        };
        outcome.map_err(|problem| problem.within(origin))
    }

    fn folder(&mut self, path: &Path, origin: &str, depth: u64) -> Result<(), ReadProblem> {
        let here = |problem: ReadProblem| problem.within(origin);
        limits::NESTING.check(depth).map_err(here)?;
        if path.join("dataset_info.json").exists() && path.join("state.json").exists() {
            return Err(here(ReadProblem::HuggingFace {
                script: conversion_scripts::saved_trajectories(path),
            }));
        }
        let declared = declared_steps(path);
        self.usage.plus(declared.unwrap_or(0), 0).map_err(here)?;
        let steps_before = self.usage.steps;
        let tables_before = self.tables.len();

        for name in self.entries(path).map_err(here)? {
            let path = path.join(&name);
            let name = name.to_string_lossy();
            let origin = joined(origin, &name);
            let extension = path.extension().unwrap_or_default();
            if name.starts_with('.') || name == MINARI_METADATA {
                continue;
            }
            if path.is_dir() || EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
            {
                self.visit(&path, &origin, depth + 1)?;
            } else {
                self.skipped.push(origin);
            }
        }

        let found = self.usage.steps - steps_before;
        let is_minari = self.tables[tables_before..].iter().all(|table| table.format.is_minari());
        match declared {
            Some(declared) if is_minari && declared != found => {
                Err(here(ReadProblem::Incomplete { declared, found }))
            }
            _ => Ok(()),
        }
    }

    /// Shorter names come first, so that `2.csv` is before `10.csv`.
    fn entries(&mut self, folder: &Path) -> Result<Vec<std::ffi::OsString>, ReadProblem> {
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
        let other = |what| Err(ReadProblem::OtherFormat(what));
        match start.as_slice() {
            [] => Err(ReadProblem::Empty),
            [b'P', b'K', 3 | 5, ..] => {
                let mut npz = Npz::open(path)?;
                let format = npz.format;
                self.add(&mut npz, format, origin.to_owned())
            }
            [0x89, b'H', b'D', b'F', ..] => {
                let (format, groups) = hdf5::open(path)?;
                groups.into_iter().try_for_each(|(name, group)| {
                    hdf5::Datasets::below(path, group)
                        .and_then(|mut source| self.add(&mut source, format, joined(origin, &name)))
                        .map_err(|problem| problem.within(&name))
                })
            }
            // Only Minari's Arrow files are known to end with a row of padding.
            [b'A', b'R', b'R', b'O', b'W', b'1', ..] => {
                match path.parent().and_then(declared_steps) {
                    Some(_) => {
                        self.add(&mut Arrow::open(path)?, Format::MinariArrow, origin.to_owned())
                    }
                    None => other("an Arrow file without Minari's metadata.json beside it"),
                }
            }
            [b'P', b'A', b'R', b'1', ..] => other("a Parquet file"),
            [0x1f, 0x8b, ..] => other("a gzip file"),
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Err(ReadProblem::LoneArray),
            [0x80, 2..=5, ..] => Err(ReadProblem::Pickled {
                what: "it holds".to_owned(),
                script: conversion_scripts::pickled_trajectories(path),
            }),
            start if start.contains(&0) => Err(ReadProblem::UnknownFormat),
            start => {
                let (mut columns, format) = text::read(path, start, self.usage)?;
                self.add(&mut columns, format, origin.to_owned())
            }
        }
    }

    fn add(
        &mut self,
        source: &mut dyn Source,
        format: Format,
        origin: String,
    ) -> Result<(), ReadProblem> {
        let table = Table::read(source, format, origin, &mut self.usage)?;
        if let Some(first) = self.tables.first()
            && !alike(first, &table)
        {
            let found = describe(&table);
            let expected = describe(first);
            return Err(ReadProblem::UnlikeFiles { found, first: first.origin.clone(), expected });
        }
        self.tables.push(table);
        Ok(())
    }
}

/// Returns the steps that Minari's metadata declares for a folder, which is a dataset or an
/// episode.
fn declared_steps(folder: &Path) -> Option<u64> {
    #[derive(Deserialize)]
    struct Metadata {
        total_steps: u64,
    }
    let path = folder.join(MINARI_METADATA);
    let file = path.is_file().then(|| File::open(path).ok())??;
    let metadata: Metadata = serde_json::from_reader(std::io::BufReader::new(file)).ok()?;
    Some(metadata.total_steps)
}

fn joined(origin: &str, name: &str) -> String {
    let between = if origin.is_empty() || name.is_empty() { "" } else { "/" };
    format!("{origin}{between}{name}")
}

fn alike(a: &Table, b: &Table) -> bool {
    a.named_arrays().count() == b.named_arrays().count()
        && a.named_arrays().zip(b.named_arrays()).all(|((a_name, a), (b_name, b))| {
            let flat = [a, b].iter().any(|array| same_shape(array.row_shape(), &[array.width]));
            a_name == b_name
                && a.width == b.width
                && (flat || same_shape(a.row_shape(), b.row_shape()))
        })
}

fn describe(table: &Table) -> String {
    let arrays =
        table.named_arrays().map(|(name, array)| format!("{name} {:?}", array.row_shape()));
    list(&arrays.collect::<Vec<_>>())
}
