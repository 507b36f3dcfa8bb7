//! How an environment's steps become a history, and whom a two-player run is scored against.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MAX_DEPTH: usize = 9;

crate::section! {
    /// How an environment's steps are carried out and stored.
    pub struct GameSettings in "game" {
        /// The wrappers around a Python environment, innermost first, each as `Name(arguments)`.
        wrappers: Vec<String> = Vec::new();
        /// Whether a lost life terminates the history in training.
        episode_life: bool = false;
        /// Whether only each reward's sign is stored.
        clip_rewards: bool = false;
        /// The number of times that each action is carried out.
        sticky_actions: usize = 1, within 1..=1_000;
        /// The probability that the previous action is carried out instead.
        sticky_prob: f64 = 0.0, within 0.0..=1.0;
        /// Whether the environment's state is stored with each step.
        env_states: bool = false;
    }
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
