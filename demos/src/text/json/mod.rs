//! JSON Lines and JSON documents. An item of either is a step or a whole episode.

mod arrays;
mod document;
mod steps;

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde_json::Value;

use super::{content, quoted};
use crate::error::ReadProblem;
use crate::limits;
use crate::load::Loader;
use crate::table::Format;
use arrays::{Arrays, Leaves};
use steps::Steps;

const ONE_OBJECT: &str =
    "Each line must be one JSON object and end in LF or CRLF, with no comment, NaN or Infinity";

pub(super) fn read(path: &Path, origin: &str, loader: &mut Loader) -> Result<(), ReadProblem> {
    let mut items = Items { loader, origin, steps: Steps::default(), episodes: 0 };
    if !has_lines(path)? {
        document::read(path, &mut items)?;
        return items.finish(Format::Json);
    }
    let mut lines = Lines::open(path)?;
    while let Some(text) = lines.next()? {
        let line = lines.number;
        let item = serde_json::from_str(&text).map_err(|error| {
            let cause = error.to_string().replace(" at line 1 column", " at column");
            let problem = format!("{} is not a step ({cause}). {ONE_OBJECT}", quoted(&text));
            ReadProblem::Line { line, problem }
        })?;
        if items.is_empty() && lines.is_at_end()? {
            items.add_whole(item, &|problem| ReadProblem::Line { line, problem })?;
        } else {
            items.add(item, &|problem| ReadProblem::Line { line, problem })?;
        }
    }
    items.finish(Format::JsonLines)
}

/// Whether the file starts with an object that ends on its first line, or a line with a fault.
fn has_lines(path: &Path) -> Result<bool, ReadProblem> {
    let Ok(Some(first)) = Lines::open(path)?.next() else { return Ok(false) };
    let parsed = || serde_json::from_str::<serde::de::IgnoredAny>(&first);
    Ok(!first.starts_with('[') && !parsed().is_err_and(|error| error.is_eof()))
}

/// Reads the lines that are not blank.
struct Lines {
    file: BufReader<File>,
    number: u64,
}

impl Lines {
    fn open(path: &Path) -> Result<Self, ReadProblem> {
        Ok(Self { file: BufReader::new(File::open(path)?), number: 0 })
    }

    fn next(&mut self) -> Result<Option<String>, ReadProblem> {
        let mut bytes = Vec::new();
        while self.file.by_ref().take(limits::LINE_BYTES.most + 1).read_until(b'\n', &mut bytes)?
            > 0
        {
            self.number += 1;
            limits::LINE_BYTES.check(bytes.len() as u64)?;
            match content(&String::from_utf8_lossy(&bytes)) {
                "" => {}
                text => return Ok(Some(text.to_owned())),
            }
            bytes.clear();
        }
        Ok(None)
    }

    fn is_at_end(&mut self) -> Result<bool, ReadProblem> {
        Ok(self.file.fill_buf()?.trim_ascii().is_empty())
    }
}

/// Says where in the file an item's problem lies.
type Place<'a> = &'a dyn Fn(String) -> ReadProblem;

/// Gathers the items of one file.
struct Items<'a, 'b> {
    loader: &'a mut Loader<'b>,
    origin: &'a str,
    steps: Steps,
    episodes: usize,
}

impl Items<'_, '_> {
    fn is_empty(&self) -> bool {
        self.episodes == 0 && self.steps.is_empty()
    }

    /// Adds the only value of a file: a table of columns, one item, or an object around the items.
    fn add_whole(&mut self, mut value: Value, place: Place) -> Result<(), ReadProblem> {
        if let Some(items) = arrays::take_items(&mut value) {
            let mut numbered = items.into_iter().enumerate();
            return numbered.try_for_each(|(index, item)| {
                self.add(item, &|problem| ReadProblem::Item { index, problem })
            });
        }
        let is_frame = arrays::unindex_data_frame(&mut value);
        let leaves = arrays::leaves(value).map_err(place)?;
        if !is_frame && !arrays::has_many_steps(&leaves, self.loader.mapping) {
            return self.steps.push(leaves, self.loader, place);
        }
        self.episodes += 1;
        self.loader.add(&mut Arrays::new(leaves), Format::Json, self.origin)
    }

    fn add(&mut self, item: Value, place: Place) -> Result<(), ReadProblem> {
        let name = || format!("episode {}", self.episodes);
        let (leaves, format) = match arrays::into_steps(item) {
            Ok(records) => {
                let mut steps = Steps::default();
                for record in records {
                    steps.push(arrays::leaves(record).map_err(place)?, self.loader, place)?;
                }
                let name = name();
                self.episodes += 1;
                return self.loader.add_episode(
                    &mut steps.finish()?,
                    Format::JsonEpisodes,
                    self.origin,
                    &name,
                );
            }
            // Godot RL stores an episode as its observations and its actions.
            Err(Value::Array(pair)) if pair.len() == 2 && pair.iter().all(Value::is_array) => {
                let names = ["observations", "actions"].map(str::to_owned);
                (Leaves::from_iter(names.into_iter().zip(pair)), Format::Godot)
            }
            Err(item) => (arrays::leaves(item).map_err(place)?, Format::JsonEpisodes),
        };
        let is_step = format != Format::Godot
            && self.episodes == 0
            && (!self.steps.is_empty() || !arrays::has_many_steps(&leaves, self.loader.mapping));
        if is_step {
            return self.steps.push(leaves, self.loader, place);
        }
        // Godot RL records an episode that ends at its first observation, too.
        if leaves.get("actions").and_then(Value::as_array).is_some_and(Vec::is_empty) {
            self.loader.note("skipped episodes without a step".to_owned());
            return Ok(());
        }
        let name = name();
        self.episodes += 1;
        self.loader.add_episode(&mut Arrays::new(leaves), format, self.origin, &name)
    }

    fn finish(self, format: Format) -> Result<(), ReadProblem> {
        if self.episodes > 0 && self.steps.is_empty() {
            return Ok(());
        }
        self.loader.add(&mut self.steps.finish()?, format, self.origin)
    }
}
