//! Holds the weights that are out for evaluation until their score comes back.

use std::time::{Duration, Instant};

use understudy_common::message::{Evaluation, EvaluationJob, Request, Weights};
use understudy_common::settings::EvaluationSettings;
use understudy_model::Archive;

use crate::Counters;
use crate::shards::Shards;

/// Long runs are evaluated at most once in this share of their updates so far.
const SPACING: u64 = 50;
/// After an evaluation that took longer than `QUICK`, actors rest from evaluating for this many
/// times the excess, so that a slow simulator spends its time on training.
const REST_FACTOR: u32 = 8;
const QUICK: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(60);

/// Schedules evaluations, and keeps at most one job out with the actors.
pub(crate) struct Evaluator {
    settings: EvaluationSettings,
    pending: Option<(EvaluationJob, Submission)>,
    /// The shard that has the pending job.
    shard: Option<usize>,
    /// The count of updates at which the last job was submitted.
    last_sent_at: u64,
    /// The earliest time for the next job.
    rested_at: Instant,
}

/// A policy under evaluation, kept so that the weights that earned a score can be saved.
pub(crate) struct Submission {
    pub(crate) policy: Archive,
    /// The run's counters when this policy was submitted.
    pub(crate) counters: Counters,
}

impl Evaluator {
    pub(crate) fn new(settings: EvaluationSettings) -> Self {
        Self { settings, pending: None, shard: None, last_sent_at: 0, rested_at: Instant::now() }
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.pending.is_some()
    }

    pub(crate) fn is_due(&self, updates: u64) -> bool {
        !self.is_waiting()
            && updates >= self.last_sent_at + self.settings.every.max(updates / SPACING)
            && Instant::now() >= self.rested_at
    }

    /// Replaces any job that is still out. `weights` is the submission's policy, encoded.
    pub(crate) fn submit(&mut self, submission: Submission, weights: Weights) {
        self.last_sent_at = submission.counters.updates;
        let job =
            EvaluationJob { weights, episodes: self.settings.episodes, seed: self.settings.seed };
        self.pending = Some((job, submission));
        self.shard = None;
    }

    /// Sends the pending job out, and again if its shard falls silent or has no actors to do it.
    pub(crate) fn dispatch(&mut self, shards: &Shards) {
        let Some((job, _)) = &self.pending else { return };
        let preference =
            |&index: &usize| (shards[index].is_responsive(), shards[index].has_actors());
        if let Some(best) = (0..shards.iter().len()).max_by_key(preference)
            && self.shard.is_none_or(|current| preference(&current) < preference(&best))
            && shards[best].send(Request::Evaluate(job.clone()))
        {
            self.shard = Some(best);
        }
    }

    /// Marks the job as unsent if `shard` had it, because it may be lost with the connection.
    pub(crate) fn forget(&mut self, shard: usize) {
        self.shard.take_if(|current| *current == shard);
    }

    /// Returns the submission that earned this score, unless its job was replaced.
    pub(crate) fn complete_evaluation(&mut self, evaluation: &Evaluation) -> Option<Submission> {
        let completed =
            self.pending.take_if(|(job, _)| job.weights.version == evaluation.weights_version);
        let (_, submission) = completed?;
        let excess = Duration::from_millis(evaluation.milliseconds).saturating_sub(QUICK);
        let rest = excess.saturating_mul(REST_FACTOR);
        self.rested_at = Instant::now() + rest.min(LONGEST_REST);
        Some(submission)
    }
}
