//! `learner` runs any trials, trains under a progress bar, and reports the result.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio_util::sync::CancellationToken;
use tracing::info;
use understudy_common::access::Servers;
use understudy_common::{Figure, RunSpec, pulse};
use understudy_learner::{Counters, Extras, Limits, Options, Outcome, Progress, StopReason};

use crate::arguments::{Common, RunFlags};
use crate::config::IfOccupied;
use crate::memory::Roles;
use crate::report::gap_error;
use crate::{Plan, Report, trials};

const BAR_LENGTH: u64 = 1_000;

pub(super) fn run(
    flags: &RunFlags,
    replay: Servers,
    give_up_after: Option<Duration>,
    is_own_supervisor: bool,
    common: Common,
    stop: &CancellationToken,
) -> Result<()> {
    let mut plan = pulse::during(|| Plan::new(flags, IfOccupied::Continue))?;
    ensure!(
        !plan.config.reproducible || (common.supervised && !is_own_supervisor),
        "only `understudy train` can make a run reproducible; use that, or --set reproducible=false"
    );
    plan.check_memory(Roles::Learner)?;
    let folder = plan.claim_folder()?;
    plan.notes.iter().for_each(|note| info!("{note}"));
    let mut spent = Duration::ZERO;
    if !plan.trials.is_empty() {
        // Until the trials have chosen, only the given keys are stored, so a resume repeats them.
        folder.begin(&plan.given.to_stored()?)?;
        let started = Instant::now();
        plan.config = trials::choose(&plan, &folder, stop)?;
        spent = started.elapsed();
        if stop.is_cancelled() {
            let outcome = Outcome { ledger: Counters::default(), stopped_by: StopReason::Signal };
            let report = Report {
                outcome,
                demo_return: plan.demo_return,
                gap_error: None,
                selection: None,
                out: plan.config.out,
            };
            return common.report(&report, &report);
        }
        let length =
            plan.config.steps.map_or(String::new(), |steps| format!(", for {steps} steps"));
        info!("chose {}{length}", plan.config.describe_network());
    }
    let Plan { config, spec, demos, corrections, demo_return, start_from, partner, .. } = plan;
    let gap_error = gap_error(&demos, config.settings.evaluation.episodes);
    let limits =
        Limits { steps: config.steps, seconds: config.time, stop_at_return: config.stop_at_return };
    let options = Options {
        spec: RunSpec { settings: config.settings.clone(), ..spec },
        demos,
        demo_return,
        start_from,
        partner,
        config: config.to_stored()?,
        limits,
        device: config.device()?,
        replay,
    };
    // The bar draws only on a terminal.
    let bar = ProgressBar::new(BAR_LENGTH)
        .with_style(ProgressStyle::with_template("{bar:30} {percent:>3}% {wide_msg}")?)
        .with_finish(ProgressFinish::AndClear);
    let watch = move |progress: &Progress| {
        let counters = &progress.ledger;
        let score = counters
            .eval_return
            .map_or(String::new(), |score| format!(", return {}", Figure(score)));
        bar.set_position((progress.share_done * BAR_LENGTH as f64) as u64);
        bar.set_message(format!("{} steps, {:.0} s{score}", counters.steps(), counters.seconds));
    };
    let lockstep_actors = config.reproducible.then_some(config.actors);
    let extras = Extras { spent, corrections, lockstep_actors, give_up_after };
    let (outcome, selection) = understudy_learner::run_with(extras, folder, options, stop, watch)?;
    let report = Report { outcome, demo_return, gap_error, selection, out: config.out };
    common.report(&report, &report)
}
