//! Named arrays of numbers: all that a file format has to offer.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::error::ReadProblem;

/// An opened file, or one episode of it. An array that is not asked for is never decoded.
pub(crate) trait Source {
    fn names(&self) -> Vec<String>;

    /// Describes an array without decoding its values, so that limits are checked before memory is
    /// taken.
    fn describe(&mut self, name: &str) -> Result<Layout, ReadProblem>;

    /// Hands over an array's values in pieces of any length, so that it is never held twice.
    fn stream(&mut self, name: &str, sink: &mut Sink) -> Result<(), ReadProblem>;

    /// Whether a column may be one number of a vector, as `obs_2` is in CSV.
    fn is_element(&self, _name: &str) -> bool {
        false
    }

    /// Numbers the distinct labels of a column, if it holds text.
    fn labels(&mut self, _name: &str) -> Result<Option<Values>, ReadProblem> {
        Ok(None)
    }
}

/// The receiver of an array's pieces.
pub(crate) type Sink<'a> = dyn FnMut(Values) -> Result<(), ReadProblem> + 'a;

/// A source that is free to choose hands over this many values at a time.
pub(crate) const PIECE_VALUES: usize = 1 << 16;

/// An array's shape and element size, which are known before it is loaded.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(crate) shape: Vec<usize>,
    /// The memory that one value takes once loaded.
    pub(crate) value_bytes: usize,
    /// Whether the values are decoded from JPEG.
    pub(crate) lossy: bool,
}

impl Layout {
    pub(crate) fn new(shape: Vec<usize>, value_bytes: usize) -> Self {
        Self { shape, value_bytes, lossy: false }
    }

    pub(crate) fn len(&self) -> usize {
        product(&self.shape)
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.len().saturating_mul(self.value_bytes) as u64
    }

    /// A lone number counts as one row.
    pub(crate) fn rows(&self) -> usize {
        self.shape.first().copied().unwrap_or(1)
    }

    pub(crate) fn row_shape(&self) -> &[usize] {
        self.shape.get(1..).unwrap_or_default()
    }

    pub(crate) fn width(&self) -> usize {
        product(self.row_shape())
    }

    /// Makes empty values of this layout's type, with room for `len` of them.
    pub(crate) fn allocate(&self, name: &str, len: usize) -> Result<Values, ReadProblem> {
        if self.value_bytes == size_of::<u8>() {
            allocate(name, len).map(Values::Bytes)
        } else {
            allocate(name, len).map(Values::Floats)
        }
    }
}

fn product(shape: &[usize]) -> usize {
    shape.iter().fold(1, |len, &axis| len.saturating_mul(axis))
}

/// Streams an array, and checks that its values fill `layout` exactly.
pub(crate) fn stream_exactly(
    source: &mut dyn Source,
    name: &str,
    layout: &Layout,
    sink: &mut Sink,
) -> Result<(), ReadProblem> {
    let unfilled = || ReadProblem::damaged(name, "its values do not fill its shape");
    let mut left = layout.len();
    source.stream(name, &mut |piece| {
        left = left.checked_sub(piece.len()).ok_or_else(unfilled)?;
        sink(piece)
    })?;
    if left == 0 { Ok(()) } else { Err(unfilled()) }
}

/// An array that is loaded whole.
#[derive(Debug)]
pub(crate) struct Array {
    /// The array's name, as the file spells it.
    pub(crate) name: String,
    pub(crate) rows: usize,
    /// The number of values in a row.
    pub(crate) width: usize,
    pub(crate) values: Values,
}

impl Array {
    /// Loads an array whose layout is within the limits.
    pub(crate) fn load(
        source: &mut dyn Source,
        name: &str,
        layout: &Layout,
    ) -> Result<Self, ReadProblem> {
        let mut values = layout.allocate(name, layout.len())?;
        stream_exactly(source, name, layout, &mut |piece| {
            values.extend_from(&piece, 0..piece.len());
            Ok(())
        })?;
        Ok(Self { name: name.to_owned(), rows: layout.rows(), width: layout.width(), values })
    }

    /// Makes an array with one number in each row.
    pub(crate) fn list(name: &str, values: Values) -> Self {
        Self { name: name.to_owned(), rows: values.len(), width: 1, values }
    }

    pub(crate) fn number(&self, index: usize) -> f32 {
        self.values.number(index)
    }

    pub(crate) fn copy_rows(&self, rows: Range<usize>) -> Values {
        self.values.copy(rows.start * self.width..rows.end * self.width)
    }

    /// Finds the row and value of the first number that is `faulty`.
    pub(crate) fn find(&self, faulty: impl Fn(f32) -> bool) -> Option<(usize, f32)> {
        let index = self.values.numbers().position(faulty)?;
        Some((index / self.width, self.number(index)))
    }
}

/// An array's values, in row-major order.
#[derive(Clone, Debug)]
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

    pub(crate) fn bytes(&self) -> usize {
        self.len() * self.value_bytes()
    }

    /// Numbers labels from 0, in the order in which they first appear.
    pub(crate) fn numbering(labels: Vec<String>) -> Self {
        let mut known = HashMap::new();
        let number = |label| {
            let fresh = known.len() as f32;
            *known.entry(label).or_insert(fresh)
        };
        Self::Floats(labels.into_iter().map(number).collect())
    }

    pub(crate) fn number(&self, index: usize) -> f32 {
        match self {
            Self::Bytes(values) => f32::from(values[index]),
            Self::Floats(values) => values[index],
        }
    }

    pub(crate) fn numbers(&self) -> impl Iterator<Item = f32> {
        (0..self.len()).map(|index| self.number(index))
    }

    /// Finds the first index in `range` whose value is NaN or infinite.
    pub(crate) fn not_finite(&self, mut range: Range<usize>) -> Option<usize> {
        match self {
            Self::Bytes(_) => None,
            Self::Floats(values) => range.find(|&index| !values[index].is_finite()),
        }
    }

    pub(crate) fn copy(&self, range: Range<usize>) -> Self {
        match self {
            Self::Bytes(values) => Self::Bytes(values[range].to_vec()),
            Self::Floats(values) => Self::Floats(values[range].to_vec()),
        }
    }

    pub(crate) fn equals(&self, range: Range<usize>, other: &Self, others: Range<usize>) -> bool {
        match (self, other) {
            (Self::Bytes(ours), Self::Bytes(theirs)) => ours[range] == theirs[others],
            _ => range.zip(others).all(|(ours, theirs)| self.number(ours) == other.number(theirs)),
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

    pub(crate) fn extend_from(&mut self, source: &Self, range: Range<usize>) {
        match (&mut *self, source) {
            (Self::Bytes(values), Self::Bytes(more)) => values.extend_from_slice(&more[range]),
            (Self::Floats(values), Self::Floats(more)) => values.extend_from_slice(&more[range]),
            _ => range.for_each(|index| self.push(source.number(index))),
        }
    }

    pub(crate) fn clear(&mut self) {
        match self {
            Self::Bytes(values) => values.clear(),
            Self::Floats(values) => values.clear(),
        }
    }

    pub(crate) fn into_floats(self) -> Vec<f32> {
        match self {
            Self::Bytes(values) => values.into_iter().map(f32::from).collect(),
            Self::Floats(values) => values,
        }
    }

    /// Converts values that are known to be whole numbers from 0 to 255.
    pub(crate) fn into_bytes(self) -> Vec<u8> {
        match self {
            Self::Bytes(values) => values,
            Self::Floats(values) => values.into_iter().map(|value| value as u8).collect(),
        }
    }

    pub(crate) fn stream(&self, sink: &mut Sink) -> Result<(), ReadProblem> {
        let mut starts = (0..self.len()).step_by(PIECE_VALUES);
        starts.try_for_each(|start| sink(self.copy(start..self.len().min(start + PIECE_VALUES))))
    }
}

/// Arrays that a reader has already decoded.
#[derive(Default)]
pub(crate) struct Decoded(BTreeMap<String, (Vec<usize>, Values)>);

impl Decoded {
    pub(crate) fn insert(&mut self, name: &str, shape: Vec<usize>, values: Values) {
        self.0.insert(name.to_owned(), (shape, values));
    }
}

impl Source for Decoded {
    fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    fn describe(&mut self, name: &str) -> Result<Layout, ReadProblem> {
        let (shape, values) = &self.0[name];
        Ok(Layout::new(shape.clone(), values.value_bytes()))
    }

    fn stream(&mut self, name: &str, sink: &mut Sink) -> Result<(), ReadProblem> {
        self.0[name].1.stream(sink)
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
