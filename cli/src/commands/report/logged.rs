//! Reads what a run has logged: its config, its metrics and how it ended.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::{Map, Value};
use understudy_learner::{Outcome, RunFolder, Selection, Series};

use crate::config::flatten;

#[derive(Default)]
pub(super) struct LoggedRun {
    /// The end of the folder's path, as far as it tells the report's runs apart.
    pub(super) name: String,
    pub(super) folder: PathBuf,
    pub(super) config: BTreeMap<String, toml::Value>,
    /// Each figure of the evaluations, by steps.
    pub(super) evaluations: BTreeMap<String, Series>,
    /// Each figure of the progress lines, by seconds.
    pub(super) progress: BTreeMap<String, Series>,
    /// The number of progress lines that name each bottleneck.
    pub(super) bottlenecks: BTreeMap<String, usize>,
    pub(super) steps: f64,
    pub(super) seconds: f64,
    /// This is `None` while the learner runs, or if it was killed.
    pub(super) end: Option<End>,
    /// The error that ended the run, if one did.
    pub(super) failure: Option<String>,
}

/// The line that a learner writes when it stops.
#[derive(Deserialize)]
pub(super) struct End {
    #[serde(flatten)]
    pub(super) outcome: Outcome,
    pub(super) demo_return: Option<f64>,
    pub(super) selection: Option<Selection>,
}

impl LoggedRun {
    pub(super) fn read_all(folders: &[PathBuf]) -> Result<Vec<Self>> {
        let holds_all =
            |parent: &&Path| folders.iter().all(|each| each.starts_with(parent) && each != parent);
        let mut shared = folders[0].ancestors().find(holds_all).unwrap_or(Path::new(""));
        // The folders of `train --seeds` say nothing without the one that holds them.
        let is_seed = |folder: &PathBuf| {
            let rest = folder.strip_prefix(shared).unwrap_or(folder);
            rest.to_string_lossy().starts_with("seed-")
        };
        if folders.iter().any(is_seed) {
            shared = shared.parent().unwrap_or(shared);
        }
        let read = |folder: &PathBuf| {
            let name = folder.strip_prefix(shared).unwrap_or(folder).to_string_lossy().into_owned();
            Self::read(folder, name)
                .map_err(|cause| anyhow!("cannot read the run in {}: {cause}", folder.display()))
        };
        folders.iter().map(read).collect()
    }

    pub(super) fn evaluated(&self, figure: &str) -> &[(f64, f64)] {
        self.evaluations.get(figure).map_or(&[], Series::points)
    }

    pub(super) fn logged(&self, figure: &str) -> &[(f64, f64)] {
        self.progress.get(figure).map_or(&[], Series::points)
    }

    pub(super) fn selection(&self) -> Option<Selection> {
        self.end.as_ref()?.selection
    }

    pub(super) fn demo_return(&self) -> Option<f64> {
        self.end.as_ref()?.demo_return
    }

    /// Returns a figure of the policy that commands use: the kept one, or else the latest.
    pub(super) fn result(&self, figure: &str) -> Option<f64> {
        match self.selection().and_then(|selection| selection.kept) {
            Some(kept) => serde_json::json!(kept)[figure].as_f64(),
            None => Some(self.evaluated(figure).last()?.1),
        }
    }

    /// Returns the bottleneck that was named most often, and its share of the time.
    pub(super) fn bottleneck(&self) -> Option<(&str, f64)> {
        let named = self.bottlenecks.iter().filter(|(name, _)| *name != "none");
        let (name, &count) = named.max_by_key(|(_, count)| **count)?;
        Some((name, count as f64 / self.bottlenecks.values().sum::<usize>() as f64))
    }

    fn read(folder: &Path, name: String) -> Result<Self> {
        let files = RunFolder::new(folder);
        let mut run = Self { name, folder: folder.to_owned(), ..Self::default() };
        if let Some(path) = files.config() {
            run.config = flatten(fs::read_to_string(path)?.parse()?).into_iter().collect();
        }
        if files.metrics().exists() {
            for line in BufReader::new(File::open(files.metrics())?).split(b'\n') {
                // A line that a crash cut short adds nothing.
                serde_json::from_slice(&line?).into_iter().for_each(|fields| run.add(fields));
            }
        }
        Ok(run)
    }

    fn add(&mut self, fields: Map<String, Value>) {
        let number = |name: &str| fields.get(name).and_then(Value::as_f64).unwrap_or(0.0);
        let text = |name: &str| fields.get(name).and_then(Value::as_str);
        let steps = number("env_steps") + number("cloned_steps");
        let seconds = number("seconds");
        let (figures, now) = match text("event") {
            Some("evaluation") => (&mut self.evaluations, steps),
            Some("progress") => {
                self.steps = steps;
                self.seconds = seconds;
                self.end = None;
                self.failure = None;
                if let Some(name) = text("bottleneck") {
                    *self.bottlenecks.entry(name.to_owned()).or_default() += 1;
                }
                (&mut self.progress, seconds)
            }
            Some("failure") => {
                self.failure = text("cause").map(str::to_owned);
                return;
            }
            Some("end") => {
                self.end = serde_json::from_value(fields.into()).ok();
                return;
            }
            _ => return,
        };
        for (name, value) in &fields {
            if let Some(value) = value.as_f64() {
                figures.entry(name.clone()).or_default().push(now, value);
            }
        }
    }
}
