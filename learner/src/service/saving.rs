//! Writes a run's policies and checkpoint, and takes up the kept policy again.

use std::sync::Arc;

use tracing::warn;
use understudy_common::message::Weights;
use understudy_common::{History, RunSpec};

use super::Service;
use crate::evaluator::{Occasion, Submission};
use crate::{Counters, FolderError, Which};

/// The name under which a checkpoint stores its [`Counters`].
pub(super) const COUNTERS_NOTE: &str = "ledger";
/// A checkpoint has this note while the run is still cloning.
pub(super) const CLONING_NOTE: &str = "cloning";
/// The name under which a checkpoint stores the [`checksum`] of its demonstrations.
pub(super) const DEMOS_NOTE: &str = "demonstrations";
/// The name under which the kept policy stores its [`Selection`](crate::Selection).
const SELECTION_NOTE: &str = "selection";

impl Service {
    /// Saves the policies and then the checkpoint, so that a checkpoint never refers to a policy
    /// that was not saved.
    pub(super) fn save(&mut self) -> Result<(), FolderError> {
        let Some(trainer) = &self.trainer else {
            warn!("the warm-up is not complete, so there is no policy to save");
            return Ok(());
        };
        let spec = &self.stored_spec();
        let mut checkpoint = trainer.checkpoint();
        checkpoint.set_note(COUNTERS_NOTE, serde_json::json!(self.counters));
        checkpoint.set_note(DEMOS_NOTE, self.demos_checksum);
        if self.is_cloning() {
            checkpoint.set_note(CLONING_NOTE, true);
        }
        if !self.folder.has_checkpoint() {
            // A policy with no checkpoint beside it is taken for one that the user has kept.
            self.folder.save_checkpoint(spec, checkpoint.clone())?;
        }
        if let Some(demonstrated) = self.demonstrated.as_ref().filter(|_| !self.has_saved) {
            self.folder.save_demonstrated(spec, demonstrated.to_archive())?;
        }
        if let Some(best) = &self.best {
            self.folder.save_policy(Which::Best, spec, best.policy.clone())?;
            self.best = None;
        }
        if let Some(keeper) = &self.keeper
            && let Some(kept) = keeper.kept()
        {
            let mut policy = kept.policy.clone();
            policy.set_note(SELECTION_NOTE, serde_json::json!(keeper.selection()));
            self.folder.save_policy(Which::Kept, spec, policy)?;
        }
        let latest =
            self.target.as_ref().map_or_else(|| trainer.policy(), |target| target.policy.clone());
        self.folder.save_policy(Which::Latest, spec, latest)?;
        self.folder.save_checkpoint(spec, checkpoint)?;
        self.has_saved = true;
        let curve = self.metrics_log.curve.to_svg(&spec.env, self.options.demo_return);
        self.folder.save_curve(curve).unwrap_or_else(|error| warn!("{error}"));
        Ok(())
    }

    /// A reproducible run's files leave out its id, which is random.
    fn stored_spec(&self) -> RunSpec {
        let spec = self.options.spec.clone();
        if self.is_in_lockstep() { RunSpec { id: String::new(), ..spec } } else { spec }
    }

    /// Rebuilds the latest policy from the checkpoint if its file is damaged or gone. Commands fall
    /// back on it if the kept one is.
    pub(super) fn repair_policies(&self) -> Result<(), FolderError> {
        let is_whole = self.folder.set_aside_damaged_policies()?;
        let Some(trainer) = self.trainer.as_ref().filter(|_| !is_whole) else { return Ok(()) };
        self.folder.save_policy(Which::Latest, &self.stored_spec(), trainer.policy())
    }

    /// Hands the keeper the policy that an earlier learner kept. It is evaluated again, because the
    /// episodes, the environment or the demonstrations may have changed since.
    pub(super) fn resume_kept_policy(&mut self) {
        let Some(keeper) = &mut self.keeper else { return };
        let read = || -> Result<_, Box<dyn std::error::Error>> {
            let Some(policy) = self.folder.kept_policy()? else { return Ok(None) };
            let selection: crate::Selection =
                serde_json::from_str(&policy.note::<String>(SELECTION_NOTE)?)?;
            let env_steps = selection.kept.map_or(0, |kept| kept.env_steps);
            let weights = Weights {
                tensors: policy.to_bytes()?.into(),
                env_steps,
                ..self.first_weights.clone()
            };
            let counters = Counters { env_steps, ..self.counters };
            Ok(Some((Arc::new(Submission { policy, weights, counters }), selection)))
        };
        match read() {
            Ok(Some((kept, selection))) => {
                keeper.resume_with(kept.clone(), selection);
                self.evaluator.submit(kept, Occasion::Resumed, self.counters.updates);
            }
            Ok(None) => {}
            Err(error) => warn!("{error}; the run will keep the best of its policies from here on"),
        }
    }
}

/// Tells one set of demonstrations from another, wherever and however they are stored.
pub(super) fn checksum(demos: &[History]) -> u32 {
    let columns =
        demos.iter().flat_map(|episode| episode.observations.iter().chain(&episode.actions));
    columns.fold(0, |sum, column| crc32c::crc32c_append(sum, column.as_bytes()))
}
