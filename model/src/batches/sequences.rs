//! A batch of windows as sequences, packed so that no padded step is computed on. For a GPU, a
//! short window repeats its last observation instead, so that every batch has one shape.

use std::cmp::Reverse;

use understudy_common::{Batch, Column, History, RunSpec};

use crate::policy::Packing;
use crate::{Compute, Encoder, Inputs};

/// The sequences of a batch, with a row for each observation, in order of time.
pub struct Sequences {
    pub inputs: Inputs,
    /// Each observation has the action taken after it. One that only ends a window repeats the
    /// action before.
    pub actions: Vec<Column>,
    /// Each window lists the row of each step from its start and, unless it is a demonstration, of
    /// its last observation.
    pub rows: Vec<Vec<usize>>,
}

impl Sequences {
    /// The windows from `first_demo` on are demonstrations. They have no stored memory, so a policy
    /// that has one starts with zeros at the beginning of their context.
    pub fn new(
        batch: &Batch,
        first_demo: usize,
        spec: &RunSpec,
        encoder: &Encoder,
        compute: &Compute,
    ) -> Self {
        let width = spec.memory_width();
        let lead = |window: usize| {
            if window < first_demo || width == 0 { 0 } else { batch.contexts[window] as usize }
        };
        let length = |window: usize| {
            lead(window) + batch.lengths[window] as usize + usize::from(window < first_demo)
        };
        // A GPU compiles kernels anew for some shapes, so padding costs it less than a varying size.
        let padded_length = |window: usize| match compute.is_gpu() {
            true if window < first_demo => batch.window.steps + 1,
            true if width == 0 => batch.window.steps,
            true => batch.window.span(),
            false => length(window),
        };
        let mut order: Vec<usize> = (0..batch.len()).collect();
        order.sort_by_key(|&window| Reverse(padded_length(window)));

        let mut seen = Vec::new();
        let mut steps = Vec::new();
        let mut called = Vec::new();
        let mut counts = Vec::new();
        let mut rows = vec![Vec::new(); batch.len()];
        for time in 0..order.first().map_or(0, |&longest| padded_length(longest)) {
            let going = &order[..order.partition_point(|&window| padded_length(window) > time)];
            counts.push(going.len());
            for &window in going {
                if (lead(window)..length(window)).contains(&time) {
                    rows[window].push(seen.len());
                }
                let real_time = time.min(length(window) - 1);
                seen.push(batch.observation_row(window, real_time) - lead(window));
                let step = batch.step_row(window, real_time) - lead(window);
                steps.push(step.min(batch.step_row(window, batch.lengths[window] as usize - 1)));
                if time > 0 && !spec.spaces.functions.is_empty() {
                    let before = step - usize::from(real_time > 0);
                    called.push(batch.rows.actions[0].values::<i32>()[before] as usize);
                }
            }
        }
        let mut memories = Column::new(width, vec![0f32; width * batch.len()]);
        for (place, &window) in
            order.iter().enumerate().filter(|(_, window)| **window < batch.memories.rows())
        {
            memories.values_mut()[place * width..][..width]
                .copy_from_slice(batch.memories.row::<f32>(window));
        }
        let packing = Packing { rows: &seen, counts, memories: &memories, called: &called };
        let History { observations, masks, actions, .. } = &batch.rows;
        Self {
            inputs: Inputs::new(spec, encoder, observations, masks, packing, compute),
            actions: actions.iter().map(|part| part.select(&steps)).collect(),
            rows,
        }
    }

    /// Takes only each window's first observation, with all of the window's continuous actions as
    /// one chunk. A chunk that runs past its episode's end repeats the last action.
    pub fn chunks(batch: &Batch, spec: &RunSpec, encoder: &Encoder, compute: &Compute) -> Self {
        let windows = 0..batch.len();
        let seen = Vec::from_iter(windows.clone().map(|window| batch.observation_row(window, 0)));
        let chunk_steps = spec.settings.network.chunk_steps;
        let History { observations, masks, actions, .. } = &batch.rows;
        let chunks = actions[0].select(&batch.chunk_rows(chunk_steps)).into_values::<f32>();
        let no_memories = Column::default();
        let packing =
            Packing { rows: &seen, counts: vec![seen.len()], memories: &no_memories, called: &[] };
        Self {
            inputs: Inputs::new(spec, encoder, observations, masks, packing, compute),
            actions: vec![Column::new(chunk_steps * actions[0].width(), chunks)],
            rows: windows.map(|window| vec![window]).collect(),
        }
    }

    /// Counts the rows.
    pub fn size(&self) -> usize {
        self.actions[0].rows()
    }
}
