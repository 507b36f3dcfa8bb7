//! Runs the training loop: takes batches from replay, publishes weights, and saves checkpoints.

mod cluster;
mod ending;
mod evaluating;
mod lockstep;
mod saving;
mod starting;
mod updating;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use tracing::{info, warn};
use understudy_agents::Demonstrated;
use understudy_common::access::Servers;
use understudy_common::link::Links;
use understudy_common::message::{Reply, Request, Weights};
use understudy_common::{History, LOG_EVERY, RunSpec, Stopwatch, pulse};
use understudy_model::{Archive, DeviceChoice};

use self::cluster::Desertion;
use self::ending::{END_TIMEOUT, OUTAGE_TIMEOUT};
use self::updating::Pairing;
pub use self::updating::STEPS_PER_CLONE_UPDATE;
use crate::clock::RunningClock;
use crate::counters::Counters;
use crate::credits::Credits;
use crate::evaluator::{Evaluator, Submission};
use crate::keeper::{Keeper, Measured, Selection};
use crate::metrics_log::{MetricsLog, Record};
use crate::prefetcher::Prefetcher;
use crate::report::LatestEvaluation;
use crate::shards::Shards;
use crate::trainer::{Setup, Trainer};
use crate::{Claim, LearnerError, Limits, Outcome, Progress, StopReason};

const IDLE_WAIT: Duration = Duration::from_millis(50);
const PROGRESS_EVERY: Duration = Duration::from_millis(50);
const METRICS_EVERY: Duration = Duration::from_secs(1);

/// Says what a learner trains, from what, and until when.
pub struct Options {
    /// The run to train. Its id is replaced by the one that the folder holds.
    pub spec: RunSpec,
    /// The demonstrations, which are empty unless the run imitates or clones.
    pub demos: Arc<[History]>,
    /// The demonstrations' mean return, which the learning curve shows for comparison.
    pub demo_return: Option<f64>,
    /// The policy to begin with, if the folder has no checkpoint.
    pub start_from: Option<Archive>,
    /// The frozen policy that takes the other seats, with its own run's description.
    pub partner: Option<Archive>,
    /// The resolved config, to keep in the folder.
    pub config: String,
    pub limits: Limits,
    pub device: DeviceChoice,
    pub replay: Servers,
}

/// What a learner may be given beside its [`Options`], whose fields the first release has fixed.
#[derive(Default)]
pub struct Extras {
    /// The time that choosing the config took, which counts as time trained.
    pub spent: Duration,
    /// An expert's actions in states that a policy reached.
    pub corrections: Arc<[History]>,
    /// The number of actors, if the run is to be reproducible. It then needs one replay server,
    /// and an actor of each rank.
    pub lockstep_actors: Option<usize>,
    /// How long the learner may wait without a server or actors before it fails.
    pub give_up_after: Option<Duration>,
}

/// Trains from the folder's checkpoint, or from the start, until a limit or `stop`.
pub fn run(
    folder: Claim,
    options: Options,
    stop: &CancellationToken,
    watch: impl FnMut(&Progress),
) -> Result<Outcome, LearnerError> {
    run_with(Extras::default(), folder, options, stop, watch).map(|(outcome, _)| outcome)
}

/// Trains as [`run`] does. A run that keeps its best policy also says how that compares.
pub fn run_with(
    extras: Extras,
    folder: Claim,
    options: Options,
    stop: &CancellationToken,
    watch: impl FnMut(&Progress),
) -> Result<(Outcome, Option<Selection>), LearnerError> {
    let mut learner = pulse::during(|| Service::start(folder, options, extras, stop))?;
    let (stopped_by, timeout) = match learner.options.limits.reached_by(&learner.counters) {
        Some(reason) => {
            info!("this run has already finished, at {reason}; raise its limits to extend it");
            (reason, END_TIMEOUT)
        }
        None => match learner.train(watch) {
            Err(
                error @ (LearnerError::Link(_)
                | LearnerError::Deserted { .. }
                | LearnerError::OutOfStep(_)),
            ) => {
                learner.save()?;
                return Err(error);
            }
            ended => (ended?, OUTAGE_TIMEOUT),
        },
    };
    if stopped_by != StopReason::Signal {
        learner.announce_end(timeout);
    }
    Ok((Outcome { ledger: learner.counters, stopped_by }, learner.selection()))
}

/// The state of the training loop.
struct Service {
    options: Options,
    folder: Claim,
    epoch: u64,
    setup: Setup,
    stop: CancellationToken,
    links: Links,
    /// This stopwatch runs while there is nothing to train on.
    waiting: Stopwatch,
    /// A reproducible run keeps replies here until it needs them.
    unread_replies: VecDeque<Reply>,
    desertion: Desertion,
    give_up_after: Option<Duration>,
    shards: Shards,
    credits: Credits,
    prefetcher: Prefetcher,
    pairing: Pairing,
    /// The trainer is absent until the warm-up's experience has arrived.
    trainer: Option<Trainer>,
    evaluator: Evaluator,
    /// The keeper is absent if commands are to use the latest policy.
    keeper: Option<Keeper>,
    /// The reference that evaluations are measured against, if the run has demonstrations.
    demonstrated: Option<Demonstrated>,
    latest_evaluation: Option<LatestEvaluation>,
    /// The run's time at this learner's first update of the clone.
    cloning_began: Option<f64>,
    /// The policy from the middle of cloning that came closest, until the clone has been evaluated.
    best_while_cloning: Option<(Arc<Submission>, Measured)>,
    has_saved: bool,
    demos_checksum: u32,
    /// The run's updates when this learner started.
    resumed_updates: u64,
    counters: Counters,
    metrics_log: MetricsLog,
    /// The latest mean of each of the trainer's metrics.
    means: BTreeMap<&'static str, f64>,
    /// The policy with the highest return so far, until it is saved.
    best: Option<Arc<Submission>>,
    /// The policy that reached the target return.
    target: Option<Arc<Submission>>,
    /// Whether a reproducible run had that policy when it last waited for its evaluations.
    has_settled_on_target: bool,
    /// The earliest time to measure the held-out loss again.
    held_out_due: Instant,
    /// The weights that actors get during the warm-up. They carry the partner, if there is one.
    first_weights: Weights,
}

/// Falls due once in each period.
struct Timer {
    period: Duration,
    last: Instant,
}

impl Service {
    fn train(&mut self, mut watch: impl FnMut(&Progress)) -> Result<StopReason, LearnerError> {
        self.folder.save_config(&self.options.config)?;
        let clock = RunningClock::start();
        let checkpoint_every =
            Duration::from_secs_f64(self.options.spec.settings.learner.checkpoint_seconds);
        let [mut progress, mut metrics, mut log, mut checkpoint] =
            [PROGRESS_EVERY, METRICS_EVERY, LOG_EVERY, checkpoint_every]
                .map(|period| Timer { period, last: Instant::now() });
        let mut has_news = false;
        let stopped_by = loop {
            let updated = self.update()?;
            self.waiting.set_running(!updated);
            has_news |=
                updated && self.trainer.as_ref().is_some_and(|trainer| trainer.updates() > 0);
            self.listen(if updated { Duration::ZERO } else { IDLE_WAIT })?;
            // Waiting for a cluster that is not there must not use up a time limit.
            if updated
                || self.shards.iter().any(|shard| shard.is_responsive() && shard.has_actors())
            {
                self.counters.seconds += clock.lap().as_secs_f64();
            } else {
                self.count_deserted(clock.lap())?;
            }
            let reason = self.reached_limit(updated)?;
            if let Some(reason) = reason.or(self.stop.is_cancelled().then_some(StopReason::Signal))
            {
                break reason;
            }
            if metrics.is_due() {
                self.record_progress();
            }
            if progress.is_due() {
                watch(&self.broadcast_progress());
            }
            if log.is_due() {
                self.progress().log();
            }
            if has_news && checkpoint.is_due() {
                match self.save() {
                    Ok(()) => has_news = false,
                    Err(error) => {
                        warn!("{error}; the last checkpoint is whole, and training goes on")
                    }
                }
            }
        };
        self.waiting.set_running(false);
        if matches!(stopped_by, StopReason::Steps | StopReason::Time) {
            self.evaluate_last_policy()?;
        }
        if let Some(kept) = self.selection().and_then(|selection| selection.kept) {
            // The run's result is that of the policy that commands will use.
            self.counters.eval_return = Some(kept.mean_return);
        }
        self.measure_held_out_loss();
        self.save()?;
        self.record_progress();
        self.progress().log();
        self.metrics_log.append(&Record::End {
            outcome: Outcome { ledger: self.counters, stopped_by },
            demo_return: self.options.demo_return,
            selection: self.selection(),
        });
        Ok(stopped_by)
    }

    fn measure_held_out_loss(&mut self) {
        /// Waiting this many times as long as a measurement took leaves most of the time for
        /// training, however large the network.
        const REST_FACTOR: u32 = 10;
        let started = Instant::now();
        self.counters.held_out_loss = self.trainer.as_ref().and_then(Trainer::held_out_loss);
        self.held_out_due = Instant::now() + REST_FACTOR * started.elapsed();
    }

    fn record_progress(&mut self) {
        if Instant::now() >= self.held_out_due {
            self.measure_held_out_loss();
        }
        let mut means = self.trainer.as_mut().map(Trainer::take_metrics).unwrap_or_default();
        let trainer = self.trainer.as_ref().filter(|_| !means.is_empty());
        let histograms: Vec<_> = trainer.into_iter().flat_map(Trainer::histograms).collect();
        let Setup { builder, spec, .. } = &self.setup;
        let schedules = builder.schedules(&spec.settings, self.counters.env_steps);
        means.extend(schedules.into_iter().map(|(name, value)| (name, f64::from(value))));
        self.means.extend(&means);
        let mut progress = self.progress();
        progress.metrics = means;
        self.metrics_log.append_progress(&progress, &histograms);
    }

    fn broadcast_progress(&self) -> Progress {
        let progress = self.progress();
        self.shards.broadcast(&Request::Progress(progress.for_replay()));
        progress
    }

    fn progress(&self) -> Progress {
        let share_done = self.options.limits.share_used(&self.counters);
        let status = self.shards.status();
        Progress::new(
            self.counters,
            share_done,
            &status,
            self.latest_evaluation,
            self.means.clone(),
        )
    }

    fn selection(&self) -> Option<Selection> {
        self.keeper.as_ref().filter(|keeper| keeper.kept().is_some()).map(Keeper::selection)
    }
}

impl Timer {
    fn is_due(&mut self) -> bool {
        let due = self.last.elapsed() >= self.period;
        if due {
            self.last = Instant::now();
        }
        due
    }
}
