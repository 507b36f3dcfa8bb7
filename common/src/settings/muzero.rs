//! The settings of MuZero's networks, search and targets.

use serde::{Deserialize, Serialize};

use super::{MAX_WIDTH, SettingError, within};

const MAX_SIMULATIONS: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MuzeroSettings {
    pub network: MuzeroNetwork,
    pub state_width: usize,
    pub channels: usize,
    pub support: f64,
    pub support_bins: usize,
    pub search: SearchKind,
    pub simulations: usize,
    pub evaluation_simulations: usize,
    pub considered_actions: usize,
    pub dirichlet_alpha: f64,
    pub dirichlet_share: f64,
    pub cooling_steps: u64,
    pub q_bound: f64,
    pub random_moves: f64,
    pub unroll_steps: usize,
    pub reanalyse: f64,
    pub value_weight: f64,
    pub weight_decay: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MuzeroNetwork {
    Dense,
    Convolutional,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SearchKind {
    Gumbel,
    Puct,
}

impl MuzeroSettings {
    /// Of pUCT's draw among the visits. It halves twice.
    pub fn temperature(&self, env_steps: u64) -> f32 {
        0.5f32.powi((env_steps / self.cooling_steps).min(2) as i32)
    }

    pub(super) fn validate(&self) -> Result<(), SettingError> {
        within("muzero.state_width", self.state_width, 2..=MAX_WIDTH)?;
        within("muzero.channels", self.channels, 2..=512)?;
        within("muzero.support", self.support, 0.01..=10_000.0)?;
        within("muzero.support_bins", self.support_bins, 2..=2_001)?;
        within("muzero.simulations", self.simulations, 1..=MAX_SIMULATIONS)?;
        within("muzero.evaluation_simulations", self.evaluation_simulations, 1..=MAX_SIMULATIONS)?;
        within("muzero.considered_actions", self.considered_actions, 1..=65_536)?;
        within("muzero.dirichlet_alpha", self.dirichlet_alpha, 0.001..=1_000.0)?;
        within("muzero.dirichlet_share", self.dirichlet_share, 0.0..=1.0)?;
        within("muzero.cooling_steps", self.cooling_steps, 1..=1 << 50)?;
        within("muzero.q_bound", self.q_bound, 0.0..=1e9)?;
        within("muzero.random_moves", self.random_moves, 0.0..=1.0)?;
        within("muzero.unroll_steps", self.unroll_steps, 1..=100)?;
        within("muzero.reanalyse", self.reanalyse, 0.0..=1.0)?;
        within("muzero.value_weight", self.value_weight, 0.0..=1_000.0)?;
        within("muzero.weight_decay", self.weight_decay, 0.0..=1.0)
    }
}

impl Default for MuzeroSettings {
    fn default() -> Self {
        Self {
            network: MuzeroNetwork::Dense,
            state_width: 64,
            channels: 16,
            support: 20.0,
            support_bins: 41,
            search: SearchKind::Gumbel,
            simulations: 16,
            evaluation_simulations: 16,
            considered_actions: 16,
            dirichlet_alpha: 0.25,
            dirichlet_share: 0.25,
            cooling_steps: 500_000,
            q_bound: 0.0,
            random_moves: 0.0,
            unroll_steps: 5,
            reanalyse: 0.0,
            value_weight: 1.0,
            weight_decay: 1e-4,
        }
    }
}
