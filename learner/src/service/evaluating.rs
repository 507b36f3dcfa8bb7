//! Sends policies out for evaluation, and acts on their scores.

use std::sync::{Arc, Once};
use std::time::Instant;

use tracing::warn;
use understudy_agents::Distance;
use understudy_common::message::{Evaluation, Score};

use super::Service;
use crate::evaluator::{Occasion, Submission};
use crate::keeper::Measured;
use crate::metrics_log::Record;
use crate::report::LatestEvaluation;
use crate::{LearnerError, StopReason};

/// An episode's return is an outlier if it is this many times the size of any other, and of 1.
const OUTLIER_FACTOR: f64 = 100.0;

impl Service {
    /// Queues the current policy. The one that training starts from is kept from this moment.
    pub(super) fn submit_evaluation(&mut self, occasion: Occasion) -> Result<(), LearnerError> {
        self.settle_evaluations()?;
        let Some(trainer) = self.trainer.as_ref().filter(|_| !self.has_settled_on_target) else {
            return Ok(());
        };
        let policy = trainer.policy();
        let weights = self.encode(trainer, &policy)?;
        let submission = Arc::new(Submission { policy, weights, counters: self.counters });
        if let Some(keeper) = self.keeper.as_mut().filter(|_| occasion == Occasion::Start) {
            keeper.start_with(submission.clone());
        }
        self.evaluator.submit(submission, occasion, trainer.updates());
        Ok(())
    }

    /// Keeps the actors supplied with a job. A confirmation waits until no evaluation does.
    pub(super) fn dispatch_evaluation(&mut self) {
        if self.evaluator.backlog() == 0
            && let Some(wanted) =
                self.keeper.as_ref().and_then(|keeper| keeper.wants_confirmation())
        {
            self.evaluator.submit(wanted, Occasion::Confirmation, self.counters.updates);
        }
        let run_seconds = self.counters.seconds / self.options.limits.share_used(&self.counters);
        self.evaluator.dispatch(&self.shards, run_seconds);
    }

    pub(super) fn complete_evaluation(&mut self, mut evaluation: Evaluation) {
        let Some((submission, occasion)) = self.evaluator.complete(&evaluation) else { return };
        let distance = self.take_distance(&mut evaluation.score);
        let measured = Measured::new(&evaluation.score, distance, submission.counters.env_steps);
        let is_new = !matches!(occasion, Occasion::Confirmation | Occasion::Resumed);
        let reached_target = is_new && self.record(&submission, evaluation.score, &measured);
        let is_from_cloning = submission.counters.updates == 0
            && !matches!(occasion, Occasion::Start | Occasion::Resumed);
        if let Some(keeper) = &mut self.keeper {
            if reached_target {
                keeper.impose(submission, measured);
            } else if occasion == Occasion::Confirmation {
                keeper.confirm(&submission, measured);
            } else if is_from_cloning {
                let best = self.best_while_cloning.as_ref();
                let criterion = keeper.criterion();
                if measured.can_judge(criterion)
                    && best.is_none_or(|(_, best)| measured.is_ahead_of(best, criterion))
                {
                    self.best_while_cloning = Some((submission, measured));
                }
            } else {
                keeper.offer(submission, measured, occasion == Occasion::Last);
                // A clone's last state may not be its best.
                if let Some((earlier, measured)) = self.best_while_cloning.take() {
                    keeper.offer(earlier, measured, false);
                }
            }
        }
        self.dispatch_evaluation();
    }

    /// Logs a new policy's score, and returns whether it reaches the run's target.
    fn record(&mut self, submission: &Arc<Submission>, score: Score, measured: &Measured) -> bool {
        let counters = submission.counters;
        let figures = measured.figures;
        let wild_return = lone_outlier(&score.episode_returns);
        self.latest_evaluation =
            Some(LatestEvaluation { figures, policy_seconds: counters.seconds });
        self.metrics_log.append(&Record::Evaluation {
            env_steps: counters.env_steps,
            cloned_steps: counters.cloned_steps,
            updates: counters.updates,
            seconds: self.counters.seconds,
            demo_distance: figures.demo_distance,
            score,
        });
        // A shortened evaluation is too noisy to end a run or to name its best return.
        if figures.episodes < self.setup.spec.settings.evaluation.episodes || self.target.is_some()
        {
            return false;
        }
        if let Some(value) = wild_return {
            warn!(
                "one evaluation episode returned {value:.1e}, over {OUTLIER_FACTOR} times any other, \
                 so that evaluation does not count as the run's result"
            );
            return false;
        }
        self.counters.eval_return = Some(figures.mean_return);
        if self.counters.best_return.is_none_or(|best| figures.mean_return >= best) {
            self.counters.best_return = Some(figures.mean_return);
            self.best = Some(submission.clone());
        }
        let reached = self.options.limits.reached_by(&self.counters) == Some(StopReason::Return);
        self.target = reached.then(|| submission.clone());
        reached
    }

    /// Removes a score's sampled steps, and returns their distance from the demonstrations.
    fn take_distance(&mut self, score: &mut Score) -> Option<Distance> {
        static WARNING: Once = Once::new();
        let samples = std::mem::take(&mut score.samples);
        let demonstrated = self.demonstrated.as_ref()?;
        let spaces = &self.setup.spec.spaces;
        if samples.is_empty()
            || samples.iter().any(|sample| sample.is_empty() || sample.validate(spaces).is_err())
        {
            WARNING.call_once(|| {
                warn!(
                    "an evaluation came without its states, so it has no distance from the \
                     demonstrations and cannot help choose a policy; upgrade replay and the actors, \
                     which would also make them apply network.input_limit"
                );
            });
            return None;
        }
        let started = Instant::now();
        let distance = demonstrated.distance_of_evaluation(&samples, score);
        self.evaluator.rest_after(started.elapsed());
        Some(distance)
    }
}

fn lone_outlier(returns: &[f64]) -> Option<f64> {
    let mut returns = returns.to_vec();
    returns.sort_by(|first, second| first.abs().total_cmp(&second.abs()));
    let [_, .., next, largest] = returns[..] else { return None };
    (largest.abs() > OUTLIER_FACTOR * next.abs().max(1.0)).then_some(largest)
}
