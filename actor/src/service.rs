//! Runs an actor: it joins replay, pushes experience, and takes weights and evaluation jobs.

use std::time::{Duration, Instant};

use crossbeam_channel::{never, select};
use rand::seq::SliceRandom;
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};
use understudy_common::access::Servers;
use understudy_common::link::{Event, Link, LinkError, Outbox};
use understudy_common::message::{Push, Reply, Request, Role, actor_name};
use understudy_common::{LOG_EVERY, Random, RunSpec, pulse, random_stream};
use understudy_envs::EnvSpec;
use understudy_model::DeviceChoice;

use crate::ActorError;
use crate::restarts::Open;
use crate::workers::{EVALUATION, ROLLOUT, Workers};

const STOP_POLL: Duration = Duration::from_millis(100);
/// The watchdog waits this much longer than the step timeout, so that an environment in another
/// process can be killed and restarted first.
const WATCHDOG_GRACE: Duration = Duration::from_secs(3);

/// Says where an actor finds replay, and what it may use on its own machine.
pub struct Options {
    pub replay: Servers,
    /// The number of environments to step at once, in place of the run's `actor.envs`.
    pub envs: Option<usize>,
    pub device: DeviceChoice,
    /// The Python modules that a run may have this actor import.
    pub allowed_modules: Vec<String>,
}

/// Works on whichever run replay serves, until one that it has worked on finishes.
pub fn run(options: &Options, stop: &CancellationToken) -> Result<(), ActorError> {
    serve(options, EnvSpec::open, stop)
}

fn serve(options: &Options, open: Open, stop: &CancellationToken) -> Result<(), ActorError> {
    options.device.check()?;
    let id = rand::random();
    // Replicas share one command line, so each takes a shard at random.
    let mut servers = options.replay.clone();
    servers.addresses.shuffle(&mut rand::rng());
    let name = actor_name(id);
    servers.addresses.iter().take(1).for_each(|home| info!("{name} is joining {home}"));
    let link = Link::open(servers, Role::Actor { id })?;
    let mut actor = Actor {
        name,
        options,
        open,
        random: random_stream(&[id]),
        workers: None,
        outbox: Outbox::default(),
        welcomed: false,
        unacknowledged: None,
        sequence: 0,
        throughput: Throughput::new(),
        finished: false,
    };
    while !actor.finished && !stop.is_cancelled() {
        actor.poll(&link)?;
    }
    Ok(())
}

/// The state of the main thread, which passes messages between replay and the workers.
struct Actor<'a> {
    name: String,
    options: &'a Options,
    open: Open,
    random: Random,
    workers: Option<Workers>,
    outbox: Outbox,
    /// Whether this connection has named its run. A restarted server has none, and would drop pushes.
    welcomed: bool,
    /// The last push is kept until replay acknowledges it, so that a new connection can resend it.
    unacknowledged: Option<Push>,
    sequence: u64,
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
        let may_push = ready.filter(|_| self.unacknowledged.is_none());
        let pushes = may_push.map_or_else(never, |workers| workers.pushes.clone());
        select! {
            recv(link.events()) -> event => self.handle(event.map_err(|_| LinkError::Stopped)?)?,
            recv(pushes) -> push => {
                self.sequence += 1;
                let push = push.map_err(|_| self.crashed(ROLLOUT))??;
                self.unacknowledged = Some(Push { sequence: self.sequence, ..push });
                self.send_push();
            }
            recv(evaluations) -> evaluation => {
                let evaluation = evaluation.map_err(|_| self.crashed(EVALUATION))??;
                self.outbox.send(Request::Evaluated(evaluation));
            }
            default(STOP_POLL) => {}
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
            (Event::Connected(outbox), _) => self.outbox = outbox,
            (Event::Lost(_), _) => self.welcomed = false,
            (Event::Failed(error), _) => return Err(error.into()),
            (Event::Reply(Reply::Run(spec)), _) => self.join(*spec)?,
            (Event::Reply(Reply::Weights(weights)), Some(workers)) => {
                workers.use_weights(&weights)?;
                self.throughput.weights_version = weights.version;
            }
            (Event::Reply(Reply::Evaluate(job)), Some(workers)) => workers.evaluate(job),
            (Event::Reply(Reply::Stored { sequence }), _) => {
                if let Some(push) = self.unacknowledged.take_if(|push| push.sequence == sequence) {
                    let slices = push.slices.len();
                    debug!(actor = self.name, push = sequence, slices, "acknowledged");
                    self.throughput.steps += push.env_steps;
                }
            }
            (Event::Reply(Reply::Finished { run_id, last }), workers)
                if last || workers.as_ref().is_some_and(|workers| workers.spec.id == run_id) =>
            {
                info!("run {run_id} has finished");
                self.finished = true;
            }
            (Event::Reply(Reply::Finished { run_id, .. }), _) => {
                info!("run {run_id} has finished; waiting for the next")
            }
            (Event::Reply(_), _) => {}
        }
        Ok(())
    }

    /// Starts workers for `spec` unless they are running, and resends any unacknowledged push.
    fn join(&mut self, spec: RunSpec) -> Result<(), ActorError> {
        self.unacknowledged.take_if(|push| push.run_id != spec.id);
        if self.workers.as_ref().is_none_or(|workers| *workers.spec != spec) {
            info!("working on run {}: {} on {}", spec.id, spec.algo, spec.env);
            self.workers =
                Some(Workers::start(&self.name, spec, self.options, self.open, &mut self.random)?);
            self.throughput = Throughput::new();
        }
        if !self.welcomed {
            self.welcomed = true;
            self.send_push();
        }
        Ok(())
    }

    fn send_push(&self) {
        if let Some(push) = &self.unacknowledged {
            self.outbox.send(Request::Push(push.clone()));
        }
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
