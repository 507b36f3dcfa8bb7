//! Turns the ways of asking a process to stop into one token.

use std::{io, thread};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Returns a token that is cancelled by SIGTERM or SIGINT and, in a supervised process, by the end
/// of standard input.
pub(crate) fn stop_token(supervised: bool) -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let entered = runtime.enter();
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    drop(entered);
    let signalled = stop.clone();
    thread::Builder::new().name("signals".to_owned()).spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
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
