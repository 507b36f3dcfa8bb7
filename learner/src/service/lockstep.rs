//! The learner's part in a reproducible run, in which no choice depends on when a message arrives.
//!
//! Replay answers in a fixed order. The learner reads an answer only when it cannot update without
//! one, and acts on evaluations only at the moments when it waits for all of them.

use super::{IDLE_WAIT, Service};
use crate::{LearnerError, Limits, StopReason};

impl Service {
    pub(super) fn is_in_lockstep(&self) -> bool {
        self.setup.table.lockstep_actors.is_some()
    }

    /// Does what the replies so far allow, and returns whether that was anything.
    pub(super) fn update(&mut self) -> Result<bool, LearnerError> {
        while !self.try_update()? {
            let Some(reply) = self.unread_replies.pop_front() else { return Ok(false) };
            self.receive(0, reply);
        }
        Ok(true)
    }

    /// In a reproducible run, waits for every evaluation that is out.
    pub(super) fn settle_evaluations(&mut self) -> Result<(), LearnerError> {
        if self.is_in_lockstep() {
            while self.evaluator.backlog() > 0 && !self.stop.is_cancelled() {
                self.listen(IDLE_WAIT)?;
            }
            self.has_settled_on_target = self.target.is_some();
        }
        Ok(())
    }

    /// Returns the limit that ends the run now, if any.
    pub(super) fn reached_limit(
        &mut self,
        updated: bool,
    ) -> Result<Option<StopReason>, LearnerError> {
        let mut limits = self.options.limits;
        // A run that is extended by a few steps should still train on them.
        limits.steps.take_if(|_| self.counters.updates == self.resumed_updates);
        if self.is_in_lockstep() {
            let by_steps = Limits { stop_at_return: None, ..limits }.reached_by(&self.counters);
            if updated && by_steps.is_some() {
                self.settle_evaluations()?;
            } else if !self.has_settled_on_target {
                return Ok(None);
            }
        }
        Ok(limits.reached_by(&self.counters))
    }
}
