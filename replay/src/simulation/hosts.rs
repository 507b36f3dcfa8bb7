//! The simulated processes. Actors and the learner compute nothing, and speak as the real ones do.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use turmoil::net::{TcpListener, TcpStream};
use understudy_common::access::{Address, Servers, Stream};
use understudy_common::link::{Event, Link, LinkOptions, Outbox};
use understudy_common::message::{
    Draw, Evaluation, EvaluationJob, Push, Reply, Request, Role, Score, Weights,
};
use understudy_common::settings::Sampler;
use understudy_common::{Algorithm, History, HistorySlice, PushWindow, RunSpec, Space, Spaces};

use super::accounts::PushId;
use super::{Shared, TICK};
use crate::broadcast::Broadcast;
use crate::connection::Handler;
use crate::dispatcher::Dispatcher;
use crate::listener::Incoming;
use crate::receipts::Receipts;
use crate::run::Run;
use crate::server::{EVENT_QUEUE, send_ticks};
use crate::snapshot::{Folder, Source};

pub(super) const SERVER: &str = "replay";
pub(super) const LEARNER: &str = "learner";
pub(super) const ACTORS: [&str; 3] = ["actor-0", "actor-1", "actor-2"];
pub(super) const STEPS_PER_PUSH: usize = 4;
pub(super) const STEPS_PER_UPDATE: usize = 4;
pub(super) const WARMUP_STEPS: usize = 32;
pub(super) const SLACK_STEPS: usize = 16;
pub(super) const RESERVED_UPDATES: usize = 12;
const PORT: u16 = 7450;
const PUSH_EVERY: Duration = Duration::from_millis(40);
const SNAPSHOT_EVERY: Duration = Duration::from_secs(2);
const PUBLISH_EVERY: usize = 10;

pub(super) async fn server(path: PathBuf, accounts: Shared) -> turmoil::Result {
    let mut folder = Folder::lock(&path)?;
    let restored = folder.restore(&CancellationToken::new())?;
    let serials = restored.as_ref().map_or(0..0, |run| run.store.serials());
    let held = restored.as_ref().map(|run| pushes_in(run, serials.clone())).unwrap_or_default();
    accounts.borrow_mut().record_restore(serials.start as usize, &held)?;

    let (events, mut inbox) = mpsc::channel(EVENT_QUEUE);
    let broadcast = Broadcast::default();
    let handler = Rc::new(Handler::new(None, None, events.clone(), broadcast.clone()));
    let listener = TcpListener::bind(("0.0.0.0", PORT)).await?;
    spawn_local(async move { send_ticks(&events).await });
    spawn_local(async move {
        for number in 1.. {
            let Ok((stream, from)) = listener.accept().await else { continue };
            let incoming = Incoming { from, number, overtaken: CancellationToken::new() };
            let handler = handler.clone();
            spawn_local(async move { handler.serve(stream, incoming).await });
        }
    });

    let mut dispatcher = Dispatcher::new(broadcast, restored, None);
    let mut saved_at = Instant::now();
    while let Some(event) = inbox.recv().await {
        dispatcher.handle(event, Instant::now());
        let Some(run) = &mut dispatcher.run else { continue };
        let mut accounts = accounts.borrow_mut();
        for push in pushes_in(run, accounts.stored.len() as u64..run.store.serials().end) {
            accounts.record_stored(push)?;
        }
        if accounts.forgets_receipts {
            run.receipts = Receipts::default();
        }
        if saved_at.elapsed() >= SNAPSHOT_EVERY {
            saved_at = Instant::now();
            folder.quota = if accounts.is_disk_full { 0 } else { u64::MAX };
            if folder.save(run).is_ok() {
                accounts.saved_slices = accounts.stored.len();
                accounts.progress.snapshots += 1;
            }
        }
    }
    Ok(())
}

pub(super) async fn actor(name: &'static str, accounts: Shared) -> turmoil::Result {
    let id = next_start(&accounts);
    let link = open_link(Role::Actor { id });
    let mut outbox = Outbox::default();
    let mut window = PushWindow::default();
    let mut is_welcomed = false;
    let mut made = 0;
    let mut unanswered = 0;
    let mut version = 0;
    let mut made_at = Instant::now();
    loop {
        sleep(TICK).await;
        let mut accounts = accounts.borrow_mut();
        while let Some(event) = link.next(Duration::ZERO)? {
            match event {
                Event::Connected(new) => {
                    outbox = new;
                    window.reconnect();
                }
                Event::Lost(_) => is_welcomed = false,
                Event::Reply(Reply::Run(_)) => is_welcomed = true,
                Event::Reply(Reply::Weights(weights)) => version = weights.version,
                Event::Reply(Reply::Stored { sequence }) => {
                    window.acknowledge(sequence).ok_or("a push was acknowledged unasked")?;
                    accounts.acknowledged.push((id, sequence));
                    unanswered -= 1;
                }
                Event::Reply(Reply::Evaluate(job)) => {
                    let weights_version = job.weights.version;
                    let result =
                        Evaluation { weights_version, score: Score::default(), milliseconds: 0 };
                    outbox.send(Request::Evaluated(result));
                }
                _ => {}
            }
        }
        let is_ready = !accounts.is_draining && made_at.elapsed() >= PUSH_EVERY;
        if is_ready && is_welcomed && window.wants_push(outbox.round_trip()) {
            made += 1;
            unanswered += 1;
            made_at = Instant::now();
            window.add(push((id, made)));
        }
        while is_welcomed
            && outbox.has_room()
            && let Some(push) = window.next_to_send(outbox.round_trip())
        {
            outbox.send(Request::Push(push));
        }
        accounts.actors.insert(name, (unanswered, version));
    }
}

/// What the learner is owed on one connection.
#[derive(Default)]
struct Awaited {
    updates: usize,
    batch: bool,
    evaluation: bool,
}

pub(super) async fn learner(accounts: Shared) -> turmoil::Result {
    let epoch = next_start(&accounts);
    let link = open_link(Role::Learner);
    let window = spec().replay_table().window;
    let draw = Draw { tag: 0, sampler: Sampler::Prioritized, window, size: 2, batches: 1 };
    let mut outbox = Outbox::default();
    let mut awaited = Awaited::default();
    loop {
        sleep(TICK).await;
        let mut accounts = accounts.borrow_mut();
        let mut has_news = false;
        while let Some(event) = link.next(Duration::ZERO)? {
            match event {
                Event::Connected(new) => {
                    outbox = new;
                    awaited = Awaited::default();
                    accounts.learner_connections += 1;
                    outbox.send(Request::Announce { spec: spec().into(), epoch, closing: false });
                    has_news = true;
                }
                Event::Reply(Reply::Supply(supply)) => {
                    let left = awaited.updates.checked_sub(supply.updates);
                    awaited.updates = left.ok_or("more updates were granted than reserved")?;
                    accounts.counted_steps += supply.env_steps;
                    has_news |=
                        accounts.progress.updates % PUBLISH_EVERY + supply.updates >= PUBLISH_EVERY;
                    accounts.progress.updates += supply.updates;
                }
                Event::Reply(Reply::Batches { .. }) => {
                    awaited.batch = false;
                    accounts.progress.batches += 1;
                }
                Event::Reply(Reply::Evaluated(_)) => {
                    awaited.evaluation = false;
                    accounts.progress.evaluations += 1;
                }
                _ => {}
            }
        }
        if !outbox.has_room() {
            continue;
        }
        accounts.weights_version += u64::from(has_news);
        let weights = Weights { version: accounts.weights_version, ..Weights::warm_up() };
        if has_news {
            outbox.send(Request::Publish(weights.clone()));
        }
        if awaited.updates <= RESERVED_UPDATES / 2 {
            outbox.send(Request::Reserve { updates: RESERVED_UPDATES - awaited.updates });
            awaited.updates = RESERVED_UPDATES;
        }
        if !std::mem::replace(&mut awaited.batch, true) {
            outbox.send(Request::Sample(draw));
        }
        if !std::mem::replace(&mut awaited.evaluation, true) {
            outbox.send(Request::Evaluate(EvaluationJob { weights, episodes: 1, seed: 0 }));
        }
    }
}

impl Source for Run {
    fn visit<T>(&mut self, visit: impl FnOnce(&mut Run) -> T) -> Option<T> {
        Some(visit(self))
    }
}

fn next_start(accounts: &Shared) -> u64 {
    let mut accounts = accounts.borrow_mut();
    accounts.starts += 1;
    accounts.starts
}

fn open_link(role: Role) -> Link {
    async fn dial(_: Servers, address: Address) -> io::Result<Box<dyn Stream>> {
        Ok(Box::new(TcpStream::connect(address.to_string()).await?))
    }
    let servers = Servers::at(format!("{SERVER}:{PORT}"));
    let (link, running) = Link::over(dial, servers, role, LinkOptions::default());
    spawn_local(running);
    link
}

/// The table turns over in a few seconds, and so within the longer spells of a full disk.
fn spec() -> RunSpec {
    let spaces = Spaces::new(Space::vector(&[0.0], &[1.0]), Space::Discrete(2));
    let mut spec = RunSpec::with_settings("Test", spaces, Algorithm::Dqn, Default::default());
    spec.id = "simulated".to_owned();
    spec.settings.learner.steps_per_update = STEPS_PER_UPDATE as f64;
    spec.settings.replay.warmup_steps = WARMUP_STEPS;
    spec.settings.replay.slack_steps = SLACK_STEPS;
    spec.settings.replay.capacity_steps = 600;
    spec
}

/// Makes a push of one slice, whose first two rewards say which push it is.
fn push((actor, sequence): PushId) -> Push {
    let spec = spec();
    let mut history = History::new(&spec.spaces);
    history.observations[0].push(&[0.5f32; STEPS_PER_PUSH + 1]);
    history.actions[0].push(&[1; STEPS_PER_PUSH]);
    history.rewards.push(&[actor as f32, sequence as f32, 0.0, 0.0]);
    history.dones.push(&[0u8; STEPS_PER_PUSH]);
    let slice = HistorySlice {
        history,
        episode_id: 0,
        seat: 0,
        collect_from: 0,
        sampleable: 0..STEPS_PER_PUSH,
        weights_version: 0,
        memory: Vec::new(),
    };
    Push {
        run_id: spec.id,
        slices: vec![slice],
        env_steps: STEPS_PER_PUSH as u64,
        ..Push::default()
    }
}

fn pushes_in(run: &Run, serials: Range<u64>) -> Vec<PushId> {
    let slices = run.store.copy_slices(serials).contents;
    let rewards = slices.iter().map(|slice| slice.history.rewards.values::<f32>());
    rewards.map(|rewards| (rewards[0] as u64, rewards[1] as u64)).collect()
}
