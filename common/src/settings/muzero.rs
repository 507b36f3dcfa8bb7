//! The settings of MuZero's networks, search and targets.

use serde::{Deserialize, Serialize};

use super::section::MAX_WIDTH;

const MAX_SIMULATIONS: usize = 10_000;

crate::section! {
    /// MuZero's learned model, its search and its loss.
    pub struct MuzeroSettings in "muzero" {
        /// Whether the hidden state is a vector or a stack of planes.
        network: MuzeroNetwork = MuzeroNetwork::Dense;
        /// The width of a dense state.
        state_width: usize = 64, within 2..=MAX_WIDTH;
        /// The number of planes in a convolutional state.
        channels: usize = 16, within 2..=512;
        /// The largest transformed value or reward that the bins cover.
        support: f64 = 20.0, within 0.01..=10_000.0;
        /// The number of bins that a value or a reward is spread over.
        support_bins: usize = 41, within 2..=2_001;
        /// The kind of tree search.
        search: SearchKind = SearchKind::Gumbel;
        /// The number of simulations for each action in training.
        simulations: usize = 16, within 1..=MAX_SIMULATIONS;
        /// The number of simulations for each action when the policy takes its best.
        evaluation_simulations: usize = 16, within 1..=MAX_SIMULATIONS;
        /// The number of root actions that Gumbel search starts with.
        considered_actions: usize = 16, within 1..=65_536;
        /// The concentration of pUCT's Dirichlet noise at the root.
        dirichlet_alpha: f64 = 0.25, within 0.001..=1_000.0;
        /// The share of the root's prior that this noise replaces.
        dirichlet_share: f64 = 0.25, within 0.0..=1.0;
        /// The number of steps after which pUCT's temperature halves.
        cooling_steps: u64 = 500_000, within 1..=1 << 50;
        /// The size that no q exceeds, or 0 if the search is to use the range that it sees.
        q_bound: f64 = 0.0, within 0.0..=1e9;
        /// The probability of a random legal action in training.
        random_moves: f64 = 0.0, within 0.0..=1.0;
        /// The number of steps that the model is unrolled in each window.
        unroll_steps: usize = 5, within 1..=100;
        /// The share of windows that are searched again with the latest weights.
        reanalyse: f64 = 0.0, within 0.0..=1.0;
        /// The weight of the value loss.
        value_weight: f64 = 1.0, within 0.0..=1_000.0;
        /// AdamW's weight decay.
        weight_decay: f64 = 1e-4, within 0.0..=1.0;
    }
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
    /// The temperature of pUCT's draw among the visits, which halves twice in a run.
    pub fn temperature(&self, env_steps: u64) -> f32 {
        0.5f32.powi((env_steps / self.cooling_steps).min(2) as i32)
    }
}
