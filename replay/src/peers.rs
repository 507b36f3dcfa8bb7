//! The connected clients, as the dispatcher sees them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::sync::mpsc::error::TrySendError;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};
use understudy_common::message::{Greeting, Role, actor_name};
use understudy_common::monitor::Monitor;
use understudy_common::status::ActorRow;

use crate::meter::ActorMeter;

pub(crate) const OUTBOX_FRAMES: usize = 1_024;
/// A peer with more unread frames than this is not sent optional ones, such as statuses.
const BEHIND_FRAMES: usize = 8;

/// The open connections, indexed by connection and by actor id.
#[derive(Default)]
pub(crate) struct Peers {
    all: BTreeMap<PeerId, Peer>,
    /// The connection of each actor id.
    actors: BTreeMap<u64, PeerId>,
    last_chosen: u64,
}

/// Names one connection, and is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PeerId(pub(crate) u64);

/// One connected client. Dropping it closes the connection, after the frames already queued.
pub(crate) struct Peer {
    pub(crate) role: Role,
    pub(crate) rank: Option<usize>,
    /// A client that reads no control frames does not know the network as a bottleneck either.
    pub(crate) reads_control: bool,
    pub(crate) meter: ActorMeter,
    pub(crate) monitor: Arc<Monitor>,
    address: SocketAddr,
    outbox: mpsc::Sender<Bytes>,
    _disconnected: DropGuard,
}

/// The client has left so many frames unread that no more can be queued.
pub(crate) struct OutboxFull;

impl Peers {
    pub(crate) fn insert(&mut self, id: PeerId, peer: Peer) {
        if let Role::Actor { id: actor } = peer.role {
            self.actors.insert(actor, id);
        }
        self.all.insert(id, peer);
    }

    pub(crate) fn remove(&mut self, id: PeerId) -> Option<Peer> {
        let peer = self.all.remove(&id)?;
        if let Role::Actor { id: actor } = peer.role {
            self.actors.remove(&actor);
        }
        Some(peer)
    }

    pub(crate) fn get(&self, id: PeerId) -> Option<&Peer> {
        self.all.get(&id)
    }

    pub(crate) fn get_mut(&mut self, id: PeerId) -> Option<&mut Peer> {
        self.all.get_mut(&id)
    }

    /// Returns the observers that keep up with what they are sent.
    pub(crate) fn observers(&self) -> Vec<PeerId> {
        let ready = |peer: &Peer| peer.role == Role::Observer && peer.keeps_up();
        self.all.iter().filter(|(_, peer)| ready(peer)).map(|(&id, _)| id).collect()
    }

    pub(crate) fn take_readings(&mut self, now: Instant) {
        self.all.values_mut().for_each(|peer| peer.meter.take_reading(now));
    }

    pub(crate) fn actor_rows(&self, now: Instant) -> Vec<ActorRow> {
        let row = |(&actor, id): (&u64, &PeerId)| {
            let Peer { address, meter, monitor, .. } = &self.all[id];
            ActorRow {
                id: actor_name(actor),
                address: address.to_string(),
                env_steps: meter.env_steps,
                env_steps_per_s: meter.rate(now),
                weights_version: meter.weights_version,
                idle_seconds: (now - meter.pushed_at).as_secs_f64(),
                link: monitor.status(),
            }
        };
        self.actors.iter().map(row).collect()
    }

    pub(crate) fn actors(&self) -> impl Iterator<Item = (PeerId, &Peer)> {
        self.actors.values().map(|id| (*id, &self.all[id]))
    }

    pub(crate) fn actor_count(&self) -> usize {
        self.actors.len()
    }

    pub(crate) fn connection_of(&self, actor: u64) -> Option<PeerId> {
        self.actors.get(&actor).copied()
    }

    pub(crate) fn first_ranked_actor(&self) -> Option<(u64, PeerId)> {
        let mut actors = self.actors.iter().map(|(&actor, &id)| (actor, id));
        actors.find(|(_, id)| self.all[id].rank == Some(0))
    }

    /// Picks actors round robin, to spread evaluations among them.
    pub(crate) fn choose_actor(&mut self) -> Option<(u64, PeerId)> {
        let mut later = self.actors.range(self.last_chosen.wrapping_add(1)..);
        let (&actor, &id) = later.next().or_else(|| self.actors.first_key_value())?;
        self.last_chosen = actor;
        Some((actor, id))
    }
}

impl Peer {
    pub(crate) fn new(
        greeting: &Greeting,
        address: SocketAddr,
        monitor: Arc<Monitor>,
        outbox: mpsc::Sender<Bytes>,
        disconnected: CancellationToken,
    ) -> Self {
        Self {
            role: greeting.hello.role,
            rank: greeting.rank,
            reads_control: greeting.reads_control,
            meter: ActorMeter::new(Instant::now()),
            monitor,
            address,
            outbox,
            _disconnected: disconnected.drop_guard(),
        }
    }

    /// Queues a frame without waiting. A broken connection is no error here, since its reader
    /// reports it.
    pub(crate) fn send(&self, frame: Bytes) -> Result<(), OutboxFull> {
        match self.outbox.try_send(frame) {
            Err(TrySendError::Full(_)) => Err(OutboxFull),
            Ok(()) | Err(TrySendError::Closed(_)) => Ok(()),
        }
    }

    pub(crate) fn keeps_up(&self) -> bool {
        OUTBOX_FRAMES - self.outbox.capacity() <= BEHIND_FRAMES
    }
}
