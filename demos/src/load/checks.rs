//! Checks of shapes, before any value is loaded, and of values.

use super::view::View;
use crate::array::{Array, same_shape};
use crate::error::ReadProblem;
use crate::names::Role;
use crate::table::Format;

/// From this value on, `f32` cannot tell neighbouring integers apart.
pub(crate) const EXACT_INTEGERS: f32 = (1 << f32::MANTISSA_DIGITS) as f32;

const FINITE: &str = "a finite number. Fix or remove that episode";

/// Checks shapes and lengths. It returns the name of an array that shows the number of rows, and
/// that number.
pub(super) fn layouts(view: &View, format: Format) -> Result<(String, usize), ReadProblem> {
    let mut first_observation = None;
    let mut first_per_step = None;
    for ((role, suffix), entry) in &view.entries {
        let name = &entry.member.name;
        let shape = &entry.layout.shape;
        let is_one_flag = format.is_episodic() && role.is_end_flag() && shape.is_empty();
        if (role.may_be_per_episode() && entry.is_scalar_per_row()) || is_one_flag {
            continue;
        }
        if shape.is_empty() || shape[1..].contains(&0) {
            return Err(ReadProblem::shape(name, shape, "a row of numbers per step"));
        }
        if !role.is_vector() && !entry.is_scalar_per_row() {
            return Err(ReadProblem::shape(name, shape, "one number per step"));
        }
        if *role == Role::NextObservations {
            let now = &view.entries[&(Role::Observations, suffix.clone())];
            if shape[0] != now.layout.rows() || !same_shape(shape, &now.layout.shape) {
                let expected = format!("that of `{}`, {:?}", now.member.name, now.layout.shape);
                return Err(ReadProblem::shape(name, shape, &expected));
            }
        }
        let first = match role {
            Role::Observations => &mut first_observation,
            Role::Masks => continue,
            _ => &mut first_per_step,
        };
        let rows = shape[0];
        let (first_name, first_rows) = *first.get_or_insert((name, rows));
        if rows != first_rows {
            return Err(unequal(name, rows, first_name, first_rows));
        }
    }
    let counted = first_per_step.or(first_observation).filter(|(_, rows)| *rows > 0);
    counted.map(|(name, rows)| (name.clone(), rows)).ok_or(ReadProblem::NoRows)
}

pub(super) fn unequal(name: &str, rows: usize, first: &str, first_rows: usize) -> ReadProblem {
    ReadProblem::UnequalLengths { name: name.to_owned(), rows, first: first.to_owned(), first_rows }
}

pub(super) fn values(role: Role, array: &Array) -> Result<(), ReadProblem> {
    let (faulty, expected) = match role {
        Role::Actions | Role::Rewards => (array.find(|value| !value.is_finite()), FINITE),
        Role::EpisodeIds => (
            array.find(|value| value.is_nan() || value.abs() >= EXACT_INTEGERS),
            "below 16777216. Number the episodes from 0",
        ),
        Role::Weights => (
            array.find(|value| !value.is_finite() || value < 0.0),
            "a finite weight from 0 up. If it is no weight, add `--set data.names=weights=`",
        ),
        // Lengths that do not add up are ignored with a note.
        Role::Lengths => return Ok(()),
        _ => (array.find(|value| value != 0.0 && value != 1.0), "a flag: 0 or 1, or a boolean"),
    };
    faulty.map_or(Ok(()), |(row, value)| Err(bad_value(&array.name, row, value, expected)))
}

pub(super) fn not_finite(name: &str, row: usize, value: f32) -> ReadProblem {
    bad_value(name, row, value, FINITE)
}

fn bad_value(name: &str, row: usize, value: f32, expected: &'static str) -> ReadProblem {
    let found = if value.is_infinite() {
        "infinite (or too large for float32)".to_owned()
    } else {
        value.to_string()
    };
    ReadProblem::Value { name: name.to_owned(), row, found, expected }
}
