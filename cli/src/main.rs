//! The `understudy` binary: arguments, configs, process supervision and reports.

mod access;
mod arguments;
mod commands;
mod config;
mod health;
mod logging;
mod output;
mod plan;
mod signals;
mod supervisor;
mod values;

use std::process::ExitCode;

use clap::Parser;
use understudy_actor::ActorError;

use crate::arguments::Arguments;

/// Small tensors come and go at every step, and the system allocator is several times slower.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The exit code of a process that is worth starting again.
const TRANSIENT: u8 = 3;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    logging::start(arguments.command.role(), arguments.common);
    let Err(error) = commands::run(arguments) else { return ExitCode::SUCCESS };
    if error.is::<output::Unread>() {
        return ExitCode::SUCCESS;
    }
    if !error.is::<supervisor::Reported>() {
        tracing::error!("{error}");
    }
    let transient = error.downcast_ref().is_some_and(ActorError::is_transient);
    if transient { TRANSIENT.into() } else { ExitCode::FAILURE }
}
