//! How an environment's steps become a history, and whom a two-player run is scored against.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{SettingError, within};

const MAX_DEPTH: usize = 9;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GameSettings {
    pub episode_life: bool,
    pub clip_rewards: bool,
    pub sticky_actions: usize,
    pub sticky_prob: f64,
    pub env_states: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Opponent {
    #[default]
    Random,
    /// The environment's own player.
    Scripted,
    /// A board game's player that looks this many moves ahead.
    Depth(usize),
}

impl GameSettings {
    pub fn is_sticky(&self) -> bool {
        self.sticky_actions > 1 || self.sticky_prob > 0.0
    }

    pub(super) fn validate(&self) -> Result<(), SettingError> {
        within("game.sticky_actions", self.sticky_actions, 1..=1_000)?;
        within("game.sticky_prob", self.sticky_prob, 0.0..=1.0)
    }
}

impl Default for GameSettings {
    fn default() -> Self {
        Self {
            episode_life: false,
            clip_rewards: false,
            sticky_actions: 1,
            sticky_prob: 0.0,
            env_states: false,
        }
    }
}

impl FromStr for Opponent {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let name = name.to_lowercase().replace('_', "-");
        let depth = name.strip_prefix("depth-").and_then(|depth| depth.parse().ok());
        match (name.as_str(), depth) {
            ("random", _) => Ok(Self::Random),
            ("scripted", _) => Ok(Self::Scripted),
            (_, Some(depth @ 1..=MAX_DEPTH)) => Ok(Self::Depth(depth)),
            _ => Err(format!("expected random, scripted, or depth-1 to depth-{MAX_DEPTH}")),
        }
    }
}

impl fmt::Display for Opponent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Random => f.write_str("random"),
            Self::Scripted => f.write_str("scripted"),
            Self::Depth(depth) => write!(f, "depth-{depth}"),
        }
    }
}

impl TryFrom<String> for Opponent {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl From<Opponent> for String {
    fn from(opponent: Opponent) -> Self {
        opponent.to_string()
    }
}
