//! One register-tiled matrix product, with a layer's bias, ReLU or ReLU gradient folded in.
//!
//! Each sum takes its terms in order of depth, so no blocking or splitting changes a result.

// Bounds checks, and zeroing the result first, would cost as much as the arithmetic of a small layer.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};

use crate::activations::larger;
use crate::factors::{Factor, Left};
use crate::parallel;
use crate::sparse::Sparse;
use crate::transpose::transpose_on;

/// Rows of this many numbers compete for the same few places in the cache, so they are copied closer.
const FAR_APART: usize = 128;
/// So much of the depth is taken at once, which keeps a strip of the right factor in the cache.
const DEPTH_BLOCK: usize = 256;
/// A short left factor uses each strip only briefly, so the wait for memory counts. It takes so few
/// rows of the right factor at once that the processor can fetch ahead along each.
const SHORT_ROWS: usize = 64;
const SHORT_DEPTH_BLOCK: usize = 64;
/// A tall left factor is taken this many rows at a time, which stay in the cache for every strip.
const ROW_BLOCK: usize = 256;
/// A job has at least this many multiply-adds and rows, or handing it over would cost more.
const JOB_WORK: usize = 2_000_000;
const JOB_ROWS: usize = 12;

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
    left: impl Factor,
    right: &[f32],
    width: usize,
    epilogue: Epilogue,
) -> Vec<f32> {
    let size = left.rows() * width;
    let mut out = Vec::with_capacity(size);
    Matmul::run(arch, left, right, width, epilogue, &mut out.spare_capacity_mut()[..size]);
    // SAFETY: `run` writes all of its output.
    unsafe { out.set_len(size) };
    out
}

/// Appends the product to `out`, and shares its rows among up to `cores` jobs.
pub(crate) fn extend_with_product(
    out: &mut Vec<f32>,
    (arch, cores): (Arch, usize),
    left: Left,
    right: &[f32],
    width: usize,
    epilogue: Epilogue,
) {
    if left.depth_stride() > FAR_APART && width >= FAR_APART {
        let closer = transpose_on(cores, left.values(), left.rows());
        let left = Left::new(&closer, left.depth());
        return extend_with_product(out, (arch, cores), left, right, width, epilogue);
    }
    let rows = left.rows();
    let size = rows * width;
    out.reserve(size);
    let spare = &mut out.spare_capacity_mut()[..size];
    let jobs = cores.min(size * left.depth() / JOB_WORK).min(rows / JOB_ROWS);
    let share = rows.div_ceil(jobs.max(1)).next_multiple_of(4).clamp(1, ROW_BLOCK);
    let shares = spare.chunks_mut(share * width).zip((0..).step_by(share));
    let compute = |(out, top): (&mut [MaybeUninit<f32>], usize)| {
        let epilogue = match epilogue {
            Epilogue::ReluMask(mask) => Epilogue::ReluMask(&mask[top * width..][..out.len()]),
            other => other,
        };
        let left = left.narrowed(top..top + out.len() / width);
        let Some(sparse) = Sparse::if_quicker(arch, left, width) else {
            return Matmul::run(arch, left, right, width, epilogue, out);
        };
        out.fill(MaybeUninit::new(0.0));
        // SAFETY: every number has just been written.
        sparse.multiply(arch, right, epilogue, unsafe { out.assume_init_mut() });
    };
    if jobs > 1 {
        parallel::map(shares.collect(), compute);
    } else {
        shares.for_each(compute);
    }
    // SAFETY: the jobs' outputs cover the spare numbers, and each job writes all of its own.
    unsafe { out.set_len(out.len() + size) };
}

/// The operands of one product. Only [`Self::run`] makes one, having checked the lengths.
struct Matmul<'a, F> {
    arch: Arch,
    left: F,
    right: &'a [f32],
    width: usize,
    epilogue: Epilogue<'a>,
    out: &'a mut [MaybeUninit<f32>],
}

/// Some columns of the right factor, for one block of the depth.
#[derive(Clone, Copy)]
struct Strip<'a> {
    /// These begin at the block's first depth and the first of the columns.
    values: &'a [f32],
    stride: usize,
    column: usize,
    depths: &'a Range<usize>,
}

impl<F: Factor> WithSimd for Matmul<'_, F> {
    type Output = ();

    /// The panels and the ragged edge cover every column, and each writes all of its rows.
    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let lanes = S::F32_LANES;
        let depth = self.left.depth();
        let is_short =
            self.left.rows() <= SHORT_ROWS && self.right.len() > DEPTH_BLOCK * DEPTH_BLOCK;
        let blocks = depth.div_ceil(if is_short { SHORT_DEPTH_BLOCK } else { DEPTH_BLOCK }).max(1);
        for block in 0..blocks {
            let depths = &(block * depth / blocks..(block + 1) * depth / blocks);
            let mut column = 0;
            // Too few rows give too few independent sums to keep the core busy.
            while self.left.rows() < 4 && column + 8 * lanes <= self.width {
                for row in 0..self.left.rows() {
                    self.tile::<S, 1, 8>(simd, strip(self.right, self.width, column, depths), row);
                }
                column += 8 * lanes;
            }
            // The sums, four factors and one broadcast take 29 registers.
            while S::REGISTER_COUNT >= 32 && column + 4 * lanes <= self.width {
                self.panel::<S, 6, 4>(simd, column, depths);
                column += 4 * lanes;
            }
            while column + 2 * lanes <= self.width {
                self.panel::<S, 6, 2>(simd, column, depths);
                column += 2 * lanes;
            }
            if column + lanes <= self.width {
                self.panel::<S, 8, 1>(simd, column, depths);
            }
        }
        if !self.width.is_multiple_of(lanes) {
            self.ragged_edge(simd, self.width / lanes * lanes);
        }
    }
}

#[inline(always)]
fn strip<'a>(right: &'a [f32], width: usize, column: usize, depths: &'a Range<usize>) -> Strip<'a> {
    let values = right.get(depths.start * width + column..).unwrap_or_default();
    Strip { values, stride: width, column, depths }
}

impl<'a, F: Factor> Matmul<'a, F> {
    fn run(
        arch: Arch,
        left: F,
        right: &'a [f32],
        width: usize,
        epilogue: Epilogue<'a>,
        out: &'a mut [MaybeUninit<f32>],
    ) {
        assert!(right.len() == left.depth() * width && out.len() == left.rows() * width);
        assert!(left.rows() * left.depth() == 0 || left.last_offset() < left.values().len());
        match epilogue {
            Epilogue::Plain => {}
            Epilogue::Bias(bias) | Epilogue::BiasRelu(bias) => assert!(bias.len() == width),
            Epilogue::ReluMask(mask) => assert!(mask.len() == out.len()),
        }
        arch.dispatch(Self { arch, left, right, width, epilogue, out });
    }

    /// Computes the last columns, which are too few to fill a vector.
    #[inline(always)]
    fn ragged_edge<S: Simd>(&mut self, simd: S, first: usize) {
        let left = self.left;
        let width = self.width;
        let lanes = S::F32_LANES;
        let is_thin = (width - first) * 4 <= lanes
            && left.depth() >= 4 * lanes
            && (left.rows() == 0 || left.contiguous_row(0).is_some());
        let padded = (!is_thin).then(|| {
            let mut right = vec![0.0; left.depth() * lanes];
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
            for row in 0..left.rows() {
                let index = row * width + column;
                let sum = match &padded {
                    Some(sums) => sums[row * lanes + column - first],
                    None => dot(simd, left.contiguous_row(row).unwrap_or_default(), &factors),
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

    /// Adds a block of the depth to every row of the `VECTORS` vectors of columns from `column` on.
    #[inline(always)]
    fn panel<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        column: usize,
        depths: &Range<usize>,
    ) {
        let rows = self.left.rows();
        let span = VECTORS * S::F32_LANES;
        let mut strip = strip(self.right, self.width, column, depths);
        let mut packed: Vec<[S::f32s; VECTORS]> = Vec::new();
        if rows >= 2 * ROWS && self.width >= FAR_APART {
            packed.extend(strip.values.chunks(self.width).take(depths.len()).map(|row| {
                let vectors = S::as_simd_f32s(&row[..span]).0;
                std::array::from_fn(|vector| vectors[vector])
            }));
            strip = Strip {
                values: bytemuck::cast_slice(packed.as_flattened()),
                stride: span,
                ..strip
            };
        }
        // Two rows alone would take as long as four, so they and the tile before make two of four.
        let shortened = if rows % ROWS == 2 && rows > ROWS { ROWS } else { 0 };
        let mut row = 0;
        while row + ROWS + shortened <= rows {
            self.tile::<S, ROWS, VECTORS>(simd, strip, row);
            row += ROWS;
        }
        while row + 4 <= rows {
            self.tile::<S, 4, VECTORS>(simd, strip, row);
            row += 4;
        }
        if row + 2 <= rows {
            self.tile::<S, 2, VECTORS>(simd, strip, row);
            row += 2;
        }
        if row < rows {
            self.tile::<S, 1, VECTORS>(simd, strip, row);
        }
    }

    /// Adds a strip's share to `ROWS` rows from `top` and `VECTORS` vectors of columns, in registers.
    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        strip: Strip,
        top: usize,
    ) {
        let Strip { values: right, stride, column, depths } = strip;
        let left = self.left;
        let width = self.width;
        let span = VECTORS * S::F32_LANES;
        assert!(top + ROWS <= left.rows() && column + span <= width && depths.end <= left.depth());
        assert!(depths.is_empty() || (depths.len() - 1) * stride + span <= right.len());
        // SAFETY: by the assertion, these `span` numbers lie inside any row that is `width` wide.
        // Each call names a row that its matrix has, by the lengths that `run` checked, and reads
        // the output only after the first block of the depth has written it.
        let load = |matrix: *const f32, row: usize| unsafe {
            matrix.add(row * width + column).cast::<[S::f32s; VECTORS]>().read_unaligned()
        };
        let zero = simd.splat_f32s(0.0);
        let mut sums = match self.epilogue {
            _ if depths.start > 0 => {
                std::array::from_fn(|row| load(self.out.as_ptr().cast(), top + row))
            }
            Epilogue::Bias(bias) | Epilogue::BiasRelu(bias) => [load(bias.as_ptr(), 0); ROWS],
            Epilogue::Plain | Epilogue::ReluMask(_) => [[zero; VECTORS]; ROWS],
        };
        let starts: [*const f32; ROWS] = std::array::from_fn(|row| {
            left.values().as_ptr().wrapping_add(left.row_offset(top + row))
        });
        for (step, depth) in depths.clone().enumerate() {
            // SAFETY: by the assertion, a strip has `span` numbers for each depth, `stride` apart.
            let factors = unsafe {
                right.as_ptr().add(step * stride).cast::<[S::f32s; VECTORS]>().read_unaligned()
            };
            let offset = left.depth_offset(depth);
            for (sums, start) in sums.iter_mut().zip(starts) {
                // SAFETY: `run` checked that the highest sum of two offsets lies within the values.
                let scalar = simd.splat_f32s(unsafe { *start.add(offset) });
                for (sum, factor) in sums.iter_mut().zip(factors) {
                    *sum = simd.mul_add_e_f32s(scalar, factor, *sum);
                }
            }
        }
        match self.epilogue {
            _ if depths.end < left.depth() => {}
            Epilogue::Plain | Epilogue::Bias(_) => {}
            Epilogue::BiasRelu(_) => {
                for sum in sums.as_flattened_mut() {
                    *sum = simd.max_f32s(zero, *sum);
                }
            }
            Epilogue::ReluMask(masks) => {
                for (row, sums) in sums.iter_mut().enumerate() {
                    for (sum, mask) in sums.iter_mut().zip(load(masks.as_ptr(), top + row)) {
                        *sum = simd.select_f32s(simd.greater_than_f32s(mask, zero), *sum, zero);
                    }
                }
            }
        }
        for (row, sums) in sums.into_iter().enumerate() {
            // SAFETY: as for `load`, since `out` has a row for each of `left`'s.
            unsafe {
                let start = self.out.as_mut_ptr().add((top + row) * width + column);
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
    use crate::factors::Indirect;
    use crate::instruction_sets;
    use crate::transpose::transpose;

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
                    let mut actual = vec![7.0];
                    extend_with_product(&mut actual, (arch, 1), left, &right, width, epilogue);
                    assert!(actual[1..] == expected, "{rows} x {depth} x {width} on {arch:?}");
                }
                let row_offsets = &Vec::from_iter((0..rows).map(|row| row * depth));
                let depth_offsets = &Vec::from_iter(0..depth);
                let indirect = Indirect { values: &left, row_offsets, depth_offsets };
                assert!(matmul(arch, indirect, &right, width, epilogue) == expected);
            }
        }
    }

    #[test]
    fn products_equal_a_naive_loop() {
        let mut random = StdRng::seed_from_u64(1);
        for rows in [1, 3, 4, 7, 8, 10, 17] {
            for width in [1, 7, 8, 17, 48, 77, 130] {
                check(&mut random, rows, 1, width);
                check(&mut random, rows, 5, width);
            }
        }
        // A thin edge of a deep product takes dot products.
        check(&mut random, 5, 67, 18);
        // Rows that lie far apart are packed, on both sides.
        check(&mut random, 131, 3, 147);
        // A deep product is summed in blocks.
        check(&mut random, 3, 600, 137);
        check(&mut random, 14, 513, 131);
    }

    #[test]
    #[should_panic(expected = "last_offset")]
    fn offsets_beyond_the_values_are_refused() {
        let left = Indirect { values: &[0.0; 4], row_offsets: &[2, 0], depth_offsets: &[2] };
        matmul(Arch::new(), left, &[0.0; 8], 8, Epilogue::Plain);
    }

    #[test]
    #[should_panic(expected = "right.len()")]
    fn a_right_factor_of_the_wrong_size_is_refused() {
        matmul(Arch::new(), Left::new(&[0.0; 6], 3), &[0.0; 5], 2, Epilogue::Plain);
    }
}
