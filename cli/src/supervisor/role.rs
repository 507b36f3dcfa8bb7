//! One child process, and the rule for starting it again.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread::{self, sleep};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use tracing::warn;
use understudy_learner::RunFolder;

use crate::Program;
use crate::output::print;

pub(super) const POLL: Duration = Duration::from_millis(5);
/// Actors exit first at a run's ordinary end, and this pause keeps them from being restarted then.
pub(super) const RESTART_PAUSE: Duration = Duration::from_millis(500);
/// How long a child that was asked to stop has before it is killed.
pub(super) const GRACE: Duration = Duration::from_secs(2);
/// A role is given up after this many crashes in a row without progress.
const MAX_CRASHES: usize = 5;
/// A role that has no run folder to show its progress must stay up for this long instead.
const LASTING: Duration = Duration::from_secs(120);
/// The exit code of a process that has explained its failure. Starting it again would not help.
const REPORTED_FAILURE: i32 = 1;

/// A child has failed, and has logged this cause.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Reported(pub(crate) String);

/// The last line of a supervised role that has failed.
#[derive(Serialize, Deserialize)]
struct ErrorLine {
    error: Reported,
}

/// When a role that has crashed is started again.
#[derive(Clone)]
pub(super) enum Restarts {
    /// The run is a reproducible one, which a crash spoils.
    Never,
    /// Progress is a new checkpoint in this folder.
    WhileSaving(RunFolder),
    WhileLasting,
}

/// Whether what a child prints is printed here too.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Output {
    Shown,
    Hidden,
}

pub(super) struct Role<'a> {
    name: &'static str,
    pub(super) arguments: Vec<OsString>,
    program: &'a Program,
    restarts: Restarts,
    output: Output,
    process: Process,
    /// The crashes since the last progress.
    crashes: usize,
}

/// One start of a role.
struct Process {
    child: Child,
    lines: Receiver<String>,
    started_at: SystemTime,
    ended_at: Option<Instant>,
}

/// Hands this process's error to its supervisor.
pub(crate) fn pass_on(error: &anyhow::Error) {
    let _ = print(serde_json::json!(ErrorLine { error: Reported(error.to_string()) }));
}

impl<'a> Role<'a> {
    pub(super) fn start(
        name: &'static str,
        arguments: Vec<OsString>,
        program: &'a Program,
        restarts: Restarts,
        output: Output,
    ) -> Result<Self> {
        let process = Process::spawn(name, &arguments, program, output)?;
        Ok(Self { name, arguments, program, restarts, output, process, crashes: 0 })
    }

    /// Waits for the child to print a line.
    pub(super) fn next_line(&mut self) -> Result<String> {
        let line = self.process.lines.recv().unwrap_or_default();
        serde_json::from_str(&line).map_or(Ok(line), |ErrorLine { error }| Err(error.into()))
    }

    pub(super) fn has_succeeded(&mut self) -> Result<bool> {
        Ok(self.process.child.try_wait()?.is_some_and(|status| status.success()))
    }

    /// Restarts the child if it has ended, unless it reported a failure or keeps crashing.
    pub(super) fn keep_running(&mut self) -> Result<()> {
        let Some(status) = self.process.child.try_wait()? else { return Ok(()) };
        if status.code() == Some(REPORTED_FAILURE) {
            return self.finish(GRACE).map(drop);
        }
        if self.process.ended_at.get_or_insert_with(Instant::now).elapsed() < RESTART_PAUSE {
            return Ok(());
        }
        let name = self.name;
        let started_at = self.process.started_at;
        let has_progressed = match &self.restarts {
            _ if status.success() => true,
            Restarts::Never => bail!(
                "the {name} has crashed ({status}), so this run can no longer be reproduced; start \
                 it again, or go on from the last checkpoint with --resume"
            ),
            Restarts::WhileSaving(folder) => folder.checkpointed_at() > Some(started_at),
            Restarts::WhileLasting => started_at.elapsed().is_ok_and(|time| time > LASTING),
        };
        self.crashes = if has_progressed { 0 } else { self.crashes + 1 };
        if self.crashes >= MAX_CRASHES {
            let cause = match serde_json::from_str(&self.last_line()) {
                Ok(ErrorLine { error }) => error.0,
                Err(_) => "if it ran out of memory, give it more, or lower network.hidden, \
                           learner.batch_size or replay.capacity_bytes"
                    .to_owned(),
            };
            bail!(
                "the {name} has crashed {MAX_CRASHES} times without progress ({status}); {cause}"
            );
        }
        warn!("the {name} has stopped ({status}); starting it again");
        self.process = Process::spawn(name, &self.arguments, self.program, self.output)?;
        Ok(())
    }

    /// Stops the child, and returns its last line if it has succeeded.
    pub(super) fn finish(&mut self, grace: Duration) -> Result<String> {
        let status = self.stop(grace)?;
        let line = self.last_line();
        match serde_json::from_str(&line) {
            _ if status.success() => Ok(line),
            Ok(ErrorLine { error }) => Err(error.into()),
            Err(_) => bail!(
                "the {} did not stop cleanly ({status}); --resume continues from the last checkpoint",
                self.name
            ),
        }
    }

    pub(super) fn ask_to_stop(&mut self) {
        drop(self.process.child.stdin.take());
    }

    /// Closes the child's standard input to ask it to stop, and kills it after `grace`.
    pub(super) fn stop(&mut self, grace: Duration) -> Result<ExitStatus> {
        self.ask_to_stop();
        let child = &mut self.process.child;
        let asked = Instant::now();
        while child.try_wait()?.is_none() && asked.elapsed() < grace {
            sleep(POLL);
        }
        child.kill()?;
        Ok(child.wait()?)
    }

    /// The child must have ended. A process that it left behind may keep its output open.
    fn last_line(&self) -> String {
        std::iter::from_fn(|| self.process.lines.recv_timeout(GRACE).ok())
            .last()
            .unwrap_or_default()
    }
}

impl Drop for Role<'_> {
    fn drop(&mut self) {
        let _ = self.stop(GRACE);
    }
}

impl Process {
    fn spawn(
        name: &str,
        arguments: &[OsString],
        program: &Program,
        output: Output,
    ) -> Result<Self> {
        let mut command = program.command();
        // The flag goes after the command's name, which process lists then show first.
        let place = arguments.iter().position(|word| word == name).map_or(0, |place| place + 1);
        command.args(&arguments[..place]).arg("--supervised").args(&arguments[place..]);
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.map_err(|error| anyhow!("cannot start the {name}: {error}"))?;
        let printed = BufReader::new(child.stdout.take().expect("it is piped"));
        let (sender, lines) = channel();
        thread::Builder::new().name(name.to_owned()).spawn(move || {
            for line in printed.lines().map_while(Result::ok) {
                if output == Output::Shown && serde_json::from_str::<ErrorLine>(&line).is_err() {
                    let _ = print(&line);
                }
                let _ = sender.send(line);
            }
        })?;
        Ok(Self { child, lines, started_at: SystemTime::now(), ended_at: None })
    }
}
