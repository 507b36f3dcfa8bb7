//! Windows of steps, cut from histories and padded to one length.

use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::column::Piece;
use crate::{Column, Done, History, packed};

/// These bound the bytes that field names and lengths take, for a batch and for each column.
const BATCH_OVERHEAD_BYTES: usize = 512;
const COLUMN_OVERHEAD_BYTES: usize = 64;
/// A window's context, length, weight and id.
const WINDOW_OVERHEAD_BYTES: usize = 20;

/// The shape of one sample: `steps` consecutive steps from a start, with `context` steps before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub context: usize,
    pub steps: usize,
}

impl Window {
    pub fn span(self) -> usize {
        self.context.saturating_add(self.steps)
    }

    /// The part of this window, placed at step `start`, that lies within `history`.
    fn within(self, history: &History, start: usize) -> Self {
        Self { context: self.context.min(start), steps: self.steps.min(history.len() - start) }
    }

    /// The rows of `source` for the `real` part of this window, with `extra` rows after its steps.
    fn piece(self, source: &Column, start: usize, real: Self, extra: usize) -> Piece<'_> {
        Piece {
            source,
            zeros_before: self.context - real.context,
            rows: start - real.context..start + real.steps + extra,
            zeros_after: self.steps - real.steps,
        }
    }
}

/// A training batch of windows laid end to end. Rows beyond an episode's ends are zero.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    pub window: Window,
    /// Each window has `window.span()` steps here, and one more observation.
    pub rows: History,
    /// Each window has just two observations: at its start, and after its last real step.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub ends_only: bool,
    /// The number of real steps, as opposed to padding, before each start.
    #[serde(with = "packed")]
    pub contexts: Vec<u32>,
    /// The number of real steps from each start on.
    #[serde(with = "packed")]
    pub lengths: Vec<u32>,
    /// The importance weight of each window.
    #[serde(with = "packed")]
    pub weights: Vec<f32>,
    /// The policy's recurrent state at the start of each window from a FIFO queue, if it has any.
    #[serde(default, skip_serializing_if = "Column::is_absent")]
    pub memories: Column,
    /// The priority whose weight is 1, which puts the batches of several shards on one scale.
    pub unit_priority: f64,
    /// The id of each window that came from replay, for priority updates. Those windows come first.
    #[serde(with = "packed")]
    pub ids: Vec<u64>,
    /// Names the table that gave the ids, which no other table accepts.
    pub incarnation: u64,
}

impl Batch {
    /// Makes an empty batch with room for `size` windows and the columns of `layout`.
    pub fn new(layout: &History, window: Window, size: usize) -> Self {
        let mut rows = layout.empty_like();
        for (column, extra) in rows.columns_mut() {
            column.reserve(size * (window.span() + extra));
        }
        Self {
            window,
            rows,
            ends_only: false,
            contexts: Vec::with_capacity(size),
            lengths: Vec::with_capacity(size),
            weights: Vec::with_capacity(size),
            memories: Column::default(),
            unit_priority: 1.0,
            ids: Vec::new(),
            incarnation: 0,
        }
    }

    /// Gathers the windows at `starts`, each of weight 1. It copies column by column, which is
    /// faster than [`push`](Self::push) for many windows.
    pub fn gather(layout: &History, window: Window, starts: &[(&History, usize)]) -> Self {
        let mut batch = Self::new(layout, window, starts.len());
        let real: Vec<_> =
            starts.iter().map(|&(history, start)| window.within(history, start)).collect();
        let columns = layout.columns().count();
        let mut sources = Vec::with_capacity(starts.len() * columns);
        for (history, _) in starts {
            history.columns().for_each(|(column, _)| sources.push(column));
        }
        for (index, (column, extra)) in batch.rows.columns_mut().enumerate() {
            if column.is_absent() {
                continue;
            }
            let windows = sources.chunks_exact(columns).zip(starts).zip(&real);
            let pieces = windows.map(|((sources, &(_, start)), &real)| {
                window.piece(sources[index], start, real, extra)
            });
            pieces.clone().for_each(Piece::prefetch);
            column.extend_padded(pieces);
        }
        batch.contexts.extend(real.iter().map(|real| real.context as u32));
        batch.lengths.extend(real.iter().map(|real| real.steps as u32));
        batch.weights.resize(starts.len(), 1.0);
        batch
    }

    /// An upper bound on the bytes that a batch of `size` windows takes in a frame.
    pub fn encoded_bytes(layout: &History, window: Window, size: usize) -> usize {
        let columns = layout.columns().map(|(column, extra)| {
            let rows = window.span().saturating_add(extra).saturating_mul(size);
            rows.saturating_mul(column.row_bytes()).saturating_add(COLUMN_OVERHEAD_BYTES)
        });
        let rest = [size.saturating_mul(WINDOW_OVERHEAD_BYTES), BATCH_OVERHEAD_BYTES];
        columns.chain(rest).fold(0, usize::saturating_add)
    }

    /// Appends the window of `history` that starts at step `start`. A column that the history lacks
    /// gets zeros.
    pub fn push(&mut self, history: &History, start: usize, weight: f32) {
        let real = self.window.within(history, start);
        for ((column, extra), (source, _)) in self.rows.columns_mut().zip(history.columns()) {
            if source.is_absent() {
                column.push_zeros(self.window.span() + extra);
            } else if !column.is_absent() {
                column.extend_padded([self.window.piece(source, start, real, extra)]);
            }
        }
        self.contexts.push(real.context as u32);
        self.lengths.push(real.steps as u32);
        self.weights.push(weight);
    }

    /// Appends the windows of a batch that has the same columns and comes from the same table.
    pub fn append(&mut self, other: Self) {
        for ((column, _), (source, _)) in self.rows.columns_mut().zip(other.rows.columns()) {
            column.extend_from(source, 0..source.rows());
        }
        self.memories.extend_from(&other.memories, 0..other.memories.rows());
        self.contexts.extend(other.contexts);
        self.lengths.extend(other.lengths);
        self.weights.extend(other.weights);
        self.ids.extend(other.ids);
    }

    /// Drops every observation but each window's first and last. Masks stay whole.
    pub fn keep_ends_only(&mut self) {
        let ends = (0..self.len()).flat_map(|window| {
            [0, self.lengths[window] as usize].map(|offset| self.observation_row(window, offset))
        });
        let ends = Vec::from_iter(ends);
        self.rows.observations.iter_mut().for_each(|column| *column = column.select(&ends));
        self.ends_only = true;
    }

    /// The rows of each window's first `steps` actions, as chunks laid end to end. A chunk that
    /// runs past its episode's end repeats the last action.
    pub fn chunk_rows(&self, steps: usize) -> Vec<usize> {
        let rows = (0..self.len()).flat_map(|window| {
            let last = self.lengths[window] as usize - 1;
            (0..steps).map(move |offset| self.step_row(window, offset.min(last)))
        });
        rows.collect()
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

    /// The row of observations that is `offset` steps after a window's start. Panics if the batch
    /// has only the ends, and that is neither.
    pub fn observation_row(&self, window: usize, offset: usize) -> usize {
        if !self.ends_only {
            return self.mask_row(window, offset);
        }
        assert!(offset == 0 || offset == self.lengths[window] as usize, "the row was not fetched");
        2 * window + usize::from(offset > 0)
    }

    /// The row of masks that is `offset` steps after a window's start.
    pub fn mask_row(&self, window: usize, offset: usize) -> usize {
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
    use crate::frame;
    use crate::history::tests::counting_history;
    use crate::message::Reply;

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

    #[test]
    fn gathering_gives_what_pushing_does() {
        let histories = [counting_history(4, Done::Truncated), counting_history(9, Done::No)];
        let [short, long] = &histories;
        let starts = [(short, 0), (long, 5), (short, 3), (long, 1)];
        let window = Window { context: 2, steps: 3 };
        let mut pushed = Batch::new(short, window, 0);
        starts.iter().for_each(|&(history, start)| pushed.push(history, start, 1.0));
        assert_eq!(Batch::gather(short, window, &starts), pushed);
    }

    #[test]
    fn the_encoded_size_is_bounded_closely() {
        let history = counting_history(4, Done::No);
        let window = Window { context: 1, steps: 2 };
        let batch = Batch::gather(&history, window, &[(&history, 1); 1_000]);
        let batches = vec![Batch { ids: vec![u64::MAX; 1_000], incarnation: u64::MAX, ..batch }];
        let reply = Reply::Batches { tag: u32::MAX, batches };
        let bytes = frame::encode(&reply).unwrap().len();
        assert!((bytes..bytes + 2_000).contains(&Batch::encoded_bytes(&history, window, 1_000)));
        assert_eq!(Batch::encoded_bytes(&history, window, usize::MAX), usize::MAX);
    }
}
