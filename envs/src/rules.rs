//! What a built-in environment defines. The `batch` module adds batching, checks and time limits.

use std::borrow::Cow;
use std::collections::VecDeque;

use understudy_common::{Column, DType, Spaces};

use crate::Timestep;
use crate::canvas::Canvas;
use crate::numpy_random::NumpyRandom;

/// The dynamics, observations and scripted controller of one built-in environment.
///
/// In every method, `row` is the timestep's row for an episode's first seat, and any other seats
/// follow it.
pub(crate) trait Rules: Clone + Send + 'static {
    /// How long a GIF shows each step.
    const FRAME_SECONDS: f64;
    /// Whether [`Self::observe`] also fills in shaped rewards.
    const SHAPED: bool = false;
    /// Whether [`Self::observe`] also fills in lives.
    const LIVES: bool = false;
    /// The planner behind `--policy solver`, if the environment has one.
    const SOLVER: Option<Planner> = None;
    type State: Snapshot + Send;

    fn spaces(&self) -> Spaces;
    /// The step at which an episode is truncated.
    fn max_steps(&self) -> usize;
    fn start(&self, random: NumpyRandom) -> Self::State;
    /// Advances the state by one step. The actions are known to be legal.
    fn step(&self, state: &mut Self::State, actions: &[Column], row: usize) -> Outcome;
    /// Overwrites the observation and any mask of each seat, after this many steps.
    fn observe(&self, state: &Self::State, steps: usize, timestep: &mut Timestep, row: usize);
    /// Appends the scripted action for one seat, or an absent one if it has no move. It sees only
    /// what a policy sees, so a policy can imitate it.
    fn control(&self, timestep: &Timestep, row: usize, actions: &mut [Column]);
    /// Returns all the scripted controller's best actions, if it can have several equally good
    /// ones.
    fn best_moves(&self, _timestep: &Timestep, _row: usize) -> Vec<usize> {
        Vec::new()
    }
    fn draw(&self, state: &Self::State, canvas: &mut Canvas);
}

/// Converts a state to and from 64-bit words, for the `env_states` column. A state with no words
/// cannot be saved.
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

/// The reward of one step, and whether it ended the episode.
pub(crate) struct Outcome {
    /// Every seat gets this same reward.
    pub(crate) reward: f64,
    pub(crate) terminated: bool,
}

/// A sequence of actions, each paired with the observation that it is meant for.
pub(crate) type Plan = VecDeque<(Vec<f32>, i32)>;
/// Plans at least one action from an observation, or gives the reason why it cannot.
pub(crate) type Planner = fn(&[f32]) -> Result<Plan, &'static str>;

/// Reads one row of observations as floats, whether the column holds bytes or floats.
pub(crate) fn row_as_floats(observations: &Column, row: usize) -> Cow<'_, [f32]> {
    match observations.dtype() {
        DType::U8 => observations.row::<u8>(row).iter().map(|&byte| f32::from(byte)).collect(),
        _ => observations.row(row).into(),
    }
}
