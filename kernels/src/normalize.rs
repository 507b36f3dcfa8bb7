//! Layer normalisation of a residual sum.

use pulp::Arch;

use crate::Kernel;
use crate::reduce::sum;

/// This is added to each variance, so that a constant row divides by no zero.
pub const VARIANCE_FLOOR: f32 = 1e-5;

/// Adds the two operands, brings each row to mean 0 and variance 1, and applies a ReLU.
#[derive(Clone, Copy, Debug)]
pub struct Normalize {
    pub arch: Arch,
    pub width: usize,
}

impl Kernel for Normalize {
    /// The trace holds the rows before the ReLU, and the factor that scaled each.
    type Trace = (Vec<f32>, Vec<f32>);

    fn width(&self) -> usize {
        self.width
    }

    fn forward(&self, first: &[f32], second: &[f32]) -> (Vec<f32>, Self::Trace) {
        let mut rows: Vec<f32> =
            first.iter().zip(second).map(|(first, second)| first + second).collect();
        let count = self.width as f32;
        let mut factors = Vec::with_capacity(rows.len() / self.width);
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
        let masked = rows
            .iter()
            .zip(upstream)
            .map(|(&value, &upstream)| if value > 0.0 { upstream } else { 0.0 });
        let mut gradients: Vec<f32> = masked.collect();
        for ((gradients, row), factor) in
            gradients.chunks_exact_mut(self.width).zip(rows.chunks_exact(self.width)).zip(factors)
        {
            let mean = sum(gradients, row, |gradient, _| gradient) / self.width as f32;
            let projection =
                sum(gradients, row, |gradient, value| gradient * value) / self.width as f32;
            gradients.iter_mut().zip(row).for_each(|(gradient, value)| {
                *gradient = factor * (*gradient - mean - value * projection)
            });
        }
        [Some(gradients.clone()), Some(gradients)]
    }
}
