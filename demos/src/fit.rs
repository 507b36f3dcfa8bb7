//! Checks a table against an environment's spaces and turns its episodes into histories.

use std::ops::Range;

use understudy_common::{Column, DType, Done, History, Space, Spaces};

use crate::array::{Array, same_shape, split_name};
use crate::episodes::Episode;
use crate::error::{Mismatch, list};
use crate::table::Table;

/// How far rounding may carry an action past a bound, as a share of its range. Enough for float16.
const ACTION_SLACK: f32 = 1e-3;

pub(crate) fn histories(
    table: &Table,
    episodes: &[Episode],
    spaces: &Spaces,
) -> Result<Vec<History>, Mismatch> {
    let seen = &spaces.observation;
    let observations = parts("observations", &table.observations, seen, observation_limits)?;
    let next = parts("next_observations", &table.next_observations, seen, observation_limits)?;
    let actions = parts("actions", &table.actions, &spaces.action, action_limits)?;

    let blank = History::new(spaces);
    let history = |(index, Episode { rows, end }): (usize, &Episode)| {
        let mut history = blank.clone();
        for ((column, now), next) in history.observations.iter_mut().zip(&observations).zip(&next) {
            // Within an episode each next observation is the following row's observation.
            now.append(rows.start..rows.start + 1, column);
            next.append(rows.clone(), column);
        }
        for (column, part) in history.actions.iter_mut().zip(&actions) {
            part.append(rows.clone(), column);
        }
        let reward = |row| table.rewards.as_ref().map_or(0.0, |rewards| rewards.number(row));
        history.rewards = Column::new(1, rows.clone().map(reward).collect());
        let done = |row| if row + 1 == rows.end { *end } else { Done::No } as u8;
        history.dones = Column::new(1, rows.clone().map(done).collect());
        history.masks.push(&vec![1u8; (rows.len() + 1) * history.masks.width()]);
        history.validate(spaces).map_err(|error| Mismatch::Invalid(index, error))?;
        Ok(history)
    };
    episodes.iter().enumerate().map(history).collect()
}

/// An array whose every number is known to suit one part of a space.
struct Part<'a> {
    array: &'a Array,
    /// One for each number in a row.
    limits: Vec<Limit>,
}

impl Part<'_> {
    fn append(&self, rows: Range<usize>, column: &mut Column) {
        let values = rows.flat_map(|row| self.array.row(row).zip(&self.limits));
        let values = values.map(|(value, limit)| value.max(limit.low).min(limit.high));
        match column.dtype() {
            DType::F32 => column.push(&values.collect::<Vec<_>>()),
            DType::U8 => column.push(&values.map(|value| value as u8).collect::<Vec<_>>()),
            DType::I32 => column.push(&values.map(|value| value as i32).collect::<Vec<_>>()),
        }
    }
}

fn parts<'a>(
    group: &str,
    arrays: &'a [Array],
    space: &Space,
    limits_of: fn(&Space) -> Vec<Limit>,
) -> Result<Vec<Part<'a>>, Mismatch> {
    let part = |(suffix, space): (String, &Space)| {
        let suffix_of = |array: &'a Array| split_name(&array.name).1;
        let exact = arrays.iter().find(|array| suffix_of(array) == suffix);
        let any_case =
            || arrays.iter().find(|array| suffix_of(array).eq_ignore_ascii_case(&suffix));
        let array = exact.or_else(any_case).ok_or_else(|| Mismatch::MissingPart {
            name: format!("{group}{suffix}"),
            space: space.to_string(),
            present: list(&arrays.iter().map(|array| &array.name).collect::<Vec<_>>()),
        })?;
        check_shape(array, space)?;
        let limits = limits_of(space);
        check_values(array, &limits)?;
        Ok(Part { array, limits })
    };
    space.parts().into_iter().map(part).collect()
}

fn check_shape(array: &Array, space: &Space) -> Result<(), Mismatch> {
    let (shape, expected) = match space {
        Space::Box(space) => (space.shape.as_slice(), format!("shape {:?}", space.shape)),
        _ => (&[][..], format!("one whole number, for {space}")),
    };
    let found = &array.shape[1..];
    if same_shape(found, shape) {
        return Ok(());
    }
    Err(Mismatch::Shape { name: array.name.clone(), found: found.to_vec(), expected })
}

fn check_values(array: &Array, limits: &[Limit]) -> Result<(), Mismatch> {
    let mut values = array.numbers().zip(limits.iter().cycle()).enumerate();
    let Some((index, (found, limit))) = values.find(|(_, (value, limit))| !limit.admits(*value))
    else {
        return Ok(());
    };
    let kind = if limit.whole { "a whole number" } else { "a number" };
    let expected = format!("{kind} from {} to {}", limit.low, limit.high);
    Err(Mismatch::Value { name: array.name.clone(), row: index / limits.len(), found, expected })
}

#[derive(Clone, Copy)]
struct Limit {
    low: f32,
    high: f32,
    whole: bool,
}

impl Limit {
    fn admits(self, value: f32) -> bool {
        let Self { low, high, whole } = self;
        if whole {
            return value.fract() == 0.0 && (low..=high).contains(&value);
        }
        let slack = ACTION_SLACK * if (high - low).is_finite() { high - low } else { 1.0 };
        (low - slack..=high + slack).contains(&value)
    }
}

fn action_limits(part: &Space) -> Vec<Limit> {
    let Space::Box(part) = part else {
        return vec![Limit { low: 0.0, high: part.features() as f32 - 1.0, whole: true }];
    };
    let whole = part.dtype != DType::F32;
    part.low.iter().zip(&part.high).map(|(&low, &high)| Limit { low, high, whole }).collect()
}

/// Real environments stray outside the bounds that they declare, so only the type limits a box.
fn observation_limits(part: &Space) -> Vec<Limit> {
    let Space::Box(part) = part else {
        return action_limits(part);
    };
    let limit = match part.dtype {
        DType::F32 => Limit { low: f32::NEG_INFINITY, high: f32::INFINITY, whole: false },
        DType::U8 => Limit { low: 0.0, high: u8::MAX.into(), whole: true },
        DType::I32 => Limit { low: i32::MIN as f32, high: i32::MAX as f32, whole: true },
    };
    vec![limit; part.low.len()]
}
