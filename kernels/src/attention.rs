//! Self-attention within each group of consecutive rows, with no padding to compute on.

use std::ops::Range;
use std::sync::Arc;

use pulp::Arch;

use crate::Kernel;
use crate::activations::exp;
use crate::factors::Left;
use crate::matmul::{Epilogue, matmul};
use crate::transpose::transpose;

/// Queries are padded to a multiple of this, the widest vector.
const LANES: usize = 16;

/// Multi-head attention. The operands are the queries, and each row's key followed by its value.
///
/// A head's weights have a row for each key, so that the softmax runs down columns, in whole vectors.
#[derive(Clone, Debug)]
pub struct Attention {
    pub arch: Arch,
    pub width: usize,
    pub heads: usize,
    /// Where each group starts, and then where the last ends. Later rows give zeros.
    pub bounds: Arc<[usize]>,
}

/// One head of one group.
struct Block {
    rows: Range<usize>,
    columns: Range<usize>,
    /// The number of rows, rounded up to whole vectors.
    padded: usize,
}

impl Kernel for Attention {
    /// The trace holds each block's attention weights.
    type Trace = Vec<Vec<f32>>;

    fn width(&self) -> usize {
        self.width
    }

    fn forward(&self, queries: &[f32], keys_values: &[f32]) -> (Vec<f32>, Self::Trace) {
        let mut output = vec![0.0; queries.len()];
        let head_width = self.head_width();
        let attend = |block: Block| {
            let [keys, values] = self.keys_and_values(&block, keys_values);
            let queries = transpose(&block.read(queries, self.width, 0, block.padded), head_width);
            let mut weights = self.matmul(Left::new(&keys, head_width), &queries, block.padded);
            self.softmax(&mut weights, block.padded);
            let mixed =
                self.matmul(Left::new(&weights, block.padded).transposed(), &values, head_width);
            block.write(&mixed, &mut output, self.width, 0);
            weights
        };
        let trace = self.blocks().map(attend).collect();
        (output, trace)
    }

    fn gradients(
        &self,
        queries: &[f32],
        keys_values: &[f32],
        trace: Self::Trace,
        upstream: &[f32],
        _: [bool; 2],
    ) -> [Option<Vec<f32>>; 2] {
        let width = self.width;
        let head_width = self.head_width();
        let mut at_queries = vec![0.0; queries.len()];
        let mut at_keys_values = vec![0.0; keys_values.len()];
        for (block, weights) in self.blocks().zip(trace) {
            let [keys, values] = self.keys_and_values(&block, keys_values);
            let padded = block.padded;
            let [queries, upstream] =
                [queries, upstream].map(|all| block.read(all, width, 0, padded));
            let mut at_scores = self.matmul(
                Left::new(&values, head_width),
                &transpose(&upstream, head_width),
                padded,
            );
            self.softmax_gradient(&mut at_scores, &weights, padded);
            let at_scores = Left::new(&at_scores, padded);
            block.write(
                &self.matmul(at_scores.transposed(), &keys, head_width),
                &mut at_queries,
                width,
                0,
            );
            block.write(
                &self.matmul(at_scores, &queries, head_width),
                &mut at_keys_values,
                2 * width,
                0,
            );
            let at_values = self.matmul(Left::new(&weights, padded), &upstream, head_width);
            block.write(&at_values, &mut at_keys_values, 2 * width, width);
        }
        [Some(at_queries), Some(at_keys_values)]
    }
}

impl Attention {
    fn head_width(&self) -> usize {
        self.width / self.heads
    }

    fn blocks(&self) -> impl Iterator<Item = Block> {
        let groups = self.bounds.windows(2).filter(|ends| ends[0] < ends[1]);
        let head_width = self.head_width();
        groups.flat_map(move |ends| {
            (0..self.heads).map(move |head| Block {
                rows: ends[0]..ends[1],
                columns: head * head_width..(head + 1) * head_width,
                padded: (ends[1] - ends[0]).next_multiple_of(LANES),
            })
        })
    }

    fn keys_and_values(&self, block: &Block, keys_values: &[f32]) -> [Vec<f32>; 2] {
        [0, self.width]
            .map(|shift| block.read(keys_values, 2 * self.width, shift, block.rows.len()))
    }

    fn matmul(&self, left: Left, right: &[f32], width: usize) -> Vec<f32> {
        matmul(self.arch, left, right, width, Epilogue::Plain)
    }

    fn scale(&self) -> f32 {
        (self.head_width() as f32).sqrt().recip()
    }

    /// Scales the scores, and replaces each column with its softmax.
    fn softmax(&self, scores: &mut [f32], width: usize) {
        let scale = self.scale();
        let strips = width / LANES;
        let vectors = scores.as_chunks_mut::<LANES>().0;
        self.arch.dispatch(
            #[inline(always)]
            || {
                for strip in 0..strips {
                    let mut highest = [f32::MIN; LANES];
                    let mut total = [0.0; LANES];
                    for row in vectors[strip..].iter().step_by(strips) {
                        for lane in 0..LANES {
                            highest[lane] = highest[lane].max(row[lane]);
                        }
                    }
                    for row in vectors[strip..].iter_mut().step_by(strips) {
                        for lane in 0..LANES {
                            row[lane] = exp(scale * (row[lane] - highest[lane]));
                            total[lane] += row[lane];
                        }
                    }
                    for row in vectors[strip..].iter_mut().step_by(strips) {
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
        let scale = self.scale();
        let strips = width / LANES;
        let gradient = gradient.as_chunks_mut::<LANES>().0;
        let weights = weights.as_chunks::<LANES>().0;
        self.arch.dispatch(
            #[inline(always)]
            || {
                for strip in 0..strips {
                    let rows = (strip..weights.len()).step_by(strips);
                    let mut mean = [0.0; LANES];
                    for row in rows.clone() {
                        for lane in 0..LANES {
                            mean[lane] += weights[row][lane] * gradient[row][lane];
                        }
                    }
                    for row in rows {
                        let gradient = &mut gradient[row];
                        let weights = weights[row];
                        for lane in 0..LANES {
                            gradient[lane] = scale * weights[lane] * (gradient[lane] - mean[lane]);
                        }
                    }
                }
            },
        );
    }
}

impl Block {
    /// Copies the block from `shift` columns into a matrix `stride` wide, padded to `rows` rows.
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
