//! Copies the table out a little at a time, so that a snapshot never holds requests up for long.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use understudy_common::packed;

use super::{Slice, SliceRecord, Store, footprint};

/// A chunk ends with the slice that takes it past this.
const CHUNK_BYTES: usize = 1 << 20;

/// The contents or the priorities of a range of consecutive slices.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Chunk<T> {
    pub(crate) serials: Range<u64>,
    pub(crate) contents: T,
}

/// The priority of each start in a chunk, in order.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Priorities(#[serde(with = "packed")] Vec<f32>);

impl Store {
    /// Copies as many of the `wanted` slices as fit a chunk, skipping any that were evicted.
    pub(crate) fn copy_slices(&self, wanted: Range<u64>) -> Chunk<Vec<SliceRecord>> {
        let serials = self.chunk(wanted, |slice| footprint(&slice.history, &slice.pictures, 0));
        let copy = |Slice { history, pictures, sampleable, .. }: &Slice| SliceRecord {
            history: (**history).clone(),
            pictures: pictures.to_vec(),
            sampleable: sampleable.start as usize..sampleable.end as usize,
            memory: Vec::new(),
        };
        Chunk { contents: self.held(serials.clone()).map(copy).collect(), serials }
    }

    /// Whether its records hold compressed pictures, which the first release cannot read.
    pub(crate) fn has_pictures(&self) -> bool {
        !self.stacks.is_empty()
    }

    /// Makes a record's history whole again, or returns `None` if its pictures are damaged.
    pub(crate) fn unpack(&self, mut record: SliceRecord) -> Option<SliceRecord> {
        for pictures in std::mem::take(&mut record.pictures) {
            pictures.put_back(&mut record.history, &self.stacks)?;
        }
        Some(record)
    }

    pub(crate) fn copy_priorities(&self, wanted: Range<u64>) -> Chunk<Priorities> {
        let serials = self.chunk(wanted, |slice| slice.sampleable.len() * size_of::<f64>());
        let ids = self.held(serials.clone()).flat_map(Slice::ids);
        let priorities = ids.map(|id| self.priorities.get(self.slot(id)) as f32).collect();
        Chunk { serials, contents: Priorities(priorities) }
    }

    /// Restores a chunk's priorities, and returns whether there was a positive number for each
    /// start. Priorities of evicted slices come first and are skipped.
    pub(crate) fn restore_priorities(&mut self, chunk: Chunk<Priorities>) -> bool {
        let Chunk { serials, contents: Priorities(priorities) } = chunk;
        let all_held = serials.start >= self.first_serial;
        let slots: Vec<usize> =
            self.held(serials).flat_map(Slice::ids).map(|id| self.slot(id)).collect();
        let is_valid = |priority: &f32| priority.is_finite() && *priority > 0.0;
        let fits = priorities.len() == slots.len() || (!all_held && priorities.len() > slots.len());
        if !fits || !priorities.iter().all(is_valid) {
            return false;
        }
        let priorities =
            priorities[priorities.len() - slots.len()..].iter().copied().map(f64::from);
        self.highest_priority = priorities.clone().fold(self.highest_priority, f64::max);
        self.priorities.set(slots.into_iter().zip(priorities));
        true
    }

    fn chunk(&self, wanted: Range<u64>, bytes: impl Fn(&Slice) -> usize) -> Range<u64> {
        let start = wanted.start.max(self.first_serial).min(wanted.end);
        let mut total = 0;
        let has_room = |slice: &&Slice| {
            let before = total;
            total += bytes(slice);
            before < CHUNK_BYTES
        };
        start..start + self.held(start..wanted.end).take_while(has_room).count() as u64
    }

    fn held(&self, serials: Range<u64>) -> impl Iterator<Item = &Slice> {
        let held = self.serials();
        let index = |serial: u64| (serial.clamp(held.start, held.end) - held.start) as usize;
        self.slices.range(index(serials.start)..index(serials.end.max(serials.start)))
    }
}

impl Slice {
    fn ids(&self) -> Range<u64> {
        self.first_id..self.first_id + self.sampleable.len() as u64
    }
}
