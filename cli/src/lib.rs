//! Understudy as a library: resolve a config, train, and load a policy. The `understudy` command is
//! [`main`].
//!
//! ```no_run
//! use understudy::{CancellationToken, DeviceChoice, Plan, RunFlags, Which};
//!
//! let flags = RunFlags {
//!     env: Some("CartPole-v1".into()),
//!     out: Some("runs/pole".into()),
//!     ..RunFlags::default()
//! };
//! let plan = Plan::resolve(&flags)?;
//! let report = understudy::train(plan, "understudy".as_ref(), &CancellationToken::new())?;
//! let policy = understudy::load_policy(&report.out, Which::Kept, DeviceChoice::Auto)?;
//! # anyhow::Ok(())
//! ```

mod access;
mod arguments;
mod commands;
mod config;
mod health;
mod logging;
mod memory;
mod output;
mod plan;
mod predictor;
mod program;
mod report;
mod reward;
mod signals;
mod supervisor;
mod trials;
mod values;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Parser;
use understudy_actor::ActorError;
use understudy_learner::RunFolder;
use understudy_model::Compute;

use crate::arguments::{Arguments, Common};

pub use tokio_util::sync::CancellationToken;
pub use understudy_actor::{AnyPolicy, Mode, PolicyRunner, TrainedPolicy};
pub use understudy_agents::ActorState;
pub use understudy_learner::Which;
pub use understudy_model::DeviceChoice;

pub use crate::arguments::RunFlags;
pub use crate::plan::Plan;
pub use crate::predictor::Predictor;
pub use crate::program::Program;
pub use crate::report::Report;
pub use crate::reward::LearnedReward;

/// The exit code of a process that is worth starting again.
const TRANSIENT: u8 = 3;

/// Trains with a replay server, a learner and actors, until the plan's limit or `stop`. Each is a
/// process of `program`, the `understudy` command, and logs warnings to standard error.
pub fn train(plan: Plan, program: &Path, stop: &CancellationToken) -> Result<Report> {
    supervisor::supervise(plan, &Program::new(program.into()), None, Common::QUIET, stop)
}

/// Loads a policy from a run's folder. A [`PolicyRunner`] plays it.
pub fn load_policy(run: &Path, which: Which, device: DeviceChoice) -> Result<TrainedPolicy> {
    load_policy_with(run, which, device, Compute::on_every_core)
}

fn load_policy_with(
    run: &Path,
    which: Which,
    device: DeviceChoice,
    adjust: impl FnOnce(Compute) -> Compute,
) -> Result<TrainedPolicy> {
    let (spec, archive) = RunFolder::new(run).policy(which)?;
    let unusable = |cause: String| anyhow!("cannot use the policy in {}: {cause}", run.display());
    let builder = understudy_agents::builder(spec.algo).map_err(unusable)?;
    let compute = adjust(builder.open_device(device, &spec, 1)?);
    TrainedPolicy::load(spec.into(), &archive, &compute)
        .map_err(|error| unusable(error.to_string()))
}

/// Runs the command that this process's arguments name.
pub fn main() -> ExitCode {
    run_command(std::env::args_os(), None).into()
}

/// Runs the command that `arguments` name after the program's own name, and returns its exit code.
/// Children are processes of `program`, or else of this executable. A process may call this once.
pub fn run_command(arguments: impl IntoIterator<Item = OsString>, program: Option<Program>) -> u8 {
    let words = Vec::from_iter(arguments);
    let arguments = Arguments::parse_from(&words);
    let role = arguments.command.role();
    let common = arguments.common;
    logging::start(role, common);
    let Err(error) = commands::run(arguments, &words[1..], program) else { return 0 };
    if error.is::<output::Unread>() {
        return 0;
    }
    if !error.is::<supervisor::Reported>() {
        tracing::error!("{error}");
    }
    if common.supervised && role.is_some() {
        supervisor::pass_on(&error);
    }
    let transient = error.downcast_ref().is_some_and(ActorError::is_transient);
    if transient { TRANSIENT } else { 1 }
}
