//! Describes histories and tables to the NPZ writer.

use std::path::Path;

use understudy_common::{Column, DType, Done, History, HistoryError, Space, Spaces};

use crate::array::Values;
use crate::error::WriteProblem;
use crate::npz::write::{self, ArraySpec, Contents, Numbers, Saved, Stored};
use crate::table::{self, End, Episode, LastObservation, Part, Table};

/// Which columns of a history came from a file, as opposed to being filled in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Recorded {
    pub(crate) actions: bool,
    rewards: bool,
    last_observation: bool,
    /// Whether `errors` holds weights.
    weights: bool,
}

impl Recorded {
    const PLAYED: Self =
        Self { actions: true, rewards: true, last_observation: true, weights: false };

    pub(crate) fn in_history_of(episode: &Episode) -> Self {
        let has_last = episode.last_observation != LastObservation::Missing;
        Self {
            actions: episode.actions.is_some(),
            rewards: episode.rewards.is_some(),
            last_observation: has_last || episode.loses_last_step(),
            weights: episode.weights.is_some(),
        }
    }
}

/// Saves histories. Those beyond the end of `recorded` were played, so all their columns are real.
pub(crate) fn histories(
    path: &Path,
    spaces: &Spaces,
    histories: &[History],
    recorded: &[Recorded],
) -> Result<(), WriteProblem> {
    let mut episodes = Vec::new();
    for (index, history) in histories.iter().enumerate() {
        let acted = !history.actions.iter().all(Column::is_absent);
        let checked =
            if acted { history.validate(spaces) } else { validate_states(history, spaces) };
        checked.map_err(|error| WriteProblem::Invalid(index, error))?;
        let Some(last) = history.len().checked_sub(1) else { continue };
        let recorded = recorded.get(index).copied().unwrap_or(Recorded::PLAYED);
        episodes.push(Saved {
            steps: history.len(),
            terminated: history.done(last) == Done::Terminated,
            observations: history.observations.iter().map(column_numbers).collect(),
            has_last_observation: recorded.last_observation,
            actions: (acted && recorded.actions)
                .then(|| history.actions.iter().map(column_numbers).collect()),
            rewards: recorded.rewards.then(|| history.rewards.values()),
            masks: (!history.masks.is_absent()).then(|| history.masks.values()),
            weights: (recorded.weights && history.errors.rows() == history.len())
                .then(|| history.errors.values()),
        });
    }
    let arrays = |space: &Space| space.parts().into_iter().map(space_array).collect();
    let observations = arrays(&spaces.observation);
    let actions = arrays(&spaces.action);
    write::write(
        path,
        &Contents { observations, actions, mask_width: spaces.mask_column().width(), episodes },
    )
}

/// Validates a history whose action columns are absent.
fn validate_states(history: &History, spaces: &Spaces) -> Result<(), HistoryError> {
    let masks = spaces.mask_column();
    let has_masks = history.masks.dtype() == masks.dtype()
        && history.masks.width() == masks.width()
        && (masks.is_absent() || history.masks.rows() == history.len() + 1);
    if !has_masks {
        return Err(HistoryError::Layout);
    }
    let states = History { actions: Vec::new(), masks: Column::default(), ..history.clone() };
    states.validate(&Spaces::new(spaces.observation.clone(), Space::named([])))
}

fn space_array((suffix, space): (String, &Space)) -> ArraySpec {
    let (row_shape, stored) = match space {
        Space::Box(space) => (
            space.shape.clone(),
            match space.dtype {
                DType::F32 => Stored::F32,
                DType::U8 => Stored::U8,
                DType::I32 => Stored::I32,
            },
        ),
        // Gymnasium's discrete values are int64.
        Space::MultiDiscrete(choices) => (vec![choices.len()], Stored::I64),
        _ => (Vec::new(), Stored::I64),
    };
    ArraySpec { suffix, row_shape, stored }
}

fn column_numbers(column: &Column) -> Numbers<'_> {
    match column.dtype() {
        DType::F32 => Numbers::Floats(column.values()),
        DType::U8 => Numbers::Bytes(column.values()),
        DType::I32 => Numbers::Integers(column.values()),
    }
}

pub(crate) fn tables(path: &Path, tables: &[Table]) -> Result<(), WriteProblem> {
    let mut widths: Vec<_> =
        tables.iter().filter_map(|table| Some(table.masks.as_ref()?.width)).collect();
    widths.dedup();
    if let [first, second, ..] = widths[..] {
        return Err(WriteProblem::UnlikeMasks(first, second));
    }
    let episodes: Vec<_> = table::episodes(tables).map(saved).collect();
    let observations =
        table_arrays(&tables[0].observations, episodes.iter().map(|one| &one.observations));
    let actions =
        table_arrays(table::action_parts(tables), episodes.iter().flat_map(|one| &one.actions));
    let mask_width = widths.first().copied().unwrap_or(0);
    write::write(path, &Contents { observations, actions, mask_width, episodes })
}

fn saved(episode: &Episode) -> Saved<'_> {
    Saved {
        steps: episode.steps,
        terminated: episode.end == End::Terminated,
        observations: episode.observations.iter().map(numbers).collect(),
        has_last_observation: episode.last_observation != LastObservation::Missing,
        actions: episode.actions.as_ref().map(|parts| parts.iter().map(numbers).collect()),
        rewards: episode.rewards.as_deref(),
        masks: episode.masks.as_deref(),
        weights: episode.weights.as_deref(),
    }
}

fn numbers(values: &Values) -> Numbers<'_> {
    match values {
        Values::Bytes(values) => Numbers::Bytes(values),
        Values::Floats(values) => Numbers::Floats(values),
    }
}

/// A part is stored as bytes if every episode holds it so.
fn table_arrays<'a>(
    parts: &[Part],
    episodes: impl Iterator<Item = &'a Vec<Numbers<'a>>> + Clone,
) -> Vec<ArraySpec> {
    let array = |(index, part): (usize, &Part)| {
        let is_bytes = episodes.clone().all(|parts| matches!(parts[index], Numbers::Bytes(_)));
        let stored = if is_bytes { Stored::U8 } else { Stored::F32 };
        ArraySpec { suffix: part.suffix.clone(), row_shape: part.row_shape.clone(), stored }
    };
    parts.iter().enumerate().map(array).collect()
}
