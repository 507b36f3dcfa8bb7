//! Runs the roles of one cluster as children, restarts those that crash, and leaves none behind.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader};
use std::process::{Child, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::arguments::{Common, LogFormat};
use crate::memory::Roles;
use crate::{DeviceChoice, Plan, Program, Report};

const POLL: Duration = Duration::from_millis(5);
/// Actors exit first at a run's ordinary end, and this pause keeps them from being restarted then.
const RESTART_PAUSE: Duration = Duration::from_millis(500);
const MAX_RESTARTS: usize = 20;
const RESTART_PERIOD: Duration = Duration::from_secs(60);
/// How long a child that was asked to stop has before it is killed.
const GRACE: Duration = Duration::from_secs(2);
/// The learner has longer to stop than other children, because it has a checkpoint to write.
const LEARNER_GRACE: Duration = Duration::from_secs(60);
/// The exit code of a process that has explained its failure. Starting it again would not help.
const REPORTED_FAILURE: i32 = 1;

/// A child has failed and said why.
#[derive(Debug, thiserror::Error)]
#[error("a child process has failed")]
pub(crate) struct Reported;

/// Runs a cluster of `program`'s processes until `stop`, or until the learner has ended.
pub(crate) fn supervise(
    plan: Plan,
    program: &Program,
    metrics: Option<String>,
    common: Common,
    stop: &CancellationToken,
) -> Result<Report> {
    plan.check_memory(Roles::All)?;
    // The learner claims the folder and reads the demonstrations again, so neither is held here.
    plan.claim_folder()?;
    let config = plan.config.clone();
    let mut learner_flags = plan.given.to_flags();
    drop(plan);

    let launcher = Launcher { program, common };
    let mut replay_flags = vec!["--listen=127.0.0.1:0".to_owned()];
    replay_flags.extend(metrics.map(|address| format!("--metrics={address}")));
    let mut replay = Role::start("replay", replay_flags, launcher)?;
    let address = replay.listening_address()?;
    replay.flags[0] = format!("--listen={address}");
    info!("replay is at {address}, for `understudy status` and more actors");

    let replay_flag = format!("--replay={address}");
    learner_flags.push(replay_flag.clone());
    let mut cluster = Cluster {
        learner: Role::start("learner", learner_flags, launcher)?,
        actors: Vec::new(),
        replay,
    };
    // Actors would compete with the learner for its GPU, so they take it only when it is named.
    let actors_device = match config.device()? {
        DeviceChoice::Auto => DeviceChoice::Cpu,
        named => named,
    };
    for _ in 0..config.actors {
        let mut flags = vec![replay_flag.clone(), format!("--device={actors_device}")];
        let env = config.env_spec()?;
        flags.extend(env.modules().iter().map(|module| format!("--allow-module={module}")));
        cluster.actors.push(Role::start("actor", flags, launcher)?);
    }
    while !stop.is_cancelled()
        && !cluster.learner.child.try_wait()?.is_some_and(|status| status.success())
    {
        let Cluster { learner, actors, replay } = &mut cluster;
        actors.iter_mut().chain([learner, replay]).try_for_each(Role::keep_running)?;
        sleep(POLL);
    }
    match cluster.learner.stop(LEARNER_GRACE)? {
        status if status.success() => Ok(serde_json::from_str(&cluster.learner.last_line()?)?),
        status if status.code() == Some(REPORTED_FAILURE) => bail!(Reported),
        status => bail!(
            "the learner did not stop cleanly ({status}); --resume continues from its last checkpoint"
        ),
    }
}

/// The children of one run. Replay is dropped last, so that the others log no lost connection.
struct Cluster<'a> {
    learner: Role<'a>,
    actors: Vec<Role<'a>>,
    replay: Role<'a>,
}

/// One child process, with what is needed to start it again.
struct Role<'a> {
    name: &'static str,
    flags: Vec<String>,
    launcher: Launcher<'a>,
    child: Child,
    ended_at: Option<Instant>,
    restarts: VecDeque<Instant>,
}

/// What all children of one run are started with.
#[derive(Clone, Copy)]
struct Launcher<'a> {
    program: &'a Program,
    common: Common,
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        let _ = self.learner.stop(LEARNER_GRACE);
        self.actors.iter_mut().for_each(|actor| drop(actor.child.stdin.take()));
        let asked = Instant::now();
        for actor in &mut self.actors {
            let _ = actor.stop(GRACE.saturating_sub(asked.elapsed()));
        }
    }
}

impl<'a> Role<'a> {
    fn start(name: &'static str, flags: Vec<String>, launcher: Launcher<'a>) -> Result<Self> {
        let child = spawn(name, &flags, launcher)?;
        Ok(Self { name, flags, launcher, child, ended_at: None, restarts: VecDeque::new() })
    }

    fn listening_address(&mut self) -> Result<String> {
        let line = self
            .child
            .stdout
            .as_mut()
            .and_then(|stdout| BufReader::new(stdout).lines().next()?.ok());
        let address = line.as_ref().and_then(|line| line.strip_prefix("listening on "));
        match address {
            Some(address) => Ok(address.to_owned()),
            None if self.stop(GRACE)?.code() == Some(REPORTED_FAILURE) => bail!(Reported),
            None => bail!("the replay server did not start"),
        }
    }

    /// Returns the last line that the child printed before it ended.
    fn last_line(&mut self) -> Result<String> {
        let lines = self.child.stdout.take().map(|stdout| BufReader::new(stdout).lines());
        let last = lines.into_iter().flatten().last().transpose()?;
        last.ok_or_else(|| anyhow!("the {} ended without a result", self.name))
    }

    /// Restarts the child if it has ended, unless it reported a failure or keeps crashing.
    fn keep_running(&mut self) -> Result<()> {
        let Some(status) = self.child.try_wait()? else { return Ok(()) };
        if status.code() == Some(REPORTED_FAILURE) {
            bail!(Reported);
        }
        if self.ended_at.get_or_insert_with(Instant::now).elapsed() < RESTART_PAUSE {
            return Ok(());
        }
        self.restarts.retain(|restart| restart.elapsed() < RESTART_PERIOD);
        if self.restarts.len() >= MAX_RESTARTS {
            bail!(
                "the {} keeps crashing ({status}); --resume continues from the last checkpoint",
                self.name
            );
        }
        warn!("the {} has stopped ({status}); starting it again", self.name);
        self.restarts.push_back(Instant::now());
        self.child = spawn(self.name, &self.flags, self.launcher)?;
        self.ended_at = None;
        Ok(())
    }

    /// Closes the child's standard input to ask it to stop, and kills it after `grace`.
    fn stop(&mut self, grace: Duration) -> Result<ExitStatus> {
        drop(self.child.stdin.take());
        let asked = Instant::now();
        while self.child.try_wait()?.is_none() && asked.elapsed() < grace {
            sleep(POLL);
        }
        self.child.kill()?;
        Ok(self.child.wait()?)
    }
}

impl Drop for Role<'_> {
    fn drop(&mut self) {
        let _ = self.stop(GRACE);
    }
}

fn spawn(name: &str, flags: &[String], Launcher { program, common }: Launcher) -> Result<Child> {
    let mut command = program.command();
    command.arg(name).args(flags).args(["--supervised", &format!("--log={}", common.log)]);
    command.arg(match common.log_format {
        LogFormat::Text => "--log-format=text",
        LogFormat::Json => "--log-format=json",
    });
    // Replay prints its address and the learner its result, each as one line.
    command.arg("--json").stdin(Stdio::piped()).stdout(Stdio::piped());
    command.spawn().map_err(|error| anyhow!("cannot start the {name}: {error}"))
}
