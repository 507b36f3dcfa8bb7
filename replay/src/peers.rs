//! The connected clients, as the hub sees them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Instant;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::sync::mpsc::error::TrySendError;
use tokio_util::sync::{CancellationToken, DropGuard};
use understudy_common::message::{Role, actor_name};
use understudy_common::status::ActorRow;

use crate::meter::Tally;

pub(crate) const OUTBOX_FRAMES: usize = 256;
/// A peer with more frames than this unread is spared those that it can do without.
const BEHIND_FRAMES: usize = 8;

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

/// Dropping it closes the connection, after the frames already queued.
pub(crate) struct Peer {
    pub(crate) role: Role,
    pub(crate) tally: Tally,
    address: SocketAddr,
    outbox: mpsc::Sender<Bytes>,
    _dismissed: DropGuard,
}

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

    /// Those that keep up with what they are sent.
    pub(crate) fn observers(&self) -> Vec<PeerId> {
        let ready = |peer: &Peer| peer.role == Role::Observer && peer.keeps_up();
        self.all.iter().filter(|(_, peer)| ready(peer)).map(|(&id, _)| id).collect()
    }

    pub(crate) fn take_readings(&mut self, now: Instant) {
        self.all.values_mut().for_each(|peer| peer.tally.take_reading(now));
    }

    pub(crate) fn actor_rows(&self, now: Instant) -> Vec<ActorRow> {
        let row = |(&actor, id): (&u64, &PeerId)| {
            let Peer { address, tally, .. } = &self.all[id];
            ActorRow {
                id: actor_name(actor),
                address: address.to_string(),
                env_steps: tally.env_steps,
                env_steps_per_s: tally.rate(now),
                weights_version: tally.weights_version,
                idle_seconds: (now - tally.pushed_at).as_secs_f64(),
            }
        };
        self.actors.iter().map(row).collect()
    }

    pub(crate) fn actor_count(&self) -> usize {
        self.actors.len()
    }

    pub(crate) fn connection_of(&self, actor: u64) -> Option<PeerId> {
        self.actors.get(&actor).copied()
    }

    /// Each actor in turn.
    pub(crate) fn choose_actor(&mut self) -> Option<PeerId> {
        let mut later = self.actors.range(self.last_chosen.wrapping_add(1)..);
        let (&actor, &id) = later.next().or_else(|| self.actors.first_key_value())?;
        self.last_chosen = actor;
        Some(id)
    }
}

impl Peer {
    pub(crate) fn new(
        role: Role,
        address: SocketAddr,
        outbox: mpsc::Sender<Bytes>,
        dismissed: CancellationToken,
    ) -> Self {
        let tally = Tally::new(Instant::now());
        Self { role, tally, address, outbox, _dismissed: dismissed.drop_guard() }
    }

    /// Never waits. A broken connection is no error here, since its reader reports it.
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
