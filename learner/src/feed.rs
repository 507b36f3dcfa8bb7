//! Keeps batches prefetched from replay, and sends their new errors back in bulk.

use std::collections::VecDeque;

use understudy_common::link::Outbox;
use understudy_common::message::{Draw, Errors, Request};
use understudy_common::settings::Sampler;
use understudy_common::{Batch, RunSpec, Window};

/// A draw asks for about this many windows, so small batches share a round trip.
const WINDOWS_PER_DRAW: usize = 1_024;
const MAX_BATCHES_PER_DRAW: usize = 16;
const DRAWS_AHEAD: usize = 3;
const NORMALIZER_WINDOWS: usize = 2_048;

pub(crate) struct Feed {
    /// By `Purpose`.
    queues: [Queue; 3],
    errors: Errors,
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Normalizer,
    Policy,
    Discriminator,
}

struct Queue {
    draw: Draw,
    /// The number of batches to have in hand or on their way.
    depth: usize,
    ready: VecDeque<Batch>,
    draws_out: usize,
}

impl Feed {
    pub(crate) fn new(spec: &RunSpec) -> Self {
        let settings = &spec.settings;
        let draw = |purpose: Purpose, size: usize| Draw {
            tag: purpose as u32,
            sampler: Sampler::Uniform,
            window: Window::ONE_STEP,
            size,
            batches: (WINDOWS_PER_DRAW / size).clamp(1, MAX_BATCHES_PER_DRAW),
            limited: false,
        };
        let policy = Draw {
            sampler: settings.replay.sampler,
            window: spec.window(),
            limited: true,
            ..draw(Purpose::Policy, settings.replay_windows())
        };
        let discriminator_size =
            settings.imitation.as_ref().map_or(1, |imitation| imitation.batch_size);
        let queue = |draw: Draw, draws: usize| Queue {
            draw,
            depth: draws * draw.batches,
            ready: VecDeque::new(),
            draws_out: 0,
        };
        Self {
            queues: [
                queue(draw(Purpose::Normalizer, NORMALIZER_WINDOWS), 1),
                queue(policy, DRAWS_AHEAD),
                queue(draw(Purpose::Discriminator, discriminator_size), DRAWS_AHEAD),
            ],
            errors: Errors::default(),
        }
    }

    /// Whether a batch is in hand. Asks for more if the queue has room.
    pub(crate) fn has(&mut self, purpose: Purpose, outbox: &Outbox) -> bool {
        let queue = &mut self.queues[purpose as usize];
        while queue.ready.len() + (queue.draws_out + 1) * queue.draw.batches <= queue.depth {
            outbox.send(Request::Sample(queue.draw));
            queue.draws_out += 1;
        }
        !queue.ready.is_empty()
    }

    pub(crate) fn take(&mut self, purpose: Purpose) -> Option<Batch> {
        self.queues[purpose as usize].ready.pop_front()
    }

    pub(crate) fn receive(&mut self, tag: u32, batches: Vec<Batch>) {
        if let Some(queue) = self.queues.get_mut(tag as usize) {
            queue.draws_out = queue.draws_out.saturating_sub(1);
            queue.ready.extend(batches);
        }
    }

    /// Draws sent on an earlier connection will never be answered.
    pub(crate) fn forget_draws(&mut self) {
        self.queues.iter_mut().for_each(|queue| queue.draws_out = 0);
    }

    pub(crate) fn prioritize(&mut self, new: Errors, outbox: &Outbox) {
        let draw = self.queues[Purpose::Policy as usize].draw;
        if draw.sampler != Sampler::Prioritized {
            return;
        }
        if self.errors.incarnation != new.incarnation {
            self.errors = Errors { incarnation: new.incarnation, ..Errors::default() };
        }
        self.errors.ids.extend(new.ids);
        self.errors.errors.extend(new.errors);
        if self.errors.ids.len() >= draw.size * draw.batches {
            outbox.send(Request::Prioritize(std::mem::take(&mut self.errors)));
        }
    }
}
