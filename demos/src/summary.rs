//! What demonstrations hold, for a person or a script to check before training.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use crate::array::Array;
use crate::episodes::End;
use crate::error::list;
use crate::roles::Role;
use crate::table::{LastObservation, Table};

/// Statistics of some demonstrations. Counts are those of the files, before a step without its next
/// observation is dropped.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    /// The name of the format, such as `csv`, or `csv + npz` for a folder of both.
    pub format: String,
    pub episodes: usize,
    pub steps: usize,
    pub terminated_episodes: usize,
    /// This and the other figures of returns are `None` unless every file has rewards.
    pub mean_return: Option<f64>,
    pub std_return: Option<f64>,
    pub min_return: Option<f64>,
    pub max_return: Option<f64>,
    pub has_actions: bool,
    /// The shape of one step, for each array of observations or actions.
    pub shapes: BTreeMap<String, Vec<usize>>,
    pub ranges: BTreeMap<String, Bounds>,
    /// The notes say what was assumed, skipped or dropped.
    pub notes: Vec<String>,
}

/// The extremes of each number of a step, or of all together if a step has more than 32.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Bounds {
    pub low: Vec<f32>,
    pub high: Vec<f32>,
}

const MOST_BOUNDS: usize = 32;

impl Summary {
    pub(crate) fn of(tables: &[Table], earlier_notes: &[String]) -> Self {
        let formats: BTreeSet<_> = tables.iter().map(|table| table.format.name()).collect();
        let episodes = || tables.iter().flat_map(|table| &table.episodes);
        let returns = returns(tables);
        let returns = returns.as_deref();
        let mean_return = returns.map(|returns| mean(returns.iter().copied()));
        let deviation = |(returns, centre): (&[f64], f64)| {
            mean(returns.iter().map(|value| (value - centre).powi(2))).sqrt()
        };
        let mut shapes = BTreeMap::new();
        let mut ranges = BTreeMap::new();
        for (name, array) in tables.iter().flat_map(Table::named_arrays) {
            shapes.entry(name.clone()).or_insert_with(|| array.row_shape().to_vec());
            ranges.entry(name).or_insert_with(|| Bounds::empty(array.width)).include(array);
        }
        Self {
            format: Vec::from_iter(formats).join(" + "),
            episodes: episodes().count(),
            steps: tables.iter().map(|table| table.steps).sum(),
            terminated_episodes: episodes().filter(|one| one.end == End::Terminated).count(),
            mean_return,
            std_return: returns.zip(mean_return).map(deviation),
            min_return: returns.and_then(|returns| returns.iter().copied().reduce(f64::min)),
            max_return: returns.and_then(|returns| returns.iter().copied().reduce(f64::max)),
            has_actions: tables.iter().all(|table| table.get(Role::Actions).is_some()),
            shapes,
            ranges,
            notes: [earlier_notes, &notes(tables)].concat(),
        }
    }
}

fn returns(tables: &[Table]) -> Option<Vec<f64>> {
    let mut returns = Vec::new();
    for table in tables {
        let rewards = table.get(Role::Rewards)?;
        let reward = |row| f64::from(rewards.number(row));
        returns.extend(table.episodes.iter().map(|one| one.rows.clone().map(reward).sum::<f64>()));
    }
    Some(returns)
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

fn notes(tables: &[Table]) -> Vec<String> {
    let lacks = |table: &Table, roles: &[Role]| roles.iter().all(|&role| table.get(role).is_none());
    let any_lacks = |roles: &[Role]| tables.iter().any(|table| lacks(table, roles));
    let episodes =
        || tables.iter().flat_map(|table| table.episodes.iter().map(move |one| (table, one)));
    let mut notes = Vec::new();

    let unmarked = |table: &Table| {
        use Role::{Dones, EpisodeIds, EpisodeStarts, NextObservations, Truncations};
        lacks(table, &[Truncations, Dones, EpisodeStarts, EpisodeIds, NextObservations])
    };
    if tables.iter().any(unmarked) {
        notes.push(
            "nothing marks time limits, so an episode that met one runs on into the next in its \
             file; `truncations` or `episode` would mark them"
                .to_owned(),
        );
    }
    let gaps = episodes().filter(|(_, episode)| episode.end == End::Gap).count();
    if gaps > 0 {
        notes.push(format!(
            "episodes cut where a next observation is not the following row's observation: {gaps}"
        ));
    }
    let dropped = episodes().filter(|(table, episode)| {
        table.last_observation() == LastObservation::Missing && episode.end != End::Terminated
    });
    if let dropped @ 1.. = dropped.count() {
        notes.push(format!(
            "last steps left out of training, as the observation after them is missing: {dropped}"
        ));
    }
    if any_lacks(&[Role::Actions]) {
        notes.push("there are no actions, so only states can be imitated".to_owned());
    }
    if any_lacks(&[Role::Rewards]) && tables.iter().any(|table| !lacks(table, &[Role::Rewards])) {
        notes.push("some files have no rewards, so returns are not reported".to_owned());
    }
    let ignored: BTreeSet<_> = tables.iter().flat_map(|table| &table.ignored).collect();
    if !ignored.is_empty() {
        notes.push(format!("ignored {}", list(&Vec::from_iter(ignored))));
    }
    notes
}

impl Bounds {
    fn empty(width: usize) -> Self {
        let len = if width > MOST_BOUNDS { 1 } else { width };
        Self { low: vec![f32::INFINITY; len], high: vec![f32::NEG_INFINITY; len] }
    }

    fn include(&mut self, array: &Array) {
        for (value, position) in array.numbers().zip((0..self.low.len()).cycle()) {
            self.low[position] = self.low[position].min(value);
            self.high[position] = self.high[position].max(value);
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { format, episodes, terminated_episodes: terminated, steps, .. } = self;
        writeln!(f, "{format}, {episodes} episodes ({terminated} terminated), {steps} steps")?;
        match [self.mean_return, self.std_return, self.min_return, self.max_return] {
            [Some(mean), Some(std), Some(min), Some(max)] => {
                write!(f, "mean return {mean:.1} ± {std:.1}, from {min:.1} to {max:.1}")?;
            }
            _ => write!(f, "no rewards")?,
        }
        // Observations come first.
        let mut arrays: Vec<_> = self.shapes.iter().zip(self.ranges.values()).collect();
        arrays.sort_by_key(|((name, _), _)| name.starts_with("actions"));
        for ((name, shape), Bounds { low, high }) in arrays {
            let name = name.escape_debug();
            let low = rounded(low);
            let high = rounded(high);
            write!(f, "\n{name}: {shape:?} for each step, from {low} to {high}")?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "\nnote: {note}"))
    }
}

fn rounded(values: &[f32]) -> String {
    let one =
        |value: &f32| format!("{value:.3}").trim_end_matches('0').trim_end_matches('.').to_owned();
    match values {
        [value] => one(value),
        _ => format!("[{}]", values.iter().map(one).collect::<Vec<_>>().join(", ")),
    }
}
