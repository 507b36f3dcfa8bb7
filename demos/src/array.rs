//! Named arrays of numbers: all that a file format has to offer.

use crate::error::ReadProblem;

/// An opened file, or one episode of it. An array that is not asked for is never decoded.
pub(crate) trait Source {
    fn names(&self) -> Vec<String>;
    /// Describes an array without decoding its values, so that limits are checked before memory is
    /// taken.
    fn describe(&mut self, name: &str) -> Result<Layout, ReadProblem>;
    /// Loads as many values as `describe` promised. It is called once for an array.
    fn load(&mut self, name: &str) -> Result<Values, ReadProblem>;
}

/// An array's shape and element size, which are known before it is loaded.
#[derive(Clone)]
pub(crate) struct Layout {
    pub(crate) shape: Vec<usize>,
    /// The memory that one value takes once loaded.
    pub(crate) value_bytes: usize,
}

impl Layout {
    pub(crate) fn len(&self) -> usize {
        self.shape.iter().fold(1, |len, &axis| len.saturating_mul(axis))
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.len().saturating_mul(self.value_bytes) as u64
    }
}

/// A loaded array, with a row for each step.
#[derive(Debug)]
pub(crate) struct Array {
    /// The array's name, as the file spells it.
    pub(crate) name: String,
    shape: Vec<usize>,
    /// The number of values in a row.
    pub(crate) width: usize,
    values: Values,
}

impl Array {
    /// Loads an array whose layout is within the limits.
    pub(crate) fn load(
        source: &mut dyn Source,
        name: &str,
        layout: Layout,
    ) -> Result<Self, ReadProblem> {
        let values = source.load(name)?;
        if values.len() != layout.len() {
            return Err(ReadProblem::damaged(name, "its values do not fill its shape"));
        }
        let width = layout.shape.iter().skip(1).product();
        Ok(Self { name: name.to_owned(), shape: layout.shape, width, values })
    }

    pub(crate) fn rows(&self) -> usize {
        self.shape[0]
    }

    pub(crate) fn row_shape(&self) -> &[usize] {
        &self.shape[1..]
    }

    pub(crate) fn number(&self, index: usize) -> f32 {
        match &self.values {
            Values::Bytes(values) => f32::from(values[index]),
            Values::Floats(values) => values[index],
        }
    }

    pub(crate) fn numbers(&self) -> impl Iterator<Item = f32> {
        (0..self.values.len()).map(|index| self.number(index))
    }

    pub(crate) fn row(&self, row: usize) -> impl Iterator<Item = f32> {
        (row * self.width..(row + 1) * self.width).map(|index| self.number(index))
    }

    /// Finds the row and value of the first number that is `faulty`.
    pub(crate) fn find(&self, faulty: impl Fn(f32) -> bool) -> Option<(usize, f32)> {
        let (index, value) = self.numbers().enumerate().find(|&(_, value)| faulty(value))?;
        Some((index / self.width, value))
    }
}

/// An array's values, in row-major order.
#[derive(Debug)]
pub(crate) enum Values {
    /// Flags and pixels, which would take four times the memory as floats.
    Bytes(Vec<u8>),
    Floats(Vec<f32>),
}

impl Default for Values {
    fn default() -> Self {
        Self::Bytes(Vec::new())
    }
}

impl Values {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Bytes(values) => values.len(),
            Self::Floats(values) => values.len(),
        }
    }

    pub(crate) fn value_bytes(&self) -> usize {
        match self {
            Self::Bytes(_) => size_of::<u8>(),
            Self::Floats(_) => size_of::<f32>(),
        }
    }

    /// Bytes become floats at the first value that is not a byte.
    pub(crate) fn push(&mut self, value: f32) {
        match self {
            Self::Floats(values) => values.push(value),
            Self::Bytes(values) if f32::from(value as u8) == value => values.push(value as u8),
            Self::Bytes(values) => {
                let widened = values.iter().map(|&byte| f32::from(byte));
                *self = Self::Floats(widened.chain([value]).collect());
            }
        }
    }
}

/// Allocates an empty vector with room for `len` values of the array `name`.
pub(crate) fn allocate<T>(name: &str, len: usize) -> Result<Vec<T>, ReadProblem> {
    let mut values = Vec::new();
    let reserved = values.try_reserve_exact(len);
    reserved.map_err(|_| ReadProblem::OutOfMemory { name: name.to_owned() })?;
    Ok(values)
}

/// Whether two shapes agree but for axes of length 1, as `[n]` and `[n, 1]` do.
pub(crate) fn same_shape(a: &[usize], b: &[usize]) -> bool {
    a.iter().filter(|&&length| length != 1).eq(b.iter().filter(|&&length| length != 1))
}
