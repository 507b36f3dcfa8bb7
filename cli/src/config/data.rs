//! The `data` section, and the demonstrations that a run has read by it.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use toml::Value;
use understudy_agents::DemoStats;
use understudy_common::{History, Space, Spaces};
use understudy_demos::{Demonstrations, Fitted, ReadOptions};

use super::Keys;

pub(super) const DATA: &str = "data";
/// A control is narrowed if the demonstrations use less than this share of its range.
const NARROW_SHARE: f32 = 0.05;
/// A narrowed range reaches beyond the demonstrated one by this share of it, on each side.
const MARGIN: f32 = 0.25;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct DataSettings {
    /// Each `ROLE=NAME` gives an array or a column of the files its role.
    names: Vec<String>,
    /// Only episodes with at least this return are kept.
    min_return: Option<f64>,
    /// Only this share of the episodes is kept, by return.
    best_share: Option<f64>,
    /// Only episodes that the files mark as successes are kept.
    only_successes: bool,
    /// Only episodes with these indices, or in ranges such as `10-19`, are kept.
    episodes: Vec<Value>,
    /// The weight of each path's steps.
    path_weights: Vec<f64>,
}

/// A run's demonstrations, fitted to its environment.
pub(crate) struct Demos {
    pub(crate) episodes: Vec<History>,
    pub(crate) mean_return: Option<f64>,
    pub(super) stats: DemoStats,
}

impl DataSettings {
    pub(super) fn template() -> Self {
        Self { min_return: Some(0.0), best_share: Some(0.0), ..Self::default() }
    }

    pub(super) fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn read_options(keys: &Keys) -> Result<ReadOptions> {
        let section = keys.to_table().remove(DATA).map(Value::try_into).transpose();
        let section = section.map_err(|error| anyhow!("in `{DATA}`, {}", error.message()))?;
        let Self { names, min_return, best_share, only_successes, episodes, path_weights } =
            section.unwrap_or_default();
        let text = |item: &Value| item.as_str().map_or_else(|| item.to_string(), str::to_owned);
        let episodes = episodes.iter().map(text).collect();
        Ok(ReadOptions { names, min_return, best_share, only_successes, episodes, path_weights })
    }
}

impl Demos {
    /// Adds what was assumed, clipped or left out to `notes`.
    pub(super) fn fit(
        files: Demonstrations,
        spaces: &Spaces,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let summary = files.summary();
        let mut stats = DemoStats {
            episodes: summary.episodes,
            steps: summary.steps,
            has_actions: files.steps_with_actions() > 0,
            lacks_actions: !summary.has_actions,
            terminates: summary.terminated_episodes > 0,
        };
        let Fitted { mut episodes, notes: fitting, .. } = files.into_fitted(spaces)?;
        let all = summary.notes.iter().chain(&fitting);
        notes.extend(all.map(|note| format!("demonstrations: {note}")));
        episodes.retain(|episode| {
            let weights = &episode.errors;
            weights.is_absent() || weights.values::<f32>().iter().any(|&weight| weight > 0.0)
        });
        if stats.has_actions {
            ensure!(
                episodes.iter().any(History::has_actions),
                "every demonstrated action has the weight 0; give their path a weight, or leave it out"
            );
            stats.lacks_actions = !episodes.iter().all(History::has_actions);
        }
        Ok(Self { episodes, mean_return: summary.mean_return, stats })
    }

    /// Returns the lowest and highest value for each control, or nothing if their own bounds will
    /// do. Errors and noise are relative to the range, so a wide one would drown small actions.
    pub(super) fn action_range(&self, action: &Space) -> (Vec<f64>, Vec<f64>) {
        let mut ranges = Vec::new();
        for (column, (_, part)) in action.parts().into_iter().enumerate() {
            for (index, (low, high)) in part.control_bounds().into_iter().enumerate() {
                let known = self.episodes.iter().filter(|episode| episode.has_actions());
                let values = known.flat_map(|episode| {
                    (0..episode.len()).map(move |step| episode.actions[column].row(step)[index])
                });
                let (least, most) = values.fold((high, low), |(least, most), value: f32| {
                    (least.min(value), most.max(value))
                });
                let used = most - least;
                let is_narrow = used > 0.0 && used < NARROW_SHARE * (high - low);
                let margin = if is_narrow { MARGIN * used } else { f32::INFINITY };
                ranges.push((low.max(least - margin), high.min(most + margin)));
            }
        }
        if ranges == action.control_bounds() {
            return Default::default();
        }
        ranges.into_iter().map(|(low, high)| (f64::from(low), f64::from(high))).unzip()
    }
}

/// Reads one path of corrections, and adds their number and anything clipped to `notes`.
pub(super) fn read_corrections(
    path: &Path,
    spaces: &Spaces,
    notes: &mut Vec<String>,
) -> Result<Vec<History>> {
    let file = understudy_demos::read(path)?;
    let path = path.display();
    ensure!(file.summary().has_actions, "the corrections in {path} have no actions; add them");
    notes.push(format!("corrections: {} steps in {path}", file.steps_with_actions()));
    let fitted = file.into_fitted(spaces)?;
    notes.extend(fitted.notes.iter().map(|note| format!("corrections: {note}")));
    Ok(fitted.episodes)
}
