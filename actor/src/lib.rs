//! Choosing actions, collecting experience for replay, and playing whole episodes.

mod agent;
mod game;
mod play;
mod policy;
mod rollout;
mod service;
mod workers;

pub use agent::{Agent, Player};
pub use play::{evaluate, record};
pub use policy::Decision;
pub use service::{Options, run};

use understudy_common::link::LinkError;
use understudy_common::settings::SettingError;
use understudy_envs::EnvError;
use understudy_model::{ArchiveError, DeviceError};

#[derive(Debug, thiserror::Error)]
pub enum ActorError {
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error(transparent)]
    Env(#[from] EnvError),
    #[error(transparent)]
    Device(#[from] DeviceError),
    #[error(transparent)]
    Settings(#[from] SettingError),
    #[error("{0} has other spaces here than in the run; use the learner's version of it")]
    OtherSpaces(String),
    #[error("cannot use the learner's weights: {0}")]
    Weights(ArchiveError),
    #[error("the {0} thread has stopped")]
    Stopped(&'static str),
}
