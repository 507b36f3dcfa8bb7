//! A draw from a Gaussian policy, its tanh and its log-density.

use std::f32::consts::{LN_2, TAU};

use super::curves::{exp, tanh};
use super::fused::Kernel;
use crate::continuous::{LOG_STD_MIDDLE, LOG_STD_REACH};

/// From standard normal noise and a policy's output, to each row's actions and then their log-density.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Squash {
    pub(crate) actions: usize,
}

/// One number of an action.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Draw {
    action: f32,
    /// The noise times the deviation.
    offset: f32,
    /// Of the deviation's logarithm, against the output that sets it.
    slope: f32,
}

impl Kernel for Squash {
    type Trace = Vec<Draw>;

    fn width(&self) -> usize {
        self.actions + 1
    }

    fn forward(&self, noise: &[f32], output: &[f32]) -> (Vec<f32>, Vec<Draw>) {
        let mut rows = Vec::with_capacity(noise.len() / self.actions * self.width());
        let mut draws = Vec::with_capacity(noise.len());
        for (noise, output) in
            noise.chunks_exact(self.actions).zip(output.chunks_exact(2 * self.actions))
        {
            let ((means, widths), mut log_prob) = (output.split_at(self.actions), 0.0);
            for ((&noise, &mean), &width) in noise.iter().zip(means).zip(widths) {
                let bounded = tanh(width);
                let log_std = LOG_STD_MIDDLE + LOG_STD_REACH * bounded;
                let offset = exp(log_std) * noise;
                let raw = mean + offset;
                let decay = exp(-2.0 * raw.abs());
                let action = ((1.0 - decay) / (1.0 + decay)).copysign(raw);
                let log_squash = 2.0 * (LN_2 - raw.abs() - (1.0 + decay).ln());
                log_prob -= 0.5 * (noise * noise + TAU.ln()) + log_std + log_squash;
                rows.push(action);
                draws.push(Draw {
                    action,
                    offset,
                    slope: LOG_STD_REACH * (1.0 - bounded * bounded),
                });
            }
            rows.push(log_prob);
        }
        (rows, draws)
    }

    fn gradients(
        &self,
        _: &[f32],
        _: &[f32],
        draws: Vec<Draw>,
        upstream: &[f32],
        _: [bool; 2],
    ) -> [Option<Vec<f32>>; 2] {
        let mut slopes = vec![0.0; 2 * draws.len()];
        let rows = draws.chunks_exact(self.actions).zip(upstream.chunks_exact(self.width()));
        for ((draws, above), slopes) in rows.zip(slopes.chunks_exact_mut(2 * self.actions)) {
            let at_log_prob = above[self.actions];
            for (index, &Draw { action, offset, slope }) in draws.iter().enumerate() {
                let at_raw = above[index] * (1.0 - action * action) + 2.0 * action * at_log_prob;
                slopes[index] = at_raw;
                slopes[self.actions + index] = (at_raw * offset - at_log_prob) * slope;
            }
        }
        [None, Some(slopes)]
    }
}
