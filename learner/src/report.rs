//! The throughput line and `metrics.jsonl`.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::Write;

use serde::Serialize;
use tracing::warn;
use understudy_common::message::{Bottleneck, Score, Status};

use crate::Outcome;
use crate::ledger::Ledger;

/// A moment of training. It displays as the learner's log line.
#[derive(Clone, Debug, Serialize)]
pub struct Progress {
    #[serde(flatten)]
    pub ledger: Ledger,
    /// The share of the nearest limit that is used up.
    pub share_done: f64,
    env_steps_per_s: f64,
    updates_per_s: f64,
    actors: usize,
    stored_steps: usize,
    replay_fill: f64,
    weight_lag: Option<f64>,
    train_return: Option<f64>,
    bottleneck: Bottleneck,
    /// Means since the previous line of the metrics file.
    #[serde(flatten)]
    metrics: BTreeMap<&'static str, f64>,
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Record<'a> {
    Progress(&'a Progress),
    Evaluation {
        env_steps: u64,
        updates: u64,
        seconds: f64,
        #[serde(flatten)]
        score: Score,
    },
    End(Outcome),
}

pub(crate) struct MetricsFile(Option<File>);

impl Progress {
    pub(crate) fn new(
        ledger: Ledger,
        share_done: f64,
        status: &Status,
        metrics: BTreeMap<&'static str, f64>,
    ) -> Self {
        let &Status {
            env_steps_per_s,
            updates_per_s,
            actors,
            stored_steps,
            replay_fill,
            weight_lag,
            train_return,
            bottleneck,
            ..
        } = status;
        Self {
            ledger,
            share_done,
            env_steps_per_s,
            updates_per_s,
            actors,
            stored_steps,
            replay_fill,
            weight_lag,
            train_return,
            bottleneck,
            metrics,
        }
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = |value: Option<f64>, digits: usize| {
            value.map_or("-".to_owned(), |value| format!("{value:.digits$}"))
        };
        write!(f, "{} steps ({:.0} steps/s) | ", self.ledger.env_steps, self.env_steps_per_s)?;
        write!(f, "{} updates ({:.0} updates/s) | ", self.ledger.updates, self.updates_per_s)?;
        write!(f, "actors {} | replay {:.0}% | ", self.actors, 100.0 * self.replay_fill)?;
        write!(f, "weight lag {} | ", known(self.weight_lag, 0))?;
        write!(
            f,
            "return {} train, {} eval | ",
            known(self.train_return, 1),
            known(self.ledger.eval_return, 1)
        )?;
        if let Some(accuracy) = self.metrics.get("discriminator_accuracy") {
            write!(f, "discriminator accuracy {:.0}% | ", 100.0 * accuracy)?;
        }
        write!(f, "bottleneck: {}", self.bottleneck)
    }
}

impl MetricsFile {
    pub(crate) fn new(file: File) -> Self {
        Self(Some(file))
    }

    /// Metrics are not worth a run, so a failure only ends the file.
    pub(crate) fn append(&mut self, record: &Record) {
        let Some(file) = &mut self.0 else { return };
        let line = serde_json::to_string(record).map_err(std::io::Error::from);
        if let Err(error) = line.and_then(|line| file.write_all(format!("{line}\n").as_bytes())) {
            warn!("cannot write metrics.jsonl ({error}); training goes on without it");
            self.0 = None;
        }
    }
}
