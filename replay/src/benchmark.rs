//! Times inserts and then samples, through a real server and real clients on loopback.

use std::fmt::Display;
use std::thread;
use std::time::{Duration, Instant};

use rand::RngExt;
use tokio_util::sync::CancellationToken;
use understudy_common::access::Servers;
use understudy_common::frame::SILENCE_LIMIT;
use understudy_common::link::{Event, Link, Outbox};
use understudy_common::message::{Draw, Errors, Push, Reply, Request, Role};
use understudy_common::settings::{Sampler, within};
use understudy_common::{
    Algorithm, Column, History, HistorySlice, Random, RunSpec, Space, Spaces, random_stream,
};

use crate::{Options, Server, ServerError};

/// With the reward, a step is 24 numbers.
const OBSERVATION_WIDTH: usize = 17;
const ACTION_WIDTH: usize = 6;
const SHORTEST_SLICE: usize = 32;
const LONGEST_WINDOW: usize = 1_000;
/// A nearby actor has one push in flight, so a lone one would time round trips and not the server.
const ACTORS: u64 = 4;
const STEPS_PER_PUSH: usize = 2_048;
const BATCH_SIZE: usize = 256;
const STEPS_PER_DRAW: usize = 2_048;
const DRAWS_IN_FLIGHT: usize = 4;

/// The measured throughput in items per second, where an item is one window of steps.
#[derive(Clone, Copy, Debug)]
pub struct Rates {
    pub inserts_per_s: f64,
    pub samples_per_s: f64,
}

/// Inserts for `phase`, then for as long samples prioritized batches and updates their priorities.
pub fn benchmark(window: usize, phase: Duration) -> Result<Rates, ServerError> {
    within("window", window, 1..=LONGEST_WINDOW).map_err(failure)?;
    let server = Server::bind("127.0.0.1:0", Options::default())?;
    let servers = Servers::at(server.address());
    let stop = CancellationToken::new();
    thread::scope(|scope| {
        let serving = scope.spawn(|| server.run(stop.clone()));
        let stop_on_drop = stop.clone().drop_guard();
        let rates = measure(&servers, window, phase);
        drop(stop_on_drop);
        serving.join().map_err(|_| ServerError::Crashed)?.and(rates)
    })
}

fn measure(servers: &Servers, window: usize, phase: Duration) -> Result<Rates, ServerError> {
    let unit_box = |width| Space::vector(&vec![0.0; width], &vec![1.0; width]);
    let spaces = Spaces::new(unit_box(OBSERVATION_WIDTH), unit_box(ACTION_WIDTH));
    let mut spec = RunSpec::with_settings("benchmark", spaces, Algorithm::Sac, Default::default());
    spec.settings.learner.n_step = window;
    let replay = &mut spec.settings.replay;
    replay.alpha = 0.6;
    replay.capacity_steps = 1_000_000;
    replay.warmup_steps = 1;
    replay.slack_steps = 1 << 40;

    let learner = Client::connect(servers, Role::Learner)?;
    learner.outbox.send(Request::Announce { spec: spec.clone().into(), epoch: 1, closing: false });
    let actors = (0..ACTORS).map(|id| Client::connect(servers, Role::Actor { id }));
    let actors = actors.collect::<Result<Vec<_>, _>>()?;
    for actor in &actors {
        actor.wait_for(|reply| matches!(reply, Reply::Run(_)).then_some(()))?;
    }
    let mut random = random_stream(&[0]);
    Ok(Rates {
        inserts_per_s: time_inserts(&actors, &spec, phase, &mut random)?,
        samples_per_s: time_samples(&learner, &spec, phase, &mut random)?,
    })
}

fn time_inserts(
    actors: &[Client],
    spec: &RunSpec,
    phase: Duration,
    random: &mut Random,
) -> Result<f64, ServerError> {
    let window = spec.replay_table().window.steps;
    let rows = window.max(SHORTEST_SLICE);
    let slices: Vec<_> =
        (0..STEPS_PER_PUSH / rows).map(|_| random_slice(rows, window, random)).collect();
    let env_steps = (slices.len() * rows) as u64;
    let model = Push { run_id: spec.id.clone(), slices, env_steps, ..Push::default() };
    let push = |sequence| Request::Push(Push { sequence, ..model.clone() });

    let start = Instant::now();
    actors.iter().for_each(|actor| actor.outbox.send(push(0)));
    let mut rounds = 0;
    let mut going_on = true;
    while going_on {
        rounds += 1;
        // The last round only waits, so that no insert is left to slow the samples.
        going_on = start.elapsed() < phase;
        for actor in actors {
            actor.wait_for(|reply| matches!(reply, Reply::Stored { .. }).then_some(()))?;
            if going_on {
                actor.outbox.send(push(rounds));
            }
        }
    }
    Ok((rounds * ACTORS * env_steps) as f64 / window as f64 / start.elapsed().as_secs_f64())
}

fn time_samples(
    learner: &Client,
    spec: &RunSpec,
    phase: Duration,
    random: &mut Random,
) -> Result<f64, ServerError> {
    let window = spec.replay_table().window;
    let draw = Draw {
        tag: 0,
        sampler: Sampler::Prioritized,
        window,
        size: BATCH_SIZE,
        batches: STEPS_PER_DRAW.div_ceil(BATCH_SIZE * window.steps),
    };
    let start = Instant::now();
    (0..DRAWS_IN_FLIGHT).for_each(|_| learner.outbox.send(Request::Sample(draw)));
    let mut sampled = 0;
    while sampled == 0 || start.elapsed() < phase {
        let batches = learner.wait_for(|reply| match reply {
            Reply::Batches { batches, .. } => Some(batches),
            _ => None,
        })?;
        for batch in batches {
            sampled += batch.len();
            let incarnation = batch.incarnation;
            let errors = numbers(batch.len(), random);
            learner.outbox.send(Request::Prioritize(Errors {
                incarnation,
                ids: batch.ids,
                errors,
            }));
        }
        learner.outbox.send(Request::Sample(draw));
    }
    Ok(sampled as f64 / start.elapsed().as_secs_f64())
}

/// Makes a slice of random numbers from which only whole windows can be sampled.
fn random_slice(rows: usize, window: usize, random: &mut Random) -> HistorySlice {
    let mut column = |width, rows| Column::new(width, numbers(width * rows, random));
    let history = History {
        observations: vec![column(OBSERVATION_WIDTH, rows + 1)],
        actions: vec![column(ACTION_WIDTH, rows)],
        rewards: column(1, rows),
        errors: column(1, rows),
        dones: Column::new(1, vec![0u8; rows]),
        ..History::default()
    };
    let sampleable = 0..rows - window + 1;
    HistorySlice {
        history,
        episode_id: 0,
        seat: 0,
        collect_from: 0,
        sampleable,
        weights_version: 0,
        memory: Vec::new(),
    }
}

fn numbers(count: usize, random: &mut Random) -> Vec<f32> {
    (0..count).map(|_| random.random()).collect()
}

/// A link that is not allowed to lose its connection.
struct Client {
    link: Link,
    outbox: Outbox,
}

impl Client {
    fn connect(servers: &Servers, role: Role) -> Result<Self, ServerError> {
        let link = Link::open(servers.clone(), role).map_err(failure)?;
        match link.next(SILENCE_LIMIT).map_err(failure)? {
            Some(Event::Connected(outbox)) => Ok(Self { link, outbox }),
            Some(Event::Lost(cause)) => Err(failure(cause)),
            _ => Err(failure("the server did not answer")),
        }
    }

    fn wait_for<T>(&self, pick: impl Fn(Reply) -> Option<T>) -> Result<T, ServerError> {
        loop {
            match self.link.next(SILENCE_LIMIT).map_err(failure)? {
                Some(Event::Reply(reply)) => {
                    if let Some(picked) = pick(reply) {
                        return Ok(picked);
                    }
                }
                Some(Event::Lost(cause)) => return Err(failure(cause)),
                _ => return Err(failure("the server did not answer")),
            }
        }
    }
}

fn failure(cause: impl Display) -> ServerError {
    ServerError::Benchmark(cause.to_string())
}
