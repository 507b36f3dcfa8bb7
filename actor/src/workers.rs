//! The threads that work on one run: one collects experience and one evaluates.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{iter, thread};

use arc_swap::ArcSwap;
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use rand::RngExt;
use understudy_common::link::LinkOptions;
use understudy_common::message::{Evaluation, EvaluationJob, Push, Weights};
use understudy_common::settings::{MAX_EPISODES, within};
use understudy_common::{RunSpec, TableSpec, random_stream};
use understudy_envs::{EnvSpec, Environments};
use understudy_model::{Archive, ArchiveError, Compute};

use crate::restarts::{Open, Restarts};
use crate::rollout::{ActingWeights, Rollout};
use crate::watchdog::{Activity, Watchdog};
use crate::{
    ActorError, AnyPolicy, Options, PolicyRunner, TrainedPolicy, copies_for, evaluate_and_sample,
};

pub(crate) const ROLLOUT: &str = "rollout";
pub(crate) const EVALUATION: &str = "evaluation";
/// In a reproducible run, the weights that come with one push's answer collect the push this many
/// later.
const LOCKSTEP_LAG: usize = 2;

/// A handle on the rollout and evaluation threads. Dropping it ends both, each after its current
/// push or job.
pub(crate) struct Workers {
    pub(crate) spec: Arc<RunSpec>,
    /// This channel has no buffer, so a throttled actor holds one push back and no more.
    pub(crate) pushes: Receiver<Result<Push, ActorError>>,
    pub(crate) evaluations: Receiver<Result<Evaluation, ActorError>>,
    acting: Arc<ArcSwap<ActingWeights>>,
    /// The rollout thread waits for a first permit. In a reproducible run it needs one for each
    /// push, and collects that push with the permit's weights.
    permits: Sender<Arc<ActingWeights>>,
    /// The permits to give once there are weights. A run that needs no experience gives none.
    first_permits: usize,
    is_in_lockstep: bool,
    jobs: Sender<EvaluationJob>,
    /// A second receiver lets a newer job displace one that has not begun.
    queued_jobs: Receiver<EvaluationJob>,
    loader: Loader,
    watchdogs: [(&'static str, Watchdog); 2],
}

/// Decodes the learner's weights into policies.
#[derive(Clone)]
struct Loader {
    spec: Arc<RunSpec>,
    compute: Compute,
    /// The partner's weights come with every version, so they are cached and decoded only when they
    /// change.
    partner: Option<(Weights, TrainedPolicy)>,
}

impl Workers {
    pub(crate) fn start(
        actor: &str,
        spec: RunSpec,
        options: &Options,
        open: Open,
        link: &LinkOptions,
    ) -> Result<Self, ActorError> {
        spec.settings.validate()?;
        let env = EnvSpec::of(&spec);
        let is_allowed = |module: &&str| options.allowed_modules.iter().any(|each| each == module);
        if let Some(module) = env.modules().into_iter().find(|module| !is_allowed(module)) {
            return Err(ActorError::ModuleNotAllowed(module.escape_debug().to_string()));
        }
        let count = options.envs.unwrap_or(spec.settings.actor.envs);
        let builder = understudy_agents::builder(spec.algo)
            .map_err(|cause| ActorError::Weights(ArchiveError::Spec(cause)))?;
        let compute = builder.open_device(options.device, &spec, count)?;
        let lockstep_actors = spec.settings.table.as_ref().and_then(|table| table.lockstep_actors);
        let table = TableSpec { lockstep_actors, ..builder.table(&spec) };
        let is_in_lockstep = lockstep_actors.is_some();
        let spec = Arc::new(spec);
        let acting = Arc::new(ArcSwap::<ActingWeights>::default());

        let (permits, permitted) = unbounded::<Arc<ActingWeights>>();
        let (collected, pushes) = bounded(0);
        let newest = acting.clone();
        let run = spec.clone();
        let rank = link.rank.filter(|_| is_in_lockstep);
        let waiting = link.waiting.clone();
        let mut rollouts = Restarts::new(actor, spec.clone(), open);
        rollouts.is_in_lockstep = is_in_lockstep;
        let collecting = spawn(ROLLOUT, move |activity| {
            let Ok(first) = permitted.recv() else { return };
            // The version keeps a resumed run from playing the same episodes again.
            let stream = rank.map_or_else(rand::random, |rank| rank as u64);
            let mut seeds = random_stream(&[run.seed, stream, first.version]);
            let mut collect_and_send = |acting: &ArcSwap<ActingWeights>| {
                let start = |envs| {
                    let random = random_stream(&[seeds.random()]);
                    Rollout::start(run.clone(), &table, envs, random, &acting.load())
                };
                let collect = |rollout: &mut Rollout| rollout.collect(acting, activity);
                let push = rollouts.attempt(count, activity, start, collect);
                waiting.set_running(true);
                let is_taken = collected.send(push).is_ok();
                waiting.set_running(false);
                is_taken
            };
            if is_in_lockstep {
                iter::once(first).chain(permitted).all(|weights| collect_and_send(&weights.into()));
            } else {
                while collect_and_send(&newest) {}
            }
        })?;

        let (jobs, queued_jobs) = bounded(1);
        let (scored, evaluations) = bounded(1);
        let loader = Loader { spec: spec.clone(), compute, partner: None };
        let waiting = queued_jobs.clone();
        let mut job_loader = loader.clone();
        let mut evaluation_envs = Restarts::new(actor, spec.clone(), open);
        let copies = copies_for(&env, spec.settings.evaluation.episodes, count);
        let evaluating = spawn(EVALUATION, move |activity| {
            let mut score =
                |job| score(&job, &mut job_loader, &mut evaluation_envs, copies, activity);
            let _ = waiting.iter().try_for_each(|job| scored.send(score(job)).ok());
        })?;
        let watchdogs = [(ROLLOUT, collecting), (EVALUATION, evaluating)];
        Ok(Self {
            spec,
            pushes,
            evaluations,
            acting,
            permits,
            first_permits: if builder.needs_experience() { LOCKSTEP_LAG } else { 0 },
            is_in_lockstep,
            jobs,
            queued_jobs,
            loader,
            watchdogs,
        })
    }

    /// Returns the name of the thread that has been longest in one step, and that time.
    pub(crate) fn slowest(&mut self) -> (&'static str, Duration) {
        let now = Instant::now();
        let [first, second] =
            self.watchdogs.each_mut().map(|(work, watchdog)| (*work, watchdog.check(now)));
        std::cmp::max_by_key(first, second, |&(_, time)| time)
    }

    /// Decodes on the caller's thread and swaps a pointer, so stepping never waits for weights.
    pub(crate) fn use_weights(&mut self, weights: &Weights) -> Result<(), ActorError> {
        self.acting.store(Arc::new(self.loader.load(weights)?));
        for _ in 0..std::mem::take(&mut self.first_permits) {
            let _ = self.permits.send(self.acting.load_full());
        }
        Ok(())
    }

    /// Lets a reproducible run collect one more push, because replay has stored one.
    pub(crate) fn record_stored(&self) {
        if self.is_in_lockstep {
            let _ = self.permits.send(self.acting.load_full());
        }
    }

    /// Queues an evaluation job, in place of any that has not begun.
    pub(crate) fn evaluate(&self, job: EvaluationJob) {
        let _ = self.queued_jobs.try_recv();
        let _ = self.jobs.try_send(job);
    }
}

impl Loader {
    fn load(&mut self, weights: &Weights) -> Result<ActingWeights, ActorError> {
        self.partner.take_if(|(known, _)| known.partner != weights.partner);
        if self.partner.is_none() && !weights.partner.is_empty() {
            let partner = Archive::from_bytes(&weights.partner)
                .and_then(|archive| {
                    TrainedPolicy::load(archive.spec()?.into(), &archive, &self.compute)
                })
                .map_err(ActorError::Weights)?;
            if !partner.spec().spaces.fit_within(&self.spec.spaces) {
                return Err(ActorError::OtherSpaces(partner.spec().env.escape_debug().to_string()));
            }
            self.partner = Some((weights.clone(), partner));
        }
        let policy = (!weights.is_warm_up()).then(|| {
            let archive = Archive::from_bytes(&weights.tensors)?;
            Ok(TrainedPolicy::load(self.spec.clone(), &archive, &self.compute)?
                .at_step(weights.env_steps))
        });
        Ok(ActingWeights {
            version: weights.version,
            env_steps: weights.env_steps,
            policy: policy.transpose().map_err(ActorError::Weights)?,
            partner: self.partner.as_ref().map(|(_, partner)| partner.clone()),
        })
    }
}

/// Plays an evaluation job's episodes with the weights that it carries.
fn score(
    job: &EvaluationJob,
    loader: &mut Loader,
    evaluation_envs: &mut Restarts<Box<dyn Environments>>,
    copies: usize,
    activity: &Activity,
) -> Result<Evaluation, ActorError> {
    within("evaluation.episodes", job.episodes, 1..=MAX_EPISODES)?;
    let ActingWeights { policy, partner, .. } = loader.load(&job.weights)?;
    let policy = policy.map_or(AnyPolicy::Random, AnyPolicy::usual);
    let spec = &loader.spec;
    let opponent = spec
        .spaces
        .two_players
        .then(|| AnyPolicy::opponent(spec.settings.evaluation.opponent, &EnvSpec::of(spec)));
    let partner = opponent.transpose()?.or(partner.map(AnyPolicy::usual));
    let mut runner = PolicyRunner::new(policy, partner, &spec.spaces);
    let settings = &spec.settings.evaluation;
    let play = |envs: &mut Box<dyn Environments>| {
        let started = Instant::now();
        let score = evaluate_and_sample(
            &mut **envs,
            &mut runner,
            job.episodes,
            job.seed,
            settings,
            || activity.advance(),
        )?;
        let milliseconds = started.elapsed().as_millis() as u64;
        Ok(Evaluation { weights_version: job.weights.version, score, milliseconds })
    };
    evaluation_envs.attempt(copies, activity, Ok, play)
}

/// Starts a named thread, and returns the watchdog for it.
fn spawn(
    name: &str,
    work: impl FnOnce(&Activity) + Send + 'static,
) -> Result<Watchdog, ActorError> {
    let activity = Activity::default();
    let watchdog = Watchdog::new(activity.clone());
    let thread = thread::Builder::new().name(name.to_owned()).spawn(move || work(&activity));
    thread.map(|_| watchdog).map_err(ActorError::Thread)
}
