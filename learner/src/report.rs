//! Reports the progress of training to the log and to replay.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use tracing::info;
use understudy_common::status::{Bottleneck, Status};
use understudy_common::{Figure, message};

use crate::Figures;
use crate::counters::Counters;

/// A snapshot of training's counters and throughput. It displays as the learner's log line.
#[derive(Clone, Debug, Serialize)]
pub struct Progress {
    /// This field holds the counters, under the name that the first release gave it.
    #[serde(flatten)]
    pub ledger: Counters,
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
    /// The latest evaluation's figures, and the seconds of training since its policy was current.
    #[serde(skip)]
    evaluation: Option<Figures>,
    #[serde(skip_serializing_if = "Option::is_none")]
    eval_success_rate: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    eval_demo_distance: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    eval_age_seconds: Option<f64>,
    /// The trainer's metrics, each a mean over about a second.
    #[serde(flatten)]
    pub(crate) metrics: BTreeMap<&'static str, f64>,
}

/// The latest evaluation of a new policy.
#[derive(Clone, Copy)]
pub(crate) struct LatestEvaluation {
    pub(crate) figures: Figures,
    /// The run's time when it had that policy.
    pub(crate) policy_seconds: f64,
}

impl Progress {
    pub(crate) fn new(
        counters: Counters,
        share_done: f64,
        status: &Status,
        latest: Option<LatestEvaluation>,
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
            ledger: counters,
            share_done,
            env_steps_per_s,
            updates_per_s,
            actors,
            stored_steps,
            replay_fill,
            weight_lag,
            train_return,
            bottleneck,
            evaluation: latest.map(|latest| latest.figures),
            eval_success_rate: latest.and_then(|latest| latest.figures.success_rate),
            eval_demo_distance: latest.and_then(|latest| latest.figures.demo_distance),
            eval_age_seconds: latest.map(|latest| counters.seconds - latest.policy_seconds),
            metrics,
        }
    }

    /// Returns the part that replay passes on to `status` and Prometheus.
    pub(crate) fn for_replay(&self) -> message::Progress {
        let Counters { updates, env_steps, eval_return, best_return, held_out_loss, .. } =
            self.ledger;
        let returns = [
            ("held_out_loss", held_out_loss),
            ("eval_return", eval_return),
            ("best_return", best_return),
            ("eval_success_rate", self.eval_success_rate),
            ("eval_demo_distance", self.eval_demo_distance),
            ("eval_age_seconds", self.eval_age_seconds),
        ];
        let returns = returns.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let metrics = returns.chain(self.metrics.clone()).map(|(name, value)| (name.into(), value));
        message::Progress { updates, env_steps, metrics: metrics.collect() }
    }

    /// Describes the latest evaluation, beginning with its mean return.
    fn describe_evaluation(&self) -> String {
        let latest = self.evaluation.map(|figures| figures.mean_return).or(self.ledger.eval_return);
        let details = [
            self.eval_success_rate.map(|rate| format!("success {:.0}%", 100.0 * rate)),
            self.eval_demo_distance.map(|distance| format!("distance {}", Figure(distance))),
            self.eval_age_seconds.map(|age| format!("{age:.0} s old")),
        ];
        let details = Vec::from_iter(details.into_iter().flatten()).join(", ");
        let details = if details.is_empty() { details } else { format!(" ({details})") };
        format!("{} eval{details}", known_figure(latest))
    }

    pub(crate) fn log(&self) {
        info!(
            env_steps = self.ledger.env_steps,
            env_steps_per_s = self.env_steps_per_s,
            updates = self.ledger.updates,
            updates_per_s = self.updates_per_s,
            actors = self.actors,
            eval_return = self.ledger.eval_return,
            bottleneck = %self.bottleneck,
            "{self}"
        );
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = |value: Option<f64>, digits: usize| {
            value.map_or("-".to_owned(), |value| format!("{value:.digits$}"))
        };
        if let Some(&loss) = self.metrics.get("cloning_loss") {
            let Counters { cloned_steps, updates, held_out_loss, .. } = self.ledger;
            if cloned_steps == 0 {
                return write!(
                    f,
                    "cloning first | loss {loss:.4} | return {}",
                    self.describe_evaluation()
                );
            }
            write!(
                f,
                "{cloned_steps} steps cloned | {updates} updates ({:.0} updates/s) | ",
                self.updates_per_s
            )?;
            write!(f, "loss {loss:.4}, held out {} | ", known(held_out_loss, 4))?;
            return write!(f, "return {}", self.describe_evaluation());
        }
        write!(f, "{} steps ({:.0} steps/s) | ", self.ledger.env_steps, self.env_steps_per_s)?;
        write!(f, "{} updates ({:.0} updates/s) | ", self.ledger.updates, self.updates_per_s)?;
        write!(f, "actors {} | replay {:.0}% | ", self.actors, 100.0 * self.replay_fill)?;
        write!(f, "weight lag {} | ", known(self.weight_lag, 0))?;
        write!(
            f,
            "return {} train, {} | ",
            known_figure(self.train_return),
            self.describe_evaluation()
        )?;
        if let Some(accuracy) = self.metrics.get("discriminator_accuracy") {
            write!(f, "discriminator accuracy {:.0}% | ", 100.0 * accuracy)?;
        }
        if let Some(epsilon) = self.metrics.get("epsilon") {
            write!(f, "epsilon {epsilon:.3} | ")?;
        }
        write!(f, "bottleneck: {}", self.bottleneck)
    }
}

fn known_figure(value: Option<f64>) -> String {
    value.map_or("-".to_owned(), |value| Figure(value).to_string())
}
