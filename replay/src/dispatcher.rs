//! The state machine that answers every client. It runs on its own thread and never blocks on a
//! client.

use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};
use understudy_common::frame::{self, FrameError};
use understudy_common::message::{Evaluation, Reply, Request, Role};
use understudy_common::settings::within;
use understudy_common::status::Status;
use understudy_common::{LOG_EVERY, RunSpec, pulse};

use crate::broadcast::Broadcast;
use crate::peers::{Peer, PeerId, Peers};
use crate::refusal::Refusal;
use crate::run::Run;

/// A server that exits when done stays this long, so that reconnecting actors hear of the end.
const EXIT_DELAY: Duration = Duration::from_secs(2);
/// An evaluation is reassigned after this long, because an actor can be connected and yet do
/// nothing, as when its log is blocked. The timeout doubles each time, since an evaluation may just
/// be slow.
const EVALUATION_TIMEOUT: Duration = Duration::from_secs(30);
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
}

/// An input to the dispatcher, from a connection, the timer or another thread.
pub(crate) enum Event {
    Joined(PeerId, Peer),
    Request(PeerId, Request),
    Left(PeerId, FrameError),
    Tick,
    /// A short closure that another thread of this server needs run on the dispatcher's state.
    Call(Box<dyn FnOnce(&mut Dispatcher) + Send>),
}

/// The evaluation that the learner is waiting for.
struct PendingEvaluation {
    weights_version: u64,
    frame: Bytes,
    actor: Option<PeerId>,
    requested_at: Instant,
    /// Another actor gets the evaluation too once it is this old.
    reassign_after: Duration,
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

    fn handle(&mut self, event: Event, now: Instant) {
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
            Event::Tick => self.tick(now),
            Event::Call(call) => call(self),
        }
        while let Some((id, answer)) =
            self.run.as_mut().and_then(|run| run.serve_next(&mut self.peers))
        {
            match answer {
                Ok(reply) => self.send(id, &reply),
                Err(refusal) => self.refuse(id, &refusal),
            }
        }
        self.assign_evaluation();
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
            Role::Observer => self.send(id, &Reply::Status(self.full_status(now).into())),
            Role::Actor { .. } | Role::Learner => info!("{role} joined"),
        }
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

    fn request(&mut self, id: PeerId, request: Request) -> Result<(), Refusal> {
        // Requests still queued from a disconnected peer are ignored.
        let Some(peer) = self.peers.get(id) else { return Ok(()) };
        match (peer.role, request) {
            (Role::Actor { id: actor }, Request::Push(push)) => {
                let answer = match &mut self.run {
                    Some(run) => run.push(id, actor, push)?,
                    None => Some(Reply::Stored { sequence: push.sequence }),
                };
                if let Some(answer) = answer {
                    self.send(id, &answer);
                }
            }
            (Role::Actor { .. }, Request::Evaluated(evaluation)) => {
                self.complete_evaluation(evaluation)
            }
            (Role::Learner, Request::Announce { spec, epoch, closing }) => {
                self.announce(id, *spec, epoch, closing)?;
            }
            (Role::Learner, request) => self.learner_request(id, request)?,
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
                self.broadcast.publish_weights(frame::encode(&Reply::Weights(weights))?);
            }
            Request::Evaluate(job) => {
                let weights_version = job.weights.version;
                let frame = frame::encode(&Reply::Evaluate(job))?;
                let requested_at = Instant::now();
                let reassign_after = EVALUATION_TIMEOUT;
                self.evaluation = Some(PendingEvaluation {
                    weights_version,
                    frame,
                    actor: None,
                    requested_at,
                    reassign_after,
                });
            }
            Request::Finish => {
                let finished =
                    Reply::Finished { run_id: run.spec.id.clone(), last: self.exit.is_some() };
                if run.finished_at.is_none() {
                    info!("run {} finished", run.spec.id);
                    run.finished_at = Some(Instant::now());
                    self.evaluation = None;
                    self.broadcast.publish_finished(frame::encode(&finished)?);
                }
                self.send(id, &finished);
            }
            _ => return Err(Refusal::WrongRole),
        }
        Ok(())
    }

    fn assign_evaluation(&mut self) {
        if let Some(pending) = self.evaluation.as_mut().filter(|pending| pending.actor.is_none())
            && let Some(actor) = self.peers.choose_actor()
        {
            pending.actor = Some(actor);
            self.broadcast.publish_evaluation(actor, pending.frame.clone());
        }
    }

    fn complete_evaluation(&mut self, evaluation: Evaluation) {
        let closed = self
            .evaluation
            .take_if(|pending| pending.weights_version == evaluation.weights_version);
        if let (Some(_), Some(learner)) = (closed, self.learner()) {
            self.send(learner, &Reply::Evaluated(evaluation));
        }
    }

    fn tick(&mut self, now: Instant) {
        if let Some(run) = &mut self.run {
            run.tick(now);
            if run.finished_at.is_some_and(|then| now - then >= EXIT_DELAY) {
                self.exit.iter().for_each(CancellationToken::cancel);
            }
        }
        if let Some(pending) = &mut self.evaluation
            && now - pending.requested_at >= pending.reassign_after
            && self.peers.actor_count() > 1
        {
            pending.actor = None;
            pending.reassign_after = 2 * (now - pending.requested_at);
        }
        pulse::beat();
        self.peers.take_readings(now);
        let status = self.status(now);
        if status.run_id.is_none() || status.finished {
            self.logged_at = now;
        } else if now - self.logged_at >= LOG_EVERY {
            self.logged_at = now;
            info!(
                env_steps_per_s = status.env_steps_per_s,
                samples_per_s = status.samples_per_s,
                actors = status.actors,
                stored_steps = status.stored_steps,
                "{:.0} steps/s in, {:.0} samples/s out, {} actors, {} steps stored ({:.0}% full)",
                status.env_steps_per_s,
                status.samples_per_s,
                status.actors,
                status.stored_steps,
                100.0 * status.replay_fill,
            );
        }
        let keeps_up = |&id: &PeerId| self.peers.get(id).is_some_and(Peer::keeps_up);
        if let Some(learner) = self.learner().filter(keeps_up)
            && let Some(supply) = self.run.as_mut().map(Run::take_supply)
        {
            self.send(learner, &Reply::Supply(supply));
            self.send(learner, &Reply::Status(status.into()));
        }
        let observers = self.peers.observers();
        if !observers.is_empty() {
            let status = Reply::Status(self.full_status(now).into());
            observers.into_iter().for_each(|observer| self.send(observer, &status));
        }
    }

    fn full_status(&self, now: Instant) -> Status {
        Status { actor_rows: self.peers.actor_rows(now), ..self.status(now) }
    }

    pub(crate) fn status(&self, now: Instant) -> Status {
        let actors = self.peers.actor_count();
        match &self.run {
            Some(run) => run.status(actors, now),
            None => Status { actors, ..Status::default() },
        }
    }

    fn learner(&self) -> Option<PeerId> {
        self.run.as_ref()?.learner
    }

    fn send(&mut self, id: PeerId, reply: &Reply) {
        let Some(peer) = self.peers.get(id) else { return };
        match frame::encode(reply).map(|frame| peer.send(frame)) {
            Ok(Ok(())) => {}
            Ok(Err(_full)) => {
                warn!("dropped {}, which does not read its replies", peer.role);
                self.disconnect(id);
            }
            Err(cause) => self.refuse(id, &cause.into()),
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
