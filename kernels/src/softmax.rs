//! Softmaxes over heads, which are ranges of columns in a row of logits.

use std::ops::Range;

use pulp::Arch;

use crate::Kernel;
use crate::activations::{exp, larger};
use crate::reduce::{fold, sum};

/// The cross-entropy of each of a row's three heads. The operands are the targets and the logits.
#[derive(Clone, Debug)]
pub struct CrossEntropy {
    pub arch: Arch,
    pub heads: [Range<usize>; 3],
}

impl Kernel for CrossEntropy {
    /// The trace is the gradient of each head's loss.
    type Trace = Vec<f32>;

    fn width(&self) -> usize {
        self.heads.len()
    }

    fn forward(&self, targets: &[f32], logits: &[f32]) -> (Vec<f32>, Vec<f32>) {
        let width = self.heads[2].end;
        let mut losses = Vec::new();
        let (shifted, mut gradients) = shifted_exponentials(self.arch, logits, width, &self.heads);
        for start in (0..logits.len()).step_by(width) {
            for head in self.heads.iter().map(|head| start + head.start..start + head.end) {
                let targets = &targets[head.clone()];
                let shifted = &shifted[head.clone()];
                let exponentials = &mut gradients[head];
                let mass = sum(targets, targets, |target, _| target);
                let total = sum(exponentials, exponentials, |value, _| value);
                losses.push(
                    mass * total.ln() - sum(targets, shifted, |target, logit| target * logit),
                );
                let scale = mass / total;
                exponentials
                    .iter_mut()
                    .zip(targets)
                    .for_each(|(value, target)| *value = scale * *value - target);
            }
        }
        (losses, gradients)
    }

    fn gradients(
        &self,
        _: &[f32],
        _: &[f32],
        mut gradients: Vec<f32>,
        upstream: &[f32],
        _: [bool; 2],
    ) -> [Option<Vec<f32>>; 2] {
        for (row, upstream) in gradients
            .chunks_exact_mut(self.heads[2].end)
            .zip(upstream.chunks_exact(self.heads.len()))
        {
            for (head, upstream) in self.heads.iter().zip(upstream) {
                row[head.clone()].iter_mut().for_each(|gradient| *gradient *= upstream);
            }
        }
        [None, Some(gradients)]
    }
}

/// Returns, for each row, the mean of `positions` under the softmax of each of two heads.
pub fn expectations(
    logits: &[f32],
    width: usize,
    heads: &[Range<usize>; 2],
    positions: &[f32],
) -> [Vec<f32>; 2] {
    let arch = Arch::new();
    let mut means = [(); 2].map(|()| Vec::with_capacity(logits.len() / width));
    let (_, exponentials) = shifted_exponentials(arch, logits, width, heads);
    arch.dispatch(
        #[inline(always)]
        || {
            for (means, head) in means.iter_mut().zip(heads) {
                for exponentials in exponentials.chunks_exact(width).map(|row| &row[head.clone()]) {
                    means.push(
                        sum(exponentials, positions, |weight, position| weight * position)
                            / sum(exponentials, exponentials, |value, _| value),
                    );
                }
            }
        },
    );
    means
}

/// Returns the logits less their head's maximum, which prevents overflow, and their exponentials.
fn shifted_exponentials(
    arch: Arch,
    logits: &[f32],
    width: usize,
    heads: &[Range<usize>],
) -> (Vec<f32>, Vec<f32>) {
    let mut shifted = logits.to_vec();
    let mut exponentials = vec![0.0; logits.len()];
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
            for (exponential, &logit) in exponentials.iter_mut().zip(&shifted) {
                *exponential = exp(logit);
            }
        },
    );
    (shifted, exponentials)
}
