//! The left factors of a product, which it reads one number at a time.

use std::ops::Range;

/// A matrix whose number at a row and a depth lies at the sum of their two offsets.
pub(crate) trait Factor: Copy + Send + Sync {
    fn values(&self) -> &[f32];
    fn rows(&self) -> usize;
    fn depth(&self) -> usize;
    fn row_offset(&self, row: usize) -> usize;
    fn depth_offset(&self, depth: usize) -> usize;
    /// Returns the highest sum of two offsets, or 0 if there is none.
    fn last_offset(&self) -> usize;

    /// Returns a row whose numbers lie side by side.
    fn contiguous_row(&self, _row: usize) -> Option<&[f32]> {
        None
    }
}

/// A matrix with even strides, which may be transposed for free.
#[derive(Clone, Copy)]
pub(crate) struct Left<'a> {
    values: &'a [f32],
    rows: usize,
    depth: usize,
    row_stride: usize,
    depth_stride: usize,
}

/// A matrix with a list of offsets for each axis, such as the patches of an image, which are then
/// never copied (Dukhan, 2019).
#[derive(Clone, Copy)]
pub(crate) struct Indirect<'a> {
    pub(crate) values: &'a [f32],
    pub(crate) row_offsets: &'a [usize],
    pub(crate) depth_offsets: &'a [usize],
}

impl<'a> Left<'a> {
    /// Views a row-major matrix that is `width` wide.
    pub(crate) fn new(values: &'a [f32], width: usize) -> Self {
        Self {
            values,
            rows: values.len() / width,
            depth: width,
            row_stride: width,
            depth_stride: 1,
        }
    }

    pub(crate) fn transposed(self) -> Self {
        let Self { values, rows, depth, row_stride, depth_stride } = self;
        Self {
            values,
            rows: depth,
            depth: rows,
            row_stride: depth_stride,
            depth_stride: row_stride,
        }
    }

    pub(crate) fn depth_stride(&self) -> usize {
        self.depth_stride
    }

    pub(crate) fn narrowed(self, rows: Range<usize>) -> Self {
        Self { values: &self.values[rows.start * self.row_stride..], rows: rows.len(), ..self }
    }
}

impl Factor for Left<'_> {
    #[inline(always)]
    fn values(&self) -> &[f32] {
        self.values
    }

    #[inline(always)]
    fn rows(&self) -> usize {
        self.rows
    }

    #[inline(always)]
    fn depth(&self) -> usize {
        self.depth
    }

    #[inline(always)]
    fn row_offset(&self, row: usize) -> usize {
        row * self.row_stride
    }

    #[inline(always)]
    fn depth_offset(&self, depth: usize) -> usize {
        depth * self.depth_stride
    }

    fn last_offset(&self) -> usize {
        self.row_offset(self.rows.saturating_sub(1))
            + self.depth_offset(self.depth.saturating_sub(1))
    }

    #[inline(always)]
    fn contiguous_row(&self, row: usize) -> Option<&[f32]> {
        (self.depth_stride == 1).then(|| &self.values[row * self.row_stride..][..self.depth])
    }
}

impl Indirect<'_> {
    pub(crate) fn transposed(self) -> Self {
        Self { row_offsets: self.depth_offsets, depth_offsets: self.row_offsets, ..self }
    }
}

impl Factor for Indirect<'_> {
    #[inline(always)]
    fn values(&self) -> &[f32] {
        self.values
    }

    #[inline(always)]
    fn rows(&self) -> usize {
        self.row_offsets.len()
    }

    #[inline(always)]
    fn depth(&self) -> usize {
        self.depth_offsets.len()
    }

    #[inline(always)]
    fn row_offset(&self, row: usize) -> usize {
        self.row_offsets[row]
    }

    #[inline(always)]
    fn depth_offset(&self, depth: usize) -> usize {
        self.depth_offsets[depth]
    }

    fn last_offset(&self) -> usize {
        let highest = |offsets: &[usize]| offsets.iter().copied().max().unwrap_or(0);
        highest(self.row_offsets).saturating_add(highest(self.depth_offsets))
    }
}
