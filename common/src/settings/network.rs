//! The settings that shape a run's networks.

use serde::{Deserialize, Serialize};

use super::section::{MAX_WIDTH, Section, SettingError, layers};

crate::section! {
    /// The shapes of the policy and of any critics.
    pub struct NetworkSettings in "network" {
        /// The widths of the ReLU layers.
        hidden: Vec<usize> = vec![64, 64];
        /// The filters of each convolution in front of an image or a board.
        filters: Vec<usize> = vec![16, 32];
        /// The keys of a `Dict` observation that networks read. With none, they read all.
        inputs: Vec<String> = Vec::new();
        /// The width of the policy's LSTM, or 0 for no memory.
        lstm_width: usize = 0, within 0..=MAX_WIDTH / 4;
        /// The width of units' embeddings, their attention and the pointer.
        unit_width: usize = 32, within 1..=MAX_WIDTH / 4;
        /// The number of heads in the units' attention.
        attention_heads: usize = 2;
        /// The action head for continuous actions.
        head: ContinuousHead = ContinuousHead::Gaussian;
        /// The number of actions that a flow head predicts at once and then plays in turn.
        chunk_steps: usize = 1, within 1..=64;
        /// The number of Euler steps in which a flow head carries noise to a chunk.
        flow_steps: usize = 10, within 1..=100;
        /// The widths of a critic's ReLU layers. With none, they are those of `hidden`.
        critic_hidden: Vec<usize> = Vec::new();
        /// The lowest value that the policy gives each continuous number of an action. With none,
        /// the bounds are the environment's.
        action_low: Vec<f64> = Vec::new();
        /// The highest values, likewise.
        action_high: Vec<f64> = Vec::new();
        /// Normalised inputs are clipped to this many deviations, or not at all if it is 0.
        input_limit: f64 = 0.0, within 0.0..=1e9;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ContinuousHead {
    Gaussian,
    Flow,
}

impl NetworkSettings {
    pub(super) fn validate(&self) -> Result<(), SettingError> {
        layers("network.hidden", &self.hidden, 1)?;
        layers("network.critic_hidden", &self.critic_hidden, 0)?;
        layers("network.filters", &self.filters, 0)?;
        self.check_ranges()?;
        if self.unit_width.is_multiple_of(self.attention_heads) {
            return Ok(());
        }
        Err(SettingError {
            key: "network.attention_heads",
            value: self.attention_heads.to_string(),
            allowed: format!("a divisor of network.unit_width, {}", self.unit_width),
        })
    }
}
