//! What a built-in environment defines. `batch` does the rest.

use understudy_common::{Column, Spaces};

use crate::Timestep;
use crate::canvas::Canvas;
use crate::numpy_random::NumpyRandom;
use crate::solver::Planner;

/// `row` is that of one episode's first seat, and any other seats follow it.
pub(crate) trait Rules: Clone + Send + 'static {
    /// How long a film shows each step.
    const FRAME_SECONDS: f64;
    /// Whether [`Self::observe`] also fills in shaped rewards.
    const SHAPED: bool = false;
    /// Whether it fills in lives.
    const LIVES: bool = false;
    const SOLVER: Option<Planner> = None;
    type State: Snapshot + Send;

    fn spaces(&self) -> Spaces;
    /// The step at which an episode is truncated.
    fn max_steps(&self) -> usize;
    fn start(&self, random: NumpyRandom) -> Self::State;
    /// The actions are known to be legal.
    fn step(&self, state: &mut Self::State, actions: &[Column], row: usize) -> Outcome;
    /// Overwrites the observation and any mask of each seat, after this many steps.
    fn observe(&self, state: &Self::State, steps: usize, timestep: &mut Timestep, row: usize);
    /// Appends the scripted action for one seat, or an absent one if it has no move. It sees only
    /// what a policy sees, so a policy can imitate it.
    fn control(&self, timestep: &Timestep, row: usize, actions: &mut [Column]);
    /// If it has several actions that are just as good, all of them.
    fn best_moves(&self, _timestep: &Timestep, _row: usize) -> Vec<usize> {
        Vec::new()
    }
    fn draw(&self, state: &Self::State, canvas: &mut Canvas);
}

/// A state as numbers, for the `env_states` column. One with no words cannot be saved.
pub(crate) trait Snapshot: Sized {
    const WORDS: usize = 0;

    fn to_words(&self) -> Vec<u64> {
        Vec::new()
    }

    fn from_words(_: &[u64]) -> Option<Self> {
        None
    }
}

impl<const N: usize> Snapshot for [f64; N] {
    const WORDS: usize = N;

    fn to_words(&self) -> Vec<u64> {
        self.map(f64::to_bits).into()
    }

    fn from_words(words: &[u64]) -> Option<Self> {
        Some(<[u64; N]>::try_from(words).ok()?.map(f64::from_bits))
    }
}

pub(crate) struct Outcome {
    /// Every seat gets it.
    pub(crate) reward: f64,
    pub(crate) terminated: bool,
}
