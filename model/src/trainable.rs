//! A network together with its Adam state.

use burn::tensor::Tensor;

use crate::{Archive, ArchiveError, Mlp, kernels, to_vec};

pub(crate) const BETA_1: f32 = 0.9;
pub(crate) const BETA_2: f32 = 0.999;
const EPSILON: f64 = 1e-8;

/// Burn's own optimisers key their state by a parameter id that a new process draws anew, and make
/// a dozen passes over each tensor. This one is saved by name and makes one.
pub struct Trainable {
    network: Mlp,
    learning_rate: f64,
    /// The first and second moments, in the network's layout.
    moments: [Mlp; 2],
    steps: u64,
}

/// One step's constants, with both bias corrections folded in.
#[derive(Clone, Copy)]
pub(crate) struct AdamStep {
    pub(crate) size: f32,
    pub(crate) epsilon: f32,
}

impl Trainable {
    pub fn new(network: Mlp, learning_rate: f64) -> Self {
        let zeros = network.with_parameters(network.parameters.zeros_like());
        Self { network, learning_rate, moments: [zeros.clone(), zeros], steps: 0 }
    }

    /// The network outside autodiff, where a forward pass keeps no graph.
    pub fn network(&self) -> &Mlp {
        &self.network
    }

    /// Takes one step down the loss that `loss` computes with the network, and returns that loss.
    pub fn descend(&mut self, loss: impl FnOnce(&Mlp) -> Tensor<1>) -> f32 {
        Self::descend_together(std::slice::from_mut(self), |networks| loss(&networks[0]))
    }

    /// The same for a loss that depends on several networks.
    pub fn descend_together(parts: &mut [Self], loss: impl FnOnce(&[Mlp]) -> Tensor<1>) -> f32 {
        let track = |Self { network, .. }: &Self| {
            network.with_parameters(network.parameters.clone().autodiff().require_grad())
        };
        let tracked: Vec<Mlp> = parts.iter().map(track).collect();
        let loss = loss(&tracked);
        let mut gradients = loss.backward();
        for (part, network) in parts.iter_mut().zip(tracked) {
            let gradient = network.parameters.grad_remove(&mut gradients);
            part.step(gradient.expect("a loss depends on its networks"));
        }
        to_vec(loss)[0]
    }

    fn step(&mut self, gradient: Tensor<1>) {
        self.steps += 1;
        let correction = |beta: f32| 1.0 - f64::from(beta).powf(self.steps as f64);
        let spread = correction(BETA_2).sqrt();
        let step = AdamStep {
            size: (self.learning_rate * spread / correction(BETA_1)) as f32,
            epsilon: (EPSILON * spread) as f32,
        };
        let [first, second] = &mut self.moments;
        let state = [&self.network, first, second].map(|part| part.parameters.clone());
        [self.network.parameters, first.parameters, second.parameters] =
            match self.network.compute.kernels {
                Some(arch) => kernels::adam(arch, step, state, gradient),
                None => {
                    let [parameters, first, second] = state;
                    let first = first * BETA_1 + gradient.clone() * (1.0 - BETA_1);
                    let second = second * BETA_2 + gradient.square() * (1.0 - BETA_2);
                    let change = first.clone() * step.size / (second.clone().sqrt() + step.epsilon);
                    [parameters - change, first, second]
                }
            };
    }

    pub fn save(&self, name: &str, archive: &mut Archive) {
        self.network.save(name, archive);
        self.moments[0].save(&format!("{name}.adam_first"), archive);
        self.moments[1].save(&format!("{name}.adam_second"), archive);
        archive.set_note(&format!("{name}.adam_steps"), self.steps);
    }

    pub fn restore(&mut self, name: &str, archive: &Archive) -> Result<(), ArchiveError> {
        self.network.restore(name, archive)?;
        self.moments[0].restore(&format!("{name}.adam_first"), archive)?;
        self.moments[1].restore(&format!("{name}.adam_second"), archive)?;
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
    use crate::{Compute, MlpConfig};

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
            ours.descend(|network| network.forward(input.clone()).square().mean());
            let gradients = linear.forward(input.clone().autodiff()).square().mean().backward();
            let gradients = GradientsParams::from_grads(gradients, &linear);
            linear = optimizer.step(0.01, linear, gradients);
        }
        let expected = [to_vec(linear.weight.val()), to_vec(linear.bias.unwrap().val())].concat();
        for (ours, burns) in to_vec(ours.network.parameters).into_iter().zip(expected) {
            assert!((ours - burns).abs() < 1e-5, "{ours} against {burns}");
        }
    }
}
