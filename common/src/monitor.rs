//! Measures one connection from one of its ends, and paces the weights that are sent on it.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use crate::Stopwatch;
use crate::control::{Control, Load};
use crate::frame::HEARTBEAT;
use crate::status::LinkStatus;

/// The round trip is the shortest of this many readings, which are a second apart.
const READINGS: usize = 5;
/// A link is full if frames are arriving for this share of the time, in either direction.
const FULL: f64 = 0.6;
/// A shorter round trip may be the machine's own delay.
const FAR: Duration = Duration::from_millis(5);
/// A queue has built up once a ping is this much older than the round trip.
const QUEUE_LIMIT: Duration = Duration::from_millis(50);
/// Weights still go this often then, because the queue may be in the other direction.
const SPACING_BEHIND_A_QUEUE: Duration = Duration::from_secs(2);
/// Weights are followed by a ping, which times their transfer, at most this often.
const TIME_WEIGHTS_EVERY: Duration = Duration::from_millis(20);
/// Weights are spaced by this many times their transfer, so they take half of a link at most.
const WEIGHTS_SPACING: u32 = 2;
const MAX_UNANSWERED_PINGS: usize = 256;

/// What the reader and the writer of a connection both know of it.
pub struct Monitor {
    state: Mutex<State>,
    /// The writer is woken when it owes a pong, or may have room for weights again.
    pub(crate) news: Notify,
    /// This stopwatch runs while part of a frame has arrived.
    pub(crate) receiving: Stopwatch,
    waiting: Stopwatch,
}

struct State {
    peer_reads_control: bool,
    pongs_owed: usize,
    unanswered: VecDeque<SentPing>,
    /// When the last ping went that follows no weights. Only those measure the round trip.
    pinged_at: Option<Instant>,
    weights_timed_at: Option<Instant>,
    answered_at: Instant,
    heard_at: Instant,
    /// The shortest round trip of each recent second.
    round_trips: [Option<Duration>; READINGS],
    /// How long each of the latest weights took to send, beyond a round trip.
    transfers: [Duration; READINGS],
    weights_sent_at: Option<Instant>,
    sent_bytes: u64,
    received_bytes: u64,
    last_reading: Reading,
    sent_bytes_per_s: f64,
    received_bytes_per_s: f64,
    own_load: Load,
    peer_load: Load,
}

struct SentPing {
    at: Instant,
    /// When the weights that this ping follows began to be written, if it follows any.
    weights_began_at: Option<Instant>,
}

/// The running totals at one moment.
#[derive(Clone, Copy)]
struct Reading {
    at: Instant,
    sent_bytes: u64,
    received_bytes: u64,
    receiving: Duration,
    waiting: Duration,
}

impl Monitor {
    /// The owner of the connection runs `waiting` while it has nothing to do but wait for it.
    pub fn new(peer_reads_control: bool, waiting: Stopwatch) -> Self {
        let now = Instant::now();
        let last_reading = Reading {
            at: now,
            sent_bytes: 0,
            received_bytes: 0,
            receiving: Duration::ZERO,
            waiting: waiting.total(),
        };
        let state = State {
            peer_reads_control,
            pongs_owed: 0,
            unanswered: VecDeque::new(),
            pinged_at: None,
            weights_timed_at: None,
            answered_at: now,
            heard_at: now,
            round_trips: [None; READINGS],
            transfers: [Duration::ZERO; READINGS],
            weights_sent_at: None,
            sent_bytes: 0,
            received_bytes: 0,
            last_reading,
            sent_bytes_per_s: 0.0,
            received_bytes_per_s: 0.0,
            own_load: Load::default(),
            peer_load: Load::default(),
        };
        Self { state: state.into(), news: Notify::new(), receiving: Stopwatch::default(), waiting }
    }

    /// The time that an empty link takes there and back. It is zero until it is known.
    pub fn round_trip(&self) -> Duration {
        self.state().round_trip().unwrap_or_default()
    }

    /// The time since any byte arrived.
    pub fn silence(&self) -> Duration {
        self.state().heard_at.elapsed()
    }

    pub fn status(&self) -> LinkStatus {
        let state = self.fresh_state();
        LinkStatus {
            round_trip_ms: state.round_trip().map(|time| 1e3 * time.as_secs_f64()),
            sent_bytes_per_s: state.sent_bytes_per_s,
            received_bytes_per_s: state.received_bytes_per_s,
        }
    }

    /// The share of its time that the peer waits, if this link is full or long enough to be why.
    pub fn peer_waiting(&self) -> f64 {
        let state = self.fresh_state();
        let is_slow = state.is_full() || state.round_trip().is_some_and(|time| time > FAR);
        if is_slow { state.peer_load.waiting } else { 0.0 }
    }

    /// Whether this end spends most of its time waiting for a link that carries all that it can.
    pub fn holds_owner_back(&self) -> bool {
        let state = self.fresh_state();
        state.is_full() && state.own_load.waiting > FULL
    }

    pub fn allows_weights(&self) -> bool {
        self.state().weights_due_at() <= Instant::now()
    }

    pub(crate) fn peer_reads_control(&self) -> bool {
        self.state().peer_reads_control
    }

    pub(crate) fn record_sent(&self, bytes: usize) {
        self.state().sent_bytes += bytes as u64;
    }

    pub(crate) fn record_received(&self, bytes: usize) {
        let mut state = self.state();
        state.received_bytes += bytes as u64;
        state.heard_at = Instant::now();
    }

    pub(crate) fn record_ping(&self, load: Load) {
        // A peer's figures end up in statuses, so they must be shares.
        let share = |value: f64| if (0.0..=1.0).contains(&value) { value } else { 0.0 };
        let mut state = self.state();
        state.peer_reads_control = true;
        state.pongs_owed = MAX_UNANSWERED_PINGS.min(state.pongs_owed + 1);
        state.peer_load = Load { receiving: share(load.receiving), waiting: share(load.waiting) };
        self.news.notify_one();
    }

    pub(crate) fn record_pong(&self) {
        let mut state = self.fresh_state();
        let Some(ping) = state.unanswered.pop_front() else { return };
        let now = Instant::now();
        if let Some(began) = ping.weights_began_at {
            let earliest = state.answered_at.max(began + state.round_trip().unwrap_or_default());
            state.transfers.rotate_right(1);
            state.transfers[0] = now - earliest;
        } else {
            let sample = now - ping.at;
            state.round_trips[0] =
                Some(state.round_trips[0].map_or(sample, |known| known.min(sample)));
        }
        state.answered_at = now;
        self.news.notify_one();
    }

    /// Brings a ping forward if it is half due, because a link is emptiest just before weights.
    pub(crate) fn ping_before_weights(&self) -> Option<Control> {
        let mut state = self.fresh_state();
        let is_due = state.pinged_at.is_none_or(|then| then.elapsed() >= HEARTBEAT / 2);
        is_due.then(|| state.ping(None)).flatten()
    }

    /// Notes weights that began to be written at `began`, and returns any ping to follow them.
    pub(crate) fn record_weights(&self, began: Instant) -> Option<Control> {
        let mut state = self.state();
        state.weights_sent_at = Some(began);
        let is_due = state.weights_timed_at.is_none_or(|then| then.elapsed() >= TIME_WEIGHTS_EVERY);
        is_due.then(|| state.ping(Some(began))).flatten()
    }

    /// Returns the next control frame that should be sent now, if any.
    pub(crate) fn take_due(&self) -> Option<Control> {
        let mut state = self.fresh_state();
        if state.pongs_owed > 0 {
            state.pongs_owed -= 1;
            return Some(Control::Pong);
        }
        let is_due = state.ping_due_at().is_some_and(|due| due <= Instant::now());
        is_due.then(|| state.ping(None)).flatten()
    }

    /// When the writer next has a ping or, if it holds any, weights to send.
    pub(crate) fn next_due_at(&self, holds_weights: bool) -> Option<Instant> {
        let state = self.state();
        holds_weights.then(|| state.weights_due_at()).into_iter().chain(state.ping_due_at()).min()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes a reading first, if the last is a second old.
    fn fresh_state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state();
        if state.last_reading.at.elapsed() >= HEARTBEAT {
            state.take_reading(self.receiving.total(), self.waiting.total());
        }
        state
    }
}

impl State {
    fn round_trip(&self) -> Option<Duration> {
        self.round_trips.iter().flatten().min().copied()
    }

    fn is_full(&self) -> bool {
        self.own_load.receiving.max(self.peer_load.receiving) > FULL
    }

    fn take_reading(&mut self, receiving: Duration, waiting: Duration) {
        let Self { sent_bytes, received_bytes, last_reading: before, .. } = *self;
        let at = Instant::now();
        let seconds = (at - before.at).as_secs_f64();
        let share = |time: Duration| (time.as_secs_f64() / seconds).min(1.0);
        self.sent_bytes_per_s = (sent_bytes - before.sent_bytes) as f64 / seconds;
        self.received_bytes_per_s = (received_bytes - before.received_bytes) as f64 / seconds;
        self.own_load = Load {
            receiving: share(receiving - before.receiving),
            waiting: share(waiting - before.waiting),
        };
        self.last_reading = Reading { at, sent_bytes, received_bytes, receiving, waiting };
        // On a full link, pings wait behind what is in flight. Believing them would put more in
        // flight, without end.
        if self.round_trips[0].is_some() && !self.is_full() {
            self.round_trips.rotate_right(1);
            self.round_trips[0] = None;
        }
    }

    fn ping_due_at(&self) -> Option<Instant> {
        let due = self.pinged_at.map_or(self.answered_at, |then| then + HEARTBEAT);
        self.may_ping().then_some(due)
    }

    fn may_ping(&self) -> bool {
        self.peer_reads_control && self.unanswered.len() < MAX_UNANSWERED_PINGS
    }

    fn ping(&mut self, weights_began_at: Option<Instant>) -> Option<Control> {
        self.may_ping().then(|| {
            let at = Instant::now();
            match weights_began_at {
                Some(_) => self.weights_timed_at = Some(at),
                None => self.pinged_at = Some(at),
            }
            self.unanswered.push_back(SentPing { at, weights_began_at });
            Control::Ping(self.own_load)
        })
    }

    fn weights_due_at(&self) -> Instant {
        let mut transfers = self.transfers;
        transfers.sort();
        let mut spacing = WEIGHTS_SPACING * transfers[READINGS / 2];
        let oldest = self.unanswered.front().zip(self.round_trip());
        if oldest.is_some_and(|(ping, round_trip)| ping.at.elapsed() > round_trip + QUEUE_LIMIT) {
            spacing = spacing.max(SPACING_BEHIND_A_QUEUE);
        }
        self.weights_sent_at.map_or(self.answered_at, |then| then + spacing)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    async fn ping_taking(monitor: &Monitor, millis: u64) {
        advance(HEARTBEAT).await;
        assert!(matches!(monitor.take_due(), Some(Control::Ping(_))));
        advance(Duration::from_millis(millis)).await;
        monitor.record_pong();
    }

    #[tokio::test(start_paused = true)]
    async fn the_round_trip_follows_a_longer_route_but_not_a_queue() {
        let monitor = Monitor::new(true, Stopwatch::default());
        for millis in [30, 20, 40] {
            ping_taking(&monitor, millis).await;
        }
        assert_eq!(monitor.round_trip().as_millis(), 20);
        for _ in 0..READINGS {
            ping_taking(&monitor, 100).await;
        }
        assert_eq!(monitor.round_trip().as_millis(), 100);
        monitor.receiving.set_running(true);
        for _ in 0..4 * READINGS {
            ping_taking(&monitor, 900).await;
        }
        assert_eq!((monitor.round_trip().as_millis(), monitor.state().is_full()), (100, true));
    }

    #[tokio::test(start_paused = true)]
    async fn weights_go_on_while_pongs_are_held_up() {
        let monitor = Monitor::new(true, Stopwatch::default());
        ping_taking(&monitor, 100).await;
        monitor.record_weights(Instant::now());
        advance(SPACING_BEHIND_A_QUEUE / 2).await;
        assert!(!monitor.allows_weights());
        advance(SPACING_BEHIND_A_QUEUE / 2).await;
        assert!(monitor.allows_weights());
    }

    /// New weights are ready every 10 ms, and each takes the link 200 ms.
    #[tokio::test(start_paused = true)]
    async fn weights_take_half_of_a_slow_link_and_do_not_queue() {
        let monitor = Monitor::new(true, Stopwatch::default());
        ping_taking(&monitor, 100).await;
        let mut pongs = VecDeque::new();
        let mut link_free_at = Instant::now();
        let mut sent_late_on = 0;
        for tick in 0..4_000 {
            advance(Duration::from_millis(10)).await;
            let now = Instant::now();
            while pongs.pop_front_if(|due| *due <= now).is_some() {
                monitor.record_pong();
            }
            if monitor.allows_weights() {
                assert!(tick < 2_000 || link_free_at <= now, "weights queued at tick {tick}");
                link_free_at = link_free_at.max(now);
                let ping = monitor.ping_before_weights();
                pongs.extend(ping.map(|_| link_free_at + Duration::from_millis(100)));
                link_free_at += Duration::from_millis(200);
                let ping = monitor.record_weights(now);
                pongs.extend(ping.map(|_| link_free_at + Duration::from_millis(100)));
                sent_late_on += usize::from(tick >= 2_000);
            }
        }
        assert_eq!(sent_late_on, 50);
    }
}
