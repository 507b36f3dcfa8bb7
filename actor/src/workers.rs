//! The threads that work on one run: one collects experience and one evaluates.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use crossbeam_channel::{Receiver, Sender, bounded};
use rand::RngExt;
use understudy_common::message::{Evaluation, EvaluationJob, Push, Weights};
use understudy_common::settings::{MAX_EPISODES, within};
use understudy_common::{Random, RunSpec, random_stream};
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

/// A handle on the rollout and evaluation threads. Dropping it ends both, each after its current
/// push or job.
pub(crate) struct Workers {
    pub(crate) spec: Arc<RunSpec>,
    /// This channel has no buffer, so a throttled actor holds one push back and no more.
    pub(crate) pushes: Receiver<Result<Push, ActorError>>,
    pub(crate) evaluations: Receiver<Result<Evaluation, ActorError>>,
    acting: Arc<ArcSwap<ActingWeights>>,
    /// The rollout thread waits on this for the first weights. A run that needs no experience never
    /// sends.
    start_collecting: Sender<()>,
    needs_experience: bool,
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
        random: &mut Random,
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
        let table = builder.table(&spec);
        let spec = Arc::new(spec);
        let acting = Arc::new(ArcSwap::<ActingWeights>::default());

        let (start_collecting, first_weights) = bounded(1);
        let (collected, pushes) = bounded(0);
        let newest = acting.clone();
        let run = spec.clone();
        let mut seeds = random_stream(&[spec.seed, random.random()]);
        let mut rollouts = Restarts::new(actor, spec.clone(), open);
        let collecting = spawn(ROLLOUT, move |activity| {
            let mut collect = || {
                let start = |envs| {
                    Rollout::start(
                        run.clone(),
                        &table,
                        envs,
                        random_stream(&[seeds.random()]),
                        &newest.load(),
                    )
                };
                rollouts
                    .attempt(count, activity, start, |rollout| rollout.collect(&newest, activity))
            };
            if first_weights.recv().is_ok() {
                while collected.send(collect()).is_ok() {}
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
            start_collecting,
            needs_experience: builder.needs_experience(),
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
        if self.needs_experience {
            let _ = self.start_collecting.try_send(());
        }
        Ok(())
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
