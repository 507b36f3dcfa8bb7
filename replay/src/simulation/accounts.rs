//! What each simulated host has seen, and the rules that must hold between their views.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::hosts::{
    ACTORS, RESERVED_UPDATES, SLACK_STEPS, STEPS_PER_PUSH, STEPS_PER_UPDATE, WARMUP_STEPS,
};

/// An actor's id, and the number of one of its pushes.
pub(super) type PushId = (u64, u64);

#[derive(Default)]
pub(super) struct Accounts {
    pub(super) is_disk_full: bool,
    /// Actors make no new pushes at the end, so that all can be accounted for.
    pub(super) is_draining: bool,
    /// This breaks the server on purpose, to show that the rules notice.
    pub(super) forgets_receipts: bool,
    /// The push in each slice that the table has held, by serial number.
    pub(super) stored: Vec<PushId>,
    /// The last push of each actor in `stored`.
    pub(super) last_stored: BTreeMap<u64, u64>,
    /// The pushes that a crash of the server took, having come after its last snapshot.
    pub(super) lost: BTreeSet<PushId>,
    /// The number of slices stored when the last complete snapshot was made.
    pub(super) saved_slices: usize,
    pub(super) acknowledged: Vec<PushId>,
    /// For each actor's host, its unacknowledged pushes and its version of the weights.
    pub(super) actors: BTreeMap<&'static str, (u64, u64)>,
    /// Each start of an actor or the learner takes the next number, as its id or its epoch.
    pub(super) starts: u64,
    pub(super) learner_connections: usize,
    pub(super) server_starts: usize,
    pub(super) counted_steps: u64,
    pub(super) weights_version: u64,
    pub(super) progress: Progress,
}

/// Counts that must all go on rising once the faults are over.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Progress {
    pub(super) pushes: usize,
    pub(super) updates: usize,
    pub(super) batches: usize,
    pub(super) evaluations: usize,
    pub(super) snapshots: usize,
}

impl Accounts {
    pub(super) fn record_stored(&mut self, push @ (actor, sequence): PushId) -> Result<(), String> {
        if self.last_stored.insert(actor, sequence).is_some_and(|last| last >= sequence) {
            return Err(format!("push {push:?} was stored twice, or out of order"));
        }
        self.stored.push(push);
        self.progress.pushes += 1;
        Ok(())
    }

    /// Takes the slices that a restarted server holds, of which `first` is the first's serial.
    pub(super) fn record_restore(&mut self, first: usize, held: &[PushId]) -> Result<(), String> {
        self.server_starts += 1;
        if self.stored.get(first..self.saved_slices) != Some(held) {
            return Err(format!("the slices from {first} on are not those of the last snapshot"));
        }
        self.lost.extend(self.stored.drain(self.saved_slices..));
        self.last_stored.clear();
        self.last_stored.extend(self.stored.iter().copied());
        Ok(())
    }

    pub(super) fn audit(&self, before: Progress) -> Result<(), String> {
        let kept = BTreeSet::from_iter(&self.stored);
        let is_missing = |push: &&PushId| !kept.contains(push) && !self.lost.contains(push);
        if let Some(push) = self.acknowledged.iter().find(is_missing) {
            return Err(format!("push {push:?} was acknowledged and never stored"));
        }
        let counts = |each: Progress| {
            [each.pushes, each.updates, each.batches, each.evaluations, each.snapshots]
        };
        if counts(self.progress).into_iter().zip(counts(before)).any(|(now, then)| now <= then) {
            return Err(format!("something is stuck: {before:?}, and then {:?}", self.progress));
        }
        if ACTORS.iter().any(|name| self.actors[name] != (0, self.weights_version)) {
            return Err(format!(
                "an actor has unanswered pushes or old weights: {:?}",
                self.actors
            ));
        }
        let steps = self.progress.pushes * STEPS_PER_PUSH;
        if self.counted_steps > steps as u64 {
            return Err(format!("the learner counts {} steps of {steps}", self.counted_steps));
        }
        // Each new connection of the learner, and each new server, starts the limiter afresh.
        let fresh_starts = self.learner_connections + self.server_starts;
        let paid_for = self.progress.updates * STEPS_PER_UPDATE;
        let most_ahead = fresh_starts * 2 * STEPS_PER_UPDATE;
        let written_off = SLACK_STEPS + STEPS_PER_PUSH + RESERVED_UPDATES * STEPS_PER_UPDATE;
        let most_behind = fresh_starts * written_off + self.server_starts * WARMUP_STEPS;
        if paid_for > steps + most_ahead || steps > paid_for + most_behind {
            return Err(format!("{} updates do not fit {steps} steps", self.progress.updates));
        }
        Ok(())
    }
}

impl fmt::Display for Accounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Progress { pushes, updates, .. } = self.progress;
        write!(f, "{pushes} pushes stored, {} lost in crashes, {updates} updates", self.lost.len())
    }
}
