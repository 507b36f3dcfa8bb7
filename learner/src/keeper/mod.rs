//! Keeps the best policy of a run, and is not fooled by luck among many evaluations.
//!
//! Every policy plays the same episodes, so two are compared episode by episode. The best of many
//! scores is partly luck. A policy that beats the kept one therefore plays further episodes, which
//! had no part in picking it out, and must be better on those too. The last policy was not picked
//! out by its scores, and has trained longest, so it wins a tie if it is ahead of the clone.
//!
//! A distance can miss what makes a task a success, such as an object's lying at its goal. So a
//! closer policy must not succeed less often, if the environment says when it does.

mod measured;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::measured::Gains;
pub(crate) use self::measured::Measured;
pub use self::measured::{Criterion, Figures};
use crate::evaluator::Submission;

/// A last policy has collapsed if it is worse than the kept one by this share and by two standard
/// errors, or if its success rate is lower by this much.
const COLLAPSE_SHARE: f64 = 0.5;
const COLLAPSE_SUCCESS_RATE: f64 = 0.3;
/// Keeping a policy that is only as good as the clone does no harm, but calling it better would. So
/// that takes a lead of this many standard errors, on the further episodes alone.
const PROOF_ERRORS: f64 = 3.0;

/// How a run's kept policy compares with its first and its last.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    pub chosen_by: Criterion,
    /// The policy that training started from, which is a clone or another run's.
    pub clone: Option<Figures>,
    pub kept: Option<Figures>,
    pub last: Option<Figures>,
    /// Whether the policy that training started from is still the kept one.
    pub kept_is_clone: bool,
    /// Whether the kept policy leads the clone by more than luck explains, if the two were compared.
    pub beats_clone: Option<bool>,
    /// Whether the last policy is far worse than the kept one.
    pub collapsed: bool,
}

pub(crate) struct Keeper {
    selection: Selection,
    kept: Option<Entry>,
    /// The clone's confirmation, once another policy has displaced it.
    clone: Option<Measured>,
    /// The policies that await a confirmation. Only the first may have begun it.
    challengers: Vec<Entry>,
}

/// A policy, and its results so far.
struct Entry {
    submission: Arc<Submission>,
    evaluation: Option<Measured>,
    confirmation: Option<Measured>,
    is_last: bool,
}

impl Keeper {
    pub(crate) fn new(chosen_by: Criterion) -> Self {
        let selection = Selection { chosen_by, ..Selection::default() };
        Self { selection, kept: None, clone: None, challengers: Vec::new() }
    }

    /// Keeps the policy that training starts from, before it has a score.
    pub(crate) fn start_with(&mut self, clone: Arc<Submission>) {
        self.resume_with(clone, Selection { kept_is_clone: true, ..Selection::default() });
    }

    /// Keeps the policy that an earlier learner kept.
    pub(crate) fn resume_with(&mut self, kept: Arc<Submission>, selection: Selection) {
        self.selection = Selection { chosen_by: self.selection.chosen_by, ..selection };
        self.kept = Some(Entry::new(kept));
        self.challengers.clear();
    }

    pub(crate) fn kept(&self) -> Option<&Submission> {
        self.kept.as_ref().map(|kept| &*kept.submission)
    }

    pub(crate) fn criterion(&self) -> Criterion {
        self.selection.chosen_by
    }

    pub(crate) fn selection(&self) -> Selection {
        self.selection
    }

    /// Takes a policy's first score. The last policy gets a confirmation whatever its score.
    pub(crate) fn offer(&mut self, submission: Arc<Submission>, measured: Measured, is_last: bool) {
        let figures = Some(measured.figures);
        let entry = Entry { evaluation: Some(measured), is_last, ..Entry::new(submission) };
        let criterion = self.selection.chosen_by;
        let Some(kept) = &mut self.kept else { return self.keep(entry) };
        if Arc::ptr_eq(&kept.submission, &entry.submission) {
            *kept = entry;
            self.selection.kept = figures;
            if self.selection.kept_is_clone {
                self.selection.clone = figures;
            }
            return;
        }
        self.selection.last = figures.filter(|_| is_last);
        self.selection.collapsed = false;
        if !kept.evaluation.as_ref().is_some_and(|measured| measured.can_judge(criterion)) {
            // Actors of the first release report too little to choose by, so the latest stands.
            return self.keep(entry);
        }
        let gain =
            |entry: &Entry| entry.first_gains(kept, criterion).map_or(0.0, |gains| gains.mean());
        let rival = self.challengers.get(1).map_or(0.0, gain);
        let fails_more = entry
            .success_gains(kept, criterion)
            .is_some_and(|gains| gains.mean() < -gains.standard_error());
        if is_last {
            self.challengers.push(entry);
        } else if gain(&entry) > rival.max(0.0) && !fails_more {
            self.challengers.truncate(1);
            self.challengers.push(entry);
        }
    }

    /// Keeps a policy whatever it is compared with, because it has reached the user's target.
    pub(crate) fn impose(&mut self, submission: Arc<Submission>, measured: Measured) {
        self.challengers.clear();
        if self.kept().is_some_and(|kept| std::ptr::eq(kept, &*submission)) {
            return self.offer(submission, measured, false);
        }
        self.keep(Entry { evaluation: Some(measured), ..Entry::new(submission) });
    }

    /// Returns the policy that must play further episodes before a choice can be made, if any.
    pub(crate) fn wants_confirmation(&self) -> Option<Arc<Submission>> {
        let mut pair = [self.challengers.first()?, self.kept.as_ref()?].into_iter();
        pair.find(|entry| entry.confirmation.is_none()).map(|entry| entry.submission.clone())
    }

    /// Takes the score of a confirmation, and chooses if both sides now have one.
    pub(crate) fn confirm(&mut self, submission: &Arc<Submission>, measured: Measured) {
        let mut entries = self.challengers.iter_mut().chain(&mut self.kept);
        if let Some(entry) = entries.find(|entry| Arc::ptr_eq(&entry.submission, submission)) {
            entry.confirmation = Some(measured);
        }
        let is_ready = !self.challengers.is_empty() && self.wants_confirmation().is_none();
        let Some(kept) = self.kept.as_mut().filter(|_| is_ready) else { return };
        let criterion = self.selection.chosen_by;
        let challenger = self.challengers.remove(0);
        let first = challenger.first_gains(kept, criterion);
        let second = Gains::between(&challenger.confirmation, &kept.confirmation, criterion);
        let Some((first, second)) = first.zip(second) else { return };
        let all = first.and(&second);
        let fails_more =
            challenger.success_gains(kept, criterion).is_some_and(|gains| gains.mean() < 0.0);
        // A tie must not give away the kept policy's lead. A resumed run cannot tell if it would.
        let lead = Gains::between(&challenger.confirmation, &self.clone, criterion);
        let is_past_clone = lead.map_or(self.selection.clone.is_none(), |lead| lead.mean() > 0.0);
        let wins = if challenger.is_last && !self.selection.kept_is_clone && is_past_clone {
            all.mean() >= -all.standard_error()
        } else {
            second.mean() > 0.0 && all.mean() > all.standard_error()
        };
        if wins && !fails_more {
            if self.selection.kept_is_clone {
                self.clone = kept.confirmation.take();
            }
            let lead = Gains::between(&challenger.confirmation, &self.clone, criterion);
            let is_proved = lead.map(|lead| lead.mean() > PROOF_ERRORS * lead.standard_error());
            let beats_clone = is_proved.or(self.selection.beats_clone);
            self.keep(challenger);
            self.selection.beats_clone = beats_clone;
        } else if challenger.is_last {
            let margin = COLLAPSE_SHARE * kept.size(criterion);
            let is_far_worse = -all.mean() > margin.max(2.0 * all.standard_error());
            let rates = kept.success_rate().zip(challenger.success_rate());
            let fails = rates.is_some_and(|(kept, last)| kept - last >= COLLAPSE_SUCCESS_RATE);
            self.selection.collapsed = is_far_worse || fails;
        }
    }

    fn keep(&mut self, entry: Entry) {
        let criterion = self.selection.chosen_by;
        self.challengers.retain(|other| {
            other.is_last
                || other.first_gains(&entry, criterion).is_some_and(|gains| gains.mean() > 0.0)
        });
        self.selection.kept = entry.evaluation.as_ref().map(|measured| measured.figures);
        self.selection.kept_is_clone = false;
        self.selection.beats_clone = None;
        self.kept = Some(entry);
    }
}

impl Entry {
    fn new(submission: Arc<Submission>) -> Self {
        Self { submission, evaluation: None, confirmation: None, is_last: false }
    }

    fn first_gains(&self, other: &Self, criterion: Criterion) -> Option<Gains> {
        Gains::between(&self.evaluation, &other.evaluation, criterion)
    }

    /// Compares successes in all the episodes that both have played, unless returns decide.
    fn success_gains(&self, other: &Self, criterion: Criterion) -> Option<Gains> {
        let first = Gains::in_success(&self.evaluation, &other.evaluation);
        let second = Gains::in_success(&self.confirmation, &other.confirmation);
        let all = first.into_iter().chain(second).reduce(|first, second| first.and(&second));
        all.filter(|_| criterion == Criterion::Distance)
    }

    /// The size of the figure that it is judged by. A distance of under a deviation counts as one.
    fn size(&self, criterion: Criterion) -> f64 {
        self.confirmation.as_ref().map_or(0.0, |Measured { figures, .. }| match criterion {
            Criterion::Distance => figures.demo_distance.unwrap_or(0.0).max(1.0),
            Criterion::Return => figures.mean_return.abs(),
        })
    }

    /// The success rate of the confirmation, which the choice of this policy has flattered least.
    fn success_rate(&self) -> Option<f64> {
        self.confirmation.as_ref()?.figures.success_rate
    }
}
