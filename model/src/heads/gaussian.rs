//! The diagonal Gaussian head for continuous actions, whose best action is the tanh of its mean.

use std::f32::consts::{LN_2, TAU};
use std::ops::Range;

use burn::tensor::Tensor;
use burn::tensor::activation::softplus;
use rand::RngExt;
use rand_distr::StandardNormal;
use understudy_common::{BoxSpace, Column, Random};
use understudy_kernels::{LOG_STD_MIDDLE, LOG_STD_REACH, SquashedGaussian};

use super::{
    ActionDistribution, ActionHead, ActionSampler, ActionScale, Choice, CloningLoss, HeadInput,
};
use crate::device::apply;
#[cfg(feature = "wgpu")]
use crate::device::shaders;
use crate::onnx::{Graph, HeadGraph};
use crate::{Compute, Mlp, to_vec};

/// This output gives a deviation of 0.84, which before the tanh covers the whole range.
const WIDE_DEVIATION: f32 = 0.4;
/// This weight keeps the deviations, whose loss is steep, from taking over the shared layers.
const DEVIATION_WEIGHT: f64 = 0.003;
/// An action that has rounded to a bound counts as this close to it.
const EDGE: f32 = 1.0 - 1e-6;

/// Where a Gaussian head adds its noise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GaussianNoise {
    /// The draw is squashed, as in SAC, and has an exact likelihood within the bounds.
    BeforeTanh,
    /// The draw is clipped, and cloning fits its deviation to the errors that are left.
    AfterTanh,
}

#[derive(Clone, Debug)]
pub(super) struct GaussianHead {
    /// The part of the action that it chooses.
    part: usize,
    /// The means, and then the numbers that set the deviations.
    outputs: Range<usize>,
    scale: ActionScale,
    noise: GaussianNoise,
}

/// A diagonal Gaussian for each row, over actions scaled to [-1, 1]. Its tensors are
/// `[rows, action]`. An actor-critic uses it directly, to let gradients flow through its draws.
pub struct Gaussian {
    output: Tensor<2>,
    compute: Compute,
}

pub struct Sample {
    /// The actions, in [-1, 1].
    pub actions: Tensor<2>,
    /// `[rows, 1]`
    pub log_probs: Tensor<2>,
}

/// A [`Gaussian`] over actions in the environment's units.
struct ScaledGaussian {
    gaussian: Gaussian,
    head: GaussianHead,
}

impl GaussianHead {
    pub(super) fn new(
        part: usize,
        first_output: usize,
        bounds: &BoxSpace,
        noise: GaussianNoise,
    ) -> Self {
        let scale = ActionScale::of(bounds);
        Self { part, outputs: first_output..first_output + 2 * scale.width(), scale, noise }
    }

    /// The distribution that its columns of `outputs` describe.
    pub(super) fn over(
        &self,
        outputs: &Tensor<2>,
        compute: &Compute,
    ) -> Box<dyn ActionDistribution> {
        let own = outputs.clone().narrow(1, self.outputs.start, self.outputs.len());
        Box::new(ScaledGaussian {
            gaussian: Gaussian::from_output(own, compute),
            head: self.clone(),
        })
    }

    /// Adds the best action that its columns of `outputs` describe to a graph.
    pub(super) fn export_from(&self, graph: &mut Graph, outputs: &String, values: &mut HeadGraph) {
        let means = graph.columns(outputs, &self.means());
        let squashed = graph.apply("Tanh", &[&means]);
        values.actions[self.part] = Some(self.scale.export(graph, &squashed));
    }

    fn means(&self) -> Range<usize> {
        self.outputs.start..self.outputs.start + self.scale.width()
    }
}

impl ActionHead for GaussianHead {
    fn outputs(&self) -> Range<usize> {
        self.outputs.clone()
    }

    fn distribution(&self, input: &HeadInput) -> Box<dyn ActionDistribution> {
        let gaussian = Gaussian::from_output(input.outputs(self.outputs()), input.compute());
        Box::new(ScaledGaussian { gaussian, head: self.clone() })
    }

    fn export(&self, graph: &mut Graph, values: &mut HeadGraph) {
        let outputs = values.outputs(graph, &(0..self.outputs.end));
        self.export_from(graph, &outputs, values);
    }

    fn boxed_clone(&self) -> Box<dyn ActionHead> {
        Box::new(self.clone())
    }

    fn exploring_bias(&self, output: usize) -> f32 {
        if self.means().contains(&output) { 0.0 } else { WIDE_DEVIATION }
    }

    fn outputs_for_std(&self, std: f32) -> Option<(Range<usize>, f32)> {
        let squashed = ((std.ln() - LOG_STD_MIDDLE) / LOG_STD_REACH).clamp(-EDGE, EDGE);
        Some((self.means().end..self.outputs.end, squashed.atanh()))
    }
}

impl ActionDistribution for ScaledGaussian {
    fn choose(&self, sampler: &mut dyn ActionSampler, choice: &mut Choice) {
        let GaussianHead { part, ref scale, noise, .. } = self.head;
        let normal = |row| if sampler.is_greedy() { 0.0 } else { sampler.normal(row) };
        let (actions, log_probs) = match noise {
            GaussianNoise::BeforeTanh => {
                let sample = self.gaussian.squashed(normal);
                (to_vec(sample.actions), to_vec(sample.log_probs))
            }
            GaussianNoise::AfterTanh => self.gaussian.around_best(normal),
        };
        choice.actions[part] = scale.decode(actions, scale.width());
        let log_volume = scale.log_volume();
        for (total, own) in choice.log_probs.iter_mut().zip(log_probs) {
            *total += own - log_volume;
        }
    }

    fn log_probs(&self, actions: &[Column]) -> Option<Tensor<2>> {
        let GaussianHead { part, ref scale, noise, .. } = self.head;
        (noise == GaussianNoise::BeforeTanh).then(|| {
            let scaled = scale.encode(&actions[part]);
            self.gaussian.squashed_log_probs(scaled.values()) - scale.log_volume()
        })
    }

    fn entropy(&self, _: &[Column]) -> Option<Tensor<2>> {
        Some(self.gaussian.entropy())
    }

    fn cloning_loss(&self, actions: &[Column], _: &mut Random) -> CloningLoss {
        let GaussianHead { part, ref scale, noise, .. } = self.head;
        let demonstrated = self.gaussian.compute.matrix(scale.encode(&actions[part]));
        let errors = self.gaussian.best_actions() - demonstrated;
        let auxiliary = (noise == GaussianNoise::AfterTanh).then(|| {
            let log_std = self.gaussian.log_std();
            let standardized = errors.clone().without_autodiff() * (-log_std.clone()).exp();
            (standardized.square() / 2.0 + log_std).mean_dim(1) * DEVIATION_WEIGHT
        });
        CloningLoss { main: errors.square().mean_dim(1), auxiliary }
    }

    fn differentiable_draw(&self, random: &mut Random) -> Option<Sample> {
        Some(self.gaussian.squashed(|_| random.sample(StandardNormal)))
    }

    fn differentiable_best(&self, _: &mut Random) -> Option<Tensor<2>> {
        Some(self.gaussian.best_actions())
    }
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

    pub fn best_actions(&self) -> Tensor<2> {
        self.mean().tanh()
    }

    /// The tanh of a draw, through which gradients flow to the policy. `noise` gives each row its
    /// standard normal numbers.
    pub fn squashed(&self, mut noise: impl FnMut(usize) -> f32) -> Sample {
        let shape @ [rows, actions] = self.shape();
        let noise: Vec<f32> = (0..rows * actions).map(|index| noise(index / actions)).collect();
        let split = |both: Tensor<2>| Sample {
            actions: both.clone().narrow(1, 0, actions),
            log_probs: both.narrow(1, actions, 1),
        };
        if self.compute.kernels.is_some() {
            let noise = self.compute.tensor(noise, shape);
            return split(apply(SquashedGaussian { actions }, noise, self.output.clone()));
        }
        #[cfg(feature = "wgpu")]
        if self.compute.is_gpu() {
            let noise = self.compute.tensor(noise, shape);
            return split(shaders::squashed_gaussian(noise, self.output.clone()));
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
        let actions = actions.iter().map(|action| action.clamp(-EDGE, EDGE));
        let (raw, constant) = actions
            .map(|action| (action.atanh(), -0.5 * TAU.ln() - action.ln_1p() - (-action).ln_1p()))
            .unzip();
        let raw = self.compute.tensor(raw, self.shape());
        let constant = self.compute.tensor(constant, self.shape());
        let log_std = self.log_std();
        let noise = (raw - self.mean()) * (-log_std.clone()).exp();
        (constant - noise.square() * 0.5 - log_std).sum_dim(1)
    }

    /// The entropy before any tanh, `[rows, 1]`.
    pub(crate) fn entropy(&self) -> Tensor<2> {
        (self.log_std() + 0.5 * (1.0 + TAU.ln())).sum_dim(1)
    }

    /// Draws around the best actions, and gives each row's log-density.
    fn around_best(&self, mut noise: impl FnMut(usize) -> f32) -> (Vec<f32>, Vec<f32>) {
        let [rows, width] = self.shape();
        let mut actions = to_vec(self.best_actions());
        let mut log_probs = vec![0.0; rows];
        for (index, log_std) in to_vec(self.log_std()).into_iter().enumerate() {
            let noise = noise(index / width);
            actions[index] += log_std.exp() * noise;
            log_probs[index / width] -= 0.5 * (noise * noise + TAU.ln()) + log_std;
        }
        (actions, log_probs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deviation_stays_positive_and_bounded() {
        let compute = Compute::cpu();
        let output = compute.tensor(vec![0.0, 0.0, 0.0, -1e9, 0.0, 1e9], [1, 6]);
        assert_eq!(to_vec(Gaussian::from_output(output, &compute).log_std()), [-5.0, -1.5, 2.0]);
    }
}
