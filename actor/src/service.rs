//! Runs an actor: it joins replay, pushes experience, and takes weights and evaluation jobs.

use std::time::{Duration, Instant};

use crossbeam_channel::{never, select};
use rand::seq::SliceRandom;
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};
use understudy_common::access::Servers;
use understudy_common::control::Failure;
use understudy_common::link::{self, Event, Link, LinkError, LinkOptions, Outbox};
use understudy_common::message::{Reply, Request, Role, actor_name};
use understudy_common::{LOG_EVERY, PushWindow, RunSpec, pulse};
use understudy_envs::EnvSpec;
use understudy_model::DeviceChoice;

use crate::ActorError;
use crate::restarts::Open;
use crate::workers::{EVALUATION, ROLLOUT, Workers};

const STOP_POLL: Duration = Duration::from_millis(100);
/// The watchdog waits this much longer than the step timeout, so that an environment in another
/// process can be killed and restarted first.
const WATCHDOG_GRACE: Duration = Duration::from_secs(3);
/// An actor that fails spends this long at most on telling replay why.
const REPORT_LIMIT: Duration = Duration::from_secs(2);

/// Says where an actor finds replay, and what it may use on its own machine.
pub struct Options {
    pub replay: Servers,
    /// The number of environments to step at once, in place of the run's `actor.envs`.
    pub envs: Option<usize>,
    pub device: DeviceChoice,
    /// The Python modules that a run may have this actor import.
    pub allowed_modules: Vec<String>,
}

/// What an actor may be given beside its [`Options`], whose fields the first release has fixed.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    /// Its place among the actors of a reproducible run, which gives it no work otherwise.
    pub rank: Option<usize>,
    /// How long it may be without a server before it fails.
    pub give_up_after: Option<Duration>,
}

/// Works on whichever run replay serves, until one that it has worked on finishes.
pub fn run(options: &Options, stop: &CancellationToken) -> Result<(), ActorError> {
    run_with(Extras::default(), options, stop)
}

pub fn run_with(
    extras: Extras,
    options: &Options,
    stop: &CancellationToken,
) -> Result<(), ActorError> {
    serve(extras, options, EnvSpec::open, stop)
}

fn serve(
    extras: Extras,
    options: &Options,
    open: Open,
    stop: &CancellationToken,
) -> Result<(), ActorError> {
    let id = rand::random();
    work(id, extras, options, open, stop).inspect_err(|error| {
        let lacks_server = matches!(error, ActorError::Link(_) | ActorError::NoServer { .. });
        if !lacks_server && !error.is_transient() {
            let failure = Failure { cause: error.to_string(), run_id: None };
            link::report_failure(&options.replay, Role::Actor { id }, &failure, REPORT_LIMIT);
        }
    })
}

fn work(
    id: u64,
    extras: Extras,
    options: &Options,
    open: Open,
    stop: &CancellationToken,
) -> Result<(), ActorError> {
    options.device.check()?;
    // Replicas share one command line, so each takes a shard at random.
    let mut servers = options.replay.clone();
    servers.addresses.shuffle(&mut rand::rng());
    let name = actor_name(id);
    servers.addresses.iter().take(1).for_each(|home| info!("{name} is joining {home}"));
    let link_options = LinkOptions { rank: extras.rank, ..LinkOptions::default() };
    let link = Link::open_with(servers, Role::Actor { id }, link_options.clone())?;
    let mut actor = Actor {
        name,
        options,
        open,
        link_options,
        workers: None,
        outbox: Outbox::default(),
        outage: Some((Instant::now(), "no answer".to_owned())),
        welcomed: false,
        window: PushWindow::default(),
        throughput: Throughput::new(),
        finished: false,
    };
    while !actor.finished && !stop.is_cancelled() {
        actor.poll(&link)?;
        if let Some(((since, cause), limit)) = actor.outage.as_ref().zip(extras.give_up_after)
            && since.elapsed() >= limit
        {
            return Err(ActorError::NoServer {
                seconds: limit.as_secs_f64(),
                cause: cause.clone(),
            });
        }
    }
    Ok(())
}

/// The state of the main thread, which passes messages between replay and the workers.
struct Actor<'a> {
    name: String,
    options: &'a Options,
    open: Open,
    link_options: LinkOptions,
    workers: Option<Workers>,
    outbox: Outbox,
    /// While there is no connection, this says since when and why.
    outage: Option<(Instant, String)>,
    /// Whether this connection has named its run. A restarted server has none, and would drop pushes.
    welcomed: bool,
    window: PushWindow,
    throughput: Throughput,
    finished: bool,
}

/// Counts the steps that replay has acknowledged since the last log line.
struct Throughput {
    since: Instant,
    steps: u64,
    weights_version: u64,
}

impl Actor<'_> {
    /// Handles one event, push or evaluation, and then checks that no worker is stuck.
    fn poll(&mut self, link: &Link) -> Result<(), ActorError> {
        let ready = self.workers.as_ref().filter(|_| self.welcomed);
        let evaluations = ready.map_or_else(never, |workers| workers.evaluations.clone());
        let may_push = ready.filter(|_| self.window.wants_push(self.outbox.round_trip()));
        let pushes = may_push.map_or_else(never, |workers| workers.pushes.clone());
        select! {
            recv(link.events()) -> event => self.handle(event.map_err(|_| LinkError::Stopped)?)?,
            recv(pushes) -> push => {
                let push = push.map_err(|_| self.crashed(ROLLOUT))??;
                self.window.add(push);
            }
            recv(evaluations) -> evaluation => {
                let evaluation = evaluation.map_err(|_| self.crashed(EVALUATION))??;
                self.outbox.send(Request::Evaluated(evaluation));
            }
            default(STOP_POLL) => {}
        }
        while self.welcomed
            && let Some(push) = self.window.next_to_send(self.outbox.round_trip())
        {
            self.outbox.send(Request::Push(push));
        }
        pulse::beat();
        let Some(workers) = &mut self.workers else { return Ok(()) };
        let (work, time) = workers.slowest();
        let actor = &self.name;
        let seconds = workers.spec.settings.actor.step_timeout_seconds;
        if time.saturating_sub(WATCHDOG_GRACE).as_secs_f64() > seconds {
            return Err(ActorError::Stuck { actor: actor.clone(), work, seconds });
        }
        if self.throughput.since.elapsed() >= LOG_EVERY {
            self.throughput.log(actor);
            if time >= LOG_EVERY {
                warn!(actor, "{actor} has spent {} s in one step of its {work}", time.as_secs());
            }
        }
        Ok(())
    }

    fn crashed(&self, work: &'static str) -> ActorError {
        ActorError::Crashed { actor: self.name.clone(), work }
    }

    fn handle(&mut self, event: Event) -> Result<(), ActorError> {
        match (event, &mut self.workers) {
            (Event::Connected(outbox), _) => {
                self.outbox = outbox;
                self.outage = None;
                self.window.reconnect();
            }
            (Event::Lost(cause), _) => {
                self.welcomed = false;
                let since = self.outage.take().map_or_else(Instant::now, |(since, _)| since);
                self.outage = Some((since, cause));
            }
            (Event::Failed(error), _) => return Err(error.into()),
            (Event::Reply(Reply::Run(spec)), _) => self.join(*spec)?,
            (Event::Reply(Reply::Weights(weights)), Some(workers)) => {
                workers.use_weights(&weights)?;
                self.throughput.weights_version = weights.version;
            }
            (Event::Reply(Reply::Evaluate(job)), Some(workers)) => workers.evaluate(job),
            (Event::Reply(Reply::Stored { sequence }), workers) => {
                if let Some(push) = self.window.acknowledge(sequence) {
                    workers.iter().for_each(Workers::record_stored);
                    let slices = push.slices.len();
                    debug!(actor = self.name, push = sequence, slices, "acknowledged");
                    self.throughput.steps += push.env_steps;
                }
            }
            (Event::Reply(Reply::Finished { run_id, last }), workers)
                if last || workers.as_ref().is_some_and(|workers| workers.spec.id == run_id) =>
            {
                let run = if run_id.is_empty() {
                    "the run".to_owned()
                } else {
                    format!("run {}", run_id.escape_debug())
                };
                info!("{run} has finished");
                self.finished = true;
            }
            (Event::Reply(Reply::Finished { run_id, .. }), _) => {
                info!("run {} has finished; waiting for the next", run_id.escape_debug())
            }
            (Event::Reply(_), _) => {}
        }
        Ok(())
    }

    /// Starts workers for `spec` unless they are running.
    fn join(&mut self, spec: RunSpec) -> Result<(), ActorError> {
        self.window.keep_run(&spec.id);
        if self.workers.as_ref().is_none_or(|workers| *workers.spec != spec) {
            let run = format!("{}: {} on {}", spec.id, spec.algo, spec.env);
            info!("working on run {}", run.escape_debug());
            self.workers = Some(Workers::start(
                &self.name,
                spec,
                self.options,
                self.open,
                &self.link_options,
            )?);
            self.throughput = Throughput::new();
        }
        self.welcomed = true;
        Ok(())
    }
}

impl Throughput {
    fn new() -> Self {
        Self { since: Instant::now(), steps: 0, weights_version: 0 }
    }

    fn log(&mut self, actor: &str) {
        let rate = self.steps as f64 / self.since.elapsed().as_secs_f64();
        let weights_version = self.weights_version;
        info!(
            actor,
            env_steps_per_s = rate,
            weights_version,
            "{actor}: {rate:.0} steps/s, weights version {weights_version}"
        );
        *self = Self { weights_version: self.weights_version, ..Self::new() };
    }
}

#[cfg(test)]
mod tests;
