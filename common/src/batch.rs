//! Windows of steps, cut from histories and padded to one length.

use serde::{Deserialize, Serialize};

use crate::{Done, History, packed};

/// `steps` steps from a start, with `context` steps before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub context: usize,
    pub steps: usize,
}

impl Window {
    pub fn span(self) -> usize {
        self.context.saturating_add(self.steps)
    }
}

/// Windows laid end to end. Rows beyond an episode's ends are zero.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    pub window: Window,
    /// `window.span()` steps, and one more observation, for each window.
    pub rows: History,
    /// Real steps before each start.
    #[serde(with = "packed")]
    pub contexts: Vec<u32>,
    /// Real steps from each start on.
    #[serde(with = "packed")]
    pub lengths: Vec<u32>,
    /// The importance weight of each window.
    #[serde(with = "packed")]
    pub weights: Vec<f32>,
    /// The name of each window that came from replay, for priority updates. These come first.
    #[serde(with = "packed")]
    pub ids: Vec<u64>,
    /// Names the table that gave the ids, which no other table accepts.
    pub incarnation: u64,
}

impl Batch {
    /// Room for `size` windows with the columns of `layout`.
    pub fn new(layout: &History, window: Window, size: usize) -> Self {
        let mut rows = layout.empty_like();
        for (column, extra) in rows.columns_mut() {
            column.reserve(size * (window.span() + extra));
        }
        Self {
            window,
            rows,
            contexts: Vec::with_capacity(size),
            lengths: Vec::with_capacity(size),
            weights: Vec::with_capacity(size),
            ids: Vec::new(),
            incarnation: 0,
        }
    }

    /// Appends the window of `history` that starts at step `start`.
    pub fn push(&mut self, history: &History, start: usize, weight: f32) {
        let context = self.window.context.min(start);
        let length = self.window.steps.min(history.len() - start);
        let (before, after) = (self.window.context - context, self.window.steps - length);
        for ((column, extra), (source, _)) in self.rows.columns_mut().zip(history.columns()) {
            if column.is_absent() {
                continue;
            }
            if before > 0 {
                column.push_zeros(before);
            }
            column.extend_from(source, start - context..start + length + extra);
            if after > 0 {
                column.push_zeros(after);
            }
        }
        self.contexts.push(context as u32);
        self.lengths.push(length as u32);
        self.weights.push(weight);
    }

    pub fn len(&self) -> usize {
        self.lengths.len()
    }

    pub fn is_empty(&self) -> bool {
        self.lengths.is_empty()
    }

    /// The row of actions, rewards and dones that is `offset` steps after a window's start.
    pub fn step_row(&self, window: usize, offset: usize) -> usize {
        window * self.window.span() + self.window.context + offset
    }

    /// The row of observations and masks that is `offset` steps after a window's start.
    pub fn observation_row(&self, window: usize, offset: usize) -> usize {
        self.step_row(window, offset) + window
    }

    /// How a window's last real step ended.
    pub fn ending(&self, window: usize) -> Done {
        self.rows.done(self.step_row(window, self.lengths[window] as usize - 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::tests::counting_history;

    #[test]
    fn windows_are_padded_at_an_episodes_ends() {
        let history = counting_history(4, Done::Truncated);
        let mut batch = Batch::new(&history, Window { context: 1, steps: 2 }, 3);
        for start in [0, 1, 3] {
            batch.push(&history, start, 1.0);
        }
        assert_eq!(batch.rows.rewards.values::<f32>(), [0., 1., 2., 1., 2., 3., 3., 4., 0.]);
        assert_eq!(
            batch.rows.observations[0].values::<f32>(),
            [0., 0., 1., 2., 0., 1., 2., 3., 2., 3., 4., 0.]
        );
        assert_eq!((&batch.contexts[..], &batch.lengths[..]), (&[0, 1, 1][..], &[2, 2, 1][..]));
        assert_eq!(batch.rows.observations[0].row::<f32>(batch.observation_row(2, 1)), [4.0]);
        assert_eq!([batch.ending(1), batch.ending(2)], [Done::No, Done::Truncated]);
    }
}
