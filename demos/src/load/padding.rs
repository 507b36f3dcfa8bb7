//! The rows that pad stacked episodes to one length.

use std::collections::BTreeMap;

use super::ends::Span;
use super::view::Stack;
use crate::array::{Array, Values};
use crate::names::{Key, Role};

pub(super) struct Padding {
    stack: Stack,
    /// The row at which each episode's padding starts.
    starts: Vec<usize>,
}

impl Padding {
    /// Finds the padding, if an array lists the episodes' lengths.
    pub(super) fn of(stack: Stack, arrays: &BTreeMap<Key, Array>) -> Option<Self> {
        let lengths = arrays.get(&(Role::Lengths, String::new()));
        let lengths = lengths.filter(|lengths| lengths.rows == stack.episodes)?;
        let start = |(episode, length): (usize, f32)| {
            let is_length = (1.0..=stack.steps as f32).contains(&length);
            is_length.then(|| episode * stack.steps + length as usize)
        };
        let starts = lengths.values.numbers().enumerate().map(start).collect::<Option<_>>()?;
        Some(Self { stack, starts })
    }

    /// Padding may hold anything, such as NaN or flags that stay set, so zeros replace it in the
    /// arrays that have a row for each step.
    pub(super) fn clear(&self, arrays: &mut BTreeMap<Key, Array>, rows: usize) {
        arrays.remove(&(Role::EpisodeIds, String::new()));
        for array in arrays.values_mut().filter(|array| array.rows == rows) {
            for (episode, start) in self.starts.iter().enumerate() {
                let cells = start * array.width..(episode + 1) * self.stack.steps * array.width;
                match &mut array.values {
                    Values::Bytes(values) => values[cells].fill(0),
                    Values::Floats(values) => values[cells].fill(0.0),
                }
            }
        }
    }

    pub(super) fn cut_off(&self, spans: &mut Vec<Span>) {
        for span in spans.iter_mut() {
            let end = self.starts[span.rows.start / self.stack.steps];
            span.has_final_row &= span.rows.end <= end;
            span.rows.end = span.rows.end.min(end);
        }
        spans.retain(|span| !span.rows.is_empty());
        spans.iter_mut().enumerate().for_each(|(index, span)| span.index = index);
    }
}
