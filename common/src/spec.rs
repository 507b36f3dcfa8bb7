//! The description of a run that the learner publishes.

use serde::{Deserialize, Serialize};

use crate::settings::Settings;
use crate::{Algorithm, Space, Spaces, TableSpec};

/// All that replay and actors know about a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSpec {
    pub id: String,
    pub env: String,
    /// Keyword arguments for a Python environment, as a JSON object.
    pub env_kwargs: String,
    pub algo: Algorithm,
    pub seed: u64,
    pub spaces: Spaces,
    pub settings: Settings,
}

impl RunSpec {
    /// A run with a fresh id and seed 0.
    pub fn with_settings(env: &str, spaces: Spaces, algo: Algorithm, settings: Settings) -> Self {
        Self {
            id: format!("{:016x}", rand::random::<u64>()),
            env: env.to_owned(),
            env_kwargs: "{}".to_owned(),
            algo,
            seed: 0,
            spaces,
            settings,
        }
    }

    /// The table that replay keeps for this run.
    pub fn replay_table(&self) -> TableSpec {
        self.settings.table.clone().unwrap_or_else(|| self.table_of_first_release())
    }

    /// The width of the policy's recurrent state: an LSTM's output and cell, and then the previous
    /// function, one-hot.
    pub fn memory_width(&self) -> usize {
        2 * self.settings.network.lstm_width + self.spaces.functions.len()
    }

    /// The column, suffix and space of each part of the observation that networks read.
    pub fn inputs(&self) -> Vec<(usize, String, &Space)> {
        let names = &self.settings.network.inputs;
        let is_unit_part =
            |column| self.spaces.unit_list().is_some_and(|units| units.holds(column));
        let is_read = |suffix: &str| {
            names.is_empty() || names.iter().any(|name| suffix.split('/').nth(1) == Some(name))
        };
        let parts = self.spaces.observation.parts().into_iter().enumerate();
        let read = parts.filter(|(column, (suffix, _))| is_read(suffix) || is_unit_part(*column));
        read.map(|(column, (suffix, part))| (column, suffix, part)).collect()
    }
}
