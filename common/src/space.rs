//! Observation and action spaces, as in Gymnasium.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Argument, Column, DType};

/// An environment's observation and action spaces, and how its players share it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spaces {
    /// The observation space of one seat, which is one player's place in an environment.
    pub observation: Space,
    /// The action space of one seat.
    pub action: Space,
    /// Whether each observation comes with a mask of the legal discrete actions.
    pub masked: bool,
    /// The number of players that act at once in each environment.
    pub seats: usize,
    /// Whether two players take turns in the one seat, each seeing and earning from its own side.
    #[serde(default)]
    pub two_players: bool,
    /// What each function takes, if actions are structured.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub functions: Vec<Argument>,
}

/// The set of values that an observation or an action can take.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Space {
    Box(BoxSpace),
    /// One of `0..n`, held as an `i32`.
    Discrete(usize),
    /// For each `n`, one of `0..n`, in one row of `i32`.
    MultiDiscrete(Vec<usize>),
    /// Named parts, each with its own column, in the order of their names. Those of a tuple are
    /// named by their positions.
    Dict(BTreeMap<String, Space>),
}

/// An array whose elements each lie between their own bounds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BoxSpace {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub low: Vec<f32>,
    pub high: Vec<f32>,
}

impl Spaces {
    /// Makes spaces with one seat and no action mask.
    pub fn new(observation: Space, action: Space) -> Self {
        Self {
            observation,
            action,
            masked: false,
            seats: 1,
            two_players: false,
            functions: Vec::new(),
        }
    }

    /// Whether an action has three or more continuous numbers, as for a robot's joints.
    pub fn has_many_controls(&self) -> bool {
        self.action.is_continuous() && self.action.features() >= 3
    }

    /// An empty column for the masks, absent if there are none. A mask has a flag for each choice
    /// of each of the [`Self::maskable_branches`].
    pub fn mask_column(&self) -> Column {
        let last = self.masked.then(|| self.maskable_branches().pop()).flatten();
        last.map_or_else(Column::default, |last| Column::empty(DType::U8, last.flags().end))
    }

    /// Whether a policy with these spaces can act in an environment with the `offered` ones. It may
    /// use only a part of the range of a continuous action.
    pub fn fit_within(&self, offered: &Self) -> bool {
        let (low, high): (Vec<_>, Vec<_>) = self.action.control_bounds().into_iter().unzip();
        offered.narrowed(&low, &high).is_some_and(|narrowed| narrowed == *self)
    }

    /// Lets the action's continuous numbers take any finite value.
    pub fn with_unbounded_controls(mut self) -> Self {
        self.action.set_control_bounds(&mut std::iter::repeat((f32::MIN, f32::MAX)));
        self
    }

    /// Gives the action's continuous numbers other bounds, or `None` unless there is a pair for
    /// each, within its own.
    pub fn narrowed(&self, low: &[f32], high: &[f32]) -> Option<Self> {
        let own = self.action.control_bounds();
        let mut bounds = low.iter().copied().zip(high.iter().copied());
        let is_within = |((low, high), (least, most)): ((f32, f32), &(f32, f32))| {
            *least <= low && low <= high && high <= *most
        };
        let has_each = low.len() == own.len() && high.len() == own.len();
        (has_each && bounds.clone().zip(&own).all(is_within)).then(|| {
            let mut narrowed = self.clone();
            narrowed.action.set_control_bounds(&mut bounds);
            narrowed
        })
    }
}

impl Space {
    /// A vector of `f32`.
    pub fn vector(low: &[f32], high: &[f32]) -> Self {
        Self::Box(BoxSpace {
            dtype: DType::F32,
            shape: vec![low.len()],
            low: low.to_vec(),
            high: high.to_vec(),
        })
    }

    /// An array of bytes from 0 to `most`.
    pub fn bytes(shape: &[usize], most: u8) -> Self {
        let count = shape.iter().product();
        let low = vec![0.0; count];
        let high = vec![most.into(); count];
        Self::Box(BoxSpace { dtype: DType::U8, shape: shape.to_vec(), low, high })
    }

    /// A dictionary of the given parts.
    pub fn named<const N: usize>(parts: [(&str, Self); N]) -> Self {
        Self::Dict(parts.map(|(name, part)| (name.to_owned(), part)).into())
    }

    /// The boxes and discrete spaces inside, in column order. Each has the suffix that names it in
    /// a recording: empty for a lone array, otherwise like `/screen`.
    pub fn parts(&self) -> Vec<(String, &Self)> {
        let Self::Dict(entries) = self else {
            return vec![(String::new(), self)];
        };
        let nested = entries.iter().flat_map(|(name, space)| {
            let parts = space.parts().into_iter();
            parts.map(move |(suffix, part)| (format!("/{name}{suffix}"), part))
        });
        nested.collect()
    }

    /// The number of choices for each value of a discrete part. Empty for any other space.
    pub fn choices(&self) -> &[usize] {
        match self {
            Self::Discrete(choices) => std::slice::from_ref(choices),
            Self::MultiDiscrete(choices) => choices,
            Self::Box(_) | Self::Dict(_) => &[],
        }
    }

    /// The lowest and highest value of each continuous number, in the order of their columns.
    pub fn control_bounds(&self) -> Vec<(f32, f32)> {
        match self {
            Self::Box(array) if array.dtype == DType::F32 => {
                array.low.iter().copied().zip(array.high.iter().copied()).collect()
            }
            Self::Dict(entries) => entries.values().flat_map(Self::control_bounds).collect(),
            _ => Vec::new(),
        }
    }

    fn set_control_bounds(&mut self, bounds: &mut dyn Iterator<Item = (f32, f32)>) {
        match self {
            Self::Box(array) if array.dtype == DType::F32 => {
                (array.low, array.high) = bounds.take(array.low.len()).unzip();
            }
            Self::Dict(parts) => {
                parts.values_mut().for_each(|part| part.set_control_bounds(bounds))
            }
            _ => {}
        }
    }

    /// The bytes that one element takes in its columns.
    pub fn row_bytes(&self) -> usize {
        self.columns().iter().map(Column::row_bytes).sum()
    }

    /// An empty column for each part.
    pub fn columns(&self) -> Vec<Column> {
        match self {
            Self::Box(array) => vec![Column::empty(array.dtype, array.low.len())],
            Self::Discrete(_) => vec![Column::empty(DType::I32, 1)],
            Self::MultiDiscrete(choices) => vec![Column::empty(DType::I32, choices.len())],
            Self::Dict(entries) => entries.values().flat_map(Self::columns).collect(),
        }
    }

    /// Counts the numbers in one element once it is flattened, with discrete parts one-hot.
    pub fn features(&self) -> usize {
        match self {
            Self::Box(array) => array.low.len(),
            Self::Discrete(choices) => *choices,
            Self::MultiDiscrete(choices) => choices.iter().sum(),
            Self::Dict(entries) => entries.values().map(Self::features).sum(),
        }
    }
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Box(array) => write!(f, "Box({} {:?})", array.dtype, array.shape),
            Self::Discrete(choices) => write!(f, "Discrete({choices})"),
            Self::MultiDiscrete(choices) => write!(f, "MultiDiscrete({choices:?})"),
            Self::Dict(entries) => {
                let entries: Vec<String> =
                    entries.iter().map(|(name, space)| format!("{name}: {space}")).collect();
                write!(f, "Dict({})", entries.join(", "))
            }
        }
    }
}
