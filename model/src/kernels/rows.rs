//! Functions of whole rows: layer normalisation, and softmaxes over parts of a row.

use std::ops::Range;

use pulp::Arch;

use super::curves::{exp, larger};
use super::fused::Kernel;

pub(crate) const VARIANCE_FLOOR: f32 = 1e-5;
const LANES: usize = 8;

/// The ReLU of the sum of two operands, once each row has mean 0 and variance 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Normalize {
    pub(crate) arch: Arch,
    pub(crate) width: usize,
}

/// From targets and logits to the cross-entropy of each of a row's three heads.
#[derive(Clone, Debug)]
pub(crate) struct CrossEntropy {
    pub(crate) arch: Arch,
    pub(crate) heads: [Range<usize>; 3],
}

impl Kernel for Normalize {
    /// The rows before the ReLU, and the factor that scaled each.
    type Trace = (Vec<f32>, Vec<f32>);

    fn width(&self) -> usize {
        self.width
    }

    fn forward(&self, first: &[f32], second: &[f32]) -> (Vec<f32>, Self::Trace) {
        let mut rows: Vec<f32> =
            first.iter().zip(second).map(|(first, second)| first + second).collect();
        let (count, mut factors) = (self.width as f32, Vec::with_capacity(rows.len() / self.width));
        self.arch.dispatch(
            #[inline(always)]
            || {
                for row in rows.chunks_exact_mut(self.width) {
                    let mean = sum(row, row, |value, _| value) / count;
                    let variance =
                        sum(row, row, |value, _| (value - mean) * (value - mean)) / count;
                    let factor = (variance + VARIANCE_FLOOR).sqrt().recip();
                    row.iter_mut().for_each(|value| *value = (*value - mean) * factor);
                    factors.push(factor);
                }
            },
        );
        (rows.iter().map(|value| value.max(0.0)).collect(), (rows, factors))
    }

    fn gradients(
        &self,
        _: &[f32],
        _: &[f32],
        (rows, factors): Self::Trace,
        upstream: &[f32],
        _: [bool; 2],
    ) -> [Option<Vec<f32>>; 2] {
        let gated =
            rows.iter().zip(upstream).map(|(&value, &above)| if value > 0.0 { above } else { 0.0 });
        let mut slopes: Vec<f32> = gated.collect();
        for ((slopes, row), factor) in
            slopes.chunks_exact_mut(self.width).zip(rows.chunks_exact(self.width)).zip(factors)
        {
            let mean = sum(slopes, row, |slope, _| slope) / self.width as f32;
            let along = sum(slopes, row, |slope, value| slope * value) / self.width as f32;
            slopes
                .iter_mut()
                .zip(row)
                .for_each(|(slope, value)| *slope = factor * (*slope - mean - value * along));
        }
        [Some(slopes.clone()), Some(slopes)]
    }
}

impl Kernel for CrossEntropy {
    /// The gradient of each head's loss.
    type Trace = Vec<f32>;

    fn width(&self) -> usize {
        self.heads.len()
    }

    fn forward(&self, targets: &[f32], logits: &[f32]) -> (Vec<f32>, Vec<f32>) {
        let (width, mut losses) = (self.heads[2].end, Vec::new());
        let (shifted, mut slopes) = odds(self.arch, logits, width, &self.heads);
        for start in (0..logits.len()).step_by(width) {
            for head in self.heads.iter().map(|head| start + head.start..start + head.end) {
                let (targets, shifted, odds) =
                    (&targets[head.clone()], &shifted[head.clone()], &mut slopes[head]);
                let (mass, total) =
                    (sum(targets, targets, |target, _| target), sum(odds, odds, |odds, _| odds));
                losses.push(
                    mass * total.ln() - sum(targets, shifted, |target, logit| target * logit),
                );
                let scale = mass / total;
                odds.iter_mut()
                    .zip(targets)
                    .for_each(|(odds, target)| *odds = scale * *odds - target);
            }
        }
        (losses, slopes)
    }

    fn gradients(
        &self,
        _: &[f32],
        _: &[f32],
        mut slopes: Vec<f32>,
        upstream: &[f32],
        _: [bool; 2],
    ) -> [Option<Vec<f32>>; 2] {
        for (row, upstream) in
            slopes.chunks_exact_mut(self.heads[2].end).zip(upstream.chunks_exact(self.heads.len()))
        {
            for (head, above) in self.heads.iter().zip(upstream) {
                row[head.clone()].iter_mut().for_each(|slope| *slope *= above);
            }
        }
        [None, Some(slopes)]
    }
}

/// For each row, the mean of `positions` under the softmax of each of two heads.
pub(crate) fn expectations(
    logits: &[f32],
    width: usize,
    heads: &[Range<usize>; 2],
    positions: &[f32],
) -> [Vec<f32>; 2] {
    let (arch, mut means) =
        (Arch::new(), [(); 2].map(|()| Vec::with_capacity(logits.len() / width)));
    let (_, odds) = odds(arch, logits, width, heads);
    arch.dispatch(
        #[inline(always)]
        || {
            for (means, head) in means.iter_mut().zip(heads) {
                for odds in odds.chunks_exact(width).map(|row| &row[head.clone()]) {
                    means.push(
                        sum(odds, positions, |odds, position| odds * position)
                            / sum(odds, odds, |odds, _| odds),
                    );
                }
            }
        },
    );
    means
}

/// The logits less the highest of their own head, and the exponentials of those.
fn odds(arch: Arch, logits: &[f32], width: usize, heads: &[Range<usize>]) -> (Vec<f32>, Vec<f32>) {
    let (mut shifted, mut odds) = (logits.to_vec(), vec![0.0; logits.len()]);
    arch.dispatch(
        #[inline(always)]
        || {
            for row in shifted.chunks_exact_mut(width) {
                for head in heads {
                    let head = &mut row[head.clone()];
                    let highest = fold(head, head, f32::MIN, larger, |logit, _| logit);
                    head.iter_mut().for_each(|logit| *logit -= highest);
                }
            }
            for (odds, &logit) in odds.iter_mut().zip(&shifted) {
                *odds = exp(logit);
            }
        },
    );
    (shifted, odds)
}

#[inline(always)]
fn sum(first: &[f32], second: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    fold(first, second, 0.0, |a, b| a + b, term)
}

/// In several lanes, an order that the compiler may not choose for itself.
#[inline(always)]
fn fold(
    first: &[f32],
    second: &[f32],
    start: f32,
    join: impl Fn(f32, f32) -> f32,
    term: impl Fn(f32, f32) -> f32,
) -> f32 {
    let ((first, first_rest), (second, second_rest)) =
        (first.as_chunks::<LANES>(), second.as_chunks::<LANES>());
    let mut lanes = [start; LANES];
    for (first, second) in first.iter().zip(second) {
        for lane in 0..LANES {
            lanes[lane] = join(lanes[lane], term(first[lane], second[lane]));
        }
    }
    let rest = first_rest.iter().zip(second_rest).map(|(&first, &second)| term(first, second));
    let [a, b, c, d, e, f, g, h] = lanes;
    rest.fold(join(join(join(a, e), join(c, g)), join(join(b, f), join(d, h))), &join)
}
