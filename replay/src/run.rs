//! One run's data, and the pushes and draws that wait for the rate limiter.

mod status;

use std::collections::VecDeque;
use std::mem;

use tokio::time::Instant;
use tracing::debug;
use understudy_common::frame::MAX_FRAME_BYTES;
use understudy_common::message::{
    Draw, Errors, Progress, Push, Reply, Request, Supply, VERSIONS_PER_EPOCH, actor_name,
};
use understudy_common::settings::MAX_ENVS;
use understudy_common::{
    Batch, History, MAX_IN_FLIGHT, MAX_PUSH_BYTES_IN_FLIGHT, Random, RunSpec, TableSpec,
    random_stream,
};

use crate::limiter::Limiter;
use crate::lockstep::Lockstep;
use crate::meter::{Meter, RecentMean};
use crate::peers::{PeerId, Peers};
use crate::receipts::Receipts;
use crate::refusal::Refusal;
use crate::store::{SliceRecord, Stack, Store};

const MAX_WAITING_DRAWS: usize = 4 * MAX_IN_FLIGHT;
/// This caps both the number of the learner's metrics and the length of each name.
const MAX_METRICS: usize = 64;
/// An actor that hears of its run again may send this many pushes beyond its window.
const SPARE_PUSHES: usize = 2;
/// A push counts for at most this many steps for each that it stores, so that an actor cannot end a
/// run by its count alone. An honest count is ahead only by unfinished slices, and catches up.
const COUNTED_PER_STORED_STEP: u64 = 4;
/// A reply holds no more batches than fit in this, but always one.
const REPLY_BYTES: usize = 4 << 20;

/// The server's state for one training run: its table, its rate limiter and its waiting requests.
pub(crate) struct Run {
    pub(crate) spec: RunSpec,
    /// All that this server knows of how the run trains.
    table: TableSpec,
    /// The epoch is 0 until a learner has announced the run to this process.
    pub(crate) epoch: u64,
    pub(crate) learner: Option<PeerId>,
    pub(crate) finished_at: Option<Instant>,
    pub(crate) weights_version: u64,
    pub(crate) store: Store,
    pub(crate) receipts: Receipts,
    /// The newest complete snapshot holds the state as of this time.
    pub(crate) saved_at: Option<Instant>,
    pub(crate) lockstep: Option<Lockstep>,
    limiter: Limiter,
    random: Random,
    pushes: VecDeque<WaitingPush>,
    draws: VecDeque<Draw>,
    /// Steps pushed that the learner has not been told of.
    unreported_steps: u64,
    progress: Progress,
    /// Until a learner's first report, its count may jump without any work being done.
    progress_reported: bool,
    meter: Meter,
    weight_lag: RecentMean<256>,
    train_return: RecentMean<100>,
}

/// A push that the rate limiter has not let in yet.
struct WaitingPush {
    peer: PeerId,
    actor: u64,
    push: Push,
}

impl Run {
    /// `first_serial` counts the slices that were evicted before a snapshot.
    pub(crate) fn new(spec: RunSpec, first_serial: u64) -> Self {
        // The incarnation is never 0, which marks a batch that came from no table.
        let incarnation = rand::random::<u64>().max(1);
        let table = spec.replay_table();
        Self {
            epoch: 0,
            learner: None,
            finished_at: None,
            weights_version: 0,
            store: Store::new(
                table.storage.clone(),
                Stack::all(&spec.spaces.observation),
                incarnation,
                first_serial,
            ),
            saved_at: None,
            lockstep: None,
            limiter: Limiter::new(&table),
            receipts: Receipts::default(),
            random: random_stream(&[spec.seed]),
            pushes: VecDeque::new(),
            draws: VecDeque::new(),
            unreported_steps: 0,
            progress: Progress::default(),
            progress_reported: false,
            meter: Meter::new(Instant::now()),
            weight_lag: RecentMean::default(),
            train_return: RecentMean::default(),
            spec,
            table,
        }
    }

    /// Keeps the data, under the settings of the learner that has announced the run.
    pub(crate) fn attach_learner(&mut self, learner: PeerId, spec: RunSpec, epoch: u64) {
        self.table = spec.replay_table();
        self.store.configure(self.table.storage.clone());
        self.limiter.rebase(&self.table);
        self.lockstep = self.table.lockstep_actors.map(Lockstep::new);
        self.random = random_stream(&[spec.seed, epoch, self.store.serials().end]);
        self.draws.clear();
        self.progress_reported = false;
        self.finished_at = None;
        self.learner = Some(learner);
        self.spec = spec;
        self.epoch = epoch;
    }

    /// Answers at once if the push needs no storing. Otherwise it queues the push and returns
    /// `None`.
    pub(crate) fn push(
        &mut self,
        peer: PeerId,
        actor: u64,
        push: Push,
    ) -> Result<Option<Reply>, Refusal> {
        if !self.wants(actor, &push) {
            return Ok(Some(Reply::Stored { sequence: push.sequence }));
        }
        let longest_slice = self.spec.settings.actor.slice_steps + self.table.window.span();
        if push.env_steps > (MAX_ENVS * longest_slice) as u64 {
            return Err(Refusal::TooManySteps(push.env_steps));
        }
        let earlier = self.pushes.iter().filter(|waiting| waiting.peer == peer).skip(SPARE_PUSHES);
        let bytes: usize = earlier.clone().map(|waiting| waiting.push.bytes()).sum();
        if earlier.count() >= MAX_IN_FLIGHT || bytes >= MAX_PUSH_BYTES_IN_FLIGHT {
            return Err(Refusal::TooManyPushes);
        }
        self.pushes.push_back(WaitingPush { peer, actor, push });
        Ok(None)
    }

    pub(crate) fn draw(&mut self, draw: Draw) -> Result<(), Refusal> {
        let longest = self.table.window;
        if draw.batches == 0 || draw.size == 0 || draw.window.steps == 0 {
            return Err(Refusal::EmptyDraw);
        }
        if draw.window.steps > longest.steps || draw.window.context > longest.context {
            return Err(Refusal::LongWindow(longest));
        }
        if self.draws.len() >= MAX_WAITING_DRAWS {
            return Err(Refusal::TooManyDraws(MAX_WAITING_DRAWS));
        }
        self.batches_per_reply(&draw)?;
        self.draws.push_back(draw);
        Ok(())
    }

    pub(crate) fn reserve(&mut self, updates: usize) {
        self.limiter.reserve(updates);
    }

    pub(crate) fn prioritize(&mut self, update: &Errors) -> Result<(), Refusal> {
        if update.ids.len() != update.errors.len() {
            return Err(Refusal::UnpairedErrors);
        }
        self.store.prioritize(update);
        Ok(())
    }

    /// Serves one push, reservation or draw that need wait no longer, and says who gets the answer.
    pub(crate) fn serve_next(
        &mut self,
        peers: &mut Peers,
    ) -> Option<(PeerId, Result<Reply, Refusal>)> {
        if self.lockstep.is_some() {
            return self.serve_learner().or_else(|| self.serve_push_in_turn(peers));
        }
        let is_due =
            |first: &WaitingPush| !self.wants(first.actor, &first.push) || self.allows_insert();
        if self.pushes.front().is_some_and(is_due) {
            return self.serve_push(0, peers);
        }
        self.serve_learner()
    }

    /// In a reproducible run, returns the learner's next request once the last is fully answered.
    pub(crate) fn next_in_lockstep(&mut self) -> Option<(PeerId, Request)> {
        let learner = self.learner.filter(|_| !self.owes_learner())?;
        Some((learner, self.lockstep.as_mut()?.next_request()?))
    }

    fn owes_learner(&self) -> bool {
        self.limiter.has_reservations() || !self.draws.is_empty()
    }

    fn serve_push_in_turn(
        &mut self,
        peers: &mut Peers,
    ) -> Option<(PeerId, Result<Reply, Refusal>)> {
        let is_needed = self.owes_learner();
        let lockstep = self.lockstep.as_mut().filter(|_| is_needed)?;
        let actor = lockstep.actor_in_turn()?;
        let place = self.pushes.iter().position(|waiting| waiting.peer == actor)?;
        lockstep.pass_turn();
        self.serve_push(place, peers)
    }

    fn serve_push(
        &mut self,
        place: usize,
        peers: &mut Peers,
    ) -> Option<(PeerId, Result<Reply, Refusal>)> {
        let waiting = self.pushes.remove(place)?;
        let peer = waiting.peer;
        let sequence = waiting.push.sequence;
        let is_wanted = self.wants(waiting.actor, &waiting.push);
        let stored = if is_wanted { self.accept(waiting, peers) } else { Ok(()) };
        Some((peer, stored.map(|()| Reply::Stored { sequence })))
    }

    fn serve_learner(&mut self) -> Option<(PeerId, Result<Reply, Refusal>)> {
        let learner = self.learner.filter(|_| self.limiter.is_warm())?;
        let updates = self.limiter.grant();
        if updates > 0 {
            return Some((learner, Ok(Reply::Supply(Supply { updates, ..self.take_supply() }))));
        }
        let place = self.draws.iter().position(|draw| self.store.batches_ready(draw) > 0)?;
        // A FIFO queue grants no updates, so new steps are reported ahead of its batches.
        if self.table.is_queue() && self.unreported_steps > 0 {
            return Some((learner, Ok(Reply::Supply(self.take_supply()))));
        }
        let draw = self.draws.remove(place)?;
        Some((learner, self.sample(&draw)))
    }

    pub(crate) fn take_supply(&mut self) -> Supply {
        let supply =
            Supply { env_steps: mem::take(&mut self.unreported_steps), ..Supply::default() };
        if !self.limiter.is_warm() {
            return supply;
        }
        let windows = self.store.len() as u64;
        let priority_mass = self.store.priority_mass();
        Supply { windows, priority_mass, ..supply }
    }

    /// Stores all of the slices or none.
    pub(crate) fn insert(&mut self, slices: Vec<SliceRecord>) -> Result<(), Refusal> {
        for slice in &slices {
            slice.history.validate(&self.spec.spaces)?;
        }
        for slice in self.store.admit(slices)? {
            self.limiter.record_insert(self.store.insert(slice));
            if self.store.has_been_full() {
                self.limiter.record_full_table();
            }
        }
        Ok(())
    }

    /// Drops what a connection was waiting for. Its owner will ask again on the next one.
    pub(crate) fn forget(&mut self, peer: PeerId) {
        self.pushes.retain(|waiting| waiting.peer != peer);
        if self.learner == Some(peer) {
            self.learner = None;
            self.draws.clear();
            self.limiter.cancel_reservations();
        }
    }

    /// Ends the run, and gives the answers that its waiting actors are owed.
    pub(crate) fn into_acknowledgements(self) -> impl Iterator<Item = (PeerId, Reply)> {
        let stored = |push: Push| Reply::Stored { sequence: push.sequence };
        self.pushes.into_iter().map(move |waiting| (waiting.peer, stored(waiting.push)))
    }

    pub(crate) fn record_progress(&mut self, progress: Progress) -> Result<(), Refusal> {
        let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
        let is_name = |name: &String| name.len() <= MAX_METRICS && name.bytes().all(is_plain);
        if progress.metrics.len() > MAX_METRICS || !progress.metrics.keys().all(is_name) {
            return Err(Refusal::Metrics(MAX_METRICS));
        }
        if self.progress_reported {
            let updates = progress.updates.saturating_sub(self.progress.updates);
            self.meter.totals.updates += updates as f64;
        }
        self.progress = progress;
        self.progress_reported = true;
        Ok(())
    }

    fn allows_insert(&self) -> bool {
        if self.table.is_queue() {
            !self.limiter.is_warm() || !self.store.is_queue_full(self.table.batch_windows)
        } else {
            self.limiter.allows_insert()
        }
    }

    fn wants(&self, actor: u64, push: &Push) -> bool {
        push.run_id == self.spec.id && !self.receipts.contains(actor, push.sequence)
    }

    fn accept(&mut self, waiting: WaitingPush, peers: &mut Peers) -> Result<(), Refusal> {
        let WaitingPush { peer, actor, push } = waiting;
        let layout = self.table.blank_history(&self.spec.spaces);
        let memory = self.table.memory_width;
        for slice in &push.slices {
            let remembers =
                slice.memory.len() == memory && slice.memory.iter().all(|value| value.is_finite());
            if !remembers || !slice.history.covers(&layout) {
                return Err(Refusal::Incomplete);
            }
        }
        let versions: Vec<u64> = push.slices.iter().map(|slice| slice.weights_version).collect();
        let steps: usize = push.slices.iter().map(|slice| slice.sampleable.len()).sum();
        self.insert(push.slices.into_iter().map(SliceRecord::from).collect())?;
        self.receipts.insert(actor, push.sequence);
        debug!(actor = actor_name(actor), push = push.sequence, slices = versions.len(), "stored");

        if let Some(meter) = peers.get_mut(peer).map(|peer| &mut peer.meter) {
            meter.env_steps = meter.env_steps.saturating_add(push.env_steps);
            meter.weights_version = versions.iter().copied().min().unwrap_or_default();
            meter.pushed_at = Instant::now();
            let claimed = meter.deferred_steps.saturating_add(push.env_steps);
            let counted = claimed.min(COUNTED_PER_STORED_STEP * steps as u64);
            meter.deferred_steps = claimed - counted;
            self.unreported_steps += counted;
        }
        self.meter.totals.env_steps += push.env_steps as f64;
        for episode_return in push.returns.into_iter().filter(|value| value.is_finite()) {
            self.train_return.push(episode_return);
        }
        let newest = self.weights_version;
        for version in versions {
            if version != 0 && version / VERSIONS_PER_EPOCH == newest / VERSIONS_PER_EPOCH {
                self.weight_lag.push(newest.saturating_sub(version) as f64);
            }
        }
        Ok(())
    }

    fn sample(&mut self, draw: &Draw) -> Result<Reply, Refusal> {
        let count =
            draw.batches.min(self.batches_per_reply(draw)?).min(self.store.batches_ready(draw));
        let sample = |_| self.store.sample(draw, self.table.ends_only, &mut self.random);
        let batches = (0..count).map(sample).collect();
        self.meter.totals.samples += (count * draw.size) as f64;
        Ok(Reply::Batches { tag: draw.tag, batches })
    }

    fn batches_per_reply(&self, draw: &Draw) -> Result<usize, Refusal> {
        let batch_bytes = match self.store.layout() {
            Some(layout) => Batch::encoded_bytes(layout, draw.window, draw.size),
            None => Batch::encoded_bytes(&History::new(&self.spec.spaces), draw.window, draw.size),
        };
        let memory_bytes = draw.size.saturating_mul(self.table.memory_width * size_of::<f32>());
        let batch_bytes = batch_bytes.saturating_add(memory_bytes);
        if batch_bytes > MAX_FRAME_BYTES {
            return Err(Refusal::OversizeBatch);
        }
        Ok((REPLY_BYTES / batch_bytes).max(1))
    }
}
