//! The `understudy` binary: arguments, configs, process supervision and reports.

mod arguments;
mod commands;
mod config;
mod logging;
mod output;
mod plan;
mod signals;
mod supervisor;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

use crate::arguments::Arguments;

/// Small tensors come and go at every step, and the system allocator is several times slower.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    logging::start(arguments.command.role(), arguments.common.log);
    let Err(error) = commands::run(arguments) else { return ExitCode::SUCCESS };
    if error.is::<output::Unread>() {
        return ExitCode::SUCCESS;
    }
    if !error.is::<supervisor::Reported>() {
        let _ = writeln!(io::stderr(), "{}error: {error}", logging::line_start());
    }
    ExitCode::FAILURE
}
