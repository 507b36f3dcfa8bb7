//! A sample from a Gaussian policy, its tanh and its log-density.

use std::f32::consts::{LN_2, TAU};

use crate::Kernel;
use crate::activations::{exp, tanh};

/// The middle of the range of a log standard deviation, which is from -5 to 2.
pub const LOG_STD_MIDDLE: f32 = -1.5;
/// How far a log standard deviation may lie from [`LOG_STD_MIDDLE`].
pub const LOG_STD_REACH: f32 = 3.5;

/// A reparameterised sample of a tanh-squashed Gaussian. The operands are standard normal noise,
/// and the policy's means followed by its unbounded log standard deviations. A row of the result
/// is the actions and then their log-density.
#[derive(Clone, Copy, Debug)]
pub struct SquashedGaussian {
    pub actions: usize,
}

/// What the backward pass needs for one dimension of an action.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    action: f32,
    /// The noise times the standard deviation.
    offset: f32,
    /// The derivative of the log standard deviation with respect to the output that sets it.
    log_std_derivative: f32,
}

impl Kernel for SquashedGaussian {
    type Trace = Vec<Sample>;

    fn width(&self) -> usize {
        self.actions + 1
    }

    fn forward(&self, noise: &[f32], output: &[f32]) -> (Vec<f32>, Vec<Sample>) {
        let mut rows = Vec::with_capacity(noise.len() / self.actions * self.width());
        let mut samples = Vec::with_capacity(noise.len());
        for (noise, output) in
            noise.chunks_exact(self.actions).zip(output.chunks_exact(2 * self.actions))
        {
            let (means, raw_log_stds) = output.split_at(self.actions);
            let mut log_prob = 0.0;
            for ((&noise, &mean), &raw_log_std) in noise.iter().zip(means).zip(raw_log_stds) {
                let bounded = tanh(raw_log_std);
                let log_std = LOG_STD_MIDDLE + LOG_STD_REACH * bounded;
                let offset = exp(log_std) * noise;
                let raw = mean + offset;
                let decay = exp(-2.0 * raw.abs());
                let action = ((1.0 - decay) / (1.0 + decay)).copysign(raw);
                let log_squash = 2.0 * (LN_2 - raw.abs() - (1.0 + decay).ln());
                log_prob -= 0.5 * (noise * noise + TAU.ln()) + log_std + log_squash;
                rows.push(action);
                samples.push(Sample {
                    action,
                    offset,
                    log_std_derivative: LOG_STD_REACH * (1.0 - bounded * bounded),
                });
            }
            rows.push(log_prob);
        }
        (rows, samples)
    }

    fn gradients(
        &self,
        _: &[f32],
        _: &[f32],
        samples: Vec<Sample>,
        upstream: &[f32],
        _: [bool; 2],
    ) -> [Option<Vec<f32>>; 2] {
        let mut gradients = vec![0.0; 2 * samples.len()];
        let rows = samples.chunks_exact(self.actions).zip(upstream.chunks_exact(self.width()));
        for ((samples, upstream), gradients) in
            rows.zip(gradients.chunks_exact_mut(2 * self.actions))
        {
            let at_log_prob = upstream[self.actions];
            for (index, &Sample { action, offset, log_std_derivative }) in
                samples.iter().enumerate()
            {
                let at_raw = upstream[index] * (1.0 - action * action) + 2.0 * action * at_log_prob;
                gradients[index] = at_raw;
                gradients[self.actions + index] =
                    (at_raw * offset - at_log_prob) * log_std_derivative;
            }
        }
        [None, Some(gradients)]
    }
}
