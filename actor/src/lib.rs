//! Collects experience for replay, and plays whole episodes, with any algorithm's policy.

mod benchmark;
mod episodes;
mod history_writer;
mod outliers;
mod released;
mod restarts;
mod rollout;
mod runner;
mod seating;
mod service;
mod trained_policy;
mod watchdog;
mod workers;

pub use benchmark::{benchmark_acting, benchmark_search};
pub use episodes::{
    copies_for, evaluate, evaluate_and_sample, parallel_episodes, play_back, record,
};
pub use released::*;
pub use runner::{AnyPolicy, PolicyRunner};
pub use service::{Extras, Options, run, run_with};
pub use trained_policy::TrainedPolicy;
pub use understudy_agents::{Decision, Mode};

use understudy_common::link::LinkError;
use understudy_common::settings::SettingError;
use understudy_envs::EnvError;
use understudy_model::{ArchiveError, DeviceError};

/// A failure that ends an actor.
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
    #[error(
        "this run's environment comes from the Python module `{0}`, which an actor imports only \
         if it is started with --allow-module {0}"
    )]
    ModuleNotAllowed(String),
    #[error("actor {actor} gives up after {restarts} restarts (actor.max_restarts): {cause}")]
    KeepsFailing { actor: String, restarts: usize, cause: EnvError },
    #[error(
        "no replay server has answered for {seconds} s ({cause}); check --replay, or raise \
         --give-up-after"
    )]
    NoServer { seconds: f64, cause: String },
    #[error(
        "an environment broke, so this run can no longer be reproduced; start it again, or go on \
         with --resume: {0}"
    )]
    OutOfStep(EnvError),
    #[error("cannot start a thread: {0}")]
    Thread(std::io::Error),
    #[error("actor {actor} has crashed in its {work}")]
    Crashed { actor: String, work: &'static str },
    #[error(
        "actor {actor} is stuck in its {work}: a step has taken over {seconds} s; if that is \
         normal, raise actor.step_timeout_seconds"
    )]
    Stuck { actor: String, work: &'static str, seconds: f64 },
}

impl ActorError {
    /// Returns whether a restart of the process may cure the failure.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Crashed { .. } | Self::Stuck { .. })
    }
}
