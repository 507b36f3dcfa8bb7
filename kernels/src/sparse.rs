//! The matrix product of a left factor that is mostly zeros, as a ReLU's output and its gradient are.
//!
//! It leaves out the zeros' terms and takes the others in order of depth, so its result is that of
//! the dense product.

use pulp::{Arch, Simd, WithSimd};

use crate::factors::{Factor, Left};
use crate::matmul::Epilogue;

/// One word marks the nonzero numbers of a row in a block of the depth.
const DEPTH_BLOCK: usize = u64::BITS as usize;
/// A row takes this many vectors of columns at once, which are enough sums to keep the core busy.
const VECTORS: usize = 8;
/// Each term costs a load here, and each block a mispredicted branch, so the dense product wins
/// above this share of nonzero numbers.
const MOST_DENSITY: f64 = 0.6;
/// Fewer rows or less depth than this do not repay copying the right factor.
const LEAST_SIDE: usize = 16;

/// A left factor with contiguous rows, and the places of its nonzero numbers.
pub(crate) struct Sparse<'a> {
    left: Left<'a>,
    /// There is a word for each row of the first block of the depth, and then of each later block.
    nonzero: Vec<u64>,
}

impl<'a> Sparse<'a> {
    /// Returns `None` unless this product is the quicker for a right factor that is `width` wide.
    pub(crate) fn if_quicker(arch: Arch, left: Left<'a>, width: usize) -> Option<Self> {
        let [rows, depth] = [left.rows(), left.depth()];
        if rows.min(depth) < LEAST_SIDE || left.depth_stride() != 1 {
            return None;
        }
        let nonzero = arch.dispatch(Marking { left, width })?;
        Some(Self { left, nonzero })
    }

    /// Writes the product to `out`, which must hold zeros.
    pub(crate) fn multiply(&self, arch: Arch, right: &[f32], epilogue: Epilogue, out: &mut [f32]) {
        arch.dispatch(Product { sparse: self, right, epilogue, out });
    }
}

struct Marking<'a> {
    left: Left<'a>,
    width: usize,
}

impl WithSimd for Marking<'_> {
    type Output = Option<Vec<u64>>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Self::Output {
        let [rows, depth] = [self.left.rows(), self.left.depth()];
        if !self.width.is_multiple_of(VECTORS * S::F32_LANES) {
            return None;
        }
        let mut words = vec![0; rows * depth.div_ceil(DEPTH_BLOCK)];
        let mut count = 0;
        for row in 0..rows {
            let blocks = self.left.contiguous_row(row)?.chunks(DEPTH_BLOCK);
            for (index, block) in blocks.enumerate() {
                let word = match block.as_chunks::<32>() {
                    ([low, high], _) => u64::from(marks(low)) | u64::from(marks(high)) << 32,
                    _ => block
                        .iter()
                        .rev()
                        .fold(0, |word, &value| word << 1 | u64::from(value != 0.0)),
                };
                words[index * rows + row] = word;
                count += word.count_ones() as usize;
            }
            // The first rows stand for all, so a dense factor is turned down early.
            if row + 1 == LEAST_SIDE / 2 && count as f64 > MOST_DENSITY * ((row + 1) * depth) as f64
            {
                return None;
            }
        }
        Some(words)
    }
}

/// The bits are as wide as the numbers, so that the compiler can vectorise this.
#[inline(always)]
fn marks(values: &[f32; 32]) -> u32 {
    let mut word = 0;
    for (bit, &value) in values.iter().enumerate() {
        word |= u32::from(value != 0.0) << bit;
    }
    word
}

struct Product<'a> {
    sparse: &'a Sparse<'a>,
    right: &'a [f32],
    epilogue: Epilogue<'a>,
    out: &'a mut [f32],
}

/// The right factor's numbers for one block of the depth and one strip of the columns. Aligned, no
/// load spans two cache lines.
#[repr(align(64))]
struct Strip<V>([[V; VECTORS]; DEPTH_BLOCK]);

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { sparse: Sparse { left, nonzero }, right, epilogue, out } = self;
        let width = right.len() / left.depth();
        let span = VECTORS * S::F32_LANES;
        let zero = simd.splat_f32s(0.0);
        let vectors = |numbers: &[f32]| -> [S::f32s; VECTORS] {
            bytemuck::pod_read_unaligned(bytemuck::cast_slice(&numbers[..span]))
        };
        let mut strip = Strip([[zero; VECTORS]; DEPTH_BLOCK]);
        let blocks = right.chunks(DEPTH_BLOCK * width).zip(nonzero.chunks_exact(left.rows()));
        for (index, (block, words)) in blocks.enumerate() {
            let first_depth = index * DEPTH_BLOCK;
            let is_last = first_depth + DEPTH_BLOCK >= left.depth();
            for column in (0..width).step_by(span) {
                for (packed, row) in strip.0.iter_mut().zip(block.chunks_exact(width)) {
                    *packed = vectors(&row[column..]);
                }
                for (row, (out, &word)) in out.chunks_exact_mut(width).zip(words).enumerate() {
                    let out = &mut out[column..][..span];
                    let mut sums = match epilogue {
                        Epilogue::Bias(bias) | Epilogue::BiasRelu(bias) if index == 0 => {
                            vectors(&bias[column..])
                        }
                        _ => vectors(out),
                    };
                    let scalars = &left.values()[left.row_offset(row) + first_depth..];
                    let mut unread = word;
                    while unread != 0 {
                        let depth = unread.trailing_zeros() as usize;
                        unread &= unread - 1;
                        let scalar = simd.splat_f32s(scalars[depth]);
                        for (sum, &factor) in sums.iter_mut().zip(&strip.0[depth]) {
                            *sum = simd.mul_add_e_f32s(scalar, factor, *sum);
                        }
                    }
                    match epilogue {
                        Epilogue::BiasRelu(_) if is_last => {
                            for sum in &mut sums {
                                *sum = simd.max_f32s(zero, *sum);
                            }
                        }
                        Epilogue::ReluMask(masks) if is_last => {
                            let masks = vectors(&masks[row * width + column..]);
                            for (sum, mask) in sums.iter_mut().zip(masks) {
                                let is_active = simd.greater_than_f32s(mask, zero);
                                *sum = simd.select_f32s(is_active, *sum, zero);
                            }
                        }
                        _ => {}
                    }
                    out.copy_from_slice(bytemuck::cast_slice(&sums));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::instruction_sets;
    use crate::matmul::matmul;

    #[test]
    fn it_equals_the_dense_product_exactly_and_turns_a_dense_factor_down() {
        let random = &mut StdRng::seed_from_u64(1);
        for [rows, depth, width] in [[16, 16, 128], [17, 64, 256], [33, 300, 128]] {
            let mut draw =
                |count| Vec::from_iter((0..count).map(|_| random.random_range(-1f32..1.0)));
            let [dense, right, bias, mask] =
                [rows * depth, depth * width, width, rows * width].map(&mut draw);
            let left = Vec::from_iter(dense.iter().map(|&value| (value - 0.3).max(0.0)));
            let left = Left::new(&left, depth);
            let epilogues = [
                Epilogue::Plain,
                Epilogue::Bias(&bias),
                Epilogue::BiasRelu(&bias),
                Epilogue::ReluMask(&mask),
            ];
            for arch in instruction_sets() {
                assert!(Sparse::if_quicker(arch, Left::new(&dense, depth), width).is_none());
                for epilogue in epilogues {
                    let mut found = vec![0.0; rows * width];
                    let sparse = Sparse::if_quicker(arch, left, width).unwrap();
                    sparse.multiply(arch, &right, epilogue, &mut found);
                    assert!(found == matmul(arch, left, &right, width, epilogue), "{arch:?}");
                }
            }
        }
    }
}
