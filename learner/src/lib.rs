//! The training loop and the run folder, for any algorithm.

mod benchmark;
mod clock;
mod counters;
mod credits;
mod curve;
mod evaluator;
mod folder;
mod keeper;
mod metrics_log;
mod offline;
mod prefetcher;
mod released;
mod report;
mod series;
mod service;
mod shards;
mod tensorboard;
mod trainer;

pub use benchmark::{UpdateCosts, benchmark, measure_updates};
pub use counters::{Counters, Limits, Outcome, StopReason};
pub use folder::{Claim, FolderError, RunFolder, Which};
pub use keeper::{Criterion, Figures, Selection};
pub use offline::train_offline;
pub use released::*;
pub use report::Progress;
pub use series::Series;
pub use service::{Extras, Options, STEPS_PER_CLONE_UPDATE, run, run_with};

use understudy_common::link::LinkError;
use understudy_model::{ArchiveError, DeviceError};

/// A failure that ends a learner.
#[derive(Debug, thiserror::Error)]
pub enum LearnerError {
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error(transparent)]
    Device(#[from] DeviceError),
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error("{0}")]
    Algorithm(String),
    #[error("cannot use the policy in `start_from`: {0}")]
    Start(ArchiveError),
    #[error(
        "training diverged at update {updates}: {cause}. The last checkpoint is untouched; try a lower learning rate"
    )]
    Diverged { updates: u64, cause: String },
    #[error(
        "training broke down at update {updates} on a step that holds the value {value:e}. The last checkpoint is untouched; mend the environment or the demonstrations or, for an observation, resume with --set network.input_limit=100"
    )]
    Outlier { updates: u64, value: f32 },
    #[error("gave up after {seconds:.0} s, as {cause}")]
    Deserted { seconds: f64, cause: String },
    #[error(
        "the connection to replay was lost ({0}), so this run can no longer be reproduced; start it again, or go on from here with --resume"
    )]
    OutOfStep(String),
}
