//! The network that values a continuous action, or a chunk of them, in an observation.

use burn::tensor::Tensor;
use understudy_common::RunSpec;

use crate::MlpConfig;

/// The name, in an archive, of the critic that actors get.
pub const CRITIC: &str = "critic";

pub fn critic_network(spec: &RunSpec) -> MlpConfig {
    let network = &spec.settings.network;
    let own = Some(&network.critic_hidden).filter(|widths| !widths.is_empty());
    let actions = network.chunk_steps * spec.spaces.action.features();
    MlpConfig::of_run(spec, actions, own.unwrap_or(&network.hidden), 1)
}

/// Puts `[rows, observation]` and `[rows, action]` side by side.
pub fn critic_input(observations: Tensor<2>, actions: Tensor<2>) -> Tensor<2> {
    Tensor::cat(vec![observations, actions], 1)
}
