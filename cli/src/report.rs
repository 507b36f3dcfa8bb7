//! The result of training.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use understudy_learner::{Outcome, StopReason};

/// How a run ended. It is printed as text or as JSON.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The demonstrations' mean return, if they have rewards.
    pub demo_return: Option<f64>,
    /// The run's folder.
    pub out: PathBuf,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Outcome { ledger: counters, stopped_by } = self.outcome;
        write!(
            f,
            "Stopped by {stopped_by}: {} steps and {} updates in {:.1} s",
            counters.steps(),
            counters.updates,
            counters.seconds
        )?;
        if let Some(policy) = counters.eval_return {
            write!(f, "\nMean return: policy {policy:.1}")?;
            if let Some(demos) = self.demo_return {
                write!(f, ", demonstrations {demos:.1}")?;
            }
        }
        if let Some(loss) = counters.held_out_loss {
            write!(f, "\nHeld-out loss: {loss:.4}")?;
        }
        let out = self.out.display();
        match (counters.updates, stopped_by) {
            (0, _) => {
                write!(f, "\nNothing was learned yet; --resume with a higher limit continues {out}")
            }
            (_, StopReason::Signal) => write!(f, "\nSaved in {out}; --resume continues it"),
            _ => write!(f, "\nSaved in {out}"),
        }
    }
}
