//! The description of a run that the learner publishes.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::settings::Settings;
use crate::{Space, Spaces, Window};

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
            spaces,
            settings: Settings::defaults(algo, imitating),
        }
    }

    /// The windows that the policy is trained on.
    pub fn window(&self) -> Window {
        Window { context: self.settings.context(), steps: self.settings.learner.n_step }
    }
}

impl Algorithm {
    const ALL: [Self; 5] = [Self::Dqn, Self::SoftQ, Self::Sac, Self::Ddpg, Self::Bc];

    /// Those that can act in a space, with the default first.
    pub fn acting_in(action: &Space) -> Vec<Self> {
        let fits = |algo: &Self| match algo {
            Self::Dqn | Self::SoftQ => matches!(action, Space::Discrete(_)),
            Self::Sac | Self::Ddpg => matches!(action, Space::Box(_)),
            Self::Bc => matches!(action, Space::Discrete(_) | Space::Box(_)),
        };
        Self::ALL.into_iter().filter(fits).collect()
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
