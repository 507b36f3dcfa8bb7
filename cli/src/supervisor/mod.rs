//! Runs roles as children, restarts those that crash, and leaves none behind.

mod role;

use std::ffi::OsString;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;
use tracing::info;
use understudy_common::control::Failure;
use understudy_common::{link, message};
use understudy_learner::RunFolder;

use self::role::{GRACE, Output, POLL, RESTART_PAUSE, Restarts, Role};
pub(crate) use self::role::{Reported, pass_on};
use crate::arguments::{Command, Common, LogFormat};
use crate::memory::Roles;
use crate::{DeviceChoice, Plan, Program, Report};

/// A learner or a server has longer to stop than other children, because it has files to write.
const SAVING_GRACE: Duration = Duration::from_secs(60);
/// A learner that has failed spends this long at most on telling replay, which may be restoring.
const REPORT_LIMIT: Duration = Duration::from_secs(60);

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
    let folder = RunFolder::new(&plan.config.out);
    let logged_bytes = || folder.metrics().metadata().map_or(0, |file| file.len());
    let logged_before = logged_bytes();
    let ended =
        Cluster::start(plan, program, metrics, common).and_then(|cluster| cluster.run(stop));
    // The learner was stopped as if by a signal, and its last record says so.
    if let Err(error) = &ended
        && logged_bytes() > logged_before
    {
        let _ = folder.claim("").and_then(|claim| claim.record_failure(&error.to_string()));
    }
    ended
}

/// Runs the role that `words` name as a child, for `--restart`. If it is a learner and fails for
/// good, the cluster is told.
pub(crate) fn keep_running(
    command: &Command,
    words: &[OsString],
    program: &Program,
    stop: &CancellationToken,
) -> Result<()> {
    let (folder, servers) = match command {
        Command::Learner { run, replay, .. } => {
            (run.out_folder().ok().map(RunFolder::new), Some(replay.clone().servers()?))
        }
        _ => (None, None),
    };
    let restarts = folder.clone().map_or(Restarts::WhileLasting, Restarts::WhileSaving);
    let name = command.role().unwrap_or_default();
    let mut role = Role::start(name, words.to_vec(), program, restarts, Output::Shown)?;
    let mut watch = || {
        while !stop.is_cancelled() && !role.has_succeeded()? {
            role.keep_running()?;
            sleep(POLL);
        }
        role.finish(SAVING_GRACE).map(drop)
    };
    watch().inspect_err(|error| {
        if let Some(servers) = servers.filter(|_| !stop.is_cancelled()) {
            // Replay must first see the child's connection close, or it takes the run to be alive.
            sleep(RESTART_PAUSE);
            let run_id = folder.and_then(|folder| folder.run_id());
            let failure = Failure { cause: error.to_string(), run_id };
            link::report_failure(&servers, message::Role::Learner, &failure, REPORT_LIMIT);
        }
    })
}

/// The children of one run. Replay is dropped last, so that the others log no lost connection.
struct Cluster<'a> {
    learner: Role<'a>,
    actors: Vec<Role<'a>>,
    replay: Role<'a>,
}

impl<'a> Cluster<'a> {
    fn start(
        plan: Plan,
        program: &'a Program,
        metrics: Option<String>,
        common: Common,
    ) -> Result<Self> {
        let config = plan.config.clone();
        let mut learner_flags = plan.given.to_flags();
        drop(plan);
        let restarts = match config.reproducible {
            true => Restarts::Never,
            false => Restarts::WhileSaving(RunFolder::new(&config.out)),
        };
        let start = |name, flags: Vec<String>| {
            Role::start(
                name,
                arguments(name, &flags, common),
                program,
                restarts.clone(),
                Output::Hidden,
            )
        };

        let mut replay_flags = vec!["--listen=127.0.0.1:0".to_owned()];
        replay_flags.extend(metrics.map(|address| format!("--metrics={address}")));
        let mut replay = start("replay", replay_flags.clone())?;
        let Some(address) = replay.next_line()?.strip_prefix("listening on ").map(str::to_owned)
        else {
            bail!("the replay server did not start");
        };
        replay_flags[0] = format!("--listen={address}");
        replay.arguments = arguments("replay", &replay_flags, common);
        info!("replay is at {address}, for `understudy status` and more actors");

        let replay_flag = format!("--replay={address}");
        learner_flags.push(replay_flag.clone());
        let mut cluster =
            Self { learner: start("learner", learner_flags)?, actors: Vec::new(), replay };
        // Actors would compete with the learner for its GPU, so they take it only when it is named.
        let actors_device = match config.device()? {
            DeviceChoice::Auto => DeviceChoice::Cpu,
            named => named,
        };
        let env = config.env_spec()?;
        for rank in 0..config.actors {
            let mut flags = vec![replay_flag.clone(), format!("--device={actors_device}")];
            flags.extend(config.reproducible.then(|| format!("--rank={rank}")));
            flags.extend(env.modules().iter().map(|module| format!("--allow-module={module}")));
            cluster.actors.push(start("actor", flags)?);
        }
        Ok(cluster)
    }

    fn run(mut self, stop: &CancellationToken) -> Result<Report> {
        let Self { learner, actors, replay } = &mut self;
        while !stop.is_cancelled() && !learner.has_succeeded()? {
            actors.iter_mut().chain([&mut *replay, learner]).try_for_each(Role::keep_running)?;
            sleep(POLL);
        }
        Ok(serde_json::from_str(&learner.finish(SAVING_GRACE)?)?)
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        let _ = self.learner.stop(SAVING_GRACE);
        self.actors.iter_mut().for_each(Role::ask_to_stop);
        let asked = Instant::now();
        for actor in &mut self.actors {
            let _ = actor.stop(GRACE.saturating_sub(asked.elapsed()));
        }
    }
}

/// Replay prints its address and the learner its result, each as one line.
fn arguments(name: &str, flags: &[String], common: Common) -> Vec<OsString> {
    let format = match common.log_format {
        LogFormat::Text => "--log-format=text",
        LogFormat::Json => "--log-format=json",
    };
    let level = format!("--log={}", common.log);
    let words = [name].into_iter().chain(flags.iter().map(String::as_str));
    words.chain([&level, format, "--json"]).map(OsString::from).collect()
}
