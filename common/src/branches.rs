//! The discrete numbers of an action, however its space spells them.
//!
//! `Discrete` and `MultiDiscrete` count from 0. Buttons, and choices that start elsewhere, are a
//! `Box` of integers, so a column always holds the environment's own values.

use std::ops::Range;

use crate::{Column, DType, Space, Spaces};

/// One discrete number, such as a button or an element of a `MultiDiscrete`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    /// The part of the space, and so the column, that holds it.
    pub part: usize,
    /// Its place in a row of that column.
    pub index: usize,
    /// The value of its first choice.
    pub start: i32,
    pub choices: usize,
    /// The number of choices that earlier branches have.
    pub offset: usize,
}

impl Branch {
    /// The places of its choices in a mask, or among the logits of all branches.
    pub fn flags(self) -> Range<usize> {
        self.offset..self.offset + self.choices
    }

    /// Returns the value in this row of its column.
    pub fn value(self, column: &Column, row: usize) -> i32 {
        match column.dtype() {
            DType::U8 => column.row::<u8>(row)[self.index].into(),
            _ => column.row::<i32>(row)[self.index],
        }
    }

    /// Returns the choice in this row of its column, counted from 0, if the value is one.
    pub fn choice(self, column: &Column, row: usize) -> Option<usize> {
        let choice = self.value(column, row).checked_sub(self.start)?;
        usize::try_from(choice).ok().filter(|&choice| choice < self.choices)
    }

    pub fn set_choice(self, column: &mut Column, row: usize, choice: usize) {
        let value = self.start + choice as i32;
        match column.dtype() {
            DType::U8 => column.row_mut(row)[self.index] = value as u8,
            _ => column.row_mut(row)[self.index] = value,
        }
    }
}

impl Space {
    /// Lists the discrete numbers of an action, in the order of their columns.
    pub fn branches(&self) -> Vec<Branch> {
        let mut branches = Vec::new();
        let mut offset = 0;
        for (part, (_, space)) in self.parts().into_iter().enumerate() {
            let mut ranges = Vec::from_iter(space.choices().iter().map(|&choices| (0, choices)));
            if let Self::Box(array) = space
                && array.dtype != DType::F32
            {
                let bounds = array.low.iter().zip(&array.high);
                ranges.extend(bounds.map(|(low, high)| (*low as i32, (high - low + 1.0) as usize)));
            }
            for (index, (start, choices)) in ranges.into_iter().enumerate() {
                branches.push(Branch { part, index, start, choices, offset });
                offset = offset.saturating_add(choices);
            }
        }
        branches
    }

    /// Whether an action is one array of floats.
    pub fn is_continuous(&self) -> bool {
        matches!(self, Self::Box(array) if array.dtype == DType::F32)
    }

    /// Whether an action is one discrete number and nothing else.
    pub fn is_one_choice(&self) -> bool {
        !matches!(self, Self::Dict(_)) && self.branches().len() == 1
    }

    /// Counts the numbers of an action once each of its branches is one-hot.
    pub fn action_features(&self) -> usize {
        let parts = self.parts().into_iter().filter(|(_, part)| part.is_continuous());
        let controls: usize = parts.map(|(_, part)| part.features()).sum();
        controls + self.branches().last().map_or(0, |last| last.flags().end)
    }

    /// Whether a tuple is meant, because the parts are named by their positions.
    pub fn is_tuple(&self) -> bool {
        let Self::Dict(parts) = self else { return false };
        (0..parts.len()).all(|position| parts.contains_key(&position.to_string()))
    }
}

impl Spaces {
    /// The branches that a mask has flags for. Of a structured action, that is only the function.
    pub fn maskable_branches(&self) -> Vec<Branch> {
        let mut branches = self.action.branches();
        if !self.functions.is_empty() {
            branches.truncate(1);
        }
        branches
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::BoxSpace;

    #[test]
    fn every_spelling_of_a_choice_is_a_branch_that_keeps_its_own_values() {
        let turn = BoxSpace { dtype: DType::I32, shape: vec![], low: vec![-1.0], high: vec![1.0] };
        let action = Space::named([
            ("buttons", Space::bytes(&[2], 1)),
            ("gear", Space::MultiDiscrete(vec![4])),
            ("stick", Space::vector(&[-1.0; 2], &[1.0; 2])),
            ("turn", Space::Box(turn)),
        ]);
        let branches = action.branches();
        let places = branches.iter().map(|branch| (branch.part, branch.index, branch.flags()));
        assert!(places.eq([(0, 0, 0..2), (0, 1, 2..4), (1, 0, 4..8), (3, 0, 8..11)]));
        assert_eq!(action.action_features(), 13);

        let mut column = Column::new(1, vec![2, i32::MAX, 0]);
        branches[3].set_choice(&mut column, 2, 0);
        assert_eq!(column.values::<i32>()[2], -1);
        assert_eq!([0, 1, 2].map(|row| branches[3].choice(&column, row)), [None, None, Some(0)]);
    }
}
