//! The state machine that answers every client. It has a thread to itself and waits for no one.

use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::mpsc;
use tracing::{debug, info, warn};
use understudy_common::frame::{self, FrameError};
use understudy_common::message::{Evaluation, Reply, Request, Role, Status};
use understudy_common::settings::within;
use understudy_common::{LOG_EVERY, RunSpec};

use crate::board::Board;
use crate::peers::{Peer, PeerId, Peers};
use crate::refusal::Refusal;
use crate::run::Run;

/// How long a server that exits when done waits for actors to leave.
const FAREWELL: Duration = Duration::from_secs(3);
/// For a run's id and environment, which every status repeats.
const MAX_NAME_BYTES: usize = 1_024;

pub(crate) struct Hub {
    peers: Peers,
    board: Board,
    run: Option<Run>,
    job: Option<Job>,
    exit_when_done: bool,
    logged_at: Instant,
}

pub(crate) enum Event {
    Joined(PeerId, Peer),
    Request(PeerId, Request),
    Left(PeerId, FrameError),
    Tick,
}

/// The evaluation that the learner is waiting for.
struct Job {
    weights_version: u64,
    frame: Bytes,
    actor: Option<PeerId>,
}

impl Hub {
    pub(crate) fn new(board: Board, exit_when_done: bool) -> Self {
        let (peers, logged_at) = (Peers::default(), Instant::now());
        Self { peers, board, run: None, job: None, exit_when_done, logged_at }
    }

    pub(crate) fn serve(mut self, mut events: mpsc::Receiver<Event>) {
        let mut idle_since = Instant::now();
        while !self.is_done()
            && let Some(event) = events.blocking_recv()
        {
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

    fn is_done(&self) -> bool {
        let finished_at = self.run.as_ref().and_then(|run| run.finished_at);
        let all_told = |at: Instant| self.peers.actor_count() == 0 || at.elapsed() >= FAREWELL;
        self.exit_when_done && finished_at.is_some_and(all_told)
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
        }
        while let Some((id, answer)) = self.run.as_mut().and_then(Run::serve_next) {
            match answer {
                Ok(reply) => self.send(id, &reply),
                Err(refusal) => self.refuse(id, &refusal),
            }
        }
        self.assign_job();
    }

    fn join(&mut self, id: PeerId, peer: Peer, now: Instant) {
        let role = peer.role;
        if let Role::Actor { id: actor } = role
            && let Some(abandoned) = self.peers.connection_of(actor)
        {
            self.dismiss(abandoned);
        }
        self.peers.insert(id, peer);
        match role {
            Role::Observer => self.send(id, &Reply::Status(self.status(now).into())),
            Role::Actor { .. } | Role::Learner => info!("{role} joined"),
        }
    }

    fn leave(&mut self, id: PeerId, cause: &FrameError) {
        match (self.dismiss(id), cause) {
            (None | Some(Role::Observer), _) => {}
            (Some(role), FrameError::Silent) => warn!("{role} is gone: {cause}"),
            (Some(role), _) => {
                info!("{role} left");
                debug!("{role}: {cause}");
            }
        }
    }

    fn request(&mut self, id: PeerId, request: Request) -> Result<(), Refusal> {
        // What a dismissed peer had already sent is not heard.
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
            (Role::Actor { .. }, Request::Evaluated(evaluation)) => self.close_job(evaluation),
            (Role::Learner, Request::Announce { spec, epoch, env_steps }) => {
                self.announce(id, *spec, epoch, env_steps)?;
            }
            (Role::Learner, request) => self.obey_learner(id, request)?,
            _ => return Err(Refusal::WrongRole),
        }
        Ok(())
    }

    fn announce(
        &mut self,
        id: PeerId,
        spec: RunSpec,
        epoch: u64,
        env_steps: u64,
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
                if epoch > run.epoch || run.finished_at.is_some() || spec != run.spec {
                    info!("run {} resumed at epoch {epoch}", spec.id);
                    self.job = None;
                    self.board.post_resumed_run(frame);
                }
                run.resume(spec, epoch, env_steps);
                if let Some(rival) = rival {
                    self.refuse(rival, &Refusal::Replaced);
                }
            }
            Some(run) if rival.is_some() && run.finished_at.is_none() => {
                return Err(Refusal::Busy(run.spec.id.clone()));
            }
            _ => {
                info!("run {} started: {} on {}", spec.id, spec.algo, spec.env);
                self.job = None;
                self.board.post_new_run(frame);
                let ended = self.run.replace(Run::new(spec, epoch, env_steps));
                for (actor, reply) in ended.into_iter().flat_map(Run::into_acknowledgements) {
                    self.send(actor, &reply);
                }
            }
        }
        if let Some(run) = &mut self.run {
            run.learner = Some(id);
        }
        Ok(())
    }

    fn obey_learner(&mut self, id: PeerId, request: Request) -> Result<(), Refusal> {
        let run = self.run.as_mut().filter(|run| run.learner == Some(id));
        let run = run.ok_or(Refusal::Unannounced)?;
        match request {
            Request::Sample(draw) => run.draw(draw)?,
            Request::Prioritize(update) => run.prioritize(&update)?,
            Request::Progress { updates } => run.record_progress(updates),
            Request::Publish(_) | Request::Evaluate(_) if run.finished_at.is_some() => {}
            Request::Publish(weights) => {
                run.weights_version = weights.version;
                self.board.post_weights(frame::encode(&Reply::Weights(weights))?);
            }
            Request::Evaluate(job) => {
                let weights_version = job.weights.version;
                let frame = frame::encode(&Reply::Evaluate(job))?;
                self.job = Some(Job { weights_version, frame, actor: None });
            }
            Request::Finish => {
                let finished = Reply::Finished { run_id: run.spec.id.clone() };
                if run.finished_at.is_none() {
                    info!("run {} finished", run.spec.id);
                    run.finished_at = Some(Instant::now());
                    self.job = None;
                    self.board.post_finished(frame::encode(&finished)?);
                }
                self.send(id, &finished);
            }
            _ => return Err(Refusal::WrongRole),
        }
        Ok(())
    }

    fn assign_job(&mut self) {
        if let Some(job) = self.job.as_mut().filter(|job| job.actor.is_none())
            && let Some(actor) = self.peers.choose_actor()
        {
            job.actor = Some(actor);
            self.board.post_job(actor, job.frame.clone());
        }
    }

    fn close_job(&mut self, evaluation: Evaluation) {
        let closed = self.job.take_if(|job| job.weights_version == evaluation.weights_version);
        if let (Some(_), Some(learner)) = (closed, self.learner()) {
            self.send(learner, &Reply::Evaluated(evaluation));
        }
    }

    fn tick(&mut self, now: Instant) {
        if let Some(run) = &mut self.run {
            run.tick(now);
        }
        let status = self.status(now);
        if status.run_id.is_none() || status.finished {
            self.logged_at = now;
        } else if now - self.logged_at >= LOG_EVERY {
            self.logged_at = now;
            info!(
                "{:.0} steps/s in, {:.0} samples/s out, {} actors, {} steps stored ({:.0}% full)",
                status.env_steps_per_s,
                status.samples_per_s,
                status.actors,
                status.stored_steps,
                100.0 * status.replay_fill,
            );
        }
        if let Ok(frame) = frame::encode(&Reply::Status(status.into())) {
            let learner = self.learner().and_then(|id| self.peers.get(id));
            self.peers.observers().chain(learner).for_each(|peer| peer.offer(frame.clone()));
        }
    }

    fn status(&self, now: Instant) -> Status {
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
                self.dismiss(id);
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
        self.dismiss(id);
    }

    /// Closes a connection, and returns its role if it was still open.
    fn dismiss(&mut self, id: PeerId) -> Option<Role> {
        let peer = self.peers.remove(id)?;
        if let Some(run) = &mut self.run {
            run.forget(id);
        }
        if let Some(job) = &mut self.job {
            job.actor.take_if(|actor| *actor == id);
        }
        Some(peer.role)
    }
}
