//! One register-tiled matrix product, with a layer's bias, ReLU or ReLU gradient folded in.

// Bounds checks, and zeroing the result first, would cost as much as the arithmetic of a small layer.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use pulp::{Arch, Simd, WithSimd};

use crate::activations::larger;

/// Rows of this many numbers compete for the same few places in the cache, so they are copied closer.
const FAR_APART: usize = 128;

/// The left factor, which is read one number at a time and so may be transposed for free.
#[derive(Clone, Copy)]
pub(crate) struct Left<'a> {
    values: &'a [f32],
    rows: usize,
    depth: usize,
    row_stride: usize,
    depth_stride: usize,
}

/// What happens to each sum before it is stored.
#[derive(Clone, Copy)]
pub(crate) enum Epilogue<'a> {
    Plain,
    Bias(&'a [f32]),
    BiasRelu(&'a [f32]),
    /// The result is zero wherever this matrix, of the result's shape, is not positive.
    ReluMask(&'a [f32]),
}

/// Multiplies `left` by the row-major matrix `right`, which is `width` wide.
pub(crate) fn matmul(
    arch: Arch,
    left: Left,
    right: &[f32],
    width: usize,
    epilogue: Epilogue,
) -> Vec<f32> {
    if left.depth_stride > FAR_APART && width >= FAR_APART {
        return matmul(
            arch,
            Left::new(&transpose(left.values, left.rows), left.depth),
            right,
            width,
            epilogue,
        );
    }
    let size = left.rows * width;
    assert!(right.len() == left.depth * width);
    match epilogue {
        Epilogue::Plain => {}
        Epilogue::Bias(bias) | Epilogue::BiasRelu(bias) => assert!(bias.len() == width),
        Epilogue::ReluMask(mask) => assert!(mask.len() == size),
    }
    let mut out = Vec::with_capacity(size);
    arch.dispatch(Matmul {
        arch,
        left,
        right,
        width,
        epilogue,
        out: &mut out.spare_capacity_mut()[..size],
    });
    // SAFETY: the panels and the ragged edge cover every column, and each writes all of its rows.
    unsafe { out.set_len(size) };
    out
}

/// Transposes a row-major matrix that is `width` wide.
pub(crate) fn transpose(matrix: &[f32], width: usize) -> Vec<f32> {
    /// This many rows are read together, so that each write fills half a cache line.
    const BLOCK_ROWS: usize = 8;
    let height = matrix.len() / width;
    let mut transposed = vec![0.0; matrix.len()];
    let blocks = matrix.chunks_exact(BLOCK_ROWS * width);
    let rest = blocks.remainder();
    let blocked_rows = height / BLOCK_ROWS * BLOCK_ROWS;
    for (index, block) in blocks.enumerate() {
        let rows: [&[f32]; BLOCK_ROWS] = std::array::from_fn(|row| &block[row * width..][..width]);
        for (column, out) in (0..width).zip(transposed.chunks_exact_mut(height)) {
            out[index * BLOCK_ROWS..][..BLOCK_ROWS].copy_from_slice(&rows.map(|row| row[column]));
        }
    }
    for (index, row) in rest.chunks_exact(width).enumerate() {
        transposed
            .chunks_exact_mut(height)
            .zip(row)
            .for_each(|(out, &value)| out[blocked_rows + index] = value);
    }
    transposed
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
}

/// The operands of one product. Only [`matmul`] makes one, having checked the lengths.
struct Matmul<'a> {
    arch: Arch,
    left: Left<'a>,
    right: &'a [f32],
    width: usize,
    epilogue: Epilogue<'a>,
    out: &'a mut [MaybeUninit<f32>],
}

impl WithSimd for Matmul<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let lanes = S::F32_LANES;
        let mut column = 0;
        // Too few rows give too few independent sums to keep the core busy.
        while self.left.rows < 4 && column + 8 * lanes <= self.width {
            for row in 0..self.left.rows {
                self.tile::<S, 1, 8>(simd, (&self.right[column..], self.width), row, column);
            }
            column += 8 * lanes;
        }
        // The sums, four factors and one broadcast take 29 registers.
        while S::REGISTER_COUNT >= 32 && column + 4 * lanes <= self.width {
            self.panel::<S, 6, 4>(simd, column);
            column += 4 * lanes;
        }
        while column + 2 * lanes <= self.width {
            self.panel::<S, 6, 2>(simd, column);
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

impl Matmul<'_> {
    /// Computes the last columns, which are too few to fill a vector.
    #[inline(always)]
    fn ragged_edge<S: Simd>(&mut self, simd: S, first: usize) {
        let left = self.left;
        let width = self.width;
        let lanes = S::F32_LANES;
        let is_thin =
            left.depth_stride == 1 && (width - first) * 4 <= lanes && left.depth >= 4 * lanes;
        let padded = (!is_thin).then(|| {
            let mut right = vec![0.0; left.depth * lanes];
            for (padded, row) in right.chunks_exact_mut(lanes).zip(self.right.chunks_exact(width)) {
                padded.iter_mut().zip(&row[first..]).for_each(|(padded, value)| *padded = *value);
            }
            matmul(self.arch, left, &right, lanes, Epilogue::Plain)
        });
        for column in first..width {
            let factors: Vec<f32> = match padded {
                Some(_) => Vec::new(),
                None => self.right.iter().skip(column).step_by(width).copied().collect(),
            };
            for row in 0..left.rows {
                let index = row * width + column;
                let sum = match &padded {
                    Some(sums) => sums[row * lanes + column - first],
                    None => {
                        dot(simd, &left.values[row * left.row_stride..][..left.depth], &factors)
                    }
                };
                self.out[index].write(match self.epilogue {
                    Epilogue::Plain => sum,
                    Epilogue::Bias(bias) => sum + bias[column],
                    Epilogue::BiasRelu(bias) => larger(0.0, sum + bias[column]),
                    Epilogue::ReluMask(mask) if mask[index] > 0.0 => sum,
                    Epilogue::ReluMask(_) => 0.0,
                });
            }
        }
    }

    /// Computes every row of the `VECTORS` vectors of columns from `column` on.
    #[inline(always)]
    fn panel<S: Simd, const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, column: usize) {
        let rows = self.left.rows;
        let span = VECTORS * S::F32_LANES;
        let mut packed: Vec<[S::f32s; VECTORS]> = Vec::new();
        let strip = if rows >= 4 * ROWS && self.width >= FAR_APART {
            packed.extend(self.right.chunks_exact(self.width).map(|row| {
                let vectors = S::as_simd_f32s(&row[column..][..span]).0;
                std::array::from_fn(|vector| vectors[vector])
            }));
            (bytemuck::cast_slice(packed.as_flattened()), span)
        } else {
            (&self.right[column..], self.width)
        };
        let whole = rows / ROWS * ROWS;
        for row in (0..whole).step_by(ROWS) {
            self.tile::<S, ROWS, VECTORS>(simd, strip, row, column);
        }
        // Four rows take no longer than one, so the last tile may do some of them again.
        for row in (whole..rows).step_by(4).filter(|_| rows >= 4) {
            self.tile::<S, 4, VECTORS>(simd, strip, row.min(rows - 4), column);
        }
        for row in (0..rows).filter(|_| rows < 4) {
            self.tile::<S, 1, VECTORS>(simd, strip, row, column);
        }
    }

    /// Computes `ROWS` rows from `top` and `VECTORS` vectors from column `first`, in registers.
    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        (strip, stride): (&[f32], usize),
        top: usize,
        first: usize,
    ) {
        let left = self.left;
        let width = self.width;
        let span = VECTORS * S::F32_LANES;
        assert!(top + ROWS <= left.rows && first + span <= width);
        assert!(left.depth * stride + span <= strip.len() + stride);
        // SAFETY: by the assertion, these `span` numbers lie inside any row that is `width` wide.
        // Each call names a row that its matrix has, by the lengths that `matmul` checked.
        let load = |matrix: &[f32], row: usize| unsafe {
            matrix.as_ptr().add(row * width + first).cast::<[S::f32s; VECTORS]>().read_unaligned()
        };
        let zero = simd.splat_f32s(0.0);
        let start = match self.epilogue {
            Epilogue::Bias(bias) | Epilogue::BiasRelu(bias) => load(bias, 0),
            Epilogue::Plain | Epilogue::ReluMask(_) => [zero; VECTORS],
        };
        let mut sums = [start; ROWS];
        for depth in 0..left.depth {
            // SAFETY: a strip has `span` numbers for each depth, `stride` apart.
            let factors = unsafe {
                strip.as_ptr().add(depth * stride).cast::<[S::f32s; VECTORS]>().read_unaligned()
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
        match self.epilogue {
            Epilogue::Plain | Epilogue::Bias(_) => {}
            Epilogue::BiasRelu(_) => {
                for sum in sums.as_flattened_mut() {
                    *sum = simd.max_f32s(zero, *sum);
                }
            }
            Epilogue::ReluMask(masks) => {
                for (row, sums) in sums.iter_mut().enumerate() {
                    for (sum, mask) in sums.iter_mut().zip(load(masks, top + row)) {
                        *sum = simd.select_f32s(simd.greater_than_f32s(mask, zero), *sum, zero);
                    }
                }
            }
        }
        for (row, sums) in sums.into_iter().enumerate() {
            // SAFETY: as for `load`, since `out` has a row for each of `left`'s.
            unsafe {
                let start = self.out.as_mut_ptr().add((top + row) * width + first);
                start.cast::<[S::f32s; VECTORS]>().write_unaligned(sums);
            }
        }
    }
}

#[inline(always)]
fn dot<S: Simd>(simd: S, left: &[f32], right: &[f32]) -> f32 {
    let (left, left_rest) = S::as_simd_f32s(left);
    let (right, right_rest) = S::as_simd_f32s(right);
    let mut sums = simd.splat_f32s(0.0);
    for (&left, &right) in left.iter().zip(right) {
        sums = simd.mul_add_e_f32s(left, right, sums);
    }
    left_rest
        .iter()
        .zip(right_rest)
        .fold(simd.reduce_sum_f32s(sums), |sum, (left, right)| sum + left * right)
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::instruction_sets;

    /// Small whole numbers make every sum exact, whatever its order.
    fn integers(random: &mut StdRng, count: usize) -> Vec<f32> {
        (0..count).map(|_| random.random_range(-4..=4) as f32).collect()
    }

    fn naive(left: &[f32], right: &[f32], width: usize, epilogue: Epilogue) -> Vec<f32> {
        let mut out = Vec::new();
        for row in left.chunks_exact(right.len() / width) {
            for column in 0..width {
                let factors = right[column..].iter().step_by(width);
                let sum: f32 = row.iter().zip(factors).map(|(left, right)| left * right).sum();
                out.push(match epilogue {
                    Epilogue::Plain => sum,
                    Epilogue::Bias(bias) => sum + bias[column],
                    Epilogue::BiasRelu(bias) => (sum + bias[column]).max(0.0),
                    Epilogue::ReluMask(mask) if mask[out.len()] > 0.0 => sum,
                    Epilogue::ReluMask(_) => 0.0,
                });
            }
        }
        out
    }

    fn check(random: &mut StdRng, rows: usize, depth: usize, width: usize) {
        let left = integers(random, rows * depth);
        let transposed = transpose(&left, depth);
        let right = integers(random, depth * width);
        let bias = integers(random, width);
        let mask = integers(random, rows * width);
        for epilogue in [
            Epilogue::Plain,
            Epilogue::Bias(&bias),
            Epilogue::BiasRelu(&bias),
            Epilogue::ReluMask(&mask),
        ] {
            let expected = naive(&left, &right, width, epilogue);
            for arch in instruction_sets() {
                for left in [Left::new(&left, depth), Left::new(&transposed, rows).transposed()] {
                    let actual = matmul(arch, left, &right, width, epilogue);
                    assert!(actual == expected, "{rows} x {depth} x {width} on {arch:?}");
                }
            }
        }
    }

    #[test]
    fn products_equal_a_naive_loop() {
        let mut random = StdRng::seed_from_u64(1);
        for rows in [1, 3, 4, 7, 17] {
            for width in [1, 7, 8, 17, 48, 77, 130] {
                check(&mut random, rows, 1, width);
                check(&mut random, rows, 5, width);
            }
        }
        // A thin edge of a deep product takes dot products.
        check(&mut random, 5, 67, 18);
        // Rows that lie far apart are packed, on both sides.
        check(&mut random, 131, 3, 147);
    }

    #[test]
    #[should_panic(expected = "right.len()")]
    fn a_right_factor_of_the_wrong_size_is_refused() {
        matmul(Arch::new(), Left::new(&[0.0; 6], 3), &[0.0; 5], 2, Epilogue::Plain);
    }
}
