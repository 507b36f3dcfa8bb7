//! Self-attention within each group of consecutive rows, with no padding to compute on.

use std::ops::Range;
use std::sync::Arc;

use pulp::Arch;

use super::curves::exp;
use super::fused::Kernel;
use super::product::{Finish, Left, product, transpose};

/// Queries are padded to a multiple of this, the widest vector.
const LANES: usize = 16;

/// From queries, and keys beside values, to each row's mixture of its group's values.
///
/// A head's weights have a row for each key, so that the softmax runs down columns, in whole vectors.
#[derive(Clone, Debug)]
pub(crate) struct Attention {
    pub(crate) arch: Arch,
    pub(crate) width: usize,
    pub(crate) heads: usize,
    /// Where each group starts, and then where the last ends. Later rows give zeros.
    pub(crate) bounds: Arc<[usize]>,
}

/// One head of one group.
struct Block {
    rows: Range<usize>,
    columns: Range<usize>,
    /// The number of rows, rounded up.
    padded: usize,
}

impl Kernel for Attention {
    /// Each block's weights.
    type Trace = Vec<Vec<f32>>;

    fn width(&self) -> usize {
        self.width
    }

    fn forward(&self, queries: &[f32], pairs: &[f32]) -> (Vec<f32>, Self::Trace) {
        let (mut mixtures, depth) = (vec![0.0; queries.len()], self.depth());
        let weigh = |block: Block| {
            let [keys, values] = self.keys_and_values(&block, pairs);
            let queries = transpose(&block.read(queries, self.width, 0, block.padded), depth);
            let mut weights = self.times(Left::new(&keys, depth), &queries, block.padded);
            self.softmax(&mut weights, block.padded);
            let mixed = self.times(Left::new(&weights, block.padded).transposed(), &values, depth);
            block.write(&mixed, &mut mixtures, self.width, 0);
            weights
        };
        let trace = self.blocks().map(weigh).collect();
        (mixtures, trace)
    }

    fn gradients(
        &self,
        queries: &[f32],
        pairs: &[f32],
        trace: Self::Trace,
        upstream: &[f32],
        _: [bool; 2],
    ) -> [Option<Vec<f32>>; 2] {
        let (width, depth) = (self.width, self.depth());
        let (mut at_queries, mut at_pairs) = (vec![0.0; queries.len()], vec![0.0; pairs.len()]);
        for (block, weights) in self.blocks().zip(trace) {
            let ([keys, values], padded) = (self.keys_and_values(&block, pairs), block.padded);
            let [queries, above] = [queries, upstream].map(|all| block.read(all, width, 0, padded));
            let mut at_scores =
                self.times(Left::new(&values, depth), &transpose(&above, depth), padded);
            self.softmax_gradient(&mut at_scores, &weights, padded);
            let at_scores = Left::new(&at_scores, padded);
            block.write(
                &self.times(at_scores.transposed(), &keys, depth),
                &mut at_queries,
                width,
                0,
            );
            block.write(&self.times(at_scores, &queries, depth), &mut at_pairs, 2 * width, 0);
            let at_values = self.times(Left::new(&weights, padded), &above, depth);
            block.write(&at_values, &mut at_pairs, 2 * width, width);
        }
        [Some(at_queries), Some(at_pairs)]
    }
}

impl Attention {
    fn depth(&self) -> usize {
        self.width / self.heads
    }

    fn blocks(&self) -> impl Iterator<Item = Block> {
        let (groups, depth) =
            (self.bounds.windows(2).filter(|ends| ends[0] < ends[1]), self.depth());
        groups.flat_map(move |ends| {
            (0..self.heads).map(move |head| Block {
                rows: ends[0]..ends[1],
                columns: head * depth..(head + 1) * depth,
                padded: (ends[1] - ends[0]).next_multiple_of(LANES),
            })
        })
    }

    fn keys_and_values(&self, block: &Block, pairs: &[f32]) -> [Vec<f32>; 2] {
        [0, self.width].map(|shift| block.read(pairs, 2 * self.width, shift, block.rows.len()))
    }

    fn times(&self, left: Left, right: &[f32], width: usize) -> Vec<f32> {
        product(self.arch, left, right, width, Finish::Plain)
    }

    fn scale(&self) -> f32 {
        (self.depth() as f32).sqrt().recip()
    }

    /// Of each column of scaled scores.
    fn softmax(&self, scores: &mut [f32], width: usize) {
        let (scale, bands) = (self.scale(), width / LANES);
        let vectors = scores.as_chunks_mut::<LANES>().0;
        self.arch.dispatch(
            #[inline(always)]
            || {
                for band in 0..bands {
                    let (mut highest, mut total) = ([f32::MIN; LANES], [0.0; LANES]);
                    for row in vectors[band..].iter().step_by(bands) {
                        for lane in 0..LANES {
                            highest[lane] = highest[lane].max(row[lane]);
                        }
                    }
                    for row in vectors[band..].iter_mut().step_by(bands) {
                        for lane in 0..LANES {
                            row[lane] = exp(scale * (row[lane] - highest[lane]));
                            total[lane] += row[lane];
                        }
                    }
                    for row in vectors[band..].iter_mut().step_by(bands) {
                        for lane in 0..LANES {
                            row[lane] /= total[lane];
                        }
                    }
                }
            },
        );
    }

    /// Carries a gradient at the weights back to the scores.
    fn softmax_gradient(&self, gradient: &mut [f32], weights: &[f32], width: usize) {
        let (scale, bands) = (self.scale(), width / LANES);
        let (gradient, weights) =
            (gradient.as_chunks_mut::<LANES>().0, weights.as_chunks::<LANES>().0);
        self.arch.dispatch(
            #[inline(always)]
            || {
                for band in 0..bands {
                    let (rows, mut mean) = ((band..weights.len()).step_by(bands), [0.0; LANES]);
                    for row in rows.clone() {
                        for lane in 0..LANES {
                            mean[lane] += weights[row][lane] * gradient[row][lane];
                        }
                    }
                    for row in rows {
                        let (slopes, weights) = (&mut gradient[row], weights[row]);
                        for lane in 0..LANES {
                            slopes[lane] = scale * weights[lane] * (slopes[lane] - mean[lane]);
                        }
                    }
                }
            },
        );
    }
}

impl Block {
    /// Its numbers, `shift` columns on in a matrix that is `stride` wide, padded to `rows` rows.
    fn read(&self, matrix: &[f32], stride: usize, shift: usize, rows: usize) -> Vec<f32> {
        let mut block = Vec::with_capacity(rows * self.columns.len());
        for row in self.rows.clone() {
            block.extend_from_slice(&matrix[row * stride + shift..][self.columns.clone()]);
        }
        block.resize(rows * self.columns.len(), 0.0);
        block
    }

    fn write(&self, block: &[f32], matrix: &mut [f32], stride: usize, shift: usize) {
        for (row, values) in self.rows.clone().zip(block.chunks_exact(self.columns.len())) {
            matrix[row * stride + shift..][self.columns.clone()].copy_from_slice(values);
        }
    }
}
