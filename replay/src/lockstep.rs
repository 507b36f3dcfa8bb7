//! The fixed order of a reproducible run.
//!
//! Replay serves the learner's requests one at a time, and stores a push only while the present
//! request needs one, taking the actors in turn. An actor gets new weights only with the answer to
//! a push. Nothing then depends on when a message arrives, and all roles still work at once.

use std::collections::VecDeque;

use bytes::Bytes;
use understudy_common::message::Request;

use crate::peers::PeerId;
use crate::refusal::Refusal;

const MAX_WAITING_REQUESTS: usize = 1_024;

pub(crate) struct Lockstep {
    requests: VecDeque<Request>,
    /// The actors by rank, once each has had the first weights.
    members: Vec<Option<Member>>,
    /// The rank whose push is stored next.
    turn: usize,
    first_weights: Option<Bytes>,
    /// These are absent until the first weights have been replaced.
    newest_weights: Option<Bytes>,
}

struct Member {
    peer: PeerId,
    /// The newest weights, until this actor has been sent them.
    unsent_weights: Option<Bytes>,
}

impl Lockstep {
    pub(crate) fn new(actors: usize) -> Self {
        let members = (0..actors).map(|_| None).collect();
        Self {
            requests: VecDeque::new(),
            members,
            turn: 0,
            first_weights: None,
            newest_weights: None,
        }
    }

    /// Whether a request changes or reads what training sees, and so must wait for its turn.
    pub(crate) fn orders(request: &Request) -> bool {
        use Request::{Prioritize, Publish, Reserve, Sample};
        matches!(request, Reserve { .. } | Sample(_) | Prioritize(_) | Publish(_))
    }

    pub(crate) fn queue(&mut self, request: Request) -> Result<(), Refusal> {
        if self.requests.len() >= MAX_WAITING_REQUESTS {
            return Err(Refusal::TooManyRequests(MAX_WAITING_REQUESTS));
        }
        self.requests.push_back(request);
        Ok(())
    }

    pub(crate) fn next_request(&mut self) -> Option<Request> {
        self.requests.pop_front()
    }

    pub(crate) fn publish(&mut self, weights: Bytes) {
        if self.first_weights.is_none() {
            self.first_weights = Some(weights);
            return;
        }
        for member in self.members.iter_mut().flatten() {
            member.unsent_weights = Some(weights.clone());
        }
        self.newest_weights = Some(weights);
    }

    /// Returns the first weights, if this actor is to start with them now. However late it joins,
    /// it starts from the same ones.
    pub(crate) fn enrol(&mut self, peer: PeerId, rank: usize) -> Result<Option<Bytes>, Refusal> {
        match (self.members.get_mut(rank), &self.first_weights) {
            (Some(Some(member)), _) if member.peer != peer => Err(Refusal::LostActor),
            (Some(place @ None), Some(weights)) => {
                *place = Some(Member { peer, unsent_weights: self.newest_weights.clone() });
                Ok(Some(weights.clone()))
            }
            _ => Ok(None),
        }
    }

    pub(crate) fn actor_in_turn(&self) -> Option<PeerId> {
        self.members[self.turn].as_ref().map(|member| member.peer)
    }

    pub(crate) fn pass_turn(&mut self) {
        self.turn = (self.turn + 1) % self.members.len();
    }

    /// Returns the weights to send ahead of an answer to this actor, if it lacks the newest.
    pub(crate) fn take_weights(&mut self, peer: PeerId) -> Option<Bytes> {
        self.members.iter_mut().flatten().find(|member| member.peer == peer)?.unsent_weights.take()
    }
}
