//! Networks together with their Adam state.

use burn::tensor::Tensor;

use crate::{Archive, ArchiveError, Mlp, Networks, kernels};

pub(crate) const BETA_1: f32 = 0.9;
pub(crate) const BETA_2: f32 = 0.999;
const EPSILON: f64 = 1e-8;
const MOMENTS: [&str; 2] = ["adam_first", "adam_second"];

/// Burn's own optimisers key their state by a parameter id that a new process draws anew, and make
/// a dozen passes over each tensor. This one is saved by name and makes one.
#[derive(Clone)]
pub struct Trainable {
    networks: Networks,
    learning_rate: f64,
    /// As in AdamW.
    weight_decay: f64,
    /// A longer gradient is scaled down to this length.
    max_gradient_norm: Option<f32>,
    /// The first and second moments, in the networks' layout.
    moments: [Networks; 2],
    steps: u64,
}

/// One step's constants, with both bias corrections folded in.
#[derive(Clone, Copy)]
pub(crate) struct AdamStep {
    pub(crate) size: f32,
    pub(crate) epsilon: f32,
    /// The share of each parameter that its decay leaves.
    pub(crate) kept: f32,
}

impl Trainable {
    pub fn new(networks: impl Into<Networks>, learning_rate: f64) -> Self {
        let networks = networks.into();
        let zeros = networks.map(|parameters| parameters.zeros_like());
        Self {
            networks,
            learning_rate,
            weight_decay: 0.0,
            max_gradient_norm: None,
            moments: [zeros.clone(), zeros],
            steps: 0,
        }
    }

    pub fn with_max_gradient_norm(self, norm: f64) -> Self {
        Self { max_gradient_norm: Some(norm as f32), ..self }
    }

    pub fn with_weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }

    /// The networks outside autodiff, where a forward pass keeps no graph.
    pub fn networks(&self) -> &Networks {
        &self.networks
    }

    /// The main one of them.
    pub fn network(&self) -> &Mlp {
        self.networks.main()
    }

    /// Takes one step down the loss that `loss` computes with the main network, and passes on
    /// whatever it gives beside that.
    pub fn descend<R>(&mut self, loss: impl FnOnce(&Mlp) -> (Tensor<1>, R)) -> R {
        self.descend_together(|networks| loss(networks.main()))
    }

    /// The same for a loss that depends on several networks.
    pub fn descend_together<R>(&mut self, loss: impl FnOnce(&Networks) -> (Tensor<1>, R)) -> R {
        let tracked = self.networks.map(|parameters| parameters.autodiff().require_grad());
        let (loss, findings) = loss(&tracked);
        let mut all = loss.backward();
        let gradient = |(part, plain): (&Mlp, &Mlp)| {
            part.parameters.grad_remove(&mut all).unwrap_or_else(|| plain.parameters.zeros_like())
        };
        let mut gradients: Vec<_> =
            tracked.iter().zip(self.networks.iter()).map(gradient).collect();
        if let Some(most) = self.max_gradient_norm {
            let squares = gradients.iter().map(|gradient| gradient.clone().square().sum());
            let norm = Tensor::cat(squares.collect(), 0).sum().sqrt();
            let shrink = (norm.recip() * most).clamp_max(1.0);
            gradients = gradients.into_iter().map(|gradient| gradient * shrink.clone()).collect();
        }
        self.step(gradients);
        findings
    }

    fn step(&mut self, gradients: Vec<Tensor<1>>) {
        self.steps += 1;
        let correction = |beta: f32| 1.0 - f64::from(beta).powf(self.steps as f64);
        let spread = correction(BETA_2).sqrt();
        let step = AdamStep {
            size: (self.learning_rate * spread / correction(BETA_1)) as f32,
            epsilon: (EPSILON * spread) as f32,
            kept: (1.0 - self.learning_rate * self.weight_decay) as f32,
        };
        let [firsts, seconds] = &mut self.moments;
        let parts = self.networks.iter_mut().zip(firsts.iter_mut().zip(seconds.iter_mut()));
        for ((network, (first, second)), gradient) in parts.zip(gradients) {
            let state = [&*network, first, second].map(|part| part.parameters.clone());
            [network.parameters, first.parameters, second.parameters] =
                match network.compute.kernels {
                    Some(arch) => kernels::adam(arch, step, state, gradient),
                    None => {
                        let [parameters, first, second] = state;
                        let first = first * BETA_1 + gradient.clone() * (1.0 - BETA_1);
                        let second = second * BETA_2 + gradient.square() * (1.0 - BETA_2);
                        let change =
                            first.clone() * step.size / (second.clone().sqrt() + step.epsilon);
                        [parameters * step.kept - change, first, second]
                    }
                };
        }
    }

    pub fn save(&self, name: &str, archive: &mut Archive) {
        self.networks.save(name, archive);
        for (moments, ending) in self.moments.iter().zip(MOMENTS) {
            moments.save_as(|suffix| format!("{name}{suffix}.{ending}"), archive);
        }
        archive.set_note(&format!("{name}.adam_steps"), self.steps);
    }

    pub fn restore(&mut self, name: &str, archive: &Archive) -> Result<(), ArchiveError> {
        self.networks.restore(name, archive)?;
        for (moments, ending) in self.moments.iter_mut().zip(MOMENTS) {
            moments.restore_as(|suffix| format!("{name}{suffix}.{ending}"), archive)?;
        }
        self.steps = archive.note(&format!("{name}.adam_steps"))?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use burn::module::Param;
    use burn::nn::Linear;
    use burn::optim::{AdamConfig, GradientsParams};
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
        let mut ours = Trainable::new(network, 0.01);
        let input = compute.tensor(vec![0.5, -1.0, 2.0, 0.1, 0.2, -0.3], [2, 3]);
        for _ in 0..20 {
            ours.descend(|network| (network.forward(input.clone()).square().mean(), ()));
            let gradients = linear.forward(input.clone().autodiff()).square().mean().backward();
            let gradients = GradientsParams::from_grads(gradients, &linear);
            linear = optimizer.step(0.01, linear, gradients);
        }
        let expected = [to_vec(linear.weight.val()), to_vec(linear.bias.unwrap().val())].concat();
        for (ours, burns) in to_vec(ours.network().parameters.clone()).into_iter().zip(expected) {
            assert!((ours - burns).abs() < 1e-5, "{ours} against {burns}");
        }
    }
}
