//! Turns the ways of asking a process to stop into one token.

use std::io::{self, IsTerminal};
use std::{fs, thread};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Returns a token that is cancelled by SIGTERM, SIGINT or SIGHUP and, in a supervised process, by the end
/// of standard input.
pub(crate) fn stop_token(supervised: bool) -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let entered = runtime.enter();
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = heeds_hangup().then(|| signal(SignalKind::hangup())).transpose()?;
    drop(entered);
    let signalled = stop.clone();
    thread::Builder::new().name("signals".to_owned()).spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
                Some(()) = async { hangup.as_mut()?.recv().await } => {}
            }
        });
        signalled.cancel();
    })?;
    if supervised {
        // The kernel closes the supervisor's end of the pipe however it dies, SIGKILL included.
        let orphaned = stop.clone();
        thread::Builder::new().name("supervisor".to_owned()).spawn(move || {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            orphaned.cancel();
        })?;
    }
    Ok(stop)
}

/// Under `nohup` the signal is ignored, and a handler would undo that. Only Linux says which signals
/// are, but elsewhere `nohup` shows by taking the log off the terminal.
fn heeds_hangup() -> bool {
    let Ok(status) = fs::read_to_string("/proc/self/status") else {
        return io::stderr().is_terminal();
    };
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    ignored
        .and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok())
        .is_none_or(|mask| mask & 1 == 0)
}
