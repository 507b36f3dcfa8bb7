//! Cuts a batch's windows out of stored slices, and decompresses only the pictures that it holds.

use understudy_common::{Batch, Column, Window};

use super::Slice;

/// Gathers the windows at these rows of these slices, of which there is at least one.
pub(super) fn gather(window: Window, ends_only: bool, starts: &[(&Slice, usize)]) -> Batch {
    let plain = Vec::from_iter(starts.iter().map(|&(slice, row)| (&*slice.history, row)));
    let first = starts[0].0;
    let stacks = first.pictures.iter().map(|each| each.stack);
    let mut layout = first.history.empty_like();
    stacks.clone().for_each(|stack| layout.observations[stack.column] = Column::default());
    let mut batch = Batch::gather(&layout, window, &plain);
    if ends_only {
        batch.keep_ends_only();
    }
    let rows_per_window = if ends_only { 2 } else { window.span() + 1 };
    for (index, stack) in stacks.enumerate() {
        let width = stack.row_bytes();
        let mut values = vec![0; starts.len() * rows_per_window * width];
        for (place, &(slice, start)) in starts.iter().enumerate() {
            let mut read = |rows, first_row: usize| {
                let written = slice.pictures[index].read(rows, &mut values[first_row * width..]);
                written.expect("the store has compressed these itself");
            };
            let length = batch.lengths[place] as usize;
            if ends_only {
                for offset in [0, length] {
                    read(start + offset..start + offset + 1, batch.observation_row(place, offset));
                }
            } else {
                let context = batch.contexts[place] as usize;
                read(
                    start - context..start + length + 1,
                    batch.observation_row(place, 0) - context,
                );
            }
        }
        batch.rows.observations[stack.column] = Column::new(width, values);
    }
    batch
}
