//! Decides when policies are evaluated, and holds each until its score comes back.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use understudy_common::message::{Evaluation, EvaluationJob, Request, Weights};
use understudy_common::settings::{EvaluationSettings, MAX_EPISODES};
use understudy_model::Archive;

use crate::Counters;
use crate::shards::Shards;

/// Long runs get an extra evaluation at most once in this share of their updates so far.
const SPACING: u64 = 50;
/// After an evaluation that took longer than `QUICK`, extra ones pause for this many times the
/// excess, so that a slow simulator spends its time on training.
const REST_FACTOR: u32 = 8;
const QUICK: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(60);
/// Scheduled evaluations together, and each confirmation, may take these shares of a run's time.
/// They play fewer episodes to fit, unless they would take less than `AFFORDABLE_SECONDS` anyway.
const SCHEDULED_SHARE: f64 = 0.5;
const CONFIRMATION_SHARE: f64 = 0.15;
const AFFORDABLE_SECONDS: f64 = 1.0;
const FEWEST_EPISODES: usize = 2;
/// A reproducible run trains on this many times an evaluation's steps before an extra one.
const REST_FACTOR_IN_STEPS: f64 = 4.0;

/// Queues evaluations, and keeps at most one job out with the actors.
pub(crate) struct Evaluator {
    settings: EvaluationSettings,
    queue: VecDeque<(Arc<Submission>, Occasion)>,
    pending: Option<(EvaluationJob, Arc<Submission>, Occasion)>,
    /// The shard that has the pending job.
    shard: Option<usize>,
    /// Replay and actors know a job by the version of its weights, so each job gets a new one.
    next_version: u64,
    /// The count of updates at which the last policy was submitted.
    last_sent_at: u64,
    /// The earliest time for the next extra evaluation.
    rested_at: Instant,
    /// The scheduled evaluations that are still to come, the last one included.
    scheduled: usize,
    /// The share of the run that was done at the latest scheduled evaluation.
    scheduled_at: f64,
    seconds_per_episode: f64,
    step_budget: Option<StepBudget>,
}

/// Spaces a reproducible run's evaluations by their steps, as others are spaced by their time.
struct StepBudget {
    steps_per_update: f64,
    /// The steps that the latest evaluation played.
    latest_steps: f64,
    /// The updates between the last submission and an extra one. It changes only at a submission,
    /// when no result is on its way.
    rest: u64,
}

/// A policy under evaluation, kept so that the weights that earned a score can be saved.
pub(crate) struct Submission {
    pub(crate) policy: Archive,
    /// The policy, encoded for actors.
    pub(crate) weights: Weights,
    /// The run's counters when this policy was submitted.
    pub(crate) counters: Counters,
}

/// The reason for an evaluation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Occasion {
    /// The actors have time for one.
    Extra,
    /// It is one of `evaluation.at_least`.
    Scheduled,
    /// The policy is the one that training starts from.
    Start,
    Last,
    /// The policy was kept before the learner restarted.
    Resumed,
    /// The policy plays other episodes, to show whether its first score was luck.
    Confirmation,
}

impl Evaluator {
    pub(crate) fn new(settings: EvaluationSettings, first_version: u64, share_done: f64) -> Self {
        Self {
            scheduled: (settings.at_least as f64 * (1.0 - share_done)).ceil() as usize,
            scheduled_at: share_done,
            settings,
            queue: VecDeque::new(),
            pending: None,
            shard: None,
            next_version: first_version,
            last_sent_at: 0,
            rested_at: Instant::now(),
            seconds_per_episode: 0.0,
            step_budget: None,
        }
    }

    /// Makes every choice without the clock. The backlog must then be empty at each submission.
    pub(crate) fn ignore_time(&mut self, steps_per_update: f64) {
        self.step_budget = Some(StepBudget { steps_per_update, latest_steps: 0.0, rest: 0 });
    }

    /// The number of evaluations that have not come back.
    pub(crate) fn backlog(&self) -> usize {
        self.queue.len() + usize::from(self.pending.is_some())
    }

    /// Returns why the current policy should be evaluated, if it should. The scheduled evaluations
    /// divide what is left of the run evenly, so a late one does not cost any of the others.
    pub(crate) fn due(&mut self, updates: u64, share_done: Option<f64>) -> Option<Occasion> {
        let interval = (1.0 - self.scheduled_at) / self.scheduled as f64;
        let is_late = |&share: &f64| self.scheduled > 1 && share >= self.scheduled_at + interval;
        if let Some(share) = share_done.filter(is_late) {
            self.scheduled -= 1;
            self.scheduled_at = share;
            return Some(Occasion::Scheduled);
        }
        let is_spaced = updates >= self.last_sent_at + self.settings.every.max(updates / SPACING);
        let is_rested = match &self.step_budget {
            Some(budget) => updates >= self.last_sent_at + budget.rest,
            None => self.backlog() == 0 && Instant::now() >= self.rested_at,
        };
        (is_spaced && is_rested).then_some(Occasion::Extra)
    }

    /// Queues a policy. `updates` is the count of the trainer that now runs.
    pub(crate) fn submit(&mut self, submission: Arc<Submission>, occasion: Occasion, updates: u64) {
        if occasion != Occasion::Confirmation {
            self.last_sent_at = updates;
            if let Some(StepBudget { steps_per_update, latest_steps, rest }) = &mut self.step_budget
            {
                *rest = (REST_FACTOR_IN_STEPS * *latest_steps / *steps_per_update) as u64;
            }
        }
        self.queue.push_back((submission, occasion));
    }

    /// Sends the next job out, and again if its shard falls silent or has no actors to do it.
    /// `run_seconds` is how long the whole run is expected to take.
    pub(crate) fn dispatch(&mut self, shards: &Shards, run_seconds: f64) {
        if self.pending.is_none()
            && let Some((submission, occasion)) = self.queue.pop_front()
        {
            self.pending =
                Some((self.job(&submission, occasion, run_seconds), submission, occasion));
            self.shard = None;
        }
        let Some((job, ..)) = &self.pending else { return };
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

    /// Returns the submission that earned this score, unless the score answers an earlier job.
    pub(crate) fn complete(
        &mut self,
        evaluation: &Evaluation,
    ) -> Option<(Arc<Submission>, Occasion)> {
        let completed =
            self.pending.take_if(|(job, ..)| job.weights.version == evaluation.weights_version);
        let (job, submission, occasion) = completed?;
        if let Some(budget) = &mut self.step_budget {
            budget.latest_steps = evaluation.score.mean_length * self.settings.episodes as f64;
            return Some((submission, occasion));
        }
        let took = Duration::from_millis(evaluation.milliseconds);
        self.seconds_per_episode = took.as_secs_f64() / job.episodes as f64;
        if job.episodes >= self.settings.episodes {
            self.rest_after(took.saturating_sub(QUICK));
        }
        Some((submission, occasion))
    }

    /// Puts off the next extra evaluation in proportion to the time that one has cost.
    pub(crate) fn rest_after(&mut self, cost: Duration) {
        let rest = cost.saturating_mul(REST_FACTOR).min(LONGEST_REST);
        self.rested_at = self.rested_at.max(Instant::now() + rest);
    }

    fn job(
        &mut self,
        submission: &Submission,
        occasion: Occasion,
        run_seconds: f64,
    ) -> EvaluationJob {
        let EvaluationSettings { episodes, seed, at_least, .. } = self.settings;
        let fitting = |wanted: usize, share: f64| {
            let seconds = (share * run_seconds).max(AFFORDABLE_SECONDS);
            ((seconds / self.seconds_per_episode) as usize).max(FEWEST_EPISODES).min(wanted)
        };
        let (episodes, seed) = match occasion {
            Occasion::Scheduled => (fitting(episodes, SCHEDULED_SHARE / at_least as f64), seed),
            Occasion::Confirmation => {
                let wanted = MAX_EPISODES.min(2 * episodes);
                (fitting(wanted, CONFIRMATION_SHARE), seed.wrapping_add(episodes as u64))
            }
            _ => (episodes, seed),
        };
        self.next_version += 1;
        let weights = Weights { version: self.next_version, ..submission.weights.clone() };
        EvaluationJob { weights, episodes, seed }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scheduled_evaluations_all_fall_due_when_progress_comes_in_jumps() {
        for (first_share, updates) in [(0.0, 10_000), (0.7, 60)] {
            let settings =
                EvaluationSettings { at_least: 20, every: u64::MAX / 2, ..Default::default() };
            let mut evaluator = Evaluator::new(settings, 0, 0.0);
            let share = |update| first_share + (1.0 - first_share) * update as f64 / updates as f64;
            let due = (0..updates).filter_map(|update| evaluator.due(update, Some(share(update))));
            // The twentieth is the evaluation of the last policy.
            assert_eq!(due.count(), 19);
        }
    }
}
