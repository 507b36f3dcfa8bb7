//! The columnar record of play, and the overlapping slices of it that actors send.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{ABSENT, Column, DType, Spaces, packed};

/// Consecutive steps of one episode, for one seat. Row t describes one decision.
///
/// `observations` and `masks` have one more row than the rest: the result of the last step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// A column for each part of the observation space.
    pub observations: Vec<Column>,
    /// A column for each part of the action space, in the environment's units.
    pub actions: Vec<Column>,
    /// The environment's reward (`f32`).
    pub rewards: Column,
    /// A [`Done`] for each step (`u8`).
    pub dones: Column,
    /// The actor's signed error, which sets the first priority (`f32`). In a demonstration, it is
    /// the weight with which the step is drawn.
    #[serde(default, skip_serializing_if = "Column::is_absent")]
    pub errors: Column,
    /// The log-probability with which the actor chose the action (`f32`).
    #[serde(default, skip_serializing_if = "Column::is_absent")]
    pub log_probs: Column,
    /// The share of a search's visits that each action got (`f32`).
    #[serde(default, skip_serializing_if = "Column::is_absent")]
    pub child_visits: Column,
    /// A search's value of the root (`f32`).
    #[serde(default, skip_serializing_if = "Column::is_absent")]
    pub root_values: Column,
    /// The environment's elapsed steps before the action (`i32`).
    #[serde(default, skip_serializing_if = "Column::is_absent")]
    pub steps: Column,
    /// A snapshot of the environment (`u8`).
    #[serde(default, skip_serializing_if = "Column::is_absent")]
    pub env_states: Column,
    /// The player to move, +1 or -1 (`i32`).
    #[serde(default, skip_serializing_if = "Column::is_absent")]
    pub to_play: Column,
    /// The action mask, with 1 for each legal action (`u8`).
    #[serde(default, skip_serializing_if = "Column::is_absent")]
    pub masks: Column,
}

/// Whether a step ended its episode. A time limit bootstraps and a termination does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Done {
    #[default]
    No = 0,
    Terminated = 1,
    Truncated = 2,
}

/// The part of a history that an actor sends at once. It overlaps its neighbours, so that only an
/// episode's ends cut a window short.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistorySlice {
    pub history: History,
    pub episode_id: u64,
    pub seat: usize,
    /// The step of the episode that row 0 holds.
    pub collect_from: usize,
    /// The rows at which a window may start. The others only complete such windows.
    pub sampleable: Range<usize>,
    /// The oldest weights that chose one of its actions, or 0 for the random warm-up.
    pub weights_version: u64,
    /// The policy's recurrent state before the first sampleable step, if it has any.
    #[serde(default, with = "packed", skip_serializing_if = "Vec::is_empty")]
    pub memory: Vec<f32>,
}

/// Why a history failed [`History::validate`].
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum HistoryError {
    #[error("its columns do not have the types and widths of the spaces")]
    Layout,
    #[error("its columns differ in length")]
    Ragged,
    #[error("`{column}` is not a finite number at step {step}")]
    NotFinite { column: String, step: usize },
    #[error("`{column}` is {value} at step {step}, outside 0 to {}", choices.saturating_sub(1))]
    OutOfRange { column: String, step: usize, value: i32, choices: usize },
    #[error("the action points at slot {slot} at step {step}, which holds no unit")]
    NoUnit { step: usize, slot: i32 },
    #[error("it goes on after ending at step {0}")]
    EarlyEnd(usize),
}

/// Iterates over every column with its number of extra rows, borrowed as `$($borrow)+` says.
macro_rules! columns {
    ($history:expr, $($borrow:tt)+) => {{
        let History {
            observations, actions, rewards, dones, errors, log_probs, child_visits, root_values,
            steps, env_states, to_play, masks,
        } = $($borrow)+ *$history;
        let rest = [
            rewards, dones, errors, log_probs, child_visits, root_values, steps, env_states, to_play,
        ];
        let states = observations.into_iter().chain([masks]).map(|column| (column, 1));
        states.chain(actions.into_iter().chain(rest).map(|column| (column, 0)))
    }};
}

impl History {
    /// Makes an empty history with only the columns that every history has.
    pub fn new(spaces: &Spaces) -> Self {
        Self {
            observations: spaces.observation.columns(),
            actions: spaces.action.columns(),
            rewards: Column::empty(DType::F32, 1),
            dones: Column::empty(DType::U8, 1),
            masks: spaces.mask_column(),
            ..Self::default()
        }
    }

    /// The number of steps.
    #[inline]
    pub fn len(&self) -> usize {
        self.dones.rows()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn done(&self, step: usize) -> Done {
        match self.dones.values::<u8>()[step] {
            0 => Done::No,
            1 => Done::Terminated,
            _ => Done::Truncated,
        }
    }

    /// Whether the actions are known. A demonstration among others may lack their columns.
    pub fn has_actions(&self) -> bool {
        !self.actions.iter().any(Column::is_absent)
    }

    pub fn total_reward(&self) -> f64 {
        self.rewards.values::<f32>().iter().map(|&reward| f64::from(reward)).sum()
    }

    /// Returns the memory that the history's numbers take.
    pub fn bytes(&self) -> usize {
        self.columns().map(|(column, _)| column.bytes()).sum()
    }

    /// Frees the first `steps` steps.
    pub fn drop_first(&mut self, steps: usize) {
        self.columns_mut().for_each(|(column, _)| column.drop_first(steps));
    }

    /// Returns an even spread of at most `most` steps, with the last observation and the ending.
    pub fn thinned(&self, most: usize) -> Self {
        let count = self.len().min(most);
        let steps = (0..count).map(|index| (2 * index + 1) * self.len() / (2 * count));
        let rows = Vec::from_iter(steps.chain([self.len()]));
        let mut thinned = self.empty_like();
        for ((column, extra), (source, _)) in thinned.columns_mut().zip(self.columns()) {
            *column = source.select(&rows[..count + extra]);
        }
        if let Some(last) = thinned.dones.values_mut::<u8>().last_mut() {
            *last = self.done(self.len() - 1) as u8;
        }
        thinned
    }

    /// Makes a history with the same columns and no rows.
    pub fn empty_like(&self) -> Self {
        let mut empty = Self {
            observations: vec![Column::default(); self.observations.len()],
            actions: vec![Column::default(); self.actions.len()],
            ..Self::default()
        };
        for ((column, _), (source, _)) in empty.columns_mut().zip(self.columns()) {
            *column = source.empty_like();
        }
        empty
    }

    pub fn same_layout(&self, other: &Self) -> bool {
        let layout = |(column, _): (&Column, usize)| column.layout();
        self.observations.len() == other.observations.len()
            && self.columns().map(layout).eq(other.columns().map(layout))
    }

    /// Whether this history has every column that `layout` has, and perhaps more.
    pub fn covers(&self, layout: &Self) -> bool {
        let mut pairs = self.columns().zip(layout.columns());
        pairs.all(|((ours, _), (theirs, _))| theirs.is_absent() || ours.layout() == theirs.layout())
    }

    /// Checks a history from outside the process, after which nothing that reads it can panic.
    pub fn validate(&self, spaces: &Spaces) -> Result<(), HistoryError> {
        let fits = |columns: &[Column], expected: &[Column]| {
            columns.iter().map(Column::layout).eq(expected.iter().map(Column::layout))
        };
        let laid_out = fits(&self.observations, &spaces.observation.columns())
            && fits(&self.actions, &spaces.action.columns())
            && self.masks.layout() == spaces.mask_column().layout()
            && self.rewards.layout() == (DType::F32, 1)
            && self.dones.layout() == (DType::U8, 1);
        if !laid_out {
            return Err(HistoryError::Layout);
        }
        let steps = self.len();
        if !self.has_rows(steps, 1) {
            return Err(HistoryError::Ragged);
        }
        if let Some(step) = (0..steps.saturating_sub(1)).find(|&t| self.done(t) != Done::No) {
            return Err(HistoryError::EarlyEnd(step));
        }
        for ((suffix, part), column) in spaces.observation.parts().iter().zip(&self.observations) {
            check_values(column, part.choices(), |_| true, || format!("observations{suffix}"))?;
        }
        for (index, (suffix, part)) in spaces.action.parts().into_iter().enumerate() {
            let filled = |step| spaces.fills(&self.actions, step, index);
            check_values(&self.actions[index], part.choices(), filled, || {
                format!("actions{suffix}")
            })?;
        }
        for branch in spaces.action.branches().into_iter().filter(|_| spaces.functions.is_empty()) {
            let column = &self.actions[branch.part];
            if let Some(step) = (0..steps).find(|&step| branch.choice(column, step).is_none()) {
                let suffix = &spaces.action.parts()[branch.part].0;
                let column_name = format!("actions{suffix} less {}", branch.start);
                let value = branch.value(column, step).saturating_sub(branch.start);
                let choices = branch.choices;
                return Err(HistoryError::OutOfRange { column: column_name, step, value, choices });
            }
        }
        let missed = spaces.unit_list().and_then(|units| {
            (0..steps).find_map(|step| {
                Some((step, units.missed(&self.observations, &self.actions, step)?))
            })
        });
        if let Some((step, slot)) = missed {
            return Err(HistoryError::NoUnit { step, slot });
        }
        let numbers = [
            ("rewards", &self.rewards),
            ("log_probs", &self.log_probs),
            ("child_visits", &self.child_visits),
            ("root_values", &self.root_values),
        ];
        numbers
            .into_iter()
            .try_for_each(|(name, column)| check_values(column, &[], |_| true, || name.to_owned()))
    }

    /// Whether the columns hold exactly `runs` runs of steps, `steps` steps in all.
    pub(crate) fn has_rows(&self, steps: usize, runs: usize) -> bool {
        self.columns().all(|(column, extra)| {
            column.width().checked_mul(steps + extra * runs) == Some(column.len())
        })
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = (&Column, usize)> {
        columns!(self, &)
    }

    pub(crate) fn columns_mut(&mut self) -> impl Iterator<Item = (&mut Column, usize)> {
        columns!(self, &mut)
    }
}

/// A discrete value must be one of its `choices` in the steps that are `filled`, and else absent.
fn check_values(
    column: &Column,
    choices: &[usize],
    filled: impl Fn(usize) -> bool,
    name: impl Fn() -> String,
) -> Result<(), HistoryError> {
    if !choices.is_empty() {
        for (step, row) in column.values::<i32>().chunks_exact(choices.len()).enumerate() {
            for (&value, &choices) in row.iter().zip(choices) {
                let is_choice = usize::try_from(value).is_ok_and(|value| value < choices);
                if if filled(step) { !is_choice } else { value != ABSENT } {
                    return Err(HistoryError::OutOfRange { column: name(), step, value, choices });
                }
            }
        }
    } else if column.dtype() == DType::F32
        && let Some(index) = column.values::<f32>().iter().position(|value| !value.is_finite())
    {
        return Err(HistoryError::NotFinite { column: name(), step: index / column.width() });
    }
    Ok(())
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::Space;

    pub(crate) fn counting_spaces() -> Spaces {
        Spaces::new(Space::vector(&[0.0], &[100.0]), Space::Discrete(2))
    }

    /// Observation t is t and step t earns t + 1.
    pub(crate) fn counting_history(steps: usize, end: Done) -> History {
        let mut history = History::new(&counting_spaces());
        history.observations[0].push(&[0.0f32]);
        for step in 1..=steps {
            history.observations[0].push(&[step as f32]);
            history.actions[0].push(&[1]);
            history.rewards.push(&[step as f32]);
            history.dones.push(&[if step == steps { end as u8 } else { 0 }]);
        }
        history
    }

    #[test]
    fn validation_names_the_column_and_step() {
        let spaces = counting_spaces();
        let broken = |change: fn(&mut History)| {
            let mut history = counting_history(3, Done::Terminated);
            change(&mut history);
            history.validate(&spaces).map_err(|error| error.to_string())
        };
        assert_eq!(broken(|_| ()), Ok(()));
        assert_eq!(
            broken(|history| history.observations[0].values_mut()[2] = f32::NAN).unwrap_err(),
            "`observations` is not a finite number at step 2"
        );
        assert_eq!(
            broken(|history| history.actions[0].values_mut()[1] = 2).unwrap_err(),
            "`actions` is 2 at step 1, outside 0 to 1"
        );
        assert!(broken(|history| history.rewards.push(&[0.0f32])).unwrap_err().contains("length"));
        assert!(broken(|history| history.actions.clear()).unwrap_err().contains("types"));
        assert!(
            broken(|history| history.dones.values_mut()[0] = 1u8).unwrap_err().contains("goes on")
        );
    }

    #[test]
    fn dictionaries_and_masks_survive_the_wire() {
        let screen = Space::Box(crate::BoxSpace {
            dtype: DType::U8,
            shape: vec![1, 3],
            low: vec![0.0; 3],
            high: vec![255.0; 3],
        });
        let parts = [("screen", screen), ("clock", Space::vector(&[0.0], &[1.0]))];
        let observation = Space::Dict(parts.map(|(name, part)| (name.to_owned(), part)).into());
        let names: Vec<_> = observation.parts().into_iter().map(|(name, _)| name).collect();
        assert_eq!(names, ["/clock", "/screen"]);

        let spaces = Spaces { masked: true, ..Spaces::new(observation, Space::Discrete(2)) };
        let mut history = History::new(&spaces);
        history.observations[0].push(&[0.0f32, 0.5]);
        history.observations[1].push(&[1u8, 2, 3, 4, 5, 6]);
        history.masks.push(&[1u8, 0, 1, 1]);
        history.actions[0].push(&[0]);
        history.rewards.push(&[1.0f32]);
        history.dones.push(&[0u8]);
        history.validate(&spaces).unwrap();

        let bytes = rmp_serde::to_vec_named(&history).unwrap();
        assert_eq!(rmp_serde::from_slice::<History>(&bytes).unwrap(), history);
        let contains = |needle: &[u8]| bytes.windows(needle.len()).any(|part| part == needle);
        assert!(contains(&0.5f32.to_le_bytes()), "columns travel as little-endian bytes");
        assert!(!contains(b"child_visits"), "absent columns are not sent");
    }
}
