//! The state machine that answers every client. It runs on its own thread and never blocks on a
//! client.

mod evaluations;
mod reporting;

use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};
use understudy_common::control::{Failure, MAX_CAUSE_CHARS};
use understudy_common::frame::{self, FrameError};
use understudy_common::message::{Reply, Request, Role};
use understudy_common::settings::within;
use understudy_common::{RunSpec, pulse};

use self::evaluations::PendingEvaluation;
use crate::broadcast::Broadcast;
use crate::lockstep::Lockstep;
use crate::peers::{Peer, PeerId, Peers};
use crate::refusal::Refusal;
use crate::run::Run;

/// A server that exits when done stays this long, so that reconnecting actors hear of the end.
const EXIT_DELAY: Duration = Duration::from_secs(2);
/// A run's id and its environment's id are capped because every status repeats them.
const MAX_NAME_BYTES: usize = 1_024;

/// Owns the run and the list of clients, and handles their events one at a time.
pub(crate) struct Dispatcher {
    peers: Peers,
    broadcast: Broadcast,
    pub(crate) run: Option<Run>,
    evaluation: Option<PendingEvaluation>,
    /// This token is cancelled when a run is done, if the server is to exit then.
    exit: Option<CancellationToken>,
    logged_at: Instant,
    /// The error that the last learner ended with, and when.
    failure: Option<(String, Instant)>,
    /// The error that an actor ended with, until any actor does some work.
    actor_failure: Option<String>,
}

/// An input to the dispatcher, from a connection, the timer or another thread.
pub(crate) enum Event {
    Joined(PeerId, Peer),
    Request(PeerId, Request),
    Left(PeerId, FrameError),
    Failed(PeerId, Failure),
    Tick,
    /// A short closure that another thread of this server needs run on the dispatcher's state.
    Call(Box<dyn FnOnce(&mut Dispatcher) + Send>),
}

impl Event {
    /// Wraps `work` in an event, and returns it with the receiver of its result.
    pub(crate) fn call<T: Send + 'static>(
        work: impl FnOnce(&mut Dispatcher) -> T + Send + 'static,
    ) -> (Self, oneshot::Receiver<T>) {
        let (result, receiver) = oneshot::channel();
        (Self::Call(Box::new(move |dispatcher| drop(result.send(work(dispatcher))))), receiver)
    }
}

impl Dispatcher {
    pub(crate) fn new(
        broadcast: Broadcast,
        run: Option<Run>,
        exit: Option<CancellationToken>,
    ) -> Self {
        Self {
            peers: Peers::default(),
            broadcast,
            run,
            evaluation: None,
            exit,
            logged_at: Instant::now(),
            failure: None,
            actor_failure: None,
        }
    }

    pub(crate) fn serve(mut self, mut events: mpsc::Receiver<Event>) {
        let mut idle_since = Instant::now();
        while let Some(event) = events.blocking_recv() {
            let now = Instant::now();
            if let Some(run) = &mut self.run {
                run.record_idle(now - idle_since);
            }
            self.handle(event, now);
            idle_since = Instant::now();
            if let Some(run) = &mut self.run {
                run.record_busy(idle_since - now);
            }
        }
    }

    pub(crate) fn handle(&mut self, event: Event, now: Instant) {
        match event {
            Event::Joined(id, peer) => self.join(id, peer, now),
            Event::Request(id, request) => {
                if let Err(refusal) = self.request(id, request) {
                    self.refuse(id, &refusal);
                }
            }
            Event::Left(id, cause @ (FrameError::Invalid(_) | FrameError::TooLong(_))) => {
                self.refuse(id, &cause.into());
            }
            Event::Left(id, cause) => self.leave(id, &cause),
            Event::Failed(id, failure) => self.record_failure(id, &failure, now),
            Event::Tick => self.tick(now),
            Event::Call(call) => call(self),
        }
        self.serve_waiting();
        while let Some((learner, request)) = self.run.as_mut().and_then(Run::next_in_lockstep) {
            if let Err(refusal) = self.learner_request(learner, request) {
                self.refuse(learner, &refusal);
            }
            self.serve_waiting();
        }
        self.assign_evaluation();
    }

    /// Answers every push, reservation and draw that need wait no longer.
    fn serve_waiting(&mut self) {
        while let Some((id, answer)) =
            self.run.as_mut().and_then(|run| run.serve_next(&mut self.peers))
        {
            if let Some(weights) = self.lockstep().and_then(|lockstep| lockstep.take_weights(id)) {
                self.send_frame(id, weights);
            }
            match answer {
                Ok(reply) => self.send(id, &reply),
                Err(refusal) => self.refuse(id, &refusal),
            }
        }
    }

    /// Gives the actors of a reproducible run their first weights.
    fn enrol_actors(&mut self) {
        let unfinished = self.run.as_mut().filter(|run| run.finished_at.is_none());
        let Some(lockstep) = unfinished.and_then(|run| run.lockstep.as_mut()) else { return };
        let ranked = self.peers.actors().filter_map(|(id, peer)| Some((id, peer.rank?)));
        for (id, enrolled) in
            Vec::from_iter(ranked.map(|(id, rank)| (id, lockstep.enrol(id, rank))))
        {
            match enrolled {
                Ok(Some(weights)) => self.send_frame(id, weights),
                Ok(None) => {}
                Err(refusal) => self.refuse(id, &refusal),
            }
        }
    }

    fn join(&mut self, id: PeerId, peer: Peer, now: Instant) {
        let role = peer.role;
        if let Role::Actor { id: actor } = role
            && let Some(abandoned) = self.peers.connection_of(actor)
        {
            self.disconnect(abandoned);
        }
        self.peers.insert(id, peer);
        match role {
            Role::Observer => self.send_status(id, &self.full_status(now)),
            Role::Actor { .. } | Role::Learner => info!("{role} joined"),
        }
        if matches!(role, Role::Actor { .. }) && self.peers.actor_count() == 1 {
            self.inform_learner(now);
        }
        self.enrol_actors();
    }

    fn leave(&mut self, id: PeerId, cause: &FrameError) {
        match (self.disconnect(id), cause) {
            (None | Some(Role::Observer), _) => {}
            (Some(role), FrameError::Silent) => warn!("{role} is gone: {cause}"),
            (Some(role), _) => {
                info!("{role} left");
                debug!("{role}: {cause}");
            }
        }
    }

    /// A learner's failure ends the run, unless that is another learner's.
    fn record_failure(&mut self, id: PeerId, failure: &Failure, now: Instant) {
        let Some(role @ (Role::Actor { .. } | Role::Learner)) = self.disconnect(id) else { return };
        let cause: String = failure.cause.chars().take(MAX_CAUSE_CHARS).collect();
        warn!("{role} has failed: {}", cause.lines().next().unwrap_or_default());
        let is_anothers = |run: &Run| {
            let is_under_way = run.epoch > 0 && run.finished_at.is_none();
            run.learner.is_some() || (is_under_way && failure.run_id.as_ref() != Some(&run.spec.id))
        };
        if role != Role::Learner {
            self.actor_failure = Some(cause);
        } else if !self.run.as_ref().is_some_and(is_anothers) {
            self.failure = Some((cause, now));
            self.finish(now);
        }
    }

    /// Ends the run for the actors, and returns the reply that tells of it.
    fn finish(&mut self, now: Instant) -> Reply {
        let run_id = self.run.as_ref().map(|run| run.spec.id.clone()).unwrap_or_default();
        let finished = Reply::Finished { run_id, last: self.exit.is_some() };
        if self.run.as_ref().map_or(self.exit.is_some(), |run| run.finished_at.is_none()) {
            if let Some(run) = &mut self.run {
                info!("run {} finished", run.spec.id);
                run.finished_at = Some(now);
            }
            self.evaluation = None;
            self.actor_failure = None;
            self.broadcast.publish_finished(frame::encode(&finished).expect("a run's id is short"));
        }
        finished
    }

    fn request(&mut self, id: PeerId, request: Request) -> Result<(), Refusal> {
        // Requests still queued from a disconnected peer are ignored.
        let Some(peer) = self.peers.get(id) else { return Ok(()) };
        match (peer.role, request) {
            (Role::Actor { id: actor }, Request::Push(push)) => {
                self.actor_failure = None;
                let answer = match &mut self.run {
                    Some(run) => run.push(id, actor, push)?,
                    None => Some(Reply::Stored { sequence: push.sequence }),
                };
                if let Some(answer) = answer {
                    self.send(id, &answer);
                }
            }
            (Role::Actor { id: actor }, Request::Evaluated(evaluation)) => {
                self.actor_failure = None;
                self.complete_evaluation(actor, evaluation);
            }
            (Role::Learner, Request::Announce { spec, epoch, closing }) => {
                self.announce(id, *spec, epoch, closing)?;
            }
            (Role::Learner, request) => {
                let must_wait = self.learner() == Some(id) && Lockstep::orders(&request);
                match self.lockstep().filter(|_| must_wait) {
                    Some(lockstep) => lockstep.queue(request)?,
                    None => self.learner_request(id, request)?,
                }
            }
            _ => return Err(Refusal::WrongRole),
        }
        Ok(())
    }

    fn announce(
        &mut self,
        id: PeerId,
        spec: RunSpec,
        epoch: u64,
        closing: bool,
    ) -> Result<(), Refusal> {
        spec.settings.validate()?;
        within("the run id's length", spec.id.len(), 0..=MAX_NAME_BYTES)?;
        within("the environment id's length", spec.env.len(), 0..=MAX_NAME_BYTES)?;
        let frame = frame::encode(&Reply::Run(spec.clone().into()))?;
        let rival = self.run.as_ref().and_then(|run| run.learner).filter(|&other| other != id);
        match &mut self.run {
            Some(run) if run.spec.id == spec.id => {
                if epoch < run.epoch {
                    return Err(Refusal::OldEpoch { announced: epoch, current: run.epoch });
                }
                if spec.spaces != run.spec.spaces {
                    return Err(Refusal::ChangedSpaces);
                }
                if epoch > run.epoch
                    || run.epoch == 0
                    || run.finished_at.is_some()
                    || spec != run.spec
                {
                    info!("run {} resumed at epoch {epoch}", spec.id);
                    self.evaluation = None;
                    self.broadcast.publish_resumed_run(frame);
                }
                if let Some(rival) = rival {
                    self.refuse(rival, &Refusal::Replaced);
                }
            }
            Some(run) if rival.is_some() && run.finished_at.is_none() => {
                return Err(Refusal::Busy(run.spec.id.clone()));
            }
            Some(run) if closing && run.epoch > 0 && run.finished_at.is_none() => {
                return Err(Refusal::Busy(run.spec.id.clone()));
            }
            _ => {
                info!("run {} started: {} on {}", spec.id, spec.algo, spec.env);
                self.evaluation = None;
                self.broadcast.publish_new_run(frame);
                let ended = self.run.replace(Run::new(spec.clone(), 0));
                for (actor, reply) in ended.into_iter().flat_map(Run::into_acknowledgements) {
                    self.send(actor, &reply);
                }
            }
        }
        if let Some(run) = &mut self.run {
            run.attach_learner(id, spec, epoch);
        }
        self.failure = None;
        self.inform_learner(Instant::now());
        Ok(())
    }

    fn learner_request(&mut self, id: PeerId, request: Request) -> Result<(), Refusal> {
        let run = self.run.as_mut().filter(|run| run.learner == Some(id));
        let run = run.ok_or(Refusal::Unannounced)?;
        match request {
            Request::Reserve { updates } => run.reserve(updates),
            Request::Sample(draw) => run.draw(draw)?,
            Request::Prioritize(update) => run.prioritize(&update)?,
            Request::Progress(progress) => run.record_progress(progress)?,
            Request::Publish(_) | Request::Evaluate(_) if run.finished_at.is_some() => {}
            Request::Publish(weights) => {
                run.weights_version = weights.version;
                let frame = frame::encode(&Reply::Weights(weights))?;
                match &mut run.lockstep {
                    Some(lockstep) => lockstep.publish(frame),
                    None => self.broadcast.publish_weights(frame),
                }
                self.enrol_actors();
            }
            Request::Evaluate(job) => self.evaluation = Some(PendingEvaluation::new(job)?),
            Request::Finish => {
                let finished = self.finish(Instant::now());
                self.send(id, &finished);
            }
            _ => return Err(Refusal::WrongRole),
        }
        Ok(())
    }

    fn tick(&mut self, now: Instant) {
        if let Some(run) = &mut self.run {
            run.tick(now);
        }
        let finished_at = self.run.as_ref().and_then(|run| run.finished_at);
        let ended_at = finished_at.or(self.failure.as_ref().map(|&(_, then)| then));
        if ended_at.is_some_and(|then| now - then >= EXIT_DELAY) {
            self.exit.iter().for_each(CancellationToken::cancel);
        }
        self.release_overdue_evaluation(now);
        pulse::beat();
        self.peers.take_readings(now);
        self.report(now);
    }

    fn lockstep(&mut self) -> Option<&mut Lockstep> {
        self.run.as_mut()?.lockstep.as_mut()
    }

    fn learner(&self) -> Option<PeerId> {
        self.run.as_ref()?.learner
    }

    fn send(&mut self, id: PeerId, reply: &Reply) {
        match frame::encode(reply) {
            Ok(frame) => self.send_frame(id, frame),
            Err(cause) => self.refuse(id, &cause.into()),
        }
    }

    fn send_frame(&mut self, id: PeerId, frame: Bytes) {
        if let Some(peer) = self.peers.get(id)
            && peer.send(frame).is_err()
        {
            warn!("dropped {}, which does not read its replies", peer.role);
            self.disconnect(id);
        }
    }

    fn refuse(&mut self, id: PeerId, refusal: &Refusal) {
        let Some(peer) = self.peers.get(id) else { return };
        warn!("refused {}: {refusal}", peer.role);
        if let Ok(frame) = frame::encode(&refusal.reply()) {
            let _ = peer.send(frame);
        }
        self.disconnect(id);
    }

    /// Closes a connection, and returns its role if it was still open.
    fn disconnect(&mut self, id: PeerId) -> Option<Role> {
        let peer = self.peers.remove(id)?;
        if let Some(run) = &mut self.run {
            run.forget(id);
        }
        if let Some(pending) = &mut self.evaluation {
            pending.actor.take_if(|actor| *actor == id);
        }
        Some(peer.role)
    }
}
