//! Holds the weights that are out for evaluation until their score comes back.

use understudy_common::link::Outbox;
use understudy_common::message::{Evaluation, EvaluationJob, Request, Weights};
use understudy_common::settings::EvaluationSettings;
use understudy_model::Archive;

/// Long runs are evaluated at most once in this share of their updates so far.
const SPACING: u64 = 50;

pub(crate) struct Evaluator {
    settings: EvaluationSettings,
    pending: Option<(EvaluationJob, Candidate)>,
    last_sent_at: u64,
}

pub(crate) struct Candidate {
    pub(crate) policy: Archive,
    pub(crate) updates: u64,
    pub(crate) env_steps: u64,
}

impl Evaluator {
    pub(crate) fn new(settings: EvaluationSettings) -> Self {
        Self { settings, pending: None, last_sent_at: 0 }
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.pending.is_some()
    }

    pub(crate) fn is_due(&self, updates: u64) -> bool {
        !self.is_waiting()
            && updates >= self.last_sent_at + self.settings.every.max(updates / SPACING)
    }

    /// Replaces any job that is still out. `weights` is the candidate's policy, encoded.
    pub(crate) fn submit(&mut self, candidate: Candidate, weights: Weights, outbox: &Outbox) {
        self.last_sent_at = candidate.updates;
        let job =
            EvaluationJob { weights, episodes: self.settings.episodes, seed: self.settings.seed };
        self.pending = Some((job, candidate));
        self.resend(outbox);
    }

    pub(crate) fn resend(&self, outbox: &Outbox) {
        if let Some((job, _)) = &self.pending {
            outbox.send(Request::Evaluate(job.clone()));
        }
    }

    /// The weights that earned this score, unless their job was replaced.
    pub(crate) fn settle(&mut self, evaluation: &Evaluation) -> Option<Candidate> {
        let settled =
            self.pending.take_if(|(job, _)| job.weights.version == evaluation.weights_version);
        settled.map(|(_, candidate)| candidate)
    }
}
