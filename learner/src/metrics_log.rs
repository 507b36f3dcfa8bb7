//! Writes a run's metrics to `metrics.jsonl`, TensorBoard's events and the learning curve.

use std::fs::File;
use std::io::{BufReader, Read, Write};

use serde::Serialize;
use serde_json::json;
use tracing::warn;
use understudy_common::message::Score;

use crate::curve::Curve;
use crate::tensorboard::Summaries;
use crate::{Claim, FolderError, Outcome, Progress, Selection};

/// The open metrics files of a run, and the curve that is drawn from them.
pub(crate) struct MetricsLog {
    metrics: AppendOnly,
    events: AppendOnly,
    summaries: Summaries,
    pub(crate) curve: Curve,
}

/// One line of `metrics.jsonl`.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Record<'a> {
    Progress(&'a Progress),
    Evaluation {
        env_steps: u64,
        #[serde(skip_serializing_if = "crate::counters::is_zero")]
        cloned_steps: u64,
        updates: u64,
        seconds: f64,
        #[serde(skip_serializing_if = "Option::is_none")]
        demo_distance: Option<f64>,
        #[serde(flatten)]
        score: Score,
    },
    End {
        #[serde(flatten)]
        outcome: Outcome,
        #[serde(skip_serializing_if = "Option::is_none")]
        demo_return: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        selection: Option<Selection>,
    },
    /// The run has ended with an error, which may be another role's.
    Failure {
        cause: &'a str,
    },
}

/// A file that drops a whole record if it cannot be written, because a lost metric is no reason to
/// end a run.
struct AppendOnly {
    name: &'static str,
    file: File,
    /// Whether the last write failed, so that a streak of failures warns only once.
    failing: bool,
}

impl MetricsLog {
    pub(crate) fn open(folder: &Claim, steps: u64) -> Result<Self, FolderError> {
        let open = |name, file| AppendOnly { name, file, failing: false };
        let mut events = open("TensorBoard's events", folder.open_events()?);
        events.append(&Summaries::opening(steps));
        let metrics = open("metrics.jsonl", folder.open_metrics()?);
        let written = metrics.file.metadata().map_or(0, |file| file.len());
        let curve = Curve::read(BufReader::new((&metrics.file).take(written)));
        Ok(Self { metrics, events, summaries: Summaries::default(), curve })
    }

    pub(crate) fn append(&mut self, record: &Record) {
        if let Ok(line) = serde_json::to_string(record) {
            self.curve.add(line.as_bytes());
            self.metrics.append(format!("{line}\n").as_bytes());
        }
    }

    pub(crate) fn append_progress(&mut self, progress: &Progress, histograms: &[(&str, &[f32])]) {
        self.append(&Record::Progress(progress));
        let fields = json!(progress);
        let fields = fields.as_object().into_iter().flatten();
        let scalars: Vec<_> =
            fields.filter_map(|(name, value)| Some((name.as_str(), value.as_f64()?))).collect();
        self.events.append(&self.summaries.record(progress.ledger.steps(), &scalars, histograms));
    }
}

impl Claim {
    /// Adds the error that ended the run to its metrics.
    pub fn record_failure(&self, cause: &str) -> Result<(), FolderError> {
        let line = format!("{}\n", json!(Record::Failure { cause }));
        let file = self.open_metrics()?;
        AppendOnly { name: "metrics.jsonl", file, failing: false }.append(line.as_bytes());
        Ok(())
    }
}

impl AppendOnly {
    fn append(&mut self, record: &[u8]) {
        let written = self.file.metadata().and_then(|before| {
            self.file.write_all(record).inspect_err(|_| _ = self.file.set_len(before.len()))
        });
        if let (Err(cause), false) = (&written, self.failing) {
            warn!("cannot write {} ({cause}); training goes on", self.name);
        }
        self.failing = written.is_err();
    }
}
