//! One register-tiled matrix product, with a layer's bias, ReLU or ReLU gradient folded in.

// Bounds checks in the inner loop would cost as much as its arithmetic.
#![allow(unsafe_code)]

use pulp::{Arch, Simd, WithSimd};

/// The left factor, which is read one number at a time and so may be transposed for free.
#[derive(Clone, Copy)]
pub(super) struct Left<'a> {
    values: &'a [f32],
    rows: usize,
    depth: usize,
    row_stride: usize,
    depth_stride: usize,
}

/// What happens to each sum before it is stored.
#[derive(Clone, Copy)]
pub(super) enum Finish<'a> {
    Plain,
    Bias(&'a [f32]),
    BiasRelu(&'a [f32]),
    /// Zero wherever this matrix, of the result's shape, is not positive.
    Gate(&'a [f32]),
}

/// `left` times the row-major matrix `right`, which is `width` wide.
pub(super) fn product(
    arch: Arch,
    left: Left,
    right: &[f32],
    width: usize,
    finish: Finish,
) -> Vec<f32> {
    let mut out = vec![0.0; left.rows * width];
    arch.dispatch(Product { left, right, width, finish, out: &mut out });
    out
}

/// Of a row-major matrix that is `width` wide.
pub(super) fn transpose(matrix: &[f32], width: usize) -> Vec<f32> {
    /// Rows read together, so that each write fills half a cache line.
    const BAND: usize = 8;
    let (height, mut transposed) = (matrix.len() / width, vec![0.0; matrix.len()]);
    let bands = matrix.chunks_exact(BAND * width);
    let (rest, banded) = (bands.remainder(), height / BAND * BAND);
    for (index, band) in bands.enumerate() {
        let rows: [&[f32]; BAND] = std::array::from_fn(|row| &band[row * width..][..width]);
        for (column, out) in (0..width).zip(transposed.chunks_exact_mut(height)) {
            out[index * BAND..][..BAND].copy_from_slice(&rows.map(|row| row[column]));
        }
    }
    for (index, row) in rest.chunks_exact(width).enumerate() {
        transposed
            .chunks_exact_mut(height)
            .zip(row)
            .for_each(|(out, &value)| out[banded + index] = value);
    }
    transposed
}

impl<'a> Left<'a> {
    /// A row-major matrix that is `width` wide.
    pub(super) fn new(values: &'a [f32], width: usize) -> Self {
        Self {
            values,
            rows: values.len() / width,
            depth: width,
            row_stride: width,
            depth_stride: 1,
        }
    }

    pub(super) fn transposed(self) -> Self {
        let Self { values, rows, depth, row_stride, depth_stride } = self;
        Self {
            values,
            rows: depth,
            depth: rows,
            row_stride: depth_stride,
            depth_stride: row_stride,
        }
    }
}

struct Product<'a> {
    left: Left<'a>,
    right: &'a [f32],
    width: usize,
    finish: Finish<'a>,
    out: &'a mut [f32],
}

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let lanes = S::F32_LANES;
        let mut column = 0;
        // Sixteen sums, four factors and one broadcast need more than 16 registers.
        while S::REGISTER_COUNT >= 32 && column + 4 * lanes <= self.width {
            self.panel::<S, 4, 4>(simd, column);
            column += 4 * lanes;
        }
        while column + 2 * lanes <= self.width {
            self.panel::<S, 4, 2>(simd, column);
            column += 2 * lanes;
        }
        if column + lanes <= self.width {
            self.panel::<S, 8, 1>(simd, column);
            column += lanes;
        }
        if column < self.width {
            self.ragged_edge(simd, column);
        }
    }
}

impl Product<'_> {
    /// The last columns, fewer than a vector, by way of a padded copy.
    #[inline(always)]
    fn ragged_edge<S: Simd>(&mut self, simd: S, first: usize) {
        let (lanes, left, width) = (S::F32_LANES, self.left, self.width);
        let mut right = vec![0.0; left.depth * lanes];
        let mut sums = vec![0.0; left.rows * lanes];
        for column in first..width {
            for (padded, row) in right.chunks_exact_mut(lanes).zip(self.right.chunks_exact(width)) {
                padded[column - first] = row[column];
            }
        }
        Product { left, right: &right, width: lanes, finish: Finish::Plain, out: &mut sums }
            .panel::<S, 8, 1>(simd, 0);
        for column in first..width {
            for row in 0..left.rows {
                let (sum, index) = (sums[row * lanes + column - first], row * width + column);
                self.out[index] = match self.finish {
                    Finish::Plain => sum,
                    Finish::Bias(bias) => sum + bias[column],
                    Finish::BiasRelu(bias) => (sum + bias[column]).max(0.0),
                    Finish::Gate(gate) if gate[index] > 0.0 => sum,
                    Finish::Gate(_) => 0.0,
                };
            }
        }
    }

    #[inline(always)]
    fn panel<S: Simd, const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, column: usize) {
        let whole = self.left.rows / ROWS * ROWS;
        for row in (0..whole).step_by(ROWS) {
            self.tile::<S, ROWS, VECTORS>(simd, row, column);
        }
        for row in whole..self.left.rows {
            self.tile::<S, 1, VECTORS>(simd, row, column);
        }
    }

    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        top: usize,
        first: usize,
    ) {
        let (left, width, span) = (self.left, self.width, VECTORS * S::F32_LANES);
        assert!(
            top + ROWS <= left.rows
                && first + span <= width
                && self.right.len() == left.depth * width
        );
        let zero = simd.splat_f32s(0.0);
        let mut sums = [[zero; VECTORS]; ROWS];
        for depth in 0..left.depth {
            // SAFETY: by the assertion, these `span` numbers lie inside row `depth` of `right`.
            let factors = unsafe {
                let start = self.right.as_ptr().add(depth * width + first);
                start.cast::<[S::f32s; VECTORS]>().read_unaligned()
            };
            for (row, sums) in sums.iter_mut().enumerate() {
                let index = (top + row) * left.row_stride + depth * left.depth_stride;
                // SAFETY: `Left`'s constructors keep every row and depth in range inside `values`.
                let scalar = simd.splat_f32s(unsafe { *left.values.get_unchecked(index) });
                for (sum, factor) in sums.iter_mut().zip(factors) {
                    *sum = simd.mul_add_e_f32s(scalar, factor, *sum);
                }
            }
        }
        for (row, sums) in sums.into_iter().enumerate() {
            for (vector, sum) in sums.into_iter().enumerate() {
                let column = first + vector * S::F32_LANES;
                let index = (top + row) * width + column;
                let value = match self.finish {
                    Finish::Plain => sum,
                    Finish::Bias(bias) => simd.add_f32s(sum, load::<S>(bias, column)),
                    Finish::BiasRelu(bias) => {
                        simd.max_f32s(zero, simd.add_f32s(sum, load::<S>(bias, column)))
                    }
                    Finish::Gate(gate) => simd.select_f32s(
                        simd.greater_than_f32s(load::<S>(gate, index), zero),
                        sum,
                        zero,
                    ),
                };
                self.out[index..][..S::F32_LANES].copy_from_slice(bytemuck::cast_slice(&[value]));
            }
        }
    }
}

#[inline(always)]
fn load<S: Simd>(values: &[f32], start: usize) -> S::f32s {
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&values[start..][..S::F32_LANES]))
}
