//! Passes the learner's evaluation to an actor, and the result back.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;
use understudy_common::frame::{self, FrameError};
use understudy_common::message::{Evaluation, EvaluationJob, Reply};

use super::Dispatcher;
use crate::peers::PeerId;

/// An evaluation is reassigned after this long, because an actor can be connected and yet do
/// nothing, as when its log is blocked. The timeout doubles each time, since an evaluation may just
/// be slow.
const TIMEOUT: Duration = Duration::from_secs(30);

/// The evaluation that the learner is waiting for.
pub(super) struct PendingEvaluation {
    weights_version: u64,
    frame: Bytes,
    pub(super) actor: Option<PeerId>,
    /// The ids of the actors that have been given it. No other may answer.
    asked: BTreeSet<u64>,
    requested_at: Instant,
    /// Another actor gets the evaluation too once it is this old.
    reassign_after: Duration,
}

impl PendingEvaluation {
    pub(super) fn new(job: EvaluationJob) -> Result<Self, FrameError> {
        Ok(Self {
            weights_version: job.weights.version,
            frame: frame::encode(&Reply::Evaluate(job))?,
            actor: None,
            asked: BTreeSet::new(),
            requested_at: Instant::now(),
            reassign_after: TIMEOUT,
        })
    }
}

impl Dispatcher {
    /// A reproducible run always asks the same actor, as another might score differently.
    pub(super) fn assign_evaluation(&mut self) {
        let is_in_lockstep = self.lockstep().is_some();
        if let Some(pending) = self.evaluation.as_mut().filter(|pending| pending.actor.is_none())
            && let Some((actor, connection)) = if is_in_lockstep {
                self.peers.first_ranked_actor()
            } else {
                self.peers.choose_actor()
            }
        {
            pending.actor = Some(connection);
            pending.asked.insert(actor);
            self.broadcast.publish_evaluation(connection, pending.frame.clone());
        }
    }

    pub(super) fn complete_evaluation(&mut self, actor: u64, evaluation: Evaluation) {
        let closed = self.evaluation.take_if(|pending| {
            pending.weights_version == evaluation.weights_version && pending.asked.contains(&actor)
        });
        if let (Some(_), Some(learner)) = (closed, self.learner()) {
            self.send(learner, &Reply::Evaluated(evaluation));
        }
    }

    pub(super) fn release_overdue_evaluation(&mut self, now: Instant) {
        if self.lockstep().is_none()
            && let Some(pending) = &mut self.evaluation
            && now - pending.requested_at >= pending.reassign_after
            && self.peers.actor_count() > 1
        {
            pending.actor = None;
            pending.reassign_after = 2 * (now - pending.requested_at);
        }
    }
}
