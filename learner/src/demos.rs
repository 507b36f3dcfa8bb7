//! Demonstration steps to draw windows from.

use std::ops::Range;
use std::sync::Arc;

use rand::RngExt;
use understudy_common::{Batch, History, Random, Window};

/// Some or all of the starts of the episodes' windows, numbered in order.
pub(crate) struct Demos {
    episodes: Arc<[History]>,
    /// The steps from one start to the next.
    stride: usize,
    /// An episode and some of its starts.
    stretches: Vec<(usize, Range<usize>)>,
    /// The number of starts before each stretch, and then their total.
    offsets: Vec<usize>,
}

impl Demos {
    /// The starts to train on, and those held out: evenly spaced whole episodes or, if the share
    /// comes to less than one, evenly spaced starts.
    pub(crate) fn split(episodes: &Arc<[History]>, held_out: f64, stride: usize) -> [Self; 2] {
        let by_step = held_out > 0.0 && episodes.len() as f64 * held_out < 1.0;
        let units = episodes.iter().enumerate().flat_map(|(index, episode)| {
            let starts = episode.len().div_ceil(stride);
            let length = if by_step { 1 } else { starts };
            (0..starts).step_by(length).map(move |start| (index, start..start + length))
        });
        let mut sides = [(); 2].map(|()| Self {
            episodes: episodes.clone(),
            stride,
            stretches: Vec::new(),
            offsets: vec![0],
        });
        let held_among = |units: usize| (units as f64 * held_out) as usize;
        for (before, (episode, steps)) in units.enumerate() {
            let side = &mut sides[held_among(before + 1) - held_among(before)];
            side.offsets.push(side.starts() + steps.len());
            side.stretches.push((episode, steps));
        }
        sides
    }

    pub(crate) fn starts(&self) -> usize {
        self.offsets[self.stretches.len()]
    }

    /// Appends windows that start at random steps.
    pub(crate) fn draw(&self, batch: &mut Batch, count: usize, weight: f32, random: &mut Random) {
        for _ in 0..count {
            let (episode, start) = self.find(random.random_range(0..self.starts()));
            batch.push(episode, start, weight);
        }
    }

    /// Batches of `size` that hold every step or, if there are more than `most`, an even spread.
    pub(crate) fn survey(&self, window: Window, size: usize, most: usize) -> Vec<Batch> {
        let steps = (0..self.starts()).step_by(self.starts().div_ceil(most).max(1));
        let starts: Vec<_> = steps.map(|step| self.find(step)).collect();
        starts.chunks(size).map(|starts| Batch::gather(starts[0].0, window, starts)).collect()
    }

    fn find(&self, step: usize) -> (&History, usize) {
        let place = self.offsets.partition_point(|&offset| offset <= step) - 1;
        let (episode, steps) = &self.stretches[place];
        (&self.episodes[*episode], self.stride * (steps.start + step - self.offsets[place]))
    }
}

#[cfg(test)]
mod tests {
    use understudy_common::{Space, Spaces};

    use super::*;

    /// The steps held out of episodes of ten, whose rewards count all the steps.
    fn held_out(episodes: usize, share: f64) -> Vec<f32> {
        let episode = |index: usize| {
            let mut episode = History::new(&Spaces::new(Space::Discrete(1), Space::Discrete(1)));
            episode.observations[0].push(&[0; 11]);
            episode.actions[0].push(&[0; 10]);
            (0..10).for_each(|step| episode.rewards.push(&[(10 * index + step) as f32]));
            episode.dones.push(&[0u8; 10]);
            episode
        };
        let [trained, held] =
            Demos::split(&(0..episodes).map(episode).collect(), share, 1).map(|side| {
                let batches = side.survey(Window { context: 0, steps: 1 }, 7, 1_000);
                batches
                    .iter()
                    .flat_map(|batch| batch.rows.rewards.values::<f32>())
                    .copied()
                    .collect::<Vec<_>>()
            });
        assert!(
            trained.len() + held.len() == 10 * episodes
                && held.iter().all(|step| !trained.contains(step))
        );
        held
    }

    #[test]
    fn whole_episodes_are_held_out_where_there_are_enough() {
        assert!(held_out(10, 0.15).into_iter().eq((60..70).map(|step| step as f32)));
        assert_eq!(held_out(2, 0.15), [6.0, 13.0, 19.0]);
        assert!(held_out(3, 0.0).is_empty());
    }
}
