//! Runs the training loop: takes batches from replay, publishes weights, and saves checkpoints.

mod ending;
mod evaluating;
mod saving;
mod updating;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use tracing::{info, warn};
use understudy_agents::Demonstrated;
use understudy_common::access::Servers;
use understudy_common::link::{Event, Links, Outbox};
use understudy_common::message::{Reply, Request, Role, VERSIONS_PER_EPOCH, Weights};
use understudy_common::{History, LOG_EVERY, RunSpec, pulse};
use understudy_model::{Archive, DeviceChoice};

use self::ending::{END_TIMEOUT, OUTAGE_TIMEOUT};
use self::saving::{CLONING_NOTE, COUNTERS_NOTE};
pub use self::updating::STEPS_PER_CLONE_UPDATE;
use crate::counters::Counters;
use crate::credits::Credits;
use crate::evaluator::{Evaluator, Occasion, Submission};
use crate::keeper::{Criterion, Keeper, Selection};
use crate::metrics_log::{MetricsLog, Record};
use crate::prefetcher::Prefetcher;
use crate::report::LatestEvaluation;
use crate::shards::{Shard, Shards};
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
    Extras { spent, corrections }: Extras,
    folder: Claim,
    options: Options,
    stop: &CancellationToken,
    watch: impl FnMut(&Progress),
) -> Result<(Outcome, Option<Selection>), LearnerError> {
    let mut learner = Service::start(folder, options, corrections)?;
    learner.counters.seconds += spent.as_secs_f64();
    let (stopped_by, timeout) = match learner.options.limits.reached_by(&learner.counters) {
        Some(reason) => {
            info!("this run has already finished, at {reason}; raise its limits to extend it");
            (reason, END_TIMEOUT)
        }
        None => match learner.train(stop, watch) {
            Err(LearnerError::Link(error)) => {
                learner.save()?;
                return Err(error.into());
            }
            ended => (ended?, OUTAGE_TIMEOUT),
        },
    };
    if stopped_by != StopReason::Signal {
        learner.announce_end(timeout, stop);
    }
    Ok((Outcome { ledger: learner.counters, stopped_by }, learner.selection()))
}

/// The state of the training loop.
struct Service {
    options: Options,
    folder: Claim,
    epoch: u64,
    setup: Setup,
    links: Links,
    shards: Shards,
    credits: Credits,
    prefetcher: Prefetcher,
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
    has_saved: bool,
    counters: Counters,
    metrics_log: MetricsLog,
    /// The latest mean of each of the trainer's metrics.
    means: BTreeMap<&'static str, f64>,
    /// The policy with the highest return so far, until it is saved.
    best: Option<Arc<Submission>>,
    /// The policy that reached the target return.
    target: Option<Arc<Submission>>,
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
    fn start(
        mut folder: Claim,
        mut options: Options,
        corrections: Arc<[History]>,
    ) -> Result<Self, LearnerError> {
        folder.id().clone_into(&mut options.spec.id);
        let spec = &options.spec;
        let builder = understudy_agents::builder(spec.algo).map_err(LearnerError::Algorithm)?;
        let compute = builder.open_training_device(options.device, spec)?;
        let setup = Setup::new(spec, options.demos.clone(), &compute)?;
        let setup = Setup { corrections, ..setup };
        let resumed =
            folder.load_checkpoint(|checkpoint| -> Result<_, Box<dyn std::error::Error>> {
                let counters: Counters =
                    serde_json::from_str(&checkpoint.note::<String>(COUNTERS_NOTE)?)?;
                let is_cloning = checkpoint.note::<bool>(CLONING_NOTE).is_ok();
                let setup = if is_cloning { setup.for_cloning()? } else { setup.clone() };
                Ok((Trainer::resume(&setup, checkpoint)?, counters))
            })?;
        let is_resumed = resumed.is_some();
        let (mut trainer, counters) = resumed.unzip();
        let counters = counters.unwrap_or_default();
        match trainer {
            Some(_) => info!(
                "resuming run {} at {} steps and {} updates",
                spec.id,
                counters.steps(),
                counters.updates
            ),
            None => info!("starting run {}: {} on {}", spec.id, spec.algo, spec.env),
        }
        let warms_up_first =
            spec.settings.imitation.as_ref().is_some_and(|each| each.warm_up_first);
        let start = options.start_from.take().filter(|_| !is_resumed);
        if let Some(policy) = &start {
            trainer = Some(Trainer::start_from(&setup, policy).map_err(LearnerError::Start)?);
        } else if !is_resumed && updating::clone_updates(&options) > 0 && !warms_up_first {
            trainer = Some(Trainer::start(&setup.for_cloning()?, None));
        }
        let settings = &spec.settings;
        let measures = settings.evaluation.states > 0 && !options.demos.is_empty();
        let criterion =
            if settings.reads_env_reward() { Criterion::Return } else { Criterion::Distance };
        let share_done = options.limits.share_used(&counters);
        let epoch = folder.next_epoch()?;
        let partner =
            options.partner.take().map(|partner| folder.save_partner(&partner)).transpose()?;
        let shards = options.replay.addresses.len();
        let prefetcher = Prefetcher::new(spec, &setup.table, shards);
        let mut service = Self {
            links: Links::open(&options.replay, Role::Learner)?,
            shards: Shards::new(shards),
            credits: Credits::new(shards, prefetcher.updates_per_draw()),
            prefetcher,
            evaluator: Evaluator::new(
                settings.evaluation.clone(),
                epoch * VERSIONS_PER_EPOCH,
                share_done,
            ),
            keeper: settings.evaluation.keep_best.then(|| Keeper::new(criterion)),
            demonstrated: measures.then(|| Demonstrated::new(spec, &options.demos)),
            latest_evaluation: None,
            cloning_began: None,
            has_saved: false,
            metrics_log: MetricsLog::open(&folder, counters.steps())?,
            means: BTreeMap::new(),
            best: None,
            target: None,
            held_out_due: Instant::now(),
            first_weights: Weights {
                partner: partner.unwrap_or_default().into(),
                ..Weights::warm_up()
            },
            options,
            folder,
            epoch,
            setup,
            trainer,
            counters,
        };
        if is_resumed {
            service.resume_kept_policy();
        } else if start.is_some() {
            service.submit_evaluation(Occasion::Start)?;
        }
        Ok(service)
    }

    fn train(
        &mut self,
        stop: &CancellationToken,
        mut watch: impl FnMut(&Progress),
    ) -> Result<StopReason, LearnerError> {
        self.folder.save_config(&self.options.config)?;
        let mut counted_at = Instant::now();
        let checkpoint_every =
            Duration::from_secs_f64(self.options.spec.settings.learner.checkpoint_seconds);
        let [mut progress, mut metrics, mut log, mut checkpoint] =
            [PROGRESS_EVERY, METRICS_EVERY, LOG_EVERY, checkpoint_every]
                .map(|period| Timer { period, last: counted_at });
        let mut has_news = false;
        let stopped_by = loop {
            let updated = self.update()?;
            has_news |=
                updated && self.trainer.as_ref().is_some_and(|trainer| trainer.updates() > 0);
            self.listen(if updated { Duration::ZERO } else { IDLE_WAIT })?;
            let now = Instant::now();
            // Waiting for a cluster that is not there must not use up a time limit.
            if updated
                || self.shards.iter().any(|shard| shard.is_responsive() && shard.has_actors())
            {
                self.counters.seconds += (now - counted_at).as_secs_f64();
            }
            counted_at = now;
            let reason = self.options.limits.reached_by(&self.counters);
            if let Some(reason) = reason.or(stop.is_cancelled().then_some(StopReason::Signal)) {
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
        if matches!(stopped_by, StopReason::Steps | StopReason::Time) {
            self.evaluate_last_policy(stop)?;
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

    /// Handles the events that have arrived, waiting up to `wait` for the first.
    fn listen(&mut self, mut wait: Duration) -> Result<(), LearnerError> {
        pulse::beat();
        self.dispatch_evaluation();
        while let Some((shard, event)) = self.links.next(std::mem::take(&mut wait))? {
            match event {
                Event::Connected(outbox) => {
                    self.announce(shard, outbox, false);
                    // Actors take no step until they have weights.
                    if !self.is_cloning() {
                        self.shards[shard].send(Request::Publish(self.acting_weights()?));
                    }
                }
                Event::Lost(_) | Event::Failed(_) => {
                    self.shards[shard] = Shard::default();
                    self.credits.forget(shard);
                    self.prefetcher.forget(shard);
                    self.evaluator.forget(shard);
                }
                Event::Reply(reply) => self.receive(shard, reply),
            }
        }
        Ok(())
    }

    fn receive(&mut self, shard: usize, reply: Reply) {
        self.shards[shard].mark_heard();
        match reply {
            Reply::Batches { tag, batches } => self.prefetcher.receive(shard, tag, batches),
            Reply::Supply(supply) => {
                self.credits.receive(shard, supply.updates);
                self.counters.env_steps = self.counters.env_steps.saturating_add(supply.env_steps);
                self.shards[shard].supply = supply;
            }
            Reply::Status(status) => self.shards[shard].status = Some(*status),
            Reply::Evaluated(evaluation) => self.complete_evaluation(evaluation),
            _ => {}
        }
    }

    fn announce(&mut self, shard: usize, outbox: Outbox, closing: bool) {
        let mut spec = self.options.spec.clone();
        spec.settings.table = Some(self.setup.table.clone());
        outbox.send(Request::Announce { spec: spec.into(), epoch: self.epoch, closing });
        self.shards[shard] = Shard::connected(outbox);
    }

    fn publish(&self) -> Result<(), LearnerError> {
        self.shards.broadcast(&Request::Publish(self.acting_weights()?));
        Ok(())
    }

    fn acting_weights(&self) -> Result<Weights, LearnerError> {
        match &self.trainer {
            Some(trainer) => self.encode(trainer, &trainer.acting_weights()),
            None => Ok(self.first_weights.clone()),
        }
    }

    fn encode(&self, trainer: &Trainer, archive: &Archive) -> Result<Weights, LearnerError> {
        Ok(Weights {
            version: self.epoch * VERSIONS_PER_EPOCH + trainer.updates(),
            env_steps: self.counters.env_steps,
            tensors: archive.to_bytes().map_err(|cause| trainer.diverged(cause))?.into(),
            partner: self.first_weights.partner.clone(),
        })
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
