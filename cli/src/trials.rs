//! Chooses among cloning's candidates by training each briefly and playing it.
//!
//! The winner is the one whose episodes are closest to the demonstrations. No reward is read.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};
use understudy_actor::{AnyPolicy, PolicyRunner, TrainedPolicy};
use understudy_agents::{Demonstrated, Distance, clone_spec};
use understudy_common::settings::ContinuousHead;
use understudy_common::{RunSpec, pulse};
use understudy_envs::{EnvError, EnvSpec};
use understudy_learner::Claim;
use understudy_model::Compute;

use crate::config::{Config, Trial};
use crate::plan::Plan;

/// Trials end after this long, or after a third of the run's time limit if that is less.
const LONGEST: Duration = Duration::from_secs(180);
/// A first candidate that is within this factor of the demonstrations' own distance is kept at once.
const CLOSE_ENOUGH: f64 = 1.5;
/// A controller with so few inputs is often copied in this many updates, so that is tried first.
const FEATURES_FOR_A_BRIEF_TRIAL: usize = 8;
const BRIEF_UPDATES: u64 = 2_000;
/// Trial episodes start from this seed on, far from those of evaluations and recordings.
const FIRST_SEED: u64 = 1 << 30;
const POLL: Duration = Duration::from_millis(10);

/// The trials of one run.
struct Trials<'a> {
    plan: &'a Plan,
    folder: &'a Claim,
    reference: Arc<Demonstrated>,
    stop: &'a CancellationToken,
    /// A reproducible run has no deadline, which would make its choice depend on the load.
    deadline: Option<Instant>,
}

/// The distance of one candidate's episodes, which a thread of their own is playing and measuring.
type Playing = JoinHandle<Result<Distance, EnvError>>;

/// Returns the config to train with. If trials fail or run out of time, the best so far stands,
/// which is at first the first candidate.
pub(crate) fn choose(plan: &Plan, folder: &Claim, stop: &CancellationToken) -> Result<Config> {
    let time = plan.config.time.map_or(LONGEST, |time| Duration::from_secs_f64(time / 3.0));
    let trials = Trials {
        plan,
        folder,
        reference: Arc::new(Demonstrated::new(&plan.spec, &plan.demos)),
        stop,
        deadline: (!plan.config.reproducible).then(|| Instant::now() + time.min(LONGEST)),
    };
    let mut distances = Vec::new();
    if let Err(cause) = trials.run(&mut distances) {
        anyhow::ensure!(
            !plan.config.reproducible || stop.is_cancelled(),
            "a trial failed, and a reproducible run cannot go on without it: {cause}"
        );
        warn!("the trials ended early: {cause}");
    }
    let winner = (1..distances.len()).fold(0, |best, next| {
        if distances[next].is_clearly_below(&distances[best]) { next } else { best }
    });
    Ok(plan.trials[winner].config.clone())
}

impl Trials<'_> {
    /// Appends each candidate's distance in turn. A candidate plays while the next one trains.
    fn run(&self, distances: &mut Vec<Distance>) -> Result<()> {
        let (first, others) = self.plan.trials.split_first().expect("there are candidates");
        let episodes = first.config.settings.bc.trial_episodes;
        info!("trying up to {} networks, for {episodes} episodes each", self.plan.trials.len());
        let reference = self.reference.clone();
        let own = thread::spawn(move || reference.own_distance());
        let own = self.join(own)?;
        let is_small = self.plan.spec.spaces.observation.features() <= FEATURES_FOR_A_BRIEF_TRIAL;
        let brief = Trial { config: first.config.clone(), updates: BRIEF_UPDATES };
        let brief = (is_small && own.is_some() && first.updates > BRIEF_UPDATES).then_some(&brief);
        for trial in brief.into_iter().chain([first]) {
            *distances = vec![self.measure(trial, self.start(trial)?)?];
            if own.is_some_and(|own| distances[0].outward() <= CLOSE_ENOUGH * own) {
                info!("that is as close to the demonstrations as they are to each other");
                return Ok(());
            }
        }
        let mut previous = None;
        for trial in others {
            let next = self.start(trial);
            if let Some((trial, playing)) = previous.take() {
                distances.push(self.measure(trial, playing)?);
            }
            previous = Some((trial, next?));
        }
        if let Some((trial, playing)) = previous {
            distances.push(self.measure(trial, playing)?);
        }
        Ok(())
    }

    /// Trains a candidate, and starts to play it.
    fn start(&self, trial: &Trial) -> Result<Playing> {
        let run = RunSpec { settings: trial.config.settings.clone(), ..self.plan.spec.clone() };
        let spec = Arc::new(clone_spec(&run, &self.plan.demos));
        let settings = &spec.settings;
        let builder = understudy_agents::builder(spec.algo).map_err(anyhow::Error::msg)?;
        let compute = builder.open_training_device(trial.config.device()?, &spec)?;
        let weights = understudy_learner::train_offline(
            &spec,
            self.plan.demos.clone(),
            &compute,
            trial.updates,
            || self.check().is_err(),
        )?;
        self.check()?;
        let weights = weights.expect("training stops early only if the check fails");
        let policy = TrainedPolicy::load(spec.clone(), &weights, &Compute::cpu())?;
        if settings.network.head == ContinuousHead::Gaussian {
            self.folder.save_gaussian_policy(&spec, weights)?;
        }
        let reference = self.reference.clone();
        let episodes = settings.bc.trial_episodes;
        let copies = episodes.min(settings.actor.envs);
        Ok(thread::Builder::new().name("trial".to_owned()).spawn(move || {
            let mut envs = EnvSpec::of(&spec).open(copies)?;
            let mut runner = PolicyRunner::new(AnyPolicy::usual(policy), None, &spec.spaces);
            let played = understudy_actor::record(&mut *envs, &mut runner, episodes, FIRST_SEED)?;
            Ok(reference.distance(&played))
        })?)
    }

    fn measure(&self, trial: &Trial, playing: Playing) -> Result<Distance> {
        let distance = self.join(playing)??;
        info!(
            "{}, after {} updates: distance {:.3} from the demonstrations",
            trial.config.describe_network(),
            trial.updates,
            distance.mean()
        );
        Ok(distance)
    }

    /// Waits for a thread, and meanwhile heeds a stop and keeps the health check passing.
    fn join<T>(&self, thread: JoinHandle<T>) -> Result<T> {
        while !thread.is_finished() {
            self.check()?;
            pulse::beat();
            thread::sleep(POLL);
        }
        thread.join().map_err(|_| anyhow!("a trial has crashed"))
    }

    fn check(&self) -> Result<()> {
        anyhow::ensure!(!self.stop.is_cancelled(), "the run was stopped");
        anyhow::ensure!(
            self.deadline.is_none_or(|deadline| Instant::now() < deadline),
            "they took too long; network.head and network.chunk_steps choose without them"
        );
        Ok(())
    }
}
