//! The table of slices, with a priority for each step at which a window may start.

mod chunks;
mod gather;
mod pictures;

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use rand::RngExt;
use serde::{Deserialize, Serialize};
use understudy_common::message::{Draw, Errors};
use understudy_common::settings::{ReplaySettings, Sampler};
use understudy_common::{Batch, Column, DType, History, HistorySlice, Random};

pub(crate) use self::chunks::{Chunk, Priorities};
use self::gather::gather;
use self::pictures::Pictures;
pub(crate) use self::pictures::Stack;
use crate::refusal::Refusal;
use crate::sum_tree::SumTree;

/// This is added to each error, so that every step can be drawn.
const ERROR_FLOOR: f32 = 1e-6;
const FIRST_SLOTS: usize = 64;
/// Once the table is this full, its ring grows straight to the size that it will need.
const LAST_GROWTH_FILL: f64 = 0.35;
/// Later slices may be longer, and so fit more starts into the same bytes.
const HEADROOM: f64 = 1.2;
/// A start's slot and its share of the sum tree, twice, since the ring may be half empty.
const START_BYTES: usize = 36;
/// A slice's place in the queue, its column lists, and what the allocator wastes around them.
const SLICE_BYTES: usize = size_of::<History>() + 512;
/// The ring is rebuilt in runs of this many starts, which bounds the sum tree's scratch space.
const REBUILD_STARTS: usize = 1 << 14;

/// The replay table. A start is a step at which a window may begin. Starts have consecutive ids,
/// and id i lives in slot i modulo the size of a ring that grows on demand. The oldest slices make
/// room for new ones.
pub(crate) struct Store {
    settings: ReplaySettings,
    /// The parts of the observation that are held compressed.
    stacks: Vec<Stack>,
    incarnation: u64,
    slices: VecDeque<Slice>,
    /// The serial number of the oldest slice, and so the count of those evicted.
    first_serial: u64,
    ids: Range<u64>,
    starts: Vec<Start>,
    priorities: SumTree,
    highest_priority: f64,
    steps: usize,
    bytes: usize,
    has_evicted: bool,
    /// The newest slices, which no draw from the queue has taken, and the starts in them.
    queued_slices: usize,
    queued_steps: usize,
    refused_errors: u64,
}

/// A stored run of consecutive steps from one episode.
struct Slice {
    /// The columns that `pictures` holds have no rows here.
    history: Box<History>,
    pictures: Box<[Pictures]>,
    sampleable: Range<u32>,
    first_id: u64,
    memory: Box<[f32]>,
}

/// Locates the first step of a window: a slice, and a row in it.
#[derive(Clone, Copy, Default)]
struct Start {
    /// Only the serial's low bits are kept, as fewer than 2^32 slices are ever held.
    slice_serial: u32,
    row: u32,
}

/// The part of a [`HistorySlice`] that the store keeps and that snapshots record.
#[derive(Serialize, Deserialize)]
pub(crate) struct SliceRecord {
    pub(crate) history: History,
    /// Only a snapshot's record has these, until [`Store::unpack`] has put them back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pictures: Vec<Pictures>,
    sampleable: Range<usize>,
    /// The policy's recurrent state. Snapshots leave it out, as a restored queue starts empty.
    #[serde(skip)]
    memory: Vec<f32>,
}

/// A slice that is known to fit the store.
pub(crate) struct Admitted {
    history: History,
    pictures: Vec<Pictures>,
    sampleable: Range<usize>,
    errors: Column,
    memory: Vec<f32>,
}

impl Store {
    pub(crate) fn new(
        settings: ReplaySettings,
        stacks: Vec<Stack>,
        incarnation: u64,
        first_serial: u64,
    ) -> Self {
        Self {
            settings,
            stacks,
            incarnation,
            slices: VecDeque::new(),
            first_serial,
            ids: 0..0,
            starts: vec![Start::default(); FIRST_SLOTS],
            priorities: SumTree::new(FIRST_SLOTS),
            highest_priority: 1.0,
            steps: 0,
            bytes: 0,
            has_evicted: false,
            queued_slices: 0,
            queued_steps: 0,
            refused_errors: 0,
        }
    }

    /// A new alpha applies to priorities set from now on. One slice always stays, so that a draw
    /// which the limiter has allowed finds something.
    pub(crate) fn configure(&mut self, settings: ReplaySettings) {
        self.settings = settings;
        while self.slices.len() > self.queued_slices.max(1) && !self.fits(self.steps, self.bytes) {
            self.evict_oldest();
        }
    }

    /// Checks slices, whose histories must be valid, and leaves out any with nothing to sample.
    pub(crate) fn admit(&self, slices: Vec<SliceRecord>) -> Result<Vec<Admitted>, Refusal> {
        let mut admitted: Vec<Admitted> = Vec::with_capacity(slices.len());
        for SliceRecord { mut history, sampleable, memory, .. } in slices {
            if sampleable.start > sampleable.end || sampleable.end > history.len() {
                return Err(Refusal::Sampleable);
            }
            let errors = mem::take(&mut history.errors);
            if !errors.is_absent() && (errors.dtype(), errors.width()) != (DType::F32, 1) {
                return Err(Refusal::ErrorColumn);
            }
            let layout = self.layout().or(admitted.first().map(|first| &first.history));
            if layout.is_some_and(|layout| !layout.same_layout(&history)) {
                return Err(Refusal::MixedLayouts);
            }
            let steps = history.len();
            let pictures = Vec::from_iter(
                self.stacks.iter().map(|&stack| Pictures::take(&mut history, stack)),
            );
            let bytes = footprint(&history, &pictures, sampleable.len());
            if !self.fits(steps, bytes) {
                return Err(Refusal::OversizeSlice { steps, bytes });
            }
            if !sampleable.is_empty() {
                admitted.push(Admitted { history, pictures, sampleable, errors, memory });
            }
        }
        Ok(admitted)
    }

    /// Returns the number of starts added.
    pub(crate) fn insert(&mut self, slice: Admitted) -> usize {
        let Admitted { history, pictures, sampleable, errors, memory } = slice;
        let starts = sampleable.len();
        self.steps += history.len();
        self.bytes += footprint(&history, &pictures, starts);
        // The queue has a bound of its own, and loses nothing to the caps.
        while self.slices.len() > self.queued_slices && !self.fits(self.steps, self.bytes) {
            self.evict_oldest();
        }
        self.reserve_slots(self.len() + starts);

        let slice_serial = self.serials().end as u32;
        let mut priorities = Vec::with_capacity(starts);
        for (id, row) in (self.ids.end..).zip(sampleable.clone()) {
            let slot = self.slot(id);
            self.starts[slot] = Start { slice_serial, row: row as u32 };
            let error = (!errors.is_absent()).then(|| errors.values::<f32>()[row].abs());
            let priority = error.and_then(|error| self.priority_of(error));
            priorities.push((slot, priority.unwrap_or(self.highest_priority)));
        }
        self.priorities.set(priorities);
        let sampleable = sampleable.start as u32..sampleable.end as u32;
        self.slices.push_back(Slice {
            history: history.into(),
            pictures: pictures.into(),
            sampleable,
            first_id: self.ids.end,
            memory: memory.into(),
        });
        if self.settings.sampler == Sampler::Fifo {
            self.queued_slices += 1;
            self.queued_steps += starts;
        }
        self.ids.end += starts as u64;
        starts
    }

    /// Returns how many of the draw's batches the store could give now.
    pub(crate) fn batches_ready(&self, draw: &Draw) -> usize {
        if draw.sampler == Sampler::Fifo { self.queued_slices / draw.size } else { draw.batches }
    }

    /// Whether the queue holds enough to make actors wait. It never does short of one batch.
    pub(crate) fn is_queue_full(&self, batch_size: usize) -> bool {
        self.queued_slices >= batch_size && self.queued_steps > self.settings.slack_steps
    }

    pub(crate) fn clear_queue(&mut self) {
        self.queued_slices = 0;
        self.queued_steps = 0;
    }

    /// Samples one batch of a draw, which must be ready. The store must not be empty.
    pub(crate) fn sample(&mut self, draw: &Draw, ends_only: bool, random: &mut Random) -> Batch {
        let (ids, weights, unit_priority) = match draw.sampler {
            Sampler::Fifo => return self.dequeue(draw),
            Sampler::Prioritized => self.choose_by_priority(draw.size, random),
            Sampler::Uniform => {
                let ids = (0..draw.size).map(|_| random.random_range(self.ids.clone()));
                (ids.collect(), vec![1.0; draw.size], 1.0)
            }
        };
        let locate = |&id: &u64| {
            let Start { slice_serial, row } = self.starts[self.slot(id)];
            let slice = &self.slices[slice_serial.wrapping_sub(self.first_serial as u32) as usize];
            (slice, row as usize)
        };
        let starts: Vec<_> = ids.iter().map(locate).collect();
        let batch = gather(draw.window, ends_only, &starts);
        Batch { weights, unit_priority, ids, incarnation: self.incarnation, ..batch }
    }

    /// Ignores ids that this table never gave out or has since evicted.
    pub(crate) fn prioritize(&mut self, update: &Errors) {
        if update.incarnation != self.incarnation {
            return;
        }
        let mut priorities = Vec::with_capacity(update.ids.len());
        for (id, &error) in update.ids.iter().zip(&update.errors) {
            if self.ids.contains(id)
                && let Some(priority) = self.priority_of(error)
            {
                priorities.push((self.slot(*id), priority));
            }
        }
        self.priorities.set(priorities);
    }

    /// A history with the columns that every stored slice has.
    pub(crate) fn layout(&self) -> Option<&History> {
        self.slices.back().map(|slice| &*slice.history)
    }

    /// Counts the windows that can be drawn.
    pub(crate) fn len(&self) -> usize {
        (self.ids.end - self.ids.start) as usize
    }

    pub(crate) fn priority_mass(&self) -> f64 {
        self.priorities.total()
    }

    pub(crate) fn incarnation(&self) -> u64 {
        self.incarnation
    }

    pub(crate) fn serials(&self) -> Range<u64> {
        self.first_serial..self.first_serial + self.slices.len() as u64
    }

    /// Counts the rows held, including those that only complete a window.
    pub(crate) fn steps(&self) -> usize {
        self.steps
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns the share in use of the step cap or the byte cap, whichever is higher.
    pub(crate) fn fill(&self) -> f64 {
        let by_steps = self.steps as f64 / self.settings.capacity_steps as f64;
        by_steps.max(self.bytes as f64 / self.settings.capacity_bytes as f64)
    }

    pub(crate) fn has_been_full(&self) -> bool {
        self.has_evicted || self.fill() >= 1.0
    }

    pub(crate) fn refused_errors(&self) -> u64 {
        self.refused_errors
    }

    /// Takes the oldest queued slices, as a window each. They stay for uniform draws until evicted.
    fn dequeue(&mut self, draw: &Draw) -> Batch {
        let slices = self.slices.range(self.slices.len() - self.queued_slices..).take(draw.size);
        let mut memories =
            Column::empty(DType::F32, self.slices[self.slices.len() - 1].memory.len());
        let mut starts = Vec::with_capacity(draw.size);
        for slice @ Slice { sampleable, memory, .. } in slices {
            starts.push((slice, sampleable.start as usize));
            memories.push(memory);
            self.queued_slices -= 1;
            self.queued_steps -= sampleable.len();
        }
        Batch { memories, ..gather(draw.window, false, &starts) }
    }

    /// Takes one start from each of `size` equal shares of the total priority.
    fn choose_by_priority(&self, size: usize, random: &mut Random) -> (Vec<u64>, Vec<f32>, f64) {
        let share = self.priorities.total() / size as f64;
        let points = (0..size).map(|index| (index as f64 + random.random::<f64>()) * share);
        let slots = self.priorities.find(points.collect());
        let priorities = slots.iter().map(|&slot| self.priorities.get(slot));
        // The importance weight is (N p)^-beta over its largest value, in which N and the total
        // cancel.
        let lowest = priorities.clone().fold(f64::INFINITY, f64::min);
        let beta = self.settings.beta as f32;
        let weights = priorities.map(|priority| ((lowest / priority) as f32).powf(beta));
        let id = |&slot: &usize| {
            self.ids.start + self.slot((slot as u64).wrapping_sub(self.ids.start)) as u64
        };
        (slots.iter().map(id).collect(), weights.collect(), lowest)
    }

    /// Counts and refuses an error that is not a finite magnitude.
    fn priority_of(&mut self, error: f32) -> Option<f64> {
        if !(0.0..=f32::MAX).contains(&error) {
            self.refused_errors += 1;
            return None;
        }
        let priority = f64::from((error + ERROR_FLOOR).powf(self.settings.alpha as f32));
        self.highest_priority = self.highest_priority.max(priority);
        Some(priority)
    }

    fn evict_oldest(&mut self) {
        let Some(Slice { history, pictures, sampleable, .. }) = self.slices.pop_front() else {
            return;
        };
        let starts = sampleable.len();
        let evicted = self.ids.start..self.ids.start + starts as u64;
        let mask = self.mask();
        self.ids.start = evicted.end;
        self.priorities.set(evicted.map(|id| (id as usize & mask, 0.0)));
        self.first_serial += 1;
        self.steps -= history.len();
        self.bytes -= footprint(&history, &pictures, starts);
        self.has_evicted = true;
    }

    fn reserve_slots(&mut self, needed: usize) {
        if needed <= self.starts.len() {
            return;
        }
        // The allocator keeps an outgrown ring for a while, which a full table has no room for.
        let fill = self.fill();
        let foreseen = if fill < LAST_GROWTH_FILL { 0.0 } else { HEADROOM * needed as f64 / fill };
        let slots =
            (foreseen as usize).min(self.settings.capacity_steps).max(needed).next_power_of_two();
        let mut starts = vec![Start::default(); slots];
        let mut priorities = SumTree::new(slots);
        for first in self.ids.clone().step_by(REBUILD_STARTS) {
            priorities.set((first..self.ids.end).take(REBUILD_STARTS).map(|id| {
                let from = self.slot(id);
                let to = id as usize & (slots - 1);
                starts[to] = self.starts[from];
                (to, self.priorities.get(from))
            }));
        }
        self.starts = starts;
        self.priorities = priorities;
    }

    fn fits(&self, steps: usize, bytes: usize) -> bool {
        steps <= self.settings.capacity_steps && bytes <= self.settings.capacity_bytes
    }

    fn slot(&self, id: u64) -> usize {
        id as usize & self.mask()
    }

    fn mask(&self) -> usize {
        self.starts.len() - 1
    }
}

impl From<HistorySlice> for SliceRecord {
    fn from(HistorySlice { history, sampleable, memory, .. }: HistorySlice) -> Self {
        Self { history, pictures: Vec::new(), sampleable, memory }
    }
}

/// The memory that a slice takes, with the table's own records of it.
fn footprint(history: &History, pictures: &[Pictures], starts: usize) -> usize {
    history.bytes()
        + pictures.iter().map(Pictures::bytes).sum::<usize>()
        + SLICE_BYTES
        + starts * START_BYTES
}

#[cfg(test)]
mod tests;
