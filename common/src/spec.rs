//! The description of a run that the learner publishes.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::settings::{Sampler, Settings};
use crate::{Column, DType, History, Space, Spaces, Window};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Algorithm {
    Dqn,
    SoftQ,
    Sac,
    Ddpg,
    Vtrace,
    Muzero,
    Bc,
}

impl RunSpec {
    /// A run with a fresh id, seed 0 and the default settings.
    pub fn new(env: &str, spaces: Spaces, algo: Algorithm, imitating: bool) -> Self {
        Self {
            id: format!("{:016x}", rand::random::<u64>()),
            env: env.to_owned(),
            env_kwargs: "{}".to_owned(),
            algo,
            seed: 0,
            settings: Settings::suited_to(&spaces, algo, imitating),
            spaces,
        }
    }

    /// The windows that the policy is trained on.
    pub fn window(&self) -> Window {
        let Settings { actor, learner, replay, .. } = &self.settings;
        let (context, steps) = (self.settings.context(), actor.slice_steps);
        let clones = self.algo == Algorithm::Bc || self.settings.demo_windows() > 0;
        match replay.sampler {
            // Demonstrations have no stored memory, so the steps before a window rebuild it.
            _ if clones && self.memory_width() > 0 => Window { context: context.max(steps), steps },
            Sampler::Fifo => Window { context, steps },
            // The last unrolled step bootstraps from the search's value n steps on.
            _ if self.algo == Algorithm::Muzero => {
                Window { context, steps: self.settings.muzero.unroll_steps + learner.n_step + 1 }
            }
            _ => Window { context, steps: learner.n_step },
        }
    }

    /// The steps from one window's start to the next. Sequences do not overlap.
    pub fn stride(&self) -> usize {
        let sequences = self.settings.replay.sampler == Sampler::Fifo || self.memory_width() > 0;
        if sequences { self.settings.actor.slice_steps } else { 1 }
    }

    /// An LSTM's output and cell, and then the previous function, one-hot.
    pub fn memory_width(&self) -> usize {
        2 * self.settings.network.lstm_width + self.spaces.functions.len()
    }

    /// No rows, and the columns that the learner needs in every slice.
    pub fn blank_history(&self) -> History {
        let (plain, floats) =
            (History::new(&self.spaces), |width| Column::empty(DType::F32, width));
        match self.algo {
            Algorithm::Vtrace => History { log_probs: floats(1), ..plain },
            Algorithm::Muzero => History {
                child_visits: floats(self.spaces.action.features()),
                root_values: floats(1),
                steps: Column::empty(DType::I32, 1),
                to_play: Column::empty(DType::I32, 1),
                ..plain
            },
            _ => plain,
        }
    }

    /// The observation's parts that networks read: their columns, suffixes and spaces.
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

impl Algorithm {
    const ALL: [Self; 7] =
        [Self::Dqn, Self::SoftQ, Self::Sac, Self::Ddpg, Self::Vtrace, Self::Muzero, Self::Bc];

    /// Those that can act in a space, with the default first.
    pub fn acting_in(action: &Space) -> Vec<Self> {
        let fits = |algo: &Self| match algo {
            Self::Dqn | Self::SoftQ | Self::Muzero => matches!(action, Space::Discrete(_)),
            Self::Sac | Self::Ddpg => matches!(action, Space::Box(_)),
            Self::Vtrace | Self::Bc => !matches!(action, Space::MultiDiscrete(_)),
        };
        Self::ALL.into_iter().filter(fits).collect()
    }

    /// Whether it trains on sequences, which a policy with a memory needs.
    pub fn can_remember(self) -> bool {
        matches!(self, Self::Vtrace | Self::Bc)
    }

    /// Whether it learns from what actors collect. If not, they only evaluate.
    pub fn needs_experience(self) -> bool {
        self != Self::Bc
    }
}

impl FromStr for Algorithm {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let wanted = name.to_lowercase().replace('_', "-");
        if ["random", "scripted", "solver"].contains(&wanted.as_str()) {
            return Err(format!(
                "`{name}` learns nothing; `record` and `act` play it as --policy {wanted}"
            ));
        }
        let found = Self::ALL.into_iter().find(|algo| algo.to_string() == wanted);
        let known = Self::ALL.map(|algo| algo.to_string()).join(", ");
        found.ok_or_else(|| format!("there is no algorithm `{name}`; use one of {known}"))
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
