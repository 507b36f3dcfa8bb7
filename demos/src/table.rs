//! Loads and checks the arrays that make a row per step, whatever format they came in.

use std::collections::BTreeMap;

use crate::array::{Array, Layout, Source, same_shape};
use crate::episodes::{self, EndMarkers, Episode};
use crate::error::ReadProblem;
use crate::limits::Usage;
use crate::roles::{self, NamesByRole, Role};

/// The file format, and for NPZ and HDF5 the tool whose layout it follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Npz,
    Baselines,
    StableBaselines,
    Imitation,
    D4rl,
    MinariHdf5,
    MinariArrow,
    Csv,
    JsonLines,
}

impl Format {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Npz => "npz",
            Self::Baselines => "baselines",
            Self::StableBaselines => "stable-baselines",
            Self::Imitation => "imitation",
            Self::D4rl => "d4rl",
            Self::MinariHdf5 => "minari-hdf5",
            Self::MinariArrow => "minari-arrow",
            Self::Csv => "csv",
            Self::JsonLines => "jsonl",
        }
    }

    pub(crate) fn is_minari(self) -> bool {
        matches!(self, Self::MinariHdf5 | Self::MinariArrow)
    }
}

/// One file, or one episode of a Minari dataset: finite numbers, with a row for each of at least
/// one step. Observations and masks may have one more row after each episode.
#[derive(Debug)]
pub(crate) struct Table {
    /// Where the table lies within the path that the user named. It is empty if the table is all of
    /// that path.
    pub(crate) origin: String,
    pub(crate) format: Format,
    arrays: BTreeMap<(Role, String), Array>,
    pub(crate) steps: usize,
    pub(crate) episodes: Vec<Episode>,
    /// The names that have no role.
    pub(crate) ignored: Vec<String>,
}

/// Where the observation after an episode's last step is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LastObservation {
    InExtraRow,
    InNextObservations,
    Missing,
}

impl Table {
    pub(crate) fn read(
        source: &mut dyn Source,
        format: Format,
        origin: String,
        usage: &mut Usage,
    ) -> Result<Self, ReadProblem> {
        let mut ignored = source.names();
        let picked = roles::pick(&ignored)?;
        let used: BTreeMap<_, _> = picked.iter().map(|(key, name)| (name, key)).collect();
        ignored.retain(|name| !used.contains_key(name));

        let mut layouts = Layouts::new();
        for name in picked.values() {
            layouts.insert(name, source.describe(name)?);
        }
        let (counted, steps) = check_layouts(&picked, &layouts)?;
        let bytes = layouts.values().map(Layout::bytes).fold(0, u64::saturating_add);
        *usage = usage.plus(steps as u64, bytes)?;

        let mut arrays = BTreeMap::new();
        for (name, layout) in layouts {
            let array = Array::load(source, name, layout)?;
            let key = used[&array.name];
            check_values(key.0, &array)?;
            arrays.insert(key.clone(), array);
        }
        let mut table = Self { origin, format, arrays, steps, episodes: Vec::new(), ignored };
        table.episodes = episodes::split(&table.end_markers())?;
        table.check_extra_rows(counted)?;
        Ok(table)
    }

    /// Returns the suffix and array of each part that has `role`, in the order of their suffixes.
    pub(crate) fn parts(&self, role: Role) -> impl Iterator<Item = (&str, &Array)> {
        let members = self.arrays.iter().filter(move |((member, _), _)| *member == role);
        members.map(|((_, suffix), array)| (suffix.as_str(), array))
    }

    pub(crate) fn get(&self, role: Role) -> Option<&Array> {
        self.parts(role).next().map(|(_, array)| array)
    }

    /// Returns the arrays of observations and actions, under the names that `record` gives them.
    pub(crate) fn named_arrays(&self) -> impl Iterator<Item = (String, &Array)> {
        let groups = [(Role::Observations, "observations"), (Role::Actions, "actions")];
        groups.into_iter().flat_map(|(role, group)| {
            self.parts(role).map(move |(suffix, array)| (format!("{group}{suffix}"), array))
        })
    }

    pub(crate) fn last_observation(&self) -> LastObservation {
        if self.get(Role::NextObservations).is_some() {
            LastObservation::InNextObservations
        } else if self.get(Role::Observations).is_some_and(|array| array.rows() > self.steps) {
            LastObservation::InExtraRow
        } else {
            LastObservation::Missing
        }
    }

    fn end_markers(&self) -> EndMarkers<'_> {
        let mut terminations = self.get(Role::Terminations);
        let mut dones = self.get(Role::Dones);
        let truncations = self.get(Role::Truncations);
        // A file that tells time limits apart means terminations by its terminals.
        let meant = if truncations.or(dones).is_some() { &mut terminations } else { &mut dones };
        *meant = meant.or(self.get(Role::Terminals));
        let links = self.parts(Role::NextObservations).zip(self.parts(Role::Observations));
        EndMarkers {
            steps: self.steps,
            // Minari stores each episode apart, and some of its datasets play on after a
            // termination.
            single_episode: self.format.is_minari(),
            terminations,
            truncations,
            dones,
            starts: self.get(Role::EpisodeStarts),
            ids: self.get(Role::EpisodeIds),
            links: links.map(|((_, next), (_, now))| (next, now)).collect(),
        }
    }

    fn check_extra_rows(&self, counted: &str) -> Result<(), ReadProblem> {
        let allowed = [self.steps, self.steps + self.episodes.len()];
        match self.arrays.values().find(|array| !allowed.contains(&array.rows())) {
            Some(array) => Err(unequal(&array.name, array.rows(), counted, self.steps)),
            None => Ok(()),
        }
    }
}

type Layouts<'a> = BTreeMap<&'a str, Layout>;

/// Checks shapes and lengths before any value is loaded. It returns the name of an array that shows
/// the number of steps, and that number.
fn check_layouts<'a>(
    picked: &'a NamesByRole,
    layouts: &Layouts,
) -> Result<(&'a str, usize), ReadProblem> {
    let shape_of = |name: &str| layouts[name].shape.as_slice();
    let mut first_observation = None;
    let mut first_per_step = None;
    for ((role, suffix), name) in picked {
        let shape = shape_of(name);
        if shape.is_empty() || shape[1..].contains(&0) {
            return Err(ReadProblem::shape(name, shape, "a row of numbers per step"));
        }
        if !role.is_vector() && !same_shape(&shape[1..], &[]) {
            return Err(ReadProblem::shape(name, shape, "one number per step"));
        }
        if *role == Role::NextObservations {
            let now = &picked[&(Role::Observations, suffix.clone())];
            if shape[0] != shape_of(now)[0] || !same_shape(shape, shape_of(now)) {
                let expected = format!("that of `{now}`, {:?}", shape_of(now));
                return Err(ReadProblem::shape(name, shape, &expected));
            }
        }
        let first = match role {
            Role::Observations => &mut first_observation,
            Role::Masks => continue,
            _ => &mut first_per_step,
        };
        let rows = shape[0];
        let (first_name, first_rows) = *first.get_or_insert((name.as_str(), rows));
        if rows != first_rows {
            return Err(unequal(name, rows, first_name, first_rows));
        }
    }
    first_per_step.or(first_observation).filter(|(_, steps)| *steps > 0).ok_or(ReadProblem::NoRows)
}

fn unequal(name: &str, rows: usize, first: &str, first_rows: usize) -> ReadProblem {
    ReadProblem::UnequalLengths { name: name.to_owned(), rows, first: first.to_owned(), first_rows }
}

/// From this value on, `f32` cannot tell neighbouring integers apart.
pub(crate) const EXACT_INTEGERS: f32 = (1 << f32::MANTISSA_DIGITS) as f32;

fn check_values(role: Role, array: &Array) -> Result<(), ReadProblem> {
    let (faulty, expected) = match role {
        Role::Observations | Role::NextObservations | Role::Actions | Role::Rewards => {
            (array.find(|value| !value.is_finite()), "a finite number. Fix or remove that episode")
        }
        Role::EpisodeIds => (
            array.find(|value| value.is_nan() || value.abs() >= EXACT_INTEGERS),
            "below 16777216. Number the episodes from 0",
        ),
        _ => (array.find(|value| value != 0.0 && value != 1.0), "a flag: 0 or 1, or a boolean"),
    };
    let Some((row, value)) = faulty else {
        return Ok(());
    };
    let found = if value.is_infinite() {
        "infinite (or too large for float32)".to_owned()
    } else {
        value.to_string()
    };
    Err(ReadProblem::Value { name: array.name.clone(), row, found, expected })
}
