//! Keeps batches prefetched from the shards, and sends their new errors back in bulk.

use std::collections::VecDeque;
use std::mem;

use understudy_agents::reward::{self, ExperienceDraw};
use understudy_common::message::{Draw, Errors, Request};
use understudy_common::settings::Sampler;
use understudy_common::{Batch, MAX_IN_FLIGHT, Pipeline, RunSpec, TableSpec, Window};

use crate::shards::{Shards, WeightedRoundRobin};

/// A draw asks for about this many windows, so small batches share a round trip.
const WINDOWS_PER_DRAW: usize = 1_024;
const MAX_BATCHES_PER_DRAW: usize = 16;
const DRAWS_AHEAD: usize = 3;
const NORMALIZER_WINDOWS: usize = 2_048;
/// A draw asks for about this many bytes at most. A larger batch comes in pieces.
const BYTES_PER_DRAW: usize = 32 << 20;
/// However long the link, it adds about this many bytes at most to what is fetched ahead.
const MOST_EXTRA_BYTES: usize = 128 << 20;

/// Requests batches ahead of their use, so that an update does not wait for the network.
pub(crate) struct Prefetcher {
    /// The queues are indexed by [`Purpose`].
    queues: [Queue; 3],
    /// The exponent β of prioritized replay's importance weights.
    beta: f64,
    /// For each shard, the priority that had a weight of 1 in its latest policy batch.
    unit_priorities: Vec<f64>,
    /// For each shard, the new errors that have not been sent yet.
    errors: Vec<Errors>,
}

/// Names what a batch will train. It is also the tag that pairs a reply with its draw.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Normalizer,
    Policy,
    RewardStage,
}

/// The batches for one purpose that have arrived or been requested.
struct Queue {
    draw: Draw,
    /// The number of windows in a whole batch, of which a draw may ask for only a piece.
    size: usize,
    /// For each shard, the pieces of a batch that have arrived so far.
    partial: Vec<Option<Batch>>,
    /// The number of batches to have in hand or on their way, if the link has no delay.
    depth: usize,
    /// The rate at which batches are used says how many more a long link needs.
    usage: Pipeline,
    most_extra_batches: usize,
    /// The batches that have arrived, each with the shard that it came from.
    ready: VecDeque<(usize, Batch)>,
    /// The number of unanswered draws at each shard.
    draws_in_flight: Vec<usize>,
    round_robin: WeightedRoundRobin,
}

impl Prefetcher {
    pub(crate) fn new(spec: &RunSpec, table: &TableSpec, shards: usize) -> Self {
        let draw = |purpose: Purpose, size: usize| Draw {
            tag: purpose as u32,
            sampler: Sampler::Uniform,
            window: Window { context: 0, steps: 1 },
            size,
            batches: (WINDOWS_PER_DRAW / size).clamp(1, MAX_BATCHES_PER_DRAW),
        };
        let mut policy = Draw {
            sampler: table.storage.sampler,
            window: table.window,
            ..draw(Purpose::Policy, table.batch_windows)
        };
        if policy.sampler == Sampler::Fifo {
            policy.batches = 1;
        }
        // Without a reward stage, its queue is never polled.
        let mut reward_stage = draw(Purpose::RewardStage, 1);
        if let Some(ExperienceDraw { window, size }) = reward::experience_draw(spec) {
            reward_stage = Draw { window, ..draw(Purpose::RewardStage, size) };
        }
        let layout = table.blank_history(&spec.spaces);
        let fitting = |window| (BYTES_PER_DRAW / Batch::encoded_bytes(&layout, window, 1)).max(1);
        let queue = |whole: Draw, draws: usize| {
            let most = fitting(whole.window);
            let mut divisors = (1..=most.min(whole.size)).filter(|&n| whole.size.is_multiple_of(n));
            let batches = whole.batches.min(most / whole.size).max(1);
            Queue {
                draw: Draw { size: divisors.next_back().unwrap_or(1), batches, ..whole },
                size: whole.size,
                partial: vec![None; shards],
                depth: draws * batches,
                usage: Pipeline::default(),
                most_extra_batches: ((MAX_IN_FLIGHT - draws) * batches).min(
                    MOST_EXTRA_BYTES / Batch::encoded_bytes(&layout, whole.window, whole.size),
                ),
                ready: VecDeque::new(),
                draws_in_flight: vec![0; shards],
                round_robin: WeightedRoundRobin::new(shards),
            }
        };
        let mut normalizer = draw(Purpose::Normalizer, NORMALIZER_WINDOWS);
        normalizer.size = normalizer.size.min(2 * fitting(normalizer.window));
        Self {
            queues: [
                queue(normalizer, 1),
                queue(policy, DRAWS_AHEAD),
                queue(reward_stage, DRAWS_AHEAD),
            ],
            beta: table.storage.beta,
            unit_priorities: vec![f64::INFINITY; shards],
            errors: vec![Errors::default(); shards],
        }
    }

    pub(crate) fn updates_per_draw(&self) -> usize {
        self.queues[Purpose::Policy as usize].draw.batches
    }

    /// Requests more batches if the queue has room, and returns whether one is ready.
    pub(crate) fn poll(&mut self, purpose: Purpose, shards: &Shards) -> bool {
        let queue = &mut self.queues[purpose as usize];
        let extra = queue.usage.extra_items(shards.round_trip()).min(queue.most_extra_batches);
        while let Some(index) = queue.next_to_ask(shards, extra)
            && shards[index].send(Request::Sample(queue.draw))
        {
            queue.draws_in_flight[index] += 1;
        }
        !queue.ready.is_empty()
    }

    /// Returns the next batch, with the shard that it came from.
    ///
    /// Shards are chosen by mass, so a window's probability is its share of all priority, and
    /// its weight must depend on nothing else. Each shard scales weights by its own batch's lowest
    /// priority, which is exchanged here for the lowest of all.
    pub(crate) fn take(&mut self, purpose: Purpose) -> Option<(usize, Batch)> {
        let queue = &mut self.queues[purpose as usize];
        let (shard, mut batch) = queue.ready.pop_front()?;
        queue.usage.record_completion();
        if queue.draw.sampler == Sampler::Prioritized {
            self.unit_priorities[shard] = batch.unit_priority;
            let lowest = self.unit_priorities.iter().copied().fold(f64::INFINITY, f64::min);
            rescale(&mut batch, lowest, self.beta);
        }
        Some((shard, batch))
    }

    pub(crate) fn receive(&mut self, shard: usize, tag: u32, batches: Vec<Batch>) {
        if let Some(queue) = self.queues.get_mut(tag as usize) {
            queue.draws_in_flight[shard] = queue.draws_in_flight[shard].saturating_sub(1);
            batches.into_iter().for_each(|piece| queue.add(shard, piece, self.beta));
        }
    }

    /// Writes off a lost shard's draws, because a new connection will never answer them.
    pub(crate) fn forget(&mut self, shard: usize) {
        self.queues.iter_mut().for_each(|queue| queue.draws_in_flight[shard] = 0);
        self.unit_priorities[shard] = f64::INFINITY;
    }

    /// Buffers a batch's new errors, and sends them to their shard once they cover a whole draw.
    pub(crate) fn prioritize(&mut self, shard: usize, new: Errors, shards: &Shards) {
        let draw = self.queues[Purpose::Policy as usize].draw;
        let errors = &mut self.errors[shard];
        if draw.sampler != Sampler::Prioritized {
            return;
        }
        if errors.incarnation != new.incarnation {
            *errors = Errors { incarnation: new.incarnation, ..Errors::default() };
        }
        errors.ids.extend(new.ids);
        errors.errors.extend(new.errors);
        if errors.ids.len() >= draw.size * draw.batches {
            shards[shard].send(Request::Prioritize(mem::take(errors)));
        }
    }
}

impl Queue {
    /// Joins a piece to the earlier ones from its shard, on one scale of importance weights.
    fn add(&mut self, shard: usize, mut batch: Batch, beta: f64) {
        let earlier = self.partial[shard].take();
        if let Some(mut earlier) = earlier.filter(|each| each.incarnation == batch.incarnation) {
            let lowest = earlier.unit_priority.min(batch.unit_priority);
            rescale(&mut earlier, lowest, beta);
            rescale(&mut batch, lowest, beta);
            earlier.append(batch);
            batch = earlier;
        }
        if self.draw.size < self.size && batch.len() < self.size {
            self.partial[shard] = Some(batch);
        } else {
            self.ready.push_back((shard, batch));
        }
    }

    /// Picks the shard for the next draw, if there is room for one. FIFO shards are drained alike
    /// and little is fetched ahead, because their data would grow stale.
    fn next_to_ask(&mut self, shards: &Shards, extra: usize) -> Option<usize> {
        if self.draw.sampler == Sampler::Fifo {
            let has_room = |&index: &usize| {
                let awaited = self.draws_in_flight[index];
                awaited <= extra
                    && awaited + self.ready.len() <= 1 + extra
                    && shards[index].is_responsive()
            };
            return (0..self.draws_in_flight.len()).find(has_room);
        }
        let masses = || Vec::from_iter(shards.iter().map(|shard| shard.mass(self.draw.sampler)));
        let masses = self.has_room(shards, extra).then(masses)?;
        self.round_robin.next(&masses)
    }

    /// Draws that a silent shard owes take up no room, so that the others can stand in.
    fn has_room(&self, shards: &Shards, extra: usize) -> bool {
        let owing = self.draws_in_flight.iter().zip(shards.iter());
        let awaited = owing.filter(|(draws, shard)| **draws > 0 && shard.is_responsive());
        let draws: usize = awaited.map(|(draws, _)| draws).sum();
        self.ready.len() + (draws + 1) * self.draw.batches <= self.depth + extra
    }
}

/// Makes `unit_priority` the one whose importance weight is 1.
fn rescale(batch: &mut Batch, unit_priority: f64, beta: f64) {
    let scale = (unit_priority / batch.unit_priority).powf(beta) as f32;
    batch.weights.iter_mut().for_each(|weight| *weight *= scale);
    batch.unit_priority = unit_priority;
}

#[cfg(test)]
mod tests {
    use understudy_common::{Algorithm, History, Space, Spaces};

    use super::*;

    #[test]
    fn a_batch_of_large_observations_is_drawn_in_pieces_and_joined() {
        let spaces = Spaces::new(Space::bytes(&[1 << 20], 255), Space::Discrete(2));
        let mut spec = RunSpec::with_settings("test", spaces, Algorithm::Dqn, Default::default());
        spec.settings.replay.beta = 0.5;
        spec.settings.learner.batch_size = 2;
        let table = TableSpec::overlapping(&spec, 20);
        let mut prefetcher = Prefetcher::new(&spec, &table, 1);
        assert_eq!(prefetcher.queues[Purpose::Policy as usize].draw.size, 1);
        let empty = Batch::new(&History::new(&spec.spaces), table.window, 0);
        for (id, unit_priority) in [(7, 4.0), (8, 1.0)] {
            assert!(prefetcher.take(Purpose::Policy).is_none());
            let piece = Batch { lengths: vec![1], weights: vec![1.0], ..empty.clone() };
            let piece = Batch { ids: vec![id], unit_priority, ..piece };
            prefetcher.receive(0, Purpose::Policy as u32, vec![piece]);
        }
        let (_, batch) = prefetcher.take(Purpose::Policy).unwrap();
        assert_eq!((batch.ids, batch.weights), (vec![7, 8], vec![0.5, 1.0]));
    }

    /// One shard holds priorities 1 and 3, and the other 4 and 12.
    #[test]
    fn weights_from_different_shards_share_one_scale() {
        let spaces = Spaces::new(Space::vector(&[0.0], &[1.0]), Space::Discrete(2));
        let mut spec = RunSpec::with_settings("test", spaces, Algorithm::Dqn, Default::default());
        spec.settings.replay.beta = 0.5;
        let table = TableSpec::overlapping(&spec, 1);
        let mut prefetcher = Prefetcher::new(&spec, &table, 2);
        let empty = Batch::new(&History::new(&spec.spaces), table.window, 0);
        let third = 3f32.powf(-0.5);
        let weights = |prefetcher: &mut Prefetcher, shard, unit_priority| {
            let batch = Batch { weights: vec![1.0, third], unit_priority, ..empty.clone() };
            prefetcher.receive(shard, Purpose::Policy as u32, vec![batch]);
            prefetcher.take(Purpose::Policy).unwrap().1.weights
        };
        assert_eq!(weights(&mut prefetcher, 0, 1.0), [1.0, third]);
        assert_eq!(weights(&mut prefetcher, 1, 4.0), [0.5, 0.5 * third]);
        prefetcher.forget(0);
        assert_eq!(weights(&mut prefetcher, 1, 4.0), [1.0, third]);
    }
}
