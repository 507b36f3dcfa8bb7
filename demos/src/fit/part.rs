//! Finds the numbers of a table that fill each part of a space, and the values it allows.

use std::ops::Range;

use understudy_common::{Column, DType, Space};

use crate::array::{Array, same_shape};
use crate::error::list;
use crate::roles::Role;
use crate::table::Table;

/// How far rounding may carry an action past a bound, as a share of its range. It is enough for
/// float16.
const ACTION_SLACK: f32 = 1e-3;

/// One part of a space, with the values that it allows.
pub(super) struct ExpectedPart<'a> {
    suffix: String,
    space: &'a Space,
    /// There is a limit for each number in a row.
    limits: Vec<Limit>,
}

impl<'a> ExpectedPart<'a> {
    pub(super) fn observations(space: &'a Space) -> Vec<Self> {
        Self::parts(space, observation_limits)
    }

    pub(super) fn actions(space: &'a Space) -> Vec<Self> {
        Self::parts(space, action_limits)
    }

    fn parts(space: &'a Space, limits_of: fn(&Space) -> Vec<Limit>) -> Vec<Self> {
        let wanted = |(suffix, space)| Self { suffix, space, limits: limits_of(space) };
        space.parts().into_iter().map(wanted).collect()
    }

    /// Appends `rows` rows of the allowed values that are nearest to zero.
    pub(super) fn append_constant(&self, rows: usize, column: &mut Column) {
        push((0..rows).flat_map(|_| self.limits.iter().map(|limit| limit.nearest(0.0))), column);
    }

    /// Returns the part's positions in nested tuples, if it lies in nothing else.
    fn positions(&self) -> Option<Vec<usize>> {
        self.suffix.split('/').skip(1).map(|key| key.parse().ok()).collect()
    }

    fn check_shape(&self, array: &Array) -> Result<(), String> {
        let found = array.row_shape();
        let width = self.limits.len();
        let (fits, expected) = match self.space {
            // Text and Arrow store any shape flat.
            Space::Box(space) => (
                same_shape(found, &space.shape) || same_shape(found, &[width]),
                format!("shape {:?}", space.shape),
            ),
            Space::Discrete(_) => {
                (array.width == 1, format!("one whole number, for {}", self.space))
            }
            space => (array.width == width, format!("{width} whole numbers, for {space}")),
        };
        if fits {
            return Ok(());
        }
        let name = &array.name;
        Err(format!(
            "each row of `{name}` has shape {found:?}, but the environment expects {expected}"
        ))
    }
}

/// The numbers in each row of an array that fill one part of a space.
pub(super) struct Part<'a> {
    array: &'a Array,
    offset: usize,
    limits: &'a [Limit],
}

/// Finds the numbers for each wanted part, or none if the table has nothing with this role. What
/// does not fit is added to `problems`. `group` is the role's name in those messages.
pub(super) fn find<'a>(
    table: &'a Table,
    role: Role,
    group: &str,
    wanted: &'a [ExpectedPart],
    problems: &mut Vec<String>,
) -> Vec<Part<'a>> {
    let arrays: Vec<_> = table.parts(role).collect();
    if arrays.is_empty() {
        return Vec::new();
    }
    if let [("", array)] = arrays[..]
        && let Some(parts) = split_tuple(array, wanted)
    {
        return parts;
    }
    let part = |wanted: &'a ExpectedPart| {
        let ExpectedPart { suffix, space, limits } = wanted;
        let exact = arrays.iter().find(|(present, _)| present == suffix);
        let any_case = || arrays.iter().find(|(present, _)| present.eq_ignore_ascii_case(suffix));
        let Some((_, array)) = exact.or_else(any_case) else {
            let present = list(&arrays.iter().map(|(_, array)| &array.name).collect::<Vec<_>>());
            let advice = if suffix.is_empty() { ", which need numbers for names" } else { "" };
            return Err(format!(
                "it expects `{group}{suffix}` to hold {space}, but the file has {present}{advice}"
            ));
        };
        wanted.check_shape(array).map(|()| Part { array, offset: 0, limits })
    };
    wanted
        .iter()
        .map(part)
        .filter_map(|part| part.map_err(|cause| problems.push(cause)).ok())
        .collect()
}

/// A flat row can hold a tuple's parts in turn. A dictionary's would have no certain order.
fn split_tuple<'a>(array: &'a Array, wanted: &'a [ExpectedPart]) -> Option<Vec<Part<'a>>> {
    let positions: Vec<_> = wanted.iter().map(ExpectedPart::positions).collect::<Option<_>>()?;
    let width: usize = wanted.iter().map(|wanted| wanted.limits.len()).sum();
    if array.width != width || positions.iter().any(Vec::is_empty) {
        return None;
    }
    let part = |(own, position): (&'a ExpectedPart, &Vec<usize>)| {
        let earlier = wanted.iter().zip(&positions).filter(|(_, other)| *other < position);
        let offset = earlier.map(|(wanted, _)| wanted.limits.len()).sum();
        Part { array, offset, limits: &own.limits }
    };
    Some(wanted.iter().zip(&positions).map(part).collect())
}

impl Part<'_> {
    fn row(&self, row: usize) -> impl Iterator<Item = (f32, Limit)> {
        let start = row * self.array.width + self.offset;
        let limits = self.limits.iter().enumerate();
        limits.map(move |(index, &limit)| (self.array.number(start + index), limit))
    }

    pub(super) fn append(&self, rows: Range<usize>, column: &mut Column) {
        push(rows.flat_map(|row| self.row(row)).map(|(value, limit)| limit.nearest(value)), column);
    }

    /// Returns the value of a discrete part, if it is allowed.
    pub(super) fn choice(&self, row: usize) -> Option<usize> {
        self.row(row)
            .next()
            .filter(|(value, limit)| limit.admits(*value))
            .map(|(value, _)| value as usize)
    }

    /// Describes the first value of a row that is not allowed, but only when asked to.
    pub(super) fn violation(&self, row: usize) -> Option<impl FnOnce() -> String> {
        let (index, (found, limit)) =
            self.row(row).enumerate().find(|(_, (value, limit))| !limit.admits(*value))?;
        Some(move || {
            let Array { name, width, .. } = self.array;
            let place =
                if *width > 1 { format!("[{}]", self.offset + index) } else { String::new() };
            let kind = if limit.whole { "a whole number" } else { "a number" };
            let Limit { low, high, .. } = limit;
            format!("`{name}`{place} is {found}, but must be {kind} from {low} to {high}")
        })
    }
}

fn push(values: impl Iterator<Item = f32>, column: &mut Column) {
    match column.dtype() {
        DType::F32 => column.push(&values.collect::<Vec<_>>()),
        DType::U8 => column.push(&values.map(|value| value as u8).collect::<Vec<_>>()),
        DType::I32 => column.push(&values.map(|value| value as i32).collect::<Vec<_>>()),
    }
}

/// The values that one number of a row may take.
#[derive(Clone, Copy)]
struct Limit {
    low: f32,
    high: f32,
    whole: bool,
}

impl Limit {
    fn nearest(self, value: f32) -> f32 {
        value.max(self.low).min(self.high)
    }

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
        let limit = |&choices: &usize| Limit { low: 0.0, high: choices as f32 - 1.0, whole: true };
        return part.choices().iter().map(limit).collect();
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
