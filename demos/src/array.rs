//! Named arrays of numbers: all that a file format has to offer.

use crate::error::ReadProblem;

/// An opened file. An array that is not asked for is never parsed.
pub(crate) trait Source {
    fn names(&self) -> Vec<String>;
    /// Reads no values, so that limits are checked before memory is taken.
    fn describe(&mut self, name: &str) -> Result<Layout, ReadProblem>;
    fn load(&mut self, name: &str) -> Result<Array, ReadProblem>;
}

pub(crate) struct Layout {
    pub(crate) shape: Vec<usize>,
    /// The memory that its values take once loaded.
    pub(crate) bytes: u64,
}

#[derive(Debug)]
pub(crate) struct Array {
    /// As the file spells it.
    pub(crate) name: String,
    pub(crate) shape: Vec<usize>,
    pub(crate) values: Values,
}

/// In row-major order.
#[derive(Debug)]
pub(crate) enum Values {
    /// Flags and pixels, which would take four times the memory as floats.
    Bytes(Vec<u8>),
    Floats(Vec<f32>),
}

impl Array {
    /// Numbers in a row.
    pub(crate) fn width(&self) -> usize {
        self.shape.iter().skip(1).product()
    }

    pub(crate) fn number(&self, index: usize) -> f32 {
        match &self.values {
            Values::Bytes(values) => f32::from(values[index]),
            Values::Floats(values) => values[index],
        }
    }

    pub(crate) fn numbers(&self) -> impl Iterator<Item = f32> {
        (0..self.shape.iter().product()).map(|index| self.number(index))
    }

    pub(crate) fn row(&self, row: usize) -> impl Iterator<Item = f32> {
        let width = self.width();
        (row * width..(row + 1) * width).map(|index| self.number(index))
    }

    /// The row and value of the first number that is `faulty`.
    pub(crate) fn find(&self, faulty: impl Fn(f32) -> bool) -> Option<(usize, f32)> {
        let (index, value) = self.numbers().enumerate().find(|&(_, value)| faulty(value))?;
        Some((index / self.width(), value))
    }
}

/// Whether two shapes agree but for axes of length 1, as `[n]` and `[n, 1]` do.
pub(crate) fn same_shape(a: &[usize], b: &[usize]) -> bool {
    a.iter().filter(|&&length| length != 1).eq(b.iter().filter(|&&length| length != 1))
}

/// Splits `observations/screen` into its group and its part's suffix, `/screen`.
pub(crate) fn split_name(name: &str) -> (&str, &str) {
    name.split_at(name.find('/').unwrap_or(name.len()))
}
