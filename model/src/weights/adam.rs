//! The Adam optimiser (Kingma and Ba, 2015), with AdamW's weight decay and gradient clipping.

use std::mem;

use burn::tensor::Tensor;
use understudy_kernels::{AdamStep, BETA_1, BETA_2};

use super::{map_parameters, with_gradients};
use crate::device::fused;
#[cfg(feature = "wgpu")]
use crate::device::shaders;
use crate::{Archive, ArchiveError, Module, Parameters};

const EPSILON: f64 = 1e-8;
/// The endings of the first and second moments' names in an archive.
const MOMENTS: [&str; 2] = ["adam_first", "adam_second"];

/// A module together with the optimiser state that trains it.
///
/// Burn's own optimisers key their state by a parameter id that a new process draws anew, and make
/// a dozen passes over each tensor. This one is saved by name and makes one pass.
#[derive(Clone)]
pub struct Adam<M: Module + Clone> {
    module: M,
    learning_rate: f64,
    weight_decay: f64,
    max_gradient_norm: Option<f32>,
    /// The first and second moments have the module's layout.
    moments: [Parameters; 2],
    steps: u64,
}

impl<M: Module + Clone> Adam<M> {
    pub fn new(module: M, learning_rate: f64) -> Self {
        let zeros = map_parameters(&module.parameters(), |parameters| parameters.zeros_like());
        Self {
            module,
            learning_rate,
            weight_decay: 0.0,
            max_gradient_norm: None,
            moments: [zeros.clone(), zeros],
            steps: 0,
        }
    }

    /// Scales the gradient down whenever its norm over all parts exceeds `norm`.
    pub fn with_max_gradient_norm(self, norm: f64) -> Self {
        Self { max_gradient_norm: Some(norm as f32), ..self }
    }

    /// Decays the weights apart from the gradient, as AdamW does.
    pub fn with_weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }

    pub fn set_learning_rate(&mut self, learning_rate: f64) {
        self.learning_rate = learning_rate;
    }

    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// Returns the module outside autodiff, where a forward pass keeps no graph.
    pub fn module(&self) -> &M {
        &self.module
    }

    /// Takes one optimiser step on the loss that `loss` computes, and returns the closure's second
    /// result. A part that the loss does not use has a gradient of zero.
    pub fn step<R>(&mut self, loss: impl FnOnce(&M) -> (Tensor<1>, R)) -> R {
        let tracked = with_gradients(&self.module);
        let (loss, result) = loss(&tracked);
        let mut computed = loss.backward();
        let mut gradients = Vec::new();
        for ((_, part), (_, untracked)) in tracked.parts().into_iter().zip(self.module.parts()) {
            let gradient = part.parameters.grad_remove(&mut computed);
            gradients.push(gradient.unwrap_or_else(|| untracked.parameters.zeros_like()));
        }
        if let Some(max_norm) = self.max_gradient_norm {
            gradients = clip_by_global_norm(gradients, max_norm);
        }
        drop((tracked, loss, computed));
        self.apply_gradients(gradients);
        result
    }

    /// Stores the module under `name`, with the moments and step count that resuming needs.
    pub fn save(&self, name: &str, archive: &mut Archive) {
        self.module.save(name, archive);
        for (moments, ending) in self.moments.iter().zip(MOMENTS) {
            for (suffix, part) in moments.parts() {
                part.save(&format!("{name}{suffix}.{ending}"), archive);
            }
        }
        archive.set_note(&format!("{name}.adam_steps"), self.steps);
    }

    /// Takes the state that [`Self::save`] stored.
    pub fn restore(&mut self, name: &str, archive: &Archive) -> Result<(), ArchiveError> {
        self.module.restore(name, archive)?;
        for (moments, ending) in self.moments.iter_mut().zip(MOMENTS) {
            for (suffix, part) in moments.parts_mut() {
                part.restore(&format!("{name}{suffix}.{ending}"), archive)?;
            }
        }
        self.steps = archive.note(&format!("{name}.adam_steps"))?;
        Ok(())
    }

    fn apply_gradients(&mut self, gradients: Vec<Tensor<1>>) {
        self.steps += 1;
        // Both bias corrections are folded into the step's constants, which saves two divisions
        // for each parameter.
        let correction = |beta: f32| 1.0 - f64::from(beta).powf(self.steps as f64);
        let second_correction = correction(BETA_2).sqrt();
        let step = AdamStep {
            size: (self.learning_rate * second_correction / correction(BETA_1)) as f32,
            epsilon: (EPSILON * second_correction) as f32,
            kept: (1.0 - self.learning_rate * self.weight_decay) as f32,
        };
        let [firsts, seconds] = &mut self.moments;
        let moments = firsts.0.iter_mut().zip(&mut seconds.0);
        let parts = self.module.parts_mut().into_iter().zip(gradients);
        for (((_, part), gradient), ((_, first), (_, second))) in parts.zip(moments) {
            // Taking the tensors out lets the step write to them in place.
            let state = [&mut *part, first, second]
                .map(|each| mem::replace(&mut each.parameters, gradient.clone()));
            [part.parameters, first.parameters, second.parameters] = match part.compute.kernels {
                Some(arch) => fused::adam((arch, part.compute.cores), step, state, gradient),
                #[cfg(feature = "wgpu")]
                None if part.compute.is_gpu() => shaders::adam(step, state, gradient),
                None => unfused_adam(step, state, gradient),
            };
        }
    }
}

fn clip_by_global_norm(gradients: Vec<Tensor<1>>, max_norm: f32) -> Vec<Tensor<1>> {
    let squares = gradients.iter().map(|gradient| gradient.clone().square().sum());
    let norm = Tensor::cat(squares.collect(), 0).sum().sqrt();
    let scale = (norm.recip() * max_norm).clamp_max(1.0);
    gradients.into_iter().map(|gradient| gradient * scale.clone()).collect()
}

/// Computes what [`fused::adam`] does, in ordinary Burn operations.
fn unfused_adam(step: AdamStep, state: [Tensor<1>; 3], gradient: Tensor<1>) -> [Tensor<1>; 3] {
    let [parameters, first, second] = state;
    let first = first * BETA_1 + gradient.clone() * (1.0 - BETA_1);
    let second = second * BETA_2 + gradient.square() * (1.0 - BETA_2);
    let change = first.clone() * step.size / (second.clone().sqrt() + step.epsilon);
    [parameters * step.kept - change, first, second]
}

#[cfg(test)]
mod tests {
    use burn::module::Param;
    use burn::nn::Linear;
    use burn_optim::{AdamConfig, GradientsParams};
    use understudy_common::random_stream;

    use super::*;
    use crate::{Compute, MlpConfig, to_vec};

    #[test]
    fn steps_match_burns_adam() {
        let compute = Compute::cpu();
        let network = MlpConfig::new(3, &[], 2).init(&mut random_stream(&[1]), &compute);
        let part = |range| network.parameters.clone().slice([range]).autodiff();
        let mut linear = Linear {
            weight: Param::from_tensor(part(0..6).reshape([3, 2])),
            bias: Some(Param::from_tensor(part(6..8))),
        };
        let mut optimizer = AdamConfig::new().with_epsilon(EPSILON as f32).init();
        let mut ours = Adam::new(network, 0.01);
        let input = compute.tensor(vec![0.5, -1.0, 2.0, 0.1, 0.2, -0.3], [2, 3]);
        for _ in 0..20 {
            ours.step(|network| (network.forward(input.clone()).square().mean(), ()));
            let gradients = linear.forward(input.clone().autodiff()).square().mean().backward();
            let gradients = GradientsParams::from_grads(gradients, &linear);
            linear = optimizer.step(0.01, linear, gradients);
        }
        let expected = [to_vec(linear.weight.val()), to_vec(linear.bias.unwrap().val())].concat();
        for (ours, burns) in to_vec(ours.module().parameters.clone()).into_iter().zip(expected) {
            assert!((ours - burns).abs() < 1e-5, "{ours} against {burns}");
        }
    }
}
