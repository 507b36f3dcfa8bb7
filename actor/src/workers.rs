//! The threads that work on one run: one collects experience and one evaluates.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use crossbeam_channel::{Receiver, Sender, bounded};
use rand::RngExt;
use understudy_common::message::{Evaluation, EvaluationJob, Push, Weights};
use understudy_common::settings::{MAX_EPISODES, within};
use understudy_common::{Column, Random, RunSpec, random_stream};
use understudy_envs::{Controller, EnvError, Environments, Recipe, Timestep};
use understudy_model::{Archive, Compute};

use crate::restarts::{Open, Restarts};
use crate::rollout::{Behaviour, Rollout};
use crate::watchdog::{Activity, Watchdog};
use crate::{ActorError, Agent, Options, Player, Strategy, evaluate, parallel_episodes};

pub(crate) const ROLLOUT: &str = "rollout";
pub(crate) const EVALUATION: &str = "evaluation";

/// Dropping this ends both threads, each after the push or job in hand.
pub(crate) struct Workers {
    pub(crate) spec: Arc<RunSpec>,
    /// Has no buffer, so a throttled actor holds one push back and no more.
    pub(crate) pushes: Receiver<Result<Push, ActorError>>,
    pub(crate) evaluations: Receiver<Result<Evaluation, ActorError>>,
    behaviour: Arc<ArcSwap<Behaviour>>,
    /// Sent on when the first weights are in place, if the run needs experience.
    go: Sender<()>,
    jobs: (Sender<EvaluationJob>, Receiver<EvaluationJob>),
    compute: Compute,
    watchdogs: [(&'static str, Watchdog); 2],
}

/// Shows a watchdog each step of an evaluation.
struct Watched<'a>(Player, &'a Activity);

impl Workers {
    pub(crate) fn start(
        actor: &str,
        spec: RunSpec,
        options: &Options,
        open: Open,
        random: &mut Random,
    ) -> Result<Self, ActorError> {
        spec.settings.validate()?;
        if let Some(module) = Recipe::of(&spec).module()
            && !options.allowed_modules.iter().any(|allowed| allowed == module)
        {
            return Err(ActorError::ModuleNotAllowed(module.escape_debug().to_string()));
        }
        let count = options.envs.unwrap_or(spec.settings.actor.envs);
        let compute = Compute::open(options.device, &spec, count)?;
        let (spec, behaviour) = (Arc::new(spec), Arc::new(ArcSwap::default()));

        let ((go, first_weights), (collected, pushes)) = (bounded(1), bounded(0));
        let (newest, run) = (behaviour.clone(), spec.clone());
        let mut seeds = random_stream(&[spec.seed, random.random()]);
        let mut rollouts = Restarts::new(actor, spec.clone(), open);
        let collecting = spawn(ROLLOUT, move |activity| {
            let mut collect = || {
                let start =
                    |envs| Rollout::start(run.clone(), envs, random_stream(&[seeds.random()]));
                rollouts
                    .attempt(count, activity, start, |rollout| rollout.collect(&newest, activity))
            };
            if first_weights.recv().is_ok() {
                while collected.send(collect()).is_ok() {}
            }
        })?;

        let (jobs, (scored, evaluations)) = (bounded(1), bounded(1));
        let (waiting, run, job_compute) = (jobs.1.clone(), spec.clone(), compute.clone());
        let mut stages = Restarts::new(actor, spec.clone(), open);
        let evaluating = spawn(EVALUATION, move |activity| {
            let mut score = |job| score(&run, &job, &job_compute, &mut stages, activity);
            let _ = waiting.iter().try_for_each(|job| scored.send(score(job)).ok());
        })?;
        let watchdogs = [(ROLLOUT, collecting), (EVALUATION, evaluating)];
        Ok(Self { spec, pushes, evaluations, behaviour, go, jobs, compute, watchdogs })
    }

    /// The thread that has been longest in one step, and for how long.
    pub(crate) fn slowest(&mut self) -> (&'static str, Duration) {
        let now = Instant::now();
        let [first, second] = self.watchdogs.each_mut().map(|(work, dog)| (*work, dog.look(now)));
        std::cmp::max_by_key(first, second, |&(_, time)| time)
    }

    /// Decodes on the caller's thread and swaps a pointer, so stepping never waits for weights.
    pub(crate) fn use_weights(&self, weights: &Weights) -> Result<(), ActorError> {
        let agent = load(&self.spec, weights, &self.compute)?;
        self.behaviour.store(Arc::new(Behaviour { version: weights.version, agent }));
        if self.spec.algo.needs_experience() {
            let _ = self.go.try_send(());
        }
        Ok(())
    }

    /// Replaces a job that has not begun.
    pub(crate) fn evaluate(&self, job: EvaluationJob) {
        let _ = self.jobs.1.try_recv();
        let _ = self.jobs.0.try_send(job);
    }
}

impl Controller for Watched<'_> {
    fn act(&mut self, timestep: &Timestep) -> Result<Vec<Column>, EnvError> {
        self.1.advance();
        self.0.act(timestep)
    }
}

fn score(
    spec: &RunSpec,
    job: &EvaluationJob,
    compute: &Compute,
    stages: &mut Restarts<Box<dyn Environments>>,
    activity: &Activity,
) -> Result<Evaluation, ActorError> {
    within("evaluation.episodes", job.episodes, 1..=MAX_EPISODES)?;
    let strategy = load(spec, &job.weights, compute)?.map_or(Strategy::Random, Strategy::Best);
    let player = Player::new(strategy, &spec.spaces.action, job.seed);
    let mut player = Watched(player, activity);
    let play = |envs: &mut Box<dyn Environments>| {
        let started = Instant::now();
        let score = evaluate(&mut **envs, &mut player, job.episodes, job.seed)?;
        let milliseconds = started.elapsed().as_millis() as u64;
        Ok(Evaluation { weights_version: job.weights.version, score, milliseconds })
    };
    stages.attempt(parallel_episodes(job.episodes), activity, Ok, play)
}

fn load(spec: &RunSpec, weights: &Weights, compute: &Compute) -> Result<Option<Agent>, ActorError> {
    if weights.is_warm_up() {
        return Ok(None);
    }
    let agent = Archive::from_bytes(&weights.tensors)
        .and_then(|archive| Agent::load(spec, &archive, compute));
    agent.map(|agent| Some(agent.at_step(weights.env_steps))).map_err(ActorError::Weights)
}

fn spawn(
    name: &str,
    work: impl FnOnce(&Activity) + Send + 'static,
) -> Result<Watchdog, ActorError> {
    let activity = Activity::default();
    let watchdog = Watchdog::new(activity.clone());
    let thread = thread::Builder::new().name(name.to_owned()).spawn(move || work(&activity));
    thread.map(|_| watchdog).map_err(ActorError::Thread)
}
