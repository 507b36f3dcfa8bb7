//! `train` runs a cluster on this machine, once or for each of several seeds.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::json;
use understudy_learner::{RunFolder, StopReason};

use crate::arguments::{Common, RunFlags};
use crate::output::print;
use crate::signals::stop_token;
use crate::supervisor::supervise;
use crate::{Plan, Program, Report};

/// How the clusters of one `train` are started.
pub(super) struct Launch {
    pub(super) program: Program,
    pub(super) metrics: Option<String>,
    pub(super) common: Common,
}

impl Launch {
    pub(super) fn once(self, flags: &RunFlags) -> Result<()> {
        let Self { program, metrics, common } = self;
        let plan = Plan::resolve(flags)?;
        let report = supervise(plan, &program, metrics, common, &stop_token(common.supervised)?)?;
        common.report(&report, &report)
    }

    /// Trains one seed after another. With `--resume`, a seed that has no run yet starts one.
    pub(super) fn for_each_seed(self, flags: &RunFlags, seeds: &[u32]) -> Result<()> {
        let Self { program, metrics, common } = self;
        ensure!(BTreeSet::from_iter(seeds).len() == seeds.len(), "--seeds has a seed twice");
        let out = flags.out_folder()?;
        ensure!(
            !RunFolder::new(&out).holds_run(),
            "{} holds a single run; choose another --out for the seeds",
            out.display()
        );
        let folder_of = |seed: u32| out.join(format!("seed-{seed}"));
        let has_begun = |seed: u32| RunFolder::new(folder_of(seed)).holds_run();
        if let Some(&seed) = seeds.iter().find(|&&seed| has_begun(seed)) {
            ensure!(
                flags.resume,
                "{} already holds a run; add --resume to continue the seeds, or choose another --out",
                folder_of(seed).display()
            );
        }
        // A new seed must be like the others, even if a resume does not repeat their flags.
        let sibling = seeds.iter().find_map(|&seed| RunFolder::new(folder_of(seed)).config());
        let stop = stop_token(common.supervised)?;
        let mut reports = Vec::new();
        for &seed in seeds {
            let plan = Plan::resolve(&RunFlags {
                seed: Some(seed.to_string()),
                out: Some(folder_of(seed).to_string_lossy().into_owned()),
                config: flags.config.clone().or(sibling.clone().filter(|_| !has_begun(seed))),
                resume: has_begun(seed),
                ..flags.clone()
            })?;
            let report = supervise(plan, &program, metrics.clone(), common, &stop)?;
            if !common.json {
                print(format_args!("Seed {seed}\n{report}\n"))?;
            }
            reports.push(report);
            if stop.is_cancelled() {
                break;
            }
        }
        let mut json = totals(&reports, stop.is_cancelled());
        json["out"] = out.to_string_lossy().into();
        let advice = if stop.is_cancelled() { "--resume continues the seeds, and " } else { "" };
        common.report(
            &json,
            format_args!("{advice}`understudy report {}` compares them", out.display()),
        )
    }
}

/// Gives the fields of one run's report for all of them: the counters' sums, and the mean return.
fn totals(reports: &[Report], was_stopped: bool) -> serde_json::Value {
    let counters = || reports.iter().map(|report| report.outcome.ledger);
    let returns: Option<f64> = counters().map(|each| each.eval_return).sum();
    let last_reason = reports.last().map(|report| report.outcome.stopped_by);
    json!({
        "env_steps": counters().map(|each| each.env_steps).sum::<u64>(),
        "updates": counters().map(|each| each.updates).sum::<u64>(),
        "seconds": counters().map(|each| each.seconds).sum::<f64>(),
        "eval_return": returns.map(|sum| sum / reports.len() as f64),
        "stopped_by": if was_stopped { Some(StopReason::Signal) } else { last_reason },
        "runs": reports,
    })
}
