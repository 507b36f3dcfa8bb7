//! What a policy carries from one step to the next.

use std::collections::VecDeque;

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_distr::StandardNormal;
use understudy_common::settings::DqnSettings;
use understudy_common::{Random, random_stream};

/// The state of one seat in one environment. Its vectors are empty at an episode's start.
#[derive(Clone)]
pub struct ActorState {
    /// The policy's recurrent state.
    pub memory: Vec<f32>,
    /// The episode's place on a ladder of exploration rates, from 0, the highest rate, to 1.
    pub(crate) rung: f64,
    /// The value of a noise process for each dimension of the action.
    pub(crate) noise: Vec<f32>,
    /// The numbers of the actions that are left of the last chunk.
    pub(crate) chunk: VecDeque<f32>,
    pub(crate) random: Random,
}

impl ActorState {
    /// The state for an episode of training, which draws its rung.
    pub fn new(seed: u64) -> Self {
        let mut random = random_stream(&[seed]);
        Self {
            memory: Vec::new(),
            rung: random.random(),
            noise: Vec::new(),
            chunk: VecDeque::new(),
            random,
        }
    }

    /// The state for an episode outside training, which takes the middle of the ladder.
    pub fn typical(seed: u64) -> Self {
        Self { rung: DqnSettings::MIDDLE_RUNG, ..Self::new(seed) }
    }

    /// The state of one seat in the episode that starts from `seed`, outside training.
    pub fn for_seat(seed: u64, seat: usize) -> Self {
        Self::typical(random_stream(&[seed, seat as u64]).random())
    }

    /// Forgets the last episode. The random stream goes on.
    pub fn begin_episode(&mut self) {
        self.memory.clear();
        self.noise.clear();
        self.chunk.clear();
    }

    /// One of `choices`, uniformly.
    pub fn choose(&mut self, choices: &[usize]) -> Option<usize> {
        choices.choose(&mut self.random).copied()
    }

    pub(crate) fn normal(&mut self) -> f32 {
        self.random.sample(StandardNormal)
    }

    /// Draws an index by its probability. It is `None` if rounding left their sum short of the
    /// point drawn.
    pub(crate) fn draw(&mut self, probabilities: impl IntoIterator<Item = f32>) -> Option<usize> {
        let mut point: f32 = self.random.random();
        probabilities.into_iter().position(|probability| {
            point -= probability;
            point < 0.0
        })
    }
}
