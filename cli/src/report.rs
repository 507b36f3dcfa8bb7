//! The result of training.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use understudy_common::{Figure, History};
use understudy_learner::{Criterion, Outcome, Selection, StopReason};

/// Fewer demonstrations say too little of how returns vary.
const FEWEST_EPISODES: usize = 5;

/// How a run ended. It is printed as text or as JSON.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The demonstrations' mean return, if they have rewards.
    pub demo_return: Option<f64>,
    /// The standard error that differing start states give the gap between the policy's mean return
    /// and the demonstrations'.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gap_error: Option<f64>,
    /// How the kept policy compares, in a run that keeps its best.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selection: Option<Selection>,
    /// The run's folder.
    pub out: PathBuf,
}

impl fmt::Display for Report {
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
            write!(f, "\nMean return: policy {}", Figure(policy))?;
            if let Some(demos) = self.demo_return {
                write!(f, ", demonstrations {}", Figure(demos))?;
                if let Some(error) = self.gap_error.filter(|error| is_level(policy, demos, *error))
                {
                    write!(
                        f,
                        "\nThat is level: they start from different states, which alone gives a standard error of {}",
                        Figure(error)
                    )?;
                }
            }
        }
        if let Some(selection) = &self.selection {
            write_comparison(f, selection)?;
            let floor = self.demo_return.zip(self.gap_error).map(|(demos, error)| demos - error);
            write_verdict(f, selection, stopped_by, floor)?;
        }
        if let Some(loss) = counters.held_out_loss {
            write!(f, "\nHeld-out loss: {loss:.4}")?;
        }
        let out = self.out.display();
        match (counters.updates, stopped_by) {
            (0, _) if self.selection.is_none() && counters.eval_return.is_none() => {
                write!(f, "\nNothing was learned yet; --resume with a higher limit continues {out}")
            }
            (_, StopReason::Signal) => write!(f, "\nSaved in {out}; --resume continues it"),
            _ => write!(f, "\nSaved in {out}"),
        }
    }
}

/// Estimates [`Report::gap_error`], for a policy whose returns vary as the demonstrations' do.
pub(crate) fn gap_error(demos: &[History], evaluated_episodes: usize) -> Option<f64> {
    let total = |episode: &History| f64::from(episode.rewards.values::<f32>().iter().sum::<f32>());
    let count = demos.len() as f64;
    let mean = demos.iter().map(total).sum::<f64>() / count;
    let squares: f64 = demos.iter().map(|episode| (total(episode) - mean).powi(2)).sum();
    let error = (squares / (count - 1.0) * (1.0 / count + 1.0 / evaluated_episodes as f64)).sqrt();
    Some(error).filter(|&error| demos.len() >= FEWEST_EPISODES && error > 0.0 && error.is_finite())
}

/// Whether a policy is below the demonstrations, but by less than one standard error.
fn is_level(policy: f64, demos: f64, error: f64) -> bool {
    (demos - error..demos).contains(&policy)
}

/// Writes a line for each of the policies that were evaluated.
fn write_comparison(f: &mut fmt::Formatter<'_>, selection: &Selection) -> fmt::Result {
    let policies = [("clone", selection.clone), ("kept", selection.kept), ("last", selection.last)];
    for (name, figures) in policies {
        let Some(figures) = figures else { continue };
        write!(f, "\n  {name:5}  return {}", Figure(figures.mean_return))?;
        if let Some(rate) = figures.success_rate {
            write!(f, ", success {:.0}%", 100.0 * rate)?;
        }
        if let Some(distance) = figures.demo_distance {
            write!(f, ", distance from the demonstrations {}", Figure(distance))?;
        }
        write!(f, " ({} episodes, after {} steps)", figures.episodes, figures.env_steps)?;
    }
    Ok(())
}

/// A return of at least `floor` is level with the demonstrations.
fn write_verdict(
    f: &mut fmt::Formatter<'_>,
    selection: &Selection,
    stopped_by: StopReason,
    floor: Option<f64>,
) -> fmt::Result {
    if selection.collapsed {
        write!(
            f,
            "\nTraining collapsed: the last policy is far worse than the kept one, which commands use"
        )?;
    }
    let better = match selection.chosen_by {
        Criterion::Distance => "closer to the demonstrations",
        Criterion::Return => "higher in return",
    };
    let was_level =
        selection.clone.zip(floor).is_some_and(|(clone, floor)| clone.mean_return >= floor);
    match selection.beats_clone {
        _ if stopped_by == StopReason::Return => Ok(()),
        _ if selection.kept_is_clone && was_level => write!(
            f,
            "\nThe clone was already level with the demonstrations, and is kept, as training added nothing"
        ),
        _ if selection.kept_is_clone => write!(
            f,
            "\nTraining added nothing: no policy proved better than the clone, so the clone is kept"
        ),
        Some(true) => write!(f, "\nThe kept policy proved {better} than the clone"),
        Some(false) if was_level => {
            write!(
                f,
                "\nThe clone was already level with the demonstrations, which left little to gain"
            )
        }
        Some(false) => write!(
            f,
            "\nTraining may have added nothing: the kept policy is {better} than the clone, but \
             by no more than luck could explain"
        ),
        None => Ok(()),
    }
}
