//! The one form that every format is read into: episodes of finite numbers.

use crate::array::{Values, same_shape};

/// The file format, and for NPZ, HDF5, Arrow and JSON the tool whose layout it follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Npz,
    /// An NPZ archive that Understudy wrote.
    Recording,
    Baselines,
    StableBaselines,
    Imitation,
    D4rl,
    D3rlpyRows,
    D3rlpyEpisodes,
    Robomimic,
    Hdf5Episodes,
    MinariHdf5,
    MinariArrow,
    MinariParquet,
    Parquet,
    LeRobot,
    Arrow,
    /// A Hugging Face or Parquet table with an episode in each row, as `imitation` saves.
    Trajectories,
    Csv,
    JsonLines,
    Json,
    JsonEpisodes,
    Godot,
    MlAgents,
}

impl Format {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Npz | Self::Recording => "npz",
            Self::Baselines => "baselines",
            Self::StableBaselines => "stable-baselines",
            Self::Imitation | Self::Trajectories => "imitation",
            Self::D4rl => "d4rl",
            Self::D3rlpyRows | Self::D3rlpyEpisodes => "d3rlpy",
            Self::Robomimic => "robomimic",
            Self::Hdf5Episodes => "hdf5",
            Self::MinariHdf5 => "minari-hdf5",
            Self::MinariArrow => "minari-arrow",
            Self::MinariParquet => "minari-parquet",
            Self::Parquet => "parquet",
            Self::LeRobot => "lerobot",
            Self::Arrow => "arrow",
            Self::Csv => "csv",
            Self::JsonLines => "jsonl",
            Self::Json | Self::JsonEpisodes => "json",
            Self::Godot => "godot",
            Self::MlAgents => "ml-agents",
        }
    }

    pub(crate) fn is_minari(self) -> bool {
        matches!(self, Self::MinariHdf5 | Self::MinariArrow | Self::MinariParquet)
    }

    /// Whether the format's groups or items are only presumed to be episodes, as no tool says so.
    pub(crate) fn may_group_episodes(self) -> bool {
        matches!(self, Self::Hdf5Episodes | Self::JsonEpisodes | Self::Trajectories)
    }

    /// Whether the format stores each episode apart.
    pub(crate) fn is_episodic(self) -> bool {
        use Format::{
            D3rlpyEpisodes, Godot, Hdf5Episodes, JsonEpisodes, MlAgents, Robomimic, Trajectories,
        };
        self.is_minari()
            || matches!(self, D3rlpyEpisodes | Robomimic | Hdf5Episodes | Trajectories)
            || matches!(self, JsonEpisodes | Godot | MlAgents)
    }
}

/// One file, or one episode of a format that stores them apart.
#[derive(Debug)]
pub(crate) struct Table {
    /// Where the table lies within the path that the user named. It is empty if the table is all of
    /// that path.
    pub(crate) origin: String,
    /// The position of that path among all that the user named.
    pub(crate) path: usize,
    pub(crate) format: Format,
    /// The parts are in the order of their suffixes.
    pub(crate) observations: Vec<Part>,
    pub(crate) actions: Vec<Part>,
    pub(crate) masks: Option<Part>,
    pub(crate) episodes: Vec<Episode>,
    /// Whether observations were decoded from JPEG.
    pub(crate) lossy: bool,
}

/// One array of the observations, the actions or the masks.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    /// The array's name, as the file spells it.
    pub(crate) name: String,
    /// The name of the array with the next observations, if there is one.
    pub(crate) next_name: Option<String>,
    /// The suffix is empty for a lone array, and otherwise like `/screen`.
    pub(crate) suffix: String,
    pub(crate) row_shape: Vec<usize>,
    pub(crate) width: usize,
}

/// An episode of at least one step. It owns its values, so that they can move into a history.
#[derive(Clone, Debug)]
pub(crate) struct Episode {
    /// The episode's number among all that were read, before any was filtered out.
    pub(crate) number: usize,
    /// The row of the file that holds the first step.
    pub(crate) first_row: usize,
    /// The row of the file that holds the first observation.
    pub(crate) first_observed_row: usize,
    pub(crate) steps: usize,
    pub(crate) end: End,
    /// Each part has a row for each step, and one more unless `last_observation` is missing.
    pub(crate) observations: Vec<Values>,
    pub(crate) last_observation: LastObservation,
    pub(crate) actions: Option<Vec<Values>>,
    pub(crate) rewards: Option<Vec<f32>>,
    /// The masks have a row for each step, and one for the last observation.
    pub(crate) masks: Option<Vec<u8>>,
    pub(crate) weights: Option<Vec<f32>>,
    pub(crate) success: Option<bool>,
}

/// Why an episode ended, as far as the file shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Terminated,
    Truncated,
    /// The next row does not start from this one's next observation. A gap counts as a truncation.
    Gap,
    /// The end is a termination or a time limit, and the lengths of all episodes decide which.
    Unstated,
}

/// Where the file has the observation after an episode's last step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LastObservation {
    InExtraRow,
    InNextObservations,
    Missing,
}

impl Episode {
    pub(crate) fn total_reward(&self) -> Option<f64> {
        Some(self.rewards.as_ref()?.iter().copied().map(f64::from).sum())
    }

    /// A time limit bootstraps from the last observation, so without it the step must go. Nothing
    /// is learned from what follows a termination, so any observation can stand there.
    pub(crate) fn loses_last_step(&self) -> bool {
        self.last_observation == LastObservation::Missing && self.end != End::Terminated
    }

    /// Counts the steps that training keeps.
    pub(crate) fn whole_steps(&self) -> usize {
        self.steps - usize::from(self.loses_last_step())
    }
}

pub(crate) fn episodes(tables: &[Table]) -> impl Iterator<Item = &Episode> + Clone {
    tables.iter().flat_map(|table| &table.episodes)
}

/// Returns the parts of the actions, from the first table that has any.
pub(crate) fn action_parts(tables: &[Table]) -> &[Part] {
    tables
        .iter()
        .map(|table| &table.actions[..])
        .find(|parts| !parts.is_empty())
        .unwrap_or_default()
}

/// Whether two lists of parts hold the same numbers. A lone array is like one part of any name.
pub(crate) fn alike(ours: &[Part], theirs: &[Part]) -> bool {
    ours.len() == theirs.len()
        && ours.iter().zip(theirs).all(|(a, b)| {
            let lone = ours.len() == 1 && (a.suffix.is_empty() || b.suffix.is_empty());
            let flat = [a, b].iter().any(|part| same_shape(&part.row_shape, &[part.width]));
            (lone || a.suffix == b.suffix)
                && a.width == b.width
                && (flat || same_shape(&a.row_shape, &b.row_shape))
        })
}
