//! The spaces that Python declares, and the rows of bytes in which it sends their values.
//!
//! A row is each part of the observation, any mask, any lives, the reward as an `f64`, and
//! a byte each for terminated, truncated, waiting and success. Python checks shapes;
//! values are checked here.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;
use understudy_common::{Argument, BoxSpace, Column, DType, Done, Space, Spaces};

use crate::Timestep;

const OUTCOME_BYTES: usize = 12;

/// Python's reply to the open request, which describes the environment.
#[derive(Deserialize)]
pub(super) struct Description {
    observation: Declared,
    action: Declared,
    functions: Vec<Argument>,
    masked: bool,
    seats: usize,
    two_players: bool,
    pub(super) has_lives: bool,
    pub(super) has_time_limit: bool,
    pub(super) is_vector: bool,
    pub(super) notes: Vec<String>,
}

/// A Gymnasium space as Python declares it.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Declared {
    /// The bounds are the bits of `f32`s, since JSON has no infinity.
    Box {
        dtype: DType,
        shape: Vec<usize>,
        low: Vec<u32>,
        high: Vec<u32>,
    },
    Discrete(usize),
    MultiDiscrete(Vec<usize>),
    MultiBinary(Vec<usize>),
    Dict(BTreeMap<String, Declared>),
}

/// The spaces, and where their values lie in a row of bytes from Python.
pub(super) struct Layout {
    pub(super) spaces: Spaces,
    /// A row has a field for each column of the observation, then for any mask and any lives.
    fields: Vec<Field>,
    row_bytes: usize,
}

/// One column's share of a row.
struct Field {
    name: String,
    bytes: Range<usize>,
    numbers: Numbers,
}

/// How a field's numbers are encoded and checked.
enum Numbers {
    Floats,
    Bytes,
    /// Integers are sent as `i64`, so that narrowing cannot hide a wrong value. Each has its legal
    /// range.
    Integers(Vec<Range<i64>>),
}

impl Layout {
    pub(super) fn new(description: &Description) -> Result<Self, String> {
        let Description { ref observation, ref action, ref functions, masked, seats, .. } =
            *description;
        let spaces = Spaces {
            observation: observation.space(),
            action: action.space(),
            masked,
            seats,
            two_players: description.two_players,
            functions: functions.clone(),
        };
        if spaces.two_players && (seats > 1 || !matches!(spaces.action, Space::Discrete(_))) {
            return Err("metadata[\"two_players\"] needs one seat and Discrete actions".to_owned());
        }
        if !functions.is_empty() {
            spaces
                .structure()
                .map_err(|lack| format!("it has metadata[\"functions\"], so {lack}"))?;
        }
        let mask = Declared::MultiBinary(vec![spaces.mask_column().width()]);
        let mut layout = Self { spaces, fields: Vec::new(), row_bytes: 0 };
        layout.add("observation", observation);
        if masked {
            layout.add("info[\"action_mask\"]", &mask);
        }
        if description.has_lives {
            layout.add("info[\"lives\"]", &Declared::Discrete(i32::MAX as usize));
        }
        layout.row_bytes += OUTCOME_BYTES;
        Ok(layout)
    }

    fn add(&mut self, name: &str, declared: &Declared) {
        let below = |&choices: &usize| 0..choices as i64;
        let integers = |ranges: Vec<_>| (8 * ranges.len(), Numbers::Integers(ranges));
        let (size, numbers) = match declared {
            Declared::Box { dtype: DType::F32, low, .. } => (4 * low.len(), Numbers::Floats),
            Declared::Box { dtype: DType::U8, low, .. } => (low.len(), Numbers::Bytes),
            Declared::Box { low, .. } => integers(vec![-(1 << 31)..1 << 31; low.len()]),
            Declared::Discrete(choices) => integers(vec![below(choices)]),
            Declared::MultiDiscrete(choices) => integers(choices.iter().map(below).collect()),
            Declared::MultiBinary(shape) => integers(vec![below(&2); shape.iter().product()]),
            Declared::Dict(parts) => {
                return parts
                    .iter()
                    .for_each(|(key, part)| self.add(&format!("{name}/{key}"), part));
            }
        };
        let bytes = self.row_bytes..self.row_bytes + size;
        self.row_bytes = bytes.end;
        self.fields.push(Field { name: name.to_owned(), bytes, numbers });
    }

    pub(super) fn bytes_of(&self, rows: usize) -> usize {
        rows * self.row_bytes
    }

    /// Splits a reply into its `count` rows, if every value in them is sound.
    pub(super) fn checked_rows<'a>(
        &self,
        reply: &'a [u8],
        count: usize,
    ) -> Result<impl Iterator<Item = &'a [u8]>, String> {
        if reply.len() != count * self.row_bytes {
            return Err(format!("Python sent {} bytes for {count} rows", reply.len()));
        }
        let rows = reply.chunks_exact(self.row_bytes);
        for row in rows.clone() {
            self.fields.iter().try_for_each(|field| field.check(row))?;
            let (reward, _) = outcome(row);
            if !reward.is_finite() {
                return Err(format!("the reward is {reward}"));
            }
        }
        Ok(rows)
    }

    /// Copies a checked row to row `index` of the timestep.
    pub(super) fn store(
        &self,
        row: &[u8],
        timestep: &mut Timestep,
        index: usize,
    ) -> Result<(), String> {
        let columns =
            timestep.observations.iter_mut().chain([&mut timestep.masks, &mut timestep.lives]);
        let columns = columns.filter(|column| !column.is_absent());
        for (field, column) in self.fields.iter().zip(columns) {
            field.store(row, column, index);
        }
        (timestep.rewards[index], timestep.dones[index]) = outcome(row);
        if let Some(units) = self.spaces.unit_list().filter(|_| timestep.dones[index] == Done::No) {
            let mask = timestep.masks.row_mut(index);
            units.restrict(mask, &self.spaces.functions, &timestep.observations, index);
            if !mask.contains(&1) {
                return Err("every function that the mask allows takes a unit, and there is none"
                    .to_owned());
            }
        }
        Ok(())
    }
}

/// What `info` has said of success in an episode so far.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Success {
    Unreported,
    No,
    /// `is_success` holds for this step. Stable Baselines3 reads that key at an episode's end.
    Now,
    /// `success` has held at some step, which is how Meta-World counts that key.
    Ever,
}

impl Success {
    /// Follows the episode through one more checked row.
    pub(super) fn after(self, row: &[u8]) -> Self {
        match (self, row.last()) {
            (Self::Ever, _) | (_, Some(3)) => Self::Ever,
            (_, Some(2)) => Self::Now,
            (_, Some(1)) => Self::No,
            _ => self,
        }
    }
}

/// Whether the seat has yet to join its episode.
pub(super) fn is_waiting(row: &[u8]) -> bool {
    row[row.len() - 2] != 0
}

fn outcome(row: &[u8]) -> (f32, Done) {
    let &[reward @ .., terminated, truncated, _, _] =
        row.last_chunk::<OUTCOME_BYTES>().expect("every row ends with its outcome");
    let done = match (terminated, truncated) {
        (0, 0) => Done::No,
        (0, _) => Done::Truncated,
        _ => Done::Terminated,
    };
    (f64::from_ne_bytes(reward) as f32, done)
}

impl Field {
    fn check(&self, row: &[u8]) -> Result<(), String> {
        let name = &self.name;
        let bytes = &row[self.bytes.clone()];
        let fault = match &self.numbers {
            Numbers::Bytes => None,
            Numbers::Floats => floats(bytes)
                .enumerate()
                .find(|(_, value)| !value.is_finite())
                .map(|(at, value)| format!("element {at} of {name} is {value}")),
            Numbers::Integers(ranges) => integers(bytes)
                .zip(ranges)
                .enumerate()
                .find(|(_, (value, range))| !range.contains(value))
                .map(|(at, (value, Range { start, end }))| {
                    format!("element {at} of {name} is {value}, outside {start} to {}", end - 1)
                }),
        };
        fault.map_or(Ok(()), Err)
    }

    fn store(&self, row: &[u8], column: &mut Column, index: usize) {
        let bytes = &row[self.bytes.clone()];
        let start = index * column.width();
        match (&self.numbers, column.dtype()) {
            (Numbers::Floats, _) => copy(floats(bytes), &mut column.values_mut()[start..]),
            (Numbers::Bytes, _) => {
                column.values_mut()[start..][..bytes.len()].copy_from_slice(bytes)
            }
            (Numbers::Integers(_), DType::U8) => {
                copy(integers(bytes).map(|value| value as u8), &mut column.values_mut()[start..]);
            }
            (Numbers::Integers(_), _) => {
                copy(integers(bytes).map(|value| value as i32), &mut column.values_mut()[start..]);
            }
        }
    }
}

fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes)
}

fn integers(bytes: &[u8]) -> impl Iterator<Item = i64> {
    bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes)
}

fn copy<T>(values: impl Iterator<Item = T>, slots: &mut [T]) {
    slots.iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
}

impl Declared {
    fn space(&self) -> Space {
        let array = |dtype, shape: &[usize], low, high| {
            Space::Box(BoxSpace { dtype, shape: shape.to_vec(), low, high })
        };
        let bounds = |bits: &[u32]| bits.iter().copied().map(f32::from_bits).collect();
        match self {
            Self::Box { dtype, shape, low, high } => {
                array(*dtype, shape, bounds(low), bounds(high))
            }
            Self::Discrete(choices) => Space::Discrete(*choices),
            Self::MultiDiscrete(choices) => Space::MultiDiscrete(choices.clone()),
            Self::MultiBinary(shape) => {
                let size = shape.iter().product();
                array(DType::U8, shape, vec![0.0; size], vec![1.0; size])
            }
            Self::Dict(parts) => {
                Space::Dict(parts.iter().map(|(key, part)| (key.clone(), part.space())).collect())
            }
        }
    }
}
