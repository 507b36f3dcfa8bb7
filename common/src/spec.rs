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
    Sac,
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
        Window { context: 0, steps: self.settings.learner.n_step }
    }
}

impl Algorithm {
    const ALL: [Self; 2] = [Self::Dqn, Self::Sac];

    /// The default for an action space, if any algorithm can act in it.
    pub fn default_for(action: &Space) -> Option<Self> {
        Self::ALL.into_iter().find(|algo| algo.supports(action))
    }

    pub fn supports(self, action: &Space) -> bool {
        match self {
            Self::Dqn => matches!(action, Space::Discrete(_)),
            Self::Sac => matches!(action, Space::Box(_)),
        }
    }
}

impl FromStr for Algorithm {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|algo| algo.to_string().eq_ignore_ascii_case(name));
        let known = Self::ALL.map(|algo| algo.to_string()).join(", ");
        found.ok_or_else(|| format!("there is no algorithm `{name}`; use one of {known}"))
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
