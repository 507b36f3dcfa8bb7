//! What demonstrations hold, for a person or a script to check before training.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use crate::array::Values;
use crate::table::{self, End, Episode, LastObservation, Table};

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
    pub(crate) fn of(tables: &[Table], notes: &[String]) -> Self {
        let formats: BTreeSet<_> = tables.iter().map(|table| table.format.name()).collect();
        let episodes = || table::episodes(tables);
        let returns: Option<Vec<_>> = episodes().map(Episode::total_reward).collect();
        let returns = returns.as_deref();
        let mean_return = returns.map(|returns| mean(returns.iter().copied()));
        let deviation = |(returns, centre): (&[f64], f64)| {
            mean(returns.iter().map(|value| (value - centre).powi(2))).sqrt()
        };
        let mut shapes = BTreeMap::new();
        let mut ranges = BTreeMap::new();
        for (index, part) in tables[0].observations.iter().enumerate() {
            let mut bounds = Bounds::empty(part.width);
            for episode in episodes() {
                let has_extra_row = episode.last_observation == LastObservation::InExtraRow;
                let rows = episode.steps + usize::from(has_extra_row);
                bounds.include(&episode.observations[index], rows * part.width);
            }
            shapes.insert(format!("observations{}", part.suffix), part.row_shape.clone());
            ranges.insert(format!("observations{}", part.suffix), bounds);
        }
        for (index, part) in table::action_parts(tables).iter().enumerate() {
            let mut acted = episodes().flat_map(|episode| &episode.actions).peekable();
            if acted.peek().is_some() {
                let mut bounds = Bounds::empty(part.width);
                acted.for_each(|parts| bounds.include(&parts[index], parts[index].len()));
                shapes.insert(format!("actions{}", part.suffix), part.row_shape.clone());
                ranges.insert(format!("actions{}", part.suffix), bounds);
            }
        }
        Self {
            format: Vec::from_iter(formats).join(" + "),
            episodes: episodes().count(),
            steps: episodes().map(|episode| episode.steps).sum(),
            terminated_episodes: episodes().filter(|one| one.end == End::Terminated).count(),
            mean_return,
            std_return: returns.zip(mean_return).map(deviation),
            min_return: returns.and_then(|returns| returns.iter().copied().reduce(f64::min)),
            max_return: returns.and_then(|returns| returns.iter().copied().reduce(f64::max)),
            has_actions: episodes().all(|episode| episode.actions.is_some()),
            shapes,
            ranges,
            notes: notes.to_vec(),
        }
    }
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

/// From this many episodes on, it is suspicious if most have one step.
const MANY_EPISODES: usize = 20;

/// Says what the kept episodes lack, and what is odd about them.
pub(crate) fn notes(tables: &[Table]) -> Vec<String> {
    let count = |has: fn(&Episode) -> bool| table::episodes(tables).filter(|one| has(one)).count();
    let total = count(|_| true);
    let mut notes = Vec::new();
    if let gaps @ 1.. = count(|episode| episode.end == End::Gap) {
        notes.push(format!(
            "episodes cut where a next observation is not the following row's observation: {gaps}"
        ));
    }
    let single = count(|episode| episode.steps == 1);
    if single >= MANY_EPISODES && 2 * single > total {
        notes.push(format!(
            "{single} of {total} episodes have one step; if they should be longer, put the rows in \
             order, or ignore a flag that marks no ends, as with `--set data.names=terminals=`"
        ));
    }
    if let dropped @ 1.. = count(Episode::loses_last_step) {
        notes.push(format!(
            "last steps left out of training, as the observation after them is missing: {dropped}"
        ));
    }
    match count(|episode| episode.actions.is_none()) {
        0 => {}
        lacking if lacking == total => {
            notes.push("there are no actions, so only states can be imitated".to_owned());
        }
        lacking => notes.push(format!(
            "{lacking} of {total} episodes have no actions, so only their states can be imitated"
        )),
    }
    if (1..total).contains(&count(|episode| episode.rewards.is_none())) {
        notes.push("some files have no rewards, so returns are not reported".to_owned());
    }
    if tables.iter().any(|table| table.lossy) {
        notes.push("the frames are lossy, as they were stored as JPEG".to_owned());
    }
    notes
}

impl Bounds {
    fn empty(width: usize) -> Self {
        let len = if width > MOST_BOUNDS { 1 } else { width };
        Self { low: vec![f32::INFINITY; len], high: vec![f32::NEG_INFINITY; len] }
    }

    /// Widens the bounds to hold the first `len` of `values`.
    fn include(&mut self, values: &Values, len: usize) {
        if let (Values::Bytes(bytes), [low], [high]) =
            (values, &mut self.low[..], &mut self.high[..])
        {
            let bytes = bytes[..len].iter().copied();
            *low = low.min(bytes.clone().fold(u8::MAX, u8::min).into());
            *high = high.max(bytes.fold(0, u8::max).into());
            return;
        }
        for (value, position) in values.numbers().take(len).zip((0..self.low.len()).cycle()) {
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
