//! A growable table of equally wide rows of one number type.

use std::fmt;
use std::hint::black_box;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::packed;

/// One field of a history, as rows of `width` numbers. The default column has width 0: it is
/// absent, holds no memory, and ignores every change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    width: usize,
    values: Values,
}

/// The number type of a column's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DType {
    F32,
    U8,
    I32,
}

/// A number type that a column can hold.
pub trait Element: Copy {
    #[doc(hidden)]
    fn wrap(width: usize, values: Vec<Self>) -> Column;
    #[doc(hidden)]
    fn view(column: &Column) -> Option<&Vec<Self>>;
    #[doc(hidden)]
    fn view_mut(column: &mut Column) -> Option<&mut Vec<Self>>;
}

/// A range of a column's rows, with the zero padding to put before and after it.
pub(crate) struct Piece<'a> {
    pub(crate) source: &'a Column,
    pub(crate) zeros_before: usize,
    pub(crate) rows: Range<usize>,
    pub(crate) zeros_after: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Values {
    F32(#[serde(with = "packed")] Vec<f32>),
    U8(#[serde(with = "packed")] Vec<u8>),
    I32(#[serde(with = "packed")] Vec<i32>),
}

macro_rules! with_values {
    ($values:expr, $name:ident => $body:expr) => {
        match $values {
            Values::F32($name) => $body,
            Values::U8($name) => $body,
            Values::I32($name) => $body,
        }
    };
}

const WRONG_TYPE: &str = "a column's type is checked against the spaces before it is used";

impl Column {
    pub fn new<T: Element>(width: usize, values: Vec<T>) -> Self {
        T::wrap(width, values)
    }

    pub fn empty(dtype: DType, width: usize) -> Self {
        match dtype {
            DType::F32 => Self::new::<f32>(width, Vec::new()),
            DType::U8 => Self::new::<u8>(width, Vec::new()),
            DType::I32 => Self::new::<i32>(width, Vec::new()),
        }
    }

    pub fn dtype(&self) -> DType {
        match self.values {
            Values::F32(_) => DType::F32,
            Values::U8(_) => DType::U8,
            Values::I32(_) => DType::I32,
        }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn is_absent(&self) -> bool {
        self.width == 0
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.len().checked_div(self.width).unwrap_or(0)
    }

    /// Returns all rows, one after another. It panics if the column holds another type.
    pub fn values<T: Element>(&self) -> &[T] {
        T::view(self).expect(WRONG_TYPE)
    }

    pub fn values_mut<T: Element>(&mut self) -> &mut [T] {
        T::view_mut(self).expect(WRONG_TYPE)
    }

    pub fn into_values<T: Element>(mut self) -> Vec<T> {
        std::mem::take(T::view_mut(&mut self).expect(WRONG_TYPE))
    }

    #[inline]
    pub fn row<T: Element>(&self, row: usize) -> &[T] {
        &self.values()[row * self.width..][..self.width]
    }

    #[inline]
    pub fn row_mut<T: Element>(&mut self, row: usize) -> &mut [T] {
        let width = self.width;
        &mut self.values_mut()[row * width..][..width]
    }

    /// Appends whole rows.
    #[inline]
    pub fn push<T: Element>(&mut self, rows: &[T]) {
        if !self.is_absent() {
            T::view_mut(self).expect(WRONG_TYPE).extend_from_slice(rows);
        }
    }

    /// Appends `rows` of a column of the same type and width.
    #[inline]
    pub fn extend_from(&mut self, source: &Self, rows: Range<usize>) {
        if !self.is_absent() {
            let span = rows.start * self.width..rows.end * self.width;
            with_values!(&mut self.values, values => values.extend_from_slice(&source.values()[span]));
        }
    }

    /// Copies the given rows, in the order given.
    pub fn select(&self, rows: &[usize]) -> Self {
        let mut selected = self.empty_like();
        selected.reserve(rows.len());
        rows.iter().for_each(|&row| selected.extend_from(self, row..row + 1));
        selected
    }

    /// Makes a column of the same type and width, with `rows` rows of zeros.
    pub fn zeros_like(&self, rows: usize) -> Self {
        let mut zeros = self.empty_like();
        zeros.push_zeros(rows);
        zeros
    }

    pub(crate) fn push_zeros(&mut self, rows: usize) {
        with_values!(&mut self.values, values => push_zeros(values, rows * self.width));
    }

    /// Overwrites `rows` with those of a column of the same type and width, in turn.
    pub fn place(&mut self, rows: &[usize], source: &Self) {
        let width = self.width;
        with_values!(&mut self.values, values => for (from, to) in rows.iter().enumerate() {
            values[to * width..][..width].copy_from_slice(source.row(from));
        });
    }

    pub(crate) fn empty_like(&self) -> Self {
        Self::empty(self.dtype(), self.width)
    }

    pub(crate) fn layout(&self) -> (DType, usize) {
        (self.dtype(), self.width)
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        with_values!(&self.values, values => values.len())
    }

    pub(crate) fn bytes(&self) -> usize {
        self.as_bytes().len()
    }

    /// The values as they lie in memory.
    pub fn as_bytes(&self) -> &[u8] {
        with_values!(&self.values, values => bytemuck::cast_slice(values))
    }

    pub(crate) fn reserve(&mut self, rows: usize) {
        with_values!(&mut self.values, values => values.reserve(rows * self.width));
    }

    pub(crate) fn row_bytes(&self) -> usize {
        self.width.saturating_mul(match self.dtype() {
            DType::F32 | DType::I32 => 4,
            DType::U8 => 1,
        })
    }

    /// Appends pieces of columns of the same type and width.
    pub(crate) fn extend_padded<'a>(&mut self, pieces: impl IntoIterator<Item = Piece<'a>>) {
        let width = self.width;
        with_values!(&mut self.values, values => for piece in pieces {
            push_zeros(values, piece.zeros_before * width);
            let span = piece.rows.start * width..piece.rows.end * width;
            values.extend_from_slice(&piece.source.values()[span]);
            push_zeros(values, piece.zeros_after * width);
        });
    }

    pub(crate) fn drop_first(&mut self, rows: usize) {
        with_values!(&mut self.values, values => drop(values.drain(..rows * self.width)));
    }
}

impl Piece<'_> {
    /// Reads both ends of the piece. A loop of prefetches overlaps the cache misses that copies
    /// would take in turn.
    #[inline]
    pub(crate) fn prefetch(self) {
        let first = self.rows.start * self.source.width;
        let end = self.rows.end * self.source.width;
        with_values!(&self.source.values, values => {
            black_box((values.get(first).copied(), values.get(end.wrapping_sub(1)).copied()));
        });
    }
}

fn push_zeros<T: Element + Default>(values: &mut Vec<T>, count: usize) {
    if count > 0 {
        values.resize(values.len() + count, T::default());
    }
}

impl Default for Column {
    fn default() -> Self {
        Self::empty(DType::F32, 0)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::F32 => "f32",
            Self::U8 => "u8",
            Self::I32 => "i32",
        })
    }
}

macro_rules! element {
    ($type:ty, $variant:ident) => {
        impl Element for $type {
            fn wrap(width: usize, values: Vec<Self>) -> Column {
                let values = Values::$variant(values);
                Column { width, values }
            }

            #[inline]
            fn view(column: &Column) -> Option<&Vec<Self>> {
                match &column.values {
                    Values::$variant(values) => Some(values),
                    _ => None,
                }
            }

            #[inline]
            fn view_mut(column: &mut Column) -> Option<&mut Vec<Self>> {
                match &mut column.values {
                    Values::$variant(values) => Some(values),
                    _ => None,
                }
            }
        }
    };
}

element!(f32, F32);
element!(u8, U8);
element!(i32, I32);
