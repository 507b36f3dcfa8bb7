//! The network that values a continuous action in an observation.

use burn::tensor::Tensor;
use understudy_common::RunSpec;

use crate::MlpConfig;

/// The name, in an archive, of the critic that actors get.
pub const CRITIC: &str = "critic";

pub fn critic_network(spec: &RunSpec) -> MlpConfig {
    MlpConfig::of_run(spec, spec.spaces.action.features(), &spec.settings.network.hidden, 1)
}

/// Puts `[rows, observation]` and `[rows, action]` side by side.
pub fn critic_input(observations: Tensor<2>, actions: Tensor<2>) -> Tensor<2> {
    Tensor::cat(vec![observations, actions], 1)
}
