//! What a policy's output says about continuous actions, and the critics that value them.

use std::f32::consts::{LN_2, TAU};

use burn::tensor::Tensor;
use burn::tensor::activation::softplus;
use understudy_common::RunSpec;
use understudy_kernels::{LOG_STD_MIDDLE, LOG_STD_REACH, SquashedGaussian};

use crate::device::apply;
use crate::{Compute, Mlp, MlpConfig};

/// The name, in an archive, of the critic that actors get.
pub const CRITIC: &str = "critic";

pub fn critic_network(spec: &RunSpec) -> MlpConfig {
    MlpConfig::of_run(spec, spec.spaces.action.features(), &spec.settings.network.hidden, 1)
}

/// `[rows, observation]` and `[rows, action]` side by side.
pub fn critic_input(observations: Tensor<2>, actions: Tensor<2>) -> Tensor<2> {
    Tensor::cat(vec![observations, actions], 1)
}

/// A diagonal Gaussian for each row. Its tensors are `[rows, action]`.
pub struct Gaussian {
    output: Tensor<2>,
    compute: Compute,
}

pub struct Sample {
    /// In [-1, 1].
    pub actions: Tensor<2>,
    /// `[rows, 1]`
    pub log_probs: Tensor<2>,
}

impl Gaussian {
    pub fn new(policy: &Mlp, observations: Tensor<2>) -> Self {
        Self::from_output(policy.forward(observations), policy.compute())
    }

    pub fn from_output(output: Tensor<2>, compute: &Compute) -> Self {
        Self { output, compute: compute.clone() }
    }

    pub fn shape(&self) -> [usize; 2] {
        let [rows, outputs] = self.output.dims();
        [rows, outputs / 2]
    }

    pub fn mean(&self) -> Tensor<2> {
        self.output.clone().narrow(1, 0, self.shape()[1])
    }

    pub fn log_std(&self) -> Tensor<2> {
        let width = self.shape()[1];
        self.output.clone().narrow(1, width, width).tanh() * LOG_STD_REACH + LOG_STD_MIDDLE
    }

    /// In [-1, 1].
    pub fn best_actions(&self) -> Tensor<2> {
        self.mean().tanh()
    }

    /// The tanh of a draw, through which gradients flow to the policy. `noise` gives each row its
    /// standard normal numbers.
    pub fn squashed(&self, mut noise: impl FnMut(usize) -> f32) -> Sample {
        let shape @ [_, actions] = self.shape();
        let noise: Vec<f32> =
            (0..shape[0] * shape[1]).map(|index| noise(index / shape[1])).collect();
        if self.compute.kernels.is_some() {
            let noise = self.compute.tensor(noise, shape);
            let both = apply(SquashedGaussian { actions }, noise, self.output.clone());
            return Sample {
                actions: both.clone().narrow(1, 0, actions),
                log_probs: both.narrow(1, actions, 1),
            };
        }
        let log_std = self.log_std();
        let constant = noise.iter().map(|noise| -0.5 * (noise * noise + TAU.ln()) - 2.0 * LN_2);
        let constant = self.compute.tensor(constant.collect(), shape);
        let raw = self.mean() + log_std.clone().exp() * self.compute.tensor(noise, shape);
        // ln(1 - tanh² x) = 2 ln 2 - 2x - 2 softplus(-2x), which stays finite where tanh rounds to 1.
        let squash = (raw.clone() + softplus(raw.clone() * -2.0, 1.0)) * 2.0;
        Sample { actions: raw.tanh(), log_probs: (squash - log_std + constant).sum_dim(1) }
    }

    /// The log-density, `[rows, 1]`, of squashed actions that were drawn earlier.
    pub(crate) fn squashed_log_probs(&self, actions: &[f32]) -> Tensor<2> {
        /// An action that has rounded to a bound counts as this close to it.
        const EDGE: f32 = 1.0 - 1e-6;
        let actions = actions.iter().map(|action| action.clamp(-EDGE, EDGE));
        let (raw, constant) = actions
            .map(|action| (action.atanh(), -0.5 * TAU.ln() - action.ln_1p() - (-action).ln_1p()))
            .unzip();
        let [raw, constant] =
            [raw, constant].map(|values| self.compute.tensor(values, self.shape()));
        let log_std = self.log_std();
        let noise = (raw - self.mean()) * (-log_std.clone()).exp();
        (constant - noise.square() * 0.5 - log_std).sum_dim(1)
    }

    /// Before the tanh, `[rows, 1]`.
    pub(crate) fn entropy(&self) -> Tensor<2> {
        (self.log_std() + 0.5 * (1.0 + TAU.ln())).sum_dim(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::to_vec;

    #[test]
    fn the_deviation_stays_positive_and_bounded() {
        let compute = Compute::cpu();
        let output = compute.tensor(vec![0.0, 0.0, 0.0, -1e9, 0.0, 1e9], [1, 6]);
        assert_eq!(to_vec(Gaussian::from_output(output, &compute).log_std()), [-5.0, -1.5, 2.0]);
    }
}
