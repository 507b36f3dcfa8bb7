//! Goes through every value before any is converted, to list what does not fit and count what is
//! mended.

use std::collections::BTreeMap;

use understudy_common::DType;

use super::limit::Limit;
use super::part::Route;
use super::{Fitter, Plan};
use crate::array::Values;
use crate::error::Mismatch;
use crate::table::{Episode, LastObservation, Part, Table};

const MAX_LISTED: usize = 20;
/// A policy's raw output seldom lies more than this many ranges beyond its bounds.
const FAR: f32 = 4.0;
/// Masks that forbid more than this share of the actions are plainly misread.
const MOST_FORBIDDEN: f64 = 0.75;
/// Fewer forbidden actions than this prove nothing about the masks.
const FEW_FORBIDDEN: usize = 10;

/// What was found so far.
#[derive(Default)]
pub(super) struct Audit {
    listed: Vec<String>,
    violations: usize,
    /// There is a tally for each path, part of the action, and number in that part.
    overshoots: BTreeMap<(usize, usize), Vec<Overshoot>>,
    /// There is a tally for each path.
    masks: BTreeMap<usize, MaskTally>,
}

/// How often one continuous number of the action leaves its bounds.
#[derive(Clone, Default)]
struct Overshoot {
    values: usize,
    beyond: usize,
    /// These lie more than a whole range beyond.
    well_beyond: usize,
    far: usize,
    worst_excess: f32,
    /// The worst value is described with its place.
    worst: String,
}

#[derive(Default)]
struct MaskTally {
    steps: usize,
    forbidden: usize,
    first: String,
}

impl Overshoot {
    fn is_in_other_units(&self) -> bool {
        2 * self.well_beyond > self.values
            || (2 * self.far > self.beyond && 100 * self.far > self.values)
    }
}

impl Audit {
    pub(super) fn episode(
        &mut self,
        fitter: &Fitter,
        plan: &Plan,
        table: &Table,
        episode: &Episode,
    ) {
        self.observations(fitter, plan, table, episode);
        let Some(parts) = &episode.actions else { return };
        let actions = fitter.actions_in(plan, parts);
        for (index, (expected, values)) in fitter.actions.iter().zip(&actions).enumerate() {
            let width = expected.limits.len();
            let fresh = || vec![Overshoot::default(); width];
            let mut overshoots = self.overshoots.remove(&(table.path, index)).unwrap_or_else(fresh);
            for (cell, value) in values.numbers().enumerate() {
                let step = cell / width;
                let limit = expected.limits[cell % width];
                let describe = || {
                    let (part, number) = plan.actions[index].origin(cell % width);
                    let part = &table.actions[part];
                    let place = place(table, episode, step, episode.first_row + step);
                    format!("{place}: {}", violation(&part.name, part, number, value, limit))
                };
                if !limit.whole {
                    let tally = &mut overshoots[cell % width];
                    tally.values += 1;
                    let Some(excess) = limit.excess(value) else { continue };
                    tally.beyond += 1;
                    tally.well_beyond += usize::from(excess > 1.0);
                    tally.far += usize::from(excess > FAR);
                    if excess > tally.worst_excess {
                        tally.worst_excess = excess;
                        tally.worst = describe();
                    }
                } else if !limit.admits(value) && fitter.fills(&actions, step, index) {
                    self.violation(describe);
                }
            }
            self.overshoots.insert((table.path, index), overshoots);
        }
        let Some(masks) = fitter.recorded_masks(plan, episode) else { return };
        let tally = self.masks.entry(table.path).or_default();
        tally.steps += episode.steps;
        for (step, mask) in masks.chunks_exact(fitter.mask_width).take(episode.steps).enumerate() {
            if fitter.chosen_flags(&actions, step).any(|flag| mask[flag] == 0) {
                tally.forbidden += 1;
                if tally.first.is_empty() {
                    tally.first = place(table, episode, step, episode.first_row + step);
                }
            }
        }
    }

    fn observations(&mut self, fitter: &Fitter, plan: &Plan, table: &Table, episode: &Episode) {
        let routes = fitter.observations.iter().zip(&plan.observations);
        for (expected, route) in routes.filter(|(expected, _)| expected.dtype != DType::F32) {
            let values = Route::view(route, &episode.observations);
            if expected.dtype == DType::U8 && matches!(*values, Values::Bytes(_)) {
                continue;
            }
            let width = expected.limits.len();
            for step in 0..values.len() / width {
                let value = |index| values.number(step * width + index);
                let Some(index) =
                    (0..width).find(|&index| !expected.limits[index].admits(value(index)))
                else {
                    continue;
                };
                self.violation(|| {
                    let (part, number) = route.origin(index);
                    let part = &table.observations[part];
                    let in_next = step == episode.steps
                        && episode.last_observation == LastObservation::InNextObservations;
                    let name = part.next_name.as_ref().filter(|_| in_next).unwrap_or(&part.name);
                    let step = step - usize::from(in_next);
                    let place = place(table, episode, step, episode.first_observed_row + step);
                    format!(
                        "{place}: {}",
                        violation(name, part, number, value(index), expected.limits[index])
                    )
                });
            }
        }
    }

    fn violation(&mut self, describe: impl FnOnce() -> String) {
        self.violations += 1;
        if self.listed.len() < MAX_LISTED {
            self.listed.push(describe());
        }
    }

    /// Returns notes on what will be mended, or all that cannot be.
    pub(super) fn verdict(mut self) -> Result<Vec<String>, Mismatch> {
        if self.violations > MAX_LISTED {
            self.listed.push(format!("and {} more", self.violations - MAX_LISTED));
        }
        let overshoots = || self.overshoots.values().flatten();
        for tally in overshoots().filter(|tally| tally.is_in_other_units()).take(MAX_LISTED) {
            let Overshoot { worst, beyond, values, .. } = tally;
            self.listed.push(format!(
                "{worst}; {beyond} of {values} lie outside, too far to be in the same units"
            ));
        }
        for MaskTally { steps, forbidden, first } in self.masks.values() {
            if *forbidden >= FEW_FORBIDDEN && *forbidden as f64 > MOST_FORBIDDEN * *steps as f64 {
                self.listed.push(format!(
                    "the masks forbid {forbidden} of {steps} actions, first at {first}; 1 must mean \
                     legal, and `--set data.names=action_masks=` ignores them"
                ));
            }
        }
        if !self.listed.is_empty() {
            return Err(Mismatch::Listed(self.listed));
        }
        let mut notes = Vec::new();
        if let clipped @ 1.. = overshoots().map(|tally| tally.beyond).sum::<usize>() {
            let values: usize = overshoots().map(|tally| tally.values).sum();
            let worst = overshoots().max_by(|a, b| a.worst_excess.total_cmp(&b.worst_excess));
            let worst = worst.map_or("", |tally| &tally.worst);
            notes.push(format!("clipped {clipped} of {values} action values to their bounds; the farthest is at {worst}"));
        }
        if let forbidden @ 1.. = self.masks.values().map(|tally| tally.forbidden).sum::<usize>() {
            notes.push(format!(
                "actions that their masks forbid, and that are allowed anyway: {forbidden}"
            ));
        }
        Ok(notes)
    }
}

fn place(table: &Table, episode: &Episode, step: usize, row: usize) -> String {
    let of = if table.origin.is_empty() { "" } else { " of " };
    format!("episode {}, step {step} (row {row}{of}{})", episode.number, table.origin)
}

fn violation(name: &str, part: &Part, number: usize, found: f32, limit: Limit) -> String {
    let index = if part.width > 1 { format!("[{number}]") } else { String::new() };
    let Limit { low, high, whole } = limit;
    let allowed = if whole { "but must be a whole number" } else { "where the bounds are" };
    format!("`{name}`{index} is {found}, {allowed} from {low} to {high}")
}
