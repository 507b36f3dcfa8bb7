//! Checks tables against an environment's spaces and turns their episodes into histories.

mod audit;
mod limit;
mod masks;
mod part;

use std::collections::BTreeSet;

use understudy_common::{Argument, Branch, Column, DType, Done, History, Spaces};

use crate::array::Values;
use crate::error::{Mismatch, list};
use crate::table::{self, End, Episode, Format, Table};
use audit::Audit;
use part::{Expected, Route};

/// A converter for the episodes of tables that are known to fit.
pub(crate) struct Fitter<'a> {
    spaces: &'a Spaces,
    observations: Vec<Expected<'a>>,
    actions: Vec<Expected<'a>>,
    branches: Vec<Branch>,
    mask_width: usize,
    /// There is a plan for each table.
    plans: Vec<Plan>,
    /// The notes say what converting clips, allows or skips.
    pub(crate) notes: Vec<String>,
}

/// Where a table has each part of the spaces.
struct Plan {
    format: Format,
    observations: Vec<Route>,
    /// The list is empty if the table has no actions.
    actions: Vec<Route>,
    /// The table's masks fill the environment's from this flag on.
    mask_offset: Option<usize>,
}

impl<'a> Fitter<'a> {
    pub(crate) fn new(tables: &[Table], spaces: &'a Spaces) -> Result<Self, Mismatch> {
        let mut fitter = Self {
            spaces,
            observations: Expected::parts(&spaces.observation, limit::of_observation),
            actions: Expected::parts(&spaces.action, limit::of_action),
            branches: if spaces.masked { spaces.maskable_branches() } else { Vec::new() },
            mask_width: spaces.mask_column().width(),
            plans: Vec::new(),
            notes: Vec::new(),
        };
        let mut audit = Audit::default();
        let mut unused = BTreeSet::new();
        for table in tables {
            let plan = fitter.plan(table)?;
            table.episodes.iter().for_each(|episode| audit.episode(&fitter, &plan, table, episode));
            for (parts, routes) in
                [(&table.observations, &plan.observations), (&table.actions, &plan.actions)]
            {
                let is_unused = |&index: &usize| !routes.iter().any(|route| route.uses(index));
                unused.extend((0..parts.len()).filter(is_unused).map(|index| &parts[index].name));
            }
            fitter.plans.push(plan);
        }
        fitter.notes = audit.verdict()?;
        if !unused.is_empty() {
            let unused = list(&Vec::from_iter(unused));
            fitter.notes.push(format!("skipped {unused}, which the environment's spaces lack"));
        }
        if table::episodes(tables).all(|episode| episode.whole_steps() == 0) {
            return Err(Mismatch::NoTransitions);
        }
        Ok(fitter)
    }

    fn plan(&self, table: &Table) -> Result<Plan, Mismatch> {
        let mut problems = Vec::new();
        let mut routes = |present: &[_], wanted, group| match present {
            [] => Vec::new(),
            _ => part::routes(present, wanted, group, table.format).unwrap_or_else(|found| {
                problems.extend(found);
                Vec::new()
            }),
        };
        let observations = routes(&table.observations, &self.observations, "observations");
        let actions = routes(&table.actions, &self.actions, "actions");
        let mut mask_offset = None;
        if let Some(masks) = table.masks.as_ref().filter(|_| self.mask_width > 0) {
            mask_offset = masks::offset(self.spaces, &self.branches, masks.width);
            if mask_offset.is_none() {
                let table::Part { name, width, .. } = masks;
                problems.push(format!(
                    "`{name}` has {width} flags in a row, for {} actions",
                    self.mask_width
                ));
            }
        }
        if !problems.is_empty() {
            return Err(Mismatch::Listed(problems));
        }
        Ok(Plan { format: table.format, observations, actions, mask_offset })
    }

    /// Converts an episode of the table at `index`, unless it is too short to hold a whole step.
    pub(crate) fn history(
        &self,
        index: usize,
        mut episode: Episode,
    ) -> Result<Option<History>, Mismatch> {
        let plan = &self.plans[index];
        let steps = episode.whole_steps();
        if steps == 0 {
            return Ok(None);
        }
        let mut history = History::default();
        for (expected, route) in self.observations.iter().zip(&plan.observations) {
            let mut values = route.take(&mut episode.observations);
            let width = expected.limits.len();
            if values.len() == steps * width {
                let last = values.copy(values.len() - width..values.len());
                values.extend_from(&last, 0..width);
            }
            // ML-Agents gives a camera's pixels from 0 to 1, unless it is asked for bytes.
            if let (Format::MlAgents, DType::F32, Values::Bytes(pixels)) =
                (plan.format, expected.dtype, &values)
                && route.whole_part().is_some()
            {
                values =
                    Values::Floats(pixels.iter().map(|&pixel| f32::from(pixel) / 255.0).collect());
            }
            history.observations.push(expected.column(values));
        }

        let mut masks = self.recorded_masks(plan, &episode).unwrap_or_default();
        masks.resize((steps + 1) * self.mask_width, 1);
        let actions = episode.actions.as_ref().map(|parts| self.actions_in(plan, parts));
        for step in 0..steps {
            for flag in actions.iter().flat_map(|actions| self.chosen_flags(actions, step)) {
                masks[step * self.mask_width + flag] = 1;
            }
        }
        if let Some(units) = self.spaces.unit_list() {
            for (row, mask) in masks.chunks_exact_mut(self.mask_width).enumerate() {
                units.restrict(mask, &self.spaces.functions, &history.observations, row);
            }
        }
        let actions =
            actions.unwrap_or_else(|| self.legal_constants(&history.observations, &masks, steps));
        for (expected, values) in self.actions.iter().zip(actions) {
            let kept = values.numbers().take(steps * expected.limits.len());
            let clipped =
                kept.zip(expected.limits.iter().cycle()).map(|(value, limit)| limit.nearest(value));
            history.actions.push(expected.column(Values::Floats(clipped.collect())));
        }
        self.spaces.clear_unused_arguments(&mut history.actions);
        if self.mask_width > 0 {
            history.masks = Column::new(self.mask_width, masks);
        }

        let mut rewards = episode.rewards.unwrap_or_default();
        rewards.resize(steps, 0.0);
        history.rewards = Column::new(1, rewards);
        let end = if episode.end == End::Terminated { Done::Terminated } else { Done::Truncated };
        let mut dones = vec![Done::No as u8; steps];
        dones[steps - 1] = end as u8;
        history.dones = Column::new(1, dones);
        history.validate(self.spaces).map_err(|error| Mismatch::Invalid(episode.number, error))?;
        Ok(Some(history))
    }

    /// Returns the values of each part of the action space.
    fn actions_in(&self, plan: &Plan, parts: &[Values]) -> Vec<Values> {
        let part = |(expected, route): (&Expected, &Route)| {
            let values = route.view(parts);
            if plan.format != Format::Godot {
                return values.into_owned();
            }
            // Godot RL records a button beside a stick as a number that is positive when pressed.
            let pressed =
                values.numbers().zip(expected.limits.iter().cycle()).map(|(value, limit)| {
                    let is_button = limit.whole && limit.low == 0.0 && limit.high == 1.0;
                    if is_button && value.abs() <= 1.0 { f32::from(value > 0.0) } else { value }
                });
            Values::Floats(pressed.collect())
        };
        self.actions.iter().zip(&plan.actions).map(part).collect()
    }

    /// An argument that a step's function does not take may hold anything.
    fn fills(&self, actions: &[Values], step: usize, part: usize) -> bool {
        let takes = || self.spaces.functions.get(actions[0].number(step) as usize);
        self.spaces.functions.is_empty() || takes().is_none_or(|takes| takes.fills(part))
    }

    /// Returns an episode's masks in the environment's width, if both have masks.
    fn recorded_masks(&self, plan: &Plan, episode: &Episode) -> Option<Vec<u8>> {
        let (recorded, offset) = episode.masks.as_ref().zip(plan.mask_offset)?;
        let mut masks = vec![1; (episode.steps + 1) * self.mask_width];
        let rows = recorded.chunks_exact(recorded.len() / (episode.steps + 1));
        for (mask, row) in masks.chunks_exact_mut(self.mask_width).zip(rows) {
            mask[offset..offset + row.len()].copy_from_slice(row);
        }
        Some(masks)
    }

    /// Returns the flags in a mask of the choices that one step made.
    fn chosen_flags(&self, actions: &[Values], step: usize) -> impl Iterator<Item = usize> {
        self.branches.iter().filter_map(move |branch| {
            let width = self.actions[branch.part].limits.len();
            masks::flag(*branch, actions[branch.part].number(step * width + branch.index))
        })
    }

    /// Makes actions of the allowed values that are nearest to zero, or first in their masks.
    fn legal_constants(&self, observations: &[Column], masks: &[u8], steps: usize) -> Vec<Values> {
        let mut parts: Vec<_> =
            self.actions.iter().map(|part| vec![0.0; steps * part.limits.len()]).collect();
        for branch in &self.branches {
            let width = self.actions[branch.part].limits.len();
            for (row, mask) in
                parts[branch.part].chunks_exact_mut(width).zip(masks.chunks(self.mask_width))
            {
                row[branch.index] = masks::first_legal(*branch, mask);
            }
        }
        if let Some(units) = self.spaces.unit_list() {
            for (_, slots) in parts
                .iter_mut()
                .enumerate()
                .filter(|(part, _)| *part > 0 && Argument::Unit.fills(*part))
            {
                for (step, slot) in slots.iter_mut().enumerate() {
                    let flags = units.flags(observations, step);
                    *slot = flags.iter().position(|&flag| flag != 0).unwrap_or(0) as f32;
                }
            }
        }
        parts.into_iter().map(Values::Floats).collect()
    }
}
