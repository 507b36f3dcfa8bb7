//! Demonstration steps to draw windows from.

use std::ops::Range;
use std::sync::Arc;

use rand::RngExt;
use understudy_common::{Batch, History, Random, Window};
use understudy_model::Encoder;

use super::mixing::Mixer;

/// Some or all of the places where a window of the episodes can start, numbered in order.
#[derive(Clone)]
pub struct DemoSampler {
    episodes: Arc<[History]>,
    /// The number of steps from one start to the next.
    stride: usize,
    /// Each segment is an episode and a range of its starts.
    segments: Vec<(usize, Range<usize>)>,
    /// The number of starts before each segment, and then their total.
    offsets: Vec<usize>,
    /// The running total of the starts' weights. It is empty if the episodes have none.
    cumulative_weights: Arc<[f64]>,
    mixer: Option<Arc<Mixer>>,
    /// The episodes from this one on are corrections.
    first_correction: usize,
}

impl DemoSampler {
    /// A sampler of every step or, if `needs_actions`, of those whose actions are known.
    pub(crate) fn new(episodes: &Arc<[History]>, needs_actions: bool) -> Self {
        let [all, _] = Self::divide(episodes, needs_actions, 0.0, 1);
        all
    }

    /// The starts to train on, and those held out, among the episodes that have actions. Those are
    /// evenly spaced whole episodes or, if the share comes to less than one, evenly spaced starts.
    pub fn split(episodes: &Arc<[History]>, held_out: f64, stride: usize) -> [Self; 2] {
        Self::divide(episodes, true, held_out, stride)
    }

    fn divide(
        episodes: &Arc<[History]>,
        needs_actions: bool,
        held_out: f64,
        stride: usize,
    ) -> [Self; 2] {
        let usable = episodes.iter().enumerate();
        let usable = usable.filter(|(_, episode)| episode.has_actions() || !needs_actions);
        let by_step = held_out > 0.0 && usable.clone().count() as f64 * held_out < 1.0;
        let segments = usable.flat_map(|(index, episode)| {
            let starts = episode.len().div_ceil(stride);
            let length = if by_step { 1 } else { starts };
            (0..starts).step_by(length).map(move |start| (index, start..start + length))
        });
        let mut sides = [(); 2].map(|()| Self {
            episodes: episodes.clone(),
            stride,
            segments: Vec::new(),
            offsets: vec![0],
            cumulative_weights: Arc::default(),
            mixer: None,
            first_correction: episodes.len(),
        });
        let held_among = |segments: usize| (segments as f64 * held_out) as usize;
        for (before, (episode, starts)) in segments.enumerate() {
            let side = &mut sides[held_among(before + 1) - held_among(before)];
            side.offsets.push(side.starts() + starts.len());
            side.segments.push((episode, starts));
        }
        sides.map(Self::weighted)
    }

    /// Adds every start of `corrections`, which are an expert's actions in a policy's states.
    pub fn with_corrections(mut self, corrections: &[History]) -> Self {
        if corrections.is_empty() {
            return self;
        }
        for (index, episode) in (self.episodes.len()..).zip(corrections) {
            let starts = episode.len().div_ceil(self.stride);
            self.offsets.push(self.starts() + starts);
            self.segments.push((index, 0..starts));
        }
        self.episodes = self.episodes.iter().chain(corrections).cloned().collect();
        self.weighted()
    }

    /// A window counts by the weight of its first step, which is 1 in an episode without weights.
    fn weighted(self) -> Self {
        if self.episodes.iter().all(|episode| episode.errors.is_absent()) {
            return self;
        }
        let totals = (0..self.starts()).scan(0.0, |total, number| {
            let (episode, step) = self.find(number);
            let weights = &self.episodes[episode].errors;
            *total += if weights.is_absent() { 1.0 } else { weights.values::<f32>()[step].into() };
            Some(*total)
        });
        Self { cumulative_weights: totals.collect(), ..self }
    }

    /// Makes [`Self::draw`] move each window by up to `share` of the way to a neighbour, or away.
    pub fn mixing(self, share: f64, encoder: &Encoder) -> Self {
        let mut candidates = Vec::from_iter(self.segments.iter().map(|&(episode, _)| episode));
        candidates.dedup();
        let mixer = (share as f32 > 0.0 && candidates.len() > 1)
            .then(|| Arc::new(Mixer::new(&self.episodes, candidates, encoder, share as f32)));
        Self { mixer, ..self }
    }

    pub fn starts(&self) -> usize {
        self.offsets[self.segments.len()]
    }

    /// Appends `count` windows that start at random steps. `weight` is theirs in a value loss. A
    /// correction has none there, because its action may not be the one that led to its next state.
    pub fn draw(&self, batch: &mut Batch, count: usize, weight: f32, random: &mut Random) {
        for _ in 0..count {
            let (episode, start) = self.pick(random);
            let weight = if episode < self.first_correction { weight } else { 0.0 };
            batch.push(&self.episodes[episode], start, weight);
            self.mixer.iter().for_each(|mixer| mixer.mix(batch, episode, start, random));
        }
    }

    /// Appends `count` windows that start in the last thirtieth of random episodes.
    pub(crate) fn draw_endings(&self, batch: &mut Batch, count: usize, random: &mut Random) {
        for _ in 0..count {
            let episode = if self.cumulative_weights.is_empty() {
                self.segments[random.random_range(0..self.segments.len())].0
            } else {
                self.pick(random).0
            };
            let episode = &self.episodes[episode];
            batch.push(episode, random.random_range(episode.len() * 29 / 30..episode.len()), 1.0);
        }
    }

    /// Batches of `size` that hold every start or, if there are more than `most`, an even spread.
    pub fn spread(&self, window: Window, size: usize, most: usize) -> Vec<Batch> {
        let numbers = (0..self.starts()).step_by(self.starts().div_ceil(most).max(1));
        let starts: Vec<_> = numbers
            .map(|number| self.find(number))
            .map(|(episode, start)| (&self.episodes[episode], start))
            .collect();
        starts.chunks(size).map(|starts| Batch::gather(starts[0].0, window, starts)).collect()
    }

    /// The episode and the step of a random start.
    fn pick(&self, random: &mut Random) -> (usize, usize) {
        let totals = &self.cumulative_weights;
        self.find(match totals.last().filter(|&&total| total > 0.0) {
            Some(&total) => {
                let point = random.random_range(0.0..total);
                totals.partition_point(|&sum| sum <= point)
            }
            None => random.random_range(0..self.starts()),
        })
    }

    /// The episode and the step of the start with this number.
    fn find(&self, number: usize) -> (usize, usize) {
        let place = self.offsets.partition_point(|&offset| offset <= number) - 1;
        let (episode, starts) = &self.segments[place];
        (*episode, self.stride * (starts.start + number - self.offsets[place]))
    }
}

#[cfg(test)]
mod tests {
    use understudy_common::{Column, Space, Spaces};

    use super::*;

    /// The steps held out of episodes of ten steps, whose rewards number all the steps.
    fn held_out(episodes: usize, share: f64) -> Vec<f32> {
        let episode = |index: usize| {
            let mut episode = History::new(&Spaces::new(Space::Discrete(1), Space::Discrete(1)));
            episode.observations[0].push(&[0; 11]);
            episode.actions[0].push(&[0; 10]);
            (0..10).for_each(|step| episode.rewards.push(&[(10 * index + step) as f32]));
            episode.dones.push(&[0u8; 10]);
            episode
        };
        let sides = DemoSampler::split(&(0..episodes).map(episode).collect(), share, 1);
        let [trained, held] = sides.map(|side| {
            let batches = side.spread(Window { context: 0, steps: 1 }, 7, 1_000);
            let rewards = batches.iter().flat_map(|batch| batch.rows.rewards.values::<f32>());
            rewards.copied().collect::<Vec<_>>()
        });
        assert_eq!(trained.len() + held.len(), 10 * episodes);
        assert!(held.iter().all(|step| !trained.contains(step)));
        held
    }

    /// In one episode the action is the position, and in the other both are 0.25 higher.
    #[test]
    fn mixed_steps_lie_on_the_line_through_their_nearest_neighbours() {
        let line = Space::vector(&[-99.0], &[99.0]);
        let spaces = Spaces::new(line.clone(), line);
        let episode = |offset: f32| {
            let mut episode = History::new(&spaces);
            let positions = [0.0, 10.0, 20.0, 30.0].map(|position| position + offset);
            episode.observations[0].push(&positions);
            episode.actions[0].push(&positions[..3]);
            episode.rewards.push(&[0f32; 3]);
            episode.dones.push(&[0u8; 3]);
            episode
        };
        let spec = crate::default_spec("test", spaces.clone(), &crate::bc::Cloning, true);
        let sampler = DemoSampler::new(&[episode(0.0), episode(0.25)].into(), true)
            .mixing(0.5, &Encoder::new(&spec));
        let mut batch = Batch::new(&History::new(&spaces), Window { context: 0, steps: 1 }, 0);
        sampler.draw(&mut batch, 200, 1.0, &mut understudy_common::random_stream(&[0]));
        let actions = batch.rows.actions[0].values::<f32>();
        assert!(batch.rows.observations[0].values::<f32>().iter().step_by(2).eq(actions));
        let offsets = Vec::from_iter(actions.iter().map(|at| at - (at / 10.0).round() * 10.0));
        assert!(offsets.iter().all(|offset| (-0.126..0.376).contains(offset)), "{offsets:?}");
        for range in [-0.125..-0.05, 0.05..0.2, 0.3..0.375] {
            assert!(offsets.iter().any(|offset| range.contains(offset)), "{range:?}");
        }
    }

    #[test]
    fn steps_are_drawn_by_their_weights_and_only_with_the_actions_that_are_needed() {
        let episode = |weights: [f32; 2], has_actions: bool| {
            let mut episode = History::new(&Spaces::new(Space::Discrete(1), Space::Discrete(1)));
            episode.dones.push(&[0u8; 2]);
            episode.errors = Column::new(1, weights.to_vec());
            if !has_actions {
                episode.actions[0] = Column::default();
            }
            episode
        };
        let episodes =
            [episode([3.0, 0.0], true), episode([2.0, 2.0], false), episode([0.0, 1.0], true)];
        let episodes = episodes.into();
        let random = &mut understudy_common::random_stream(&[0]);
        for (needs_actions, expected) in [(true, [6, 0, 0, 0, 0, 2]), (false, [3, 0, 2, 2, 0, 1])] {
            let sampler = DemoSampler::new(&episodes, needs_actions);
            let mut counts = [0; 6];
            for (episode, step) in (0..8_000).map(|_| sampler.pick(random)) {
                counts[2 * episode + step] += 1;
            }
            assert_eq!(counts.map(|count| (count + 500) / 1_000), expected, "{counts:?}");
            assert_eq!(counts[1] + counts[4], 0);
        }
    }

    #[test]
    fn corrections_are_drawn_like_other_steps_but_weigh_nothing_in_a_value_loss() {
        let spaces = Spaces::new(Space::Discrete(1), Space::Discrete(2));
        let episode = |action: i32, steps: usize| {
            let mut episode = History::new(&spaces);
            episode.observations[0].push(&vec![0; steps + 1]);
            episode.actions[0].push(&vec![action; steps]);
            episode.rewards.push(&vec![0f32; steps]);
            episode.dones.push(&vec![0u8; steps]);
            episode
        };
        let sampler =
            DemoSampler::new(&[episode(0, 30)].into(), true).with_corrections(&[episode(1, 10)]);
        let mut batch = Batch::new(&History::new(&spaces), Window { context: 0, steps: 1 }, 0);
        sampler.draw(&mut batch, 4_000, 0.5, &mut understudy_common::random_stream(&[0]));
        let actions = batch.rows.actions[0].values::<i32>();
        assert!((900..1_100).contains(&actions.iter().sum::<i32>()));
        let expected = actions.iter().map(|&action| if action == 1 { 0.0 } else { 0.5 });
        assert!(expected.eq(batch.weights.iter().copied()));
    }

    #[test]
    fn whole_episodes_are_held_out_where_there_are_enough() {
        assert!(held_out(10, 0.15).into_iter().eq((60..70).map(|step| step as f32)));
        assert_eq!(held_out(2, 0.15), [6.0, 13.0, 19.0]);
        assert!(held_out(3, 0.0).is_empty());
    }
}
