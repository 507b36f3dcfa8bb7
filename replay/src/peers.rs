//! The connected clients, as the hub sees them.

use std::collections::BTreeMap;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::sync::mpsc::error::TrySendError;
use tokio_util::sync::{CancellationToken, DropGuard};
use understudy_common::message::Role;

pub(crate) const OUTBOX_FRAMES: usize = 64;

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

    pub(crate) fn observers(&self) -> impl Iterator<Item = &Peer> {
        self.all.values().filter(|peer| peer.role == Role::Observer)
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
        outbox: mpsc::Sender<Bytes>,
        dismissed: CancellationToken,
    ) -> Self {
        Self { role, outbox, _dismissed: dismissed.drop_guard() }
    }

    /// Never waits. A broken connection is no error here, since its reader reports it.
    pub(crate) fn send(&self, frame: Bytes) -> Result<(), OutboxFull> {
        match self.outbox.try_send(frame) {
            Err(TrySendError::Full(_)) => Err(OutboxFull),
            Ok(()) | Err(TrySendError::Closed(_)) => Ok(()),
        }
    }

    /// Sends a frame that a slow reader can do without, leaving room for those it cannot.
    pub(crate) fn offer(&self, frame: Bytes) {
        if self.outbox.capacity() > OUTBOX_FRAMES / 2 {
            let _ = self.send(frame);
        }
    }
}
