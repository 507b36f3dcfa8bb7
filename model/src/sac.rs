//! SAC's networks: a squashed Gaussian policy, and critics that value an observation and action.

use std::f32::consts::{LN_2, TAU};
use std::ops::Range;

use burn::tensor::Tensor;
use burn::tensor::activation::softplus;
use rand::RngExt;
use rand_distr::StandardNormal;
use understudy_common::{Random, RunSpec};

use crate::{Compute, Mlp, MlpConfig};

/// The name, in an archive, of the critic that actors get.
pub const CRITIC: &str = "critic";
const LOG_STD_RANGE: (f32, f32) = (-5.0, 2.0);

/// Gives the means and then the log deviations.
pub fn policy_network(spec: &RunSpec) -> MlpConfig {
    MlpConfig::of_run(spec, 0, 2 * spec.spaces.action.features())
}

pub fn critic_network(spec: &RunSpec) -> MlpConfig {
    MlpConfig::of_run(spec, spec.spaces.action.features(), 1)
}

/// `[rows, observation]` and `[rows, action]` side by side.
pub fn critic_input(observations: Tensor<2>, actions: Tensor<2>) -> Tensor<2> {
    Tensor::cat(vec![observations, actions], 1)
}

/// The tanh of a diagonal Gaussian, for each row.
pub struct SquashedGaussian {
    mean: Tensor<2>,
    log_std: Tensor<2>,
    compute: Compute,
}

pub struct Sample {
    /// `[rows, action]`, in [-1, 1].
    pub actions: Tensor<2>,
    /// `[rows, 1]`
    pub log_probs: Tensor<2>,
}

impl SquashedGaussian {
    pub fn new(policy: &Mlp, observations: Tensor<2>) -> Self {
        Self::from_output(policy.forward(observations), policy.compute())
    }

    pub(crate) fn from_output(output: Tensor<2>, compute: &Compute) -> Self {
        let width = output.dims()[1] / 2;
        Self {
            mean: output.clone().narrow(1, 0, width),
            log_std: output.narrow(1, width, width).clamp(LOG_STD_RANGE.0, LOG_STD_RANGE.1),
            compute: compute.clone(),
        }
    }

    /// The action of [`Self::centre`] for some of the rows, without its log-probability.
    pub fn best_actions(&self, rows: Range<usize>) -> Tensor<2> {
        self.mean.clone().narrow(0, rows.start, rows.len()).tanh()
    }

    /// A draw through which gradients flow to the policy.
    pub fn sample(self, random: &mut Random) -> Sample {
        self.shifted_by(|| random.sample(StandardNormal))
    }

    /// The action at the Gaussian's mean.
    pub fn centre(self) -> Sample {
        self.shifted_by(|| 0.0)
    }

    fn shifted_by(self, noise: impl FnMut() -> f32) -> Sample {
        let shape = self.mean.dims();
        let noise: Vec<f32> = std::iter::repeat_with(noise).take(shape[0] * shape[1]).collect();
        let constant = noise.iter().map(|noise| -0.5 * (noise * noise + TAU.ln()) - 2.0 * LN_2);
        let constant = self.compute.tensor(constant.collect(), shape);
        let raw = self.mean + self.log_std.clone().exp() * self.compute.tensor(noise, shape);
        // ln(1 - tanh² x) = 2 ln 2 - 2x - 2 softplus(-2x), which stays finite where tanh rounds to 1.
        let squash = (raw.clone() + softplus(raw.clone() * -2.0, 1.0)) * 2.0;
        Sample { actions: raw.tanh(), log_probs: (squash - self.log_std + constant).sum_dim(1) }
    }
}
