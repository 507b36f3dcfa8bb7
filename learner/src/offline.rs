//! Trains on demonstrations alone, with no cluster and no run folder.

use std::sync::Arc;

use understudy_common::{History, RunSpec, pulse};
use understudy_model::{Archive, Compute};

use crate::LearnerError;
use crate::trainer::{Setup, Trainer};

/// Returns the policy after `updates` updates, or `None` as soon as `is_stopped` says so.
pub fn train_offline(
    spec: &RunSpec,
    demos: Arc<[History]>,
    compute: &Compute,
    updates: u64,
    is_stopped: impl Fn() -> bool,
) -> Result<Option<Archive>, LearnerError> {
    let setup = Setup::new(spec, demos, compute)?;
    let mut trainer = Trainer::start(&setup, None);
    for update in 0..updates {
        if is_stopped() {
            return Ok(None);
        }
        pulse::beat();
        trainer.update(trainer.empty_batch(), None, update as f64 / updates as f64)?;
    }
    Ok(Some(trainer.policy()))
}
