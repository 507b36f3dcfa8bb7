//! Sets a learner up, from its checkpoint, from another run's policy, or from nothing.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use tokio_util::sync::CancellationToken;
use tracing::{info, warn};
use understudy_agents::Demonstrated;
use understudy_common::link::{LinkOptions, Links};
use understudy_common::message::{Role, VERSIONS_PER_EPOCH, Weights};

use super::cluster::Desertion;
use super::saving::{CLONING_NOTE, COUNTERS_NOTE, DEMOS_NOTE, checksum};
use super::updating::Pairing;
use super::{Extras, Options, Service, updating};
use crate::credits::Credits;
use crate::evaluator::{Evaluator, Occasion};
use crate::keeper::{Criterion, Keeper};
use crate::metrics_log::MetricsLog;
use crate::prefetcher::Prefetcher;
use crate::shards::Shards;
use crate::trainer::{Setup, Trainer};
use crate::{Claim, Counters, LearnerError};

impl Service {
    pub(super) fn start(
        mut folder: Claim,
        mut options: Options,
        Extras { spent, corrections, lockstep_actors, give_up_after }: Extras,
        stop: &CancellationToken,
    ) -> Result<Self, LearnerError> {
        folder.id().clone_into(&mut options.spec.id);
        let spec = &options.spec;
        let builder = understudy_agents::builder(spec.algo).map_err(LearnerError::Algorithm)?;
        let compute = builder.open_training_device(options.device, spec)?;
        let setup = Setup::new(spec, options.demos.clone(), &compute)?;
        let mut setup = Setup { corrections, ..setup };
        setup.table.lockstep_actors = lockstep_actors;
        let demos_checksum = checksum(&options.demos);
        let resumed =
            folder.load_checkpoint(|checkpoint| -> Result<_, Box<dyn std::error::Error>> {
                let counters: Counters =
                    serde_json::from_str(&checkpoint.note::<String>(COUNTERS_NOTE)?)?;
                if checkpoint.note(DEMOS_NOTE).is_ok_and(|before: u32| before != demos_checksum) {
                    warn!(
                        "the demonstrations differ from those that this run has trained on so far; \
                         it goes on with the new ones, and with its old normaliser"
                    );
                }
                let is_cloning = checkpoint.note::<bool>(CLONING_NOTE).is_ok();
                let setup = if is_cloning { setup.for_cloning()? } else { setup.clone() };
                Ok((Trainer::resume(&setup, checkpoint)?, counters))
            })?;
        let is_resumed = resumed.is_some();
        let (mut trainer, counters) = resumed.unzip();
        let mut counters = counters.unwrap_or_default();
        counters.seconds += spent.as_secs_f64();
        if let Some(steps) = options.limits.steps.filter(|_| counters.updates > 0) {
            // Replay may be empty again, and its warm-up must leave steps to train on.
            let half = steps.saturating_sub(counters.steps()) / 2;
            let warm_up = &mut setup.table.storage.warmup_steps;
            *warm_up = (half as usize).clamp(1, *warm_up);
        }
        match trainer {
            Some(_) => info!(
                "resuming run {} at {} steps and {} updates",
                spec.id.escape_debug(),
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
        let link =
            LinkOptions { sends_all_weights: lockstep_actors.is_some(), ..LinkOptions::default() };
        let mut service = Self {
            stop: stop.clone(),
            links: Links::open_with(&options.replay, Role::Learner, &link)?,
            waiting: link.waiting,
            unread_replies: VecDeque::new(),
            desertion: Desertion::default(),
            give_up_after,
            shards: Shards::new(shards),
            credits: Credits::new(shards, prefetcher.updates_per_draw()),
            prefetcher,
            pairing: Pairing::default(),
            evaluator: Evaluator::new(
                settings.evaluation.clone(),
                epoch * VERSIONS_PER_EPOCH,
                share_done,
            ),
            keeper: settings.evaluation.keep_best.then(|| Keeper::new(criterion)),
            demonstrated: measures.then(|| Demonstrated::new(spec, &options.demos)),
            latest_evaluation: None,
            cloning_began: None,
            best_while_cloning: None,
            has_saved: false,
            demos_checksum,
            resumed_updates: counters.updates,
            metrics_log: MetricsLog::open(&folder, counters.steps())?,
            means: BTreeMap::new(),
            best: None,
            target: None,
            has_settled_on_target: false,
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
        if service.is_in_lockstep() {
            let table = &service.setup.table;
            let drained = (table.batch_windows * table.stride) as f64;
            service.evaluator.ignore_time(if table.is_queue() {
                drained
            } else {
                table.steps_per_update
            });
        }
        if is_resumed {
            service.repair_policies()?;
            service.resume_kept_policy();
        } else if start.is_some() {
            service.submit_evaluation(Occasion::Start)?;
        }
        Ok(service)
    }
}
