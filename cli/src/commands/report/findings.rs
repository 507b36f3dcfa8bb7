//! Says in plain words what looks wrong in a run, and what to try.

use serde::Serialize;
use understudy_common::Figure;
use understudy_learner::StopReason;

use super::groups::Group;
use super::logged::LoggedRun;

/// A discriminator that is right this often gives the policy little to climb.
const WINNING_ACCURACY: f64 = 0.95;
/// A difference in return matters if it is this share of the range that the run has seen.
const LARGE_SHARE: f64 = 0.25;
/// A value loss has diverged once it is this many times what it was in the run's first half.
const DIVERGED_FACTOR: f64 = 100.0;
/// A held-out loss overfits once it is this far above its lowest, and by a quarter of that too.
const LEAST_LOSS_RISE: f64 = 0.05;
/// Fewer points than this show no trend.
const FEWEST_POINTS: usize = 4;

#[derive(Serialize)]
pub(super) struct Finding {
    pub(super) run: String,
    pub(super) text: String,
}

pub(super) fn of(group: &Group) -> Vec<Finding> {
    let checks = [
        unfinished,
        collapsed,
        below_demonstrations,
        winning_discriminator,
        stalled,
        diverged,
        overfits,
    ];
    let own = group.runs.iter().flat_map(|run| {
        checks.iter().filter_map(|check| Some(Finding { run: run.name.clone(), text: check(run)? }))
    });
    own.chain(seeds_disagree(group).map(|text| Finding { run: group.name(), text })).collect()
}

fn unfinished(run: &LoggedRun) -> Option<String> {
    if let Some(cause) = &run.failure {
        return Some(format!("It failed: {cause}"));
    }
    let text = match &run.end {
        None => {
            "It has not ended: it is still training, or it failed or was killed. `train --resume` continues it."
        }
        Some(end) if end.outcome.stopped_by == StopReason::Signal => {
            "It was stopped before its limit. `train --resume` continues it."
        }
        Some(_) => return None,
    };
    Some(text.to_owned())
}

fn collapsed(run: &LoggedRun) -> Option<String> {
    if let Some(selection) = run.selection() {
        let text = "Training collapsed: the last policy is far worse than the kept one, which commands use. A lower learner.learning_rate may steady it.";
        return selection.collapsed.then(|| text.to_owned());
    }
    let last = run.result("mean_return")?;
    let best = values(run.evaluated("mean_return")).fold(last, f64::max);
    (best - last > 2.0 * LARGE_SHARE * return_range(run)).then(|| {
        format!(
            "The return fell from {} to {}. `--best` uses the earlier policy.",
            Figure(best),
            Figure(last)
        )
    })
}

fn below_demonstrations(run: &LoggedRun) -> Option<String> {
    let demos = run.demo_return()?;
    let policy = run.result("mean_return")?;
    let is_clone = run.selection().is_some_and(|selection| selection.kept_is_clone);
    let clone = if is_clone { " Training added nothing to the clone." } else { "" };
    (demos - policy > LARGE_SHARE * return_range(run).max(demos.abs())).then(|| {
        format!(
            "The policy returns {}, well below the demonstrations' {}.{clone} Check them with \
             `understudy demos --env`, and then train longer or add corrections.",
            Figure(policy),
            Figure(demos)
        )
    })
}

fn winning_discriminator(run: &LoggedRun) -> Option<String> {
    let accuracy = mean(halves(run.logged("discriminator_accuracy"))?.1);
    (accuracy >= WINNING_ACCURACY).then(|| {
        format!(
            "The discriminator always wins: it is right {:.0}% of the time in the second half, so \
             its reward hardly guides the policy. The demonstrations may differ in a way that no \
             policy can match, such as other units or another version of the simulator. If they do \
             not, raise imitation.gradient_penalty.",
            100.0 * accuracy
        )
    })
}

/// Only a run that learns from the environment's reward is expected to raise its return.
fn stalled(run: &LoggedRun) -> Option<String> {
    let returns = run.evaluated("mean_return");
    let (early, late) = halves(returns).filter(|_| !run.config.contains_key("demos"))?;
    let start =
        run.logged("train_return").first().map_or(early[0].1, |first| first.1.min(early[0].1));
    let best = values(returns).fold(start, f64::max);
    let (before, last) = late.split_at(late.len() / 2);
    if best - start <= 0.05 * start.abs() {
        return Some(
            "The return never rose. If the reward is rare, add demonstrations.".to_owned(),
        );
    }
    let was_limited = run.end.as_ref()?.outcome.stopped_by != StopReason::Return;
    (was_limited && mean(last) - mean(before) > LARGE_SHARE * return_range(run)).then(|| {
        "The return was still rising at the end. `train --resume` with a higher limit goes on."
            .to_owned()
    })
}

fn diverged(run: &LoggedRun) -> Option<String> {
    let (early, late) = halves(run.logged("value_loss"))?;
    let factor = late.last()?.1 / mean(early);
    (factor > DIVERGED_FACTOR).then(|| {
        format!("The value loss has grown {factor:.0} times. Lower learner.learning_rate or learner.discount.")
    })
}

fn overfits(run: &LoggedRun) -> Option<String> {
    let losses = run.logged("held_out_loss");
    let last = losses.last()?.1;
    let lowest = values(losses).fold(last, f64::min);
    (last - lowest > LEAST_LOSS_RISE.max(lowest.abs() / 4.0)).then(|| {
        format!(
            "The clone overfits: its loss on held-out steps rose from {} to {}. Add demonstrations, or train for fewer steps.",
            Figure(lowest),
            Figure(last)
        )
    })
}

fn seeds_disagree(group: &Group) -> Option<String> {
    let results = || group.runs.iter().filter_map(|run| run.result("mean_return"));
    let low = results().reduce(f64::min)?;
    let high = results().reduce(f64::max)?;
    let scale = group.runs.iter().map(return_range).fold(high.abs(), f64::max);
    (high - low > LARGE_SHARE * scale).then(|| {
        format!(
            "The seeds disagree, with returns from {} to {}, so one run says little about a setting.",
            Figure(low),
            Figure(high)
        )
    })
}

/// Returns the distance from the lowest return that the run has seen to the highest.
fn return_range(run: &LoggedRun) -> f64 {
    let all = || {
        values(run.evaluated("mean_return"))
            .chain(values(run.logged("train_return")))
            .chain(run.demo_return())
    };
    all().reduce(f64::max).zip(all().reduce(f64::min)).map_or(0.0, |(high, low)| high - low)
}

type Points<'a> = &'a [(f64, f64)];

/// Splits a series at the middle of its span.
fn halves(points: Points<'_>) -> Option<(Points<'_>, Points<'_>)> {
    let middle = points.first()?.0.midpoint(points.last()?.0);
    let (early, late) = points.split_at(points.partition_point(|&(now, _)| now < middle));
    (points.len() >= FEWEST_POINTS && !early.is_empty()).then_some((early, late))
}

fn values(points: Points<'_>) -> impl Iterator<Item = f64> {
    points.iter().map(|&(_, value)| value)
}

pub(super) fn mean(points: Points<'_>) -> f64 {
    values(points).sum::<f64>() / points.len() as f64
}
