//! Counts how far a run has come, and decides whether that ends it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The conditions that end a run. Each applies to the whole run, across restarts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub steps: Option<u64>,
    pub seconds: Option<f64>,
    pub stop_at_return: Option<f64>,
}

/// A run's totals and latest scores, which a checkpoint keeps.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counters {
    pub env_steps: u64,
    /// The demonstration steps that behaviour cloning has trained on, repeats included.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cloned_steps: u64,
    pub updates: u64,
    pub seconds: f64,
    /// The mean return of the latest evaluation.
    pub eval_return: Option<f64>,
    pub best_return: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_out_loss: Option<f64>,
}

/// Says how far a run came and why its learner stopped.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Outcome {
    /// This field holds the counters, under the name that the first release gave it.
    #[serde(flatten)]
    pub ledger: Counters,
    pub stopped_by: StopReason,
}

/// The limit or signal that stopped a learner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    Steps,
    Time,
    Return,
    /// The run is not over, and goes on when its learner starts again.
    Signal,
}

impl Counters {
    /// Returns the steps that a step limit counts. A run has environment steps or cloned steps,
    /// never both.
    pub fn steps(&self) -> u64 {
        self.env_steps.saturating_add(self.cloned_steps)
    }
}

pub(crate) fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Limits {
    pub(crate) fn reached_by(&self, counters: &Counters) -> Option<StopReason> {
        if self
            .stop_at_return
            .zip(counters.eval_return)
            .is_some_and(|(wanted, found)| found >= wanted)
        {
            Some(StopReason::Return)
        } else if counters.updates > 0 && self.steps.is_some_and(|steps| counters.steps() >= steps)
        {
            Some(StopReason::Steps)
        } else {
            self.seconds
                .is_some_and(|seconds| counters.seconds >= seconds)
                .then_some(StopReason::Time)
        }
    }

    /// Returns the share of the nearest limit that is used up.
    pub(crate) fn share_used(&self, counters: &Counters) -> f64 {
        let steps = self.steps.map_or(0.0, |steps| counters.steps() as f64 / steps as f64);
        steps.max(self.seconds.map_or(0.0, |seconds| counters.seconds / seconds)).min(1.0)
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Steps => "its step limit",
            Self::Time => "its time limit",
            Self::Return => "the target return",
            Self::Signal => "a signal",
        })
    }
}
