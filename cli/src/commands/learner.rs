//! `learner` trains under a progress bar, and reports the result.

use std::fmt;
use std::path::Path;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use tokio_util::sync::CancellationToken;
use tracing::info;
use understudy_common::access::Servers;
use understudy_learner::{Limits, Options, Outcome, Progress, StopReason};

use crate::arguments::{Common, RunFlags};
use crate::config::IfOccupied;
use crate::plan::Plan;

const BAR_LENGTH: u64 = 1_000;

pub(super) fn run(
    flags: &RunFlags,
    replay: Servers,
    common: Common,
    stop: &CancellationToken,
) -> Result<()> {
    let plan = Plan::new(flags, IfOccupied::Continue)?;
    let folder = plan.claim_folder()?;
    let Plan { config, spec, demos, demo_return, demo_notes, start_from, partner } = plan;
    demo_notes.iter().for_each(|note| info!("demonstrations: {note}"));
    let limits =
        Limits { steps: config.steps, seconds: config.time, stop_at_return: config.stop_at_return };
    let options = Options {
        spec,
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
        let score =
            counters.eval_return.map_or(String::new(), |score| format!(", return {score:.1}"));
        bar.set_position((progress.share_done * BAR_LENGTH as f64) as u64);
        bar.set_message(format!("{} steps, {:.0} s{score}", counters.steps(), counters.seconds));
    };
    let outcome = understudy_learner::run(folder, options, stop, watch)?;
    let report = Report { outcome, demo_return, out: &config.out };
    common.report(&report, &report)
}

/// The result of training, which is printed as text or JSON.
#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    outcome: Outcome,
    demo_return: Option<f64>,
    out: &'a Path,
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Outcome { ledger: counters, stopped_by } = self.outcome;
        write!(
            f,
            "Stopped by {stopped_by}: {} steps and {} updates in {:.1} s",
            counters.steps(),
            counters.updates,
            counters.seconds
        )?;
        if let Some(policy) = counters.eval_return {
            write!(f, "\nMean return: policy {policy:.1}")?;
            if let Some(demos) = self.demo_return {
                write!(f, ", demonstrations {demos:.1}")?;
            }
        }
        if let Some(loss) = counters.held_out_loss {
            write!(f, "\nHeld-out loss: {loss:.4}")?;
        }
        let out = self.out.display();
        match (counters.updates, stopped_by) {
            (0, _) => {
                write!(f, "\nNothing was learned yet; --resume with a higher limit continues {out}")
            }
            (_, StopReason::Signal) => write!(f, "\nSaved in {out}; --resume continues it"),
            _ => write!(f, "\nSaved in {out}"),
        }
    }
}
