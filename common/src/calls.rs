//! Structured actions: a function, called with a point, a unit or nothing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{BoxSpace, Column, DType, Space, Spaces};

/// This value fills the column of an argument that the step's function does not take.
pub const ABSENT: i32 = -1;
/// The parts of a structured action, in the order of their columns.
const PARTS: [&str; 4] = ["function", "unit", "x", "y"];
const UNITS: &str = "/units";
const UNIT_MASK: &str = "/unit_mask";

/// The kind of argument that a function of a structured action takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Argument {
    Nothing,
    Point,
    Unit,
}

/// Where an observation keeps its units.
#[derive(Clone, Copy, Debug)]
pub struct UnitList {
    /// The observation's part with a vector in each slot.
    pub vectors: usize,
    /// The observation's part with a 1 for each slot that holds a unit.
    pub mask: usize,
    pub slots: usize,
    /// The length of a unit's vector.
    pub width: usize,
}

impl Argument {
    /// Whether a function with this argument fills that column of the action.
    pub fn fills(self, part: usize) -> bool {
        matches!((part, self), (0, _) | (1, Self::Unit) | (2 | 3, Self::Point))
    }
}

impl Spaces {
    /// `observation` holds the parts beside the `units`, whose shape is `[slots, width]`.
    pub fn structured(
        mut observation: BTreeMap<String, Space>,
        units: BoxSpace,
        functions: &[Argument],
        [columns, rows]: [usize; 2],
    ) -> Self {
        let slots = units.shape[0];
        observation.insert(UNIT_MASK[1..].to_owned(), Space::bytes(&[slots], 1));
        observation.insert(UNITS[1..].to_owned(), Space::Box(units));
        let choices = [functions.len(), slots, columns, rows].map(Space::Discrete);
        let action = Space::Dict(PARTS.map(str::to_owned).into_iter().zip(choices).collect());
        let plain = Self::new(Space::Dict(observation), action);
        Self { masked: true, functions: functions.to_vec(), ..plain }
    }

    /// Returns the unit list, or `None` unless actions are structured.
    pub fn unit_list(&self) -> Option<UnitList> {
        self.functions.first().and_then(|_| self.structure().ok())
    }

    /// The unit list that structured actions point into, or what these spaces lack for that.
    pub fn structure(&self) -> Result<UnitList, String> {
        let parts = self.observation.parts();
        let array = |name: &str| {
            parts.iter().enumerate().find_map(|(index, (suffix, part))| match part {
                Space::Box(array) if suffix == name => Some((index, array.dtype, &array.shape[..])),
                _ => None,
            })
        };
        let Some((vectors, DType::F32, &[slots, width])) = array(UNITS) else {
            return Err(format!("observation{UNITS} must be a Box of floats, [slots, width]"));
        };
        let Some((mask, ..)) =
            array(UNIT_MASK).filter(|&(_, dtype, shape)| dtype == DType::U8 && shape == [slots])
        else {
            return Err(format!("observation{UNIT_MASK} must be MultiBinary({slots})"));
        };
        let action = self.action.parts();
        let named = action.iter().map(|(suffix, part)| match part {
            Space::Discrete(_) => suffix.trim_start_matches('/'),
            _ => "",
        });
        if !named.eq(PARTS) {
            return Err(format!("the action must be a Dict of the Discrete parts {PARTS:?}"));
        }
        for (part, count) in [self.functions.len(), slots].into_iter().enumerate() {
            if action[part].1.features() != count {
                return Err(format!("action/{} must be Discrete({count})", PARTS[part]));
            }
        }
        Ok(UnitList { vectors, mask, slots, width })
    }

    /// Whether the step in this row of `actions` has a value for `part`. Only an argument can lack
    /// one.
    pub fn fills(&self, actions: &[Column], row: usize, part: usize) -> bool {
        let function = || self.functions.get(actions[0].values::<i32>()[row] as usize);
        self.functions.is_empty() || part == 0 || function().is_some_and(|takes| takes.fills(part))
    }

    /// Makes every argument that its function does not take [`ABSENT`].
    pub fn clear_unused_arguments(&self, actions: &mut [Column]) {
        for part in 1..actions.len() {
            for row in 0..actions[0].rows() {
                if !self.fills(actions, row, part) {
                    actions[part].values_mut()[row] = ABSENT;
                }
            }
        }
    }
}

impl UnitList {
    /// Masks the functions that take a unit, if this row of `observations` has none.
    pub fn restrict(
        self,
        mask: &mut [u8],
        takes: &[Argument],
        observations: &[Column],
        row: usize,
    ) {
        if self.flags(observations, row).iter().all(|&flag| flag == 0) {
            let unit_functions =
                mask.iter_mut().zip(takes).filter(|(_, takes)| **takes == Argument::Unit);
            unit_functions.for_each(|(flag, _)| *flag = 0);
        }
    }

    /// Whether that part of the observation is the vectors or their mask.
    pub fn holds(self, part: usize) -> bool {
        part == self.vectors || part == self.mask
    }

    pub fn flags(self, observations: &[Column], row: usize) -> &[u8] {
        observations[self.mask].row(row)
    }

    /// The slot that the action in this row points at, if it holds no unit.
    pub fn missed(self, observations: &[Column], actions: &[Column], row: usize) -> Option<i32> {
        let slot = actions[1].values::<i32>()[row];
        (self.flags(observations, row).get(slot as usize) == Some(&0)).then_some(slot)
    }
}
