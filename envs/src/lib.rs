//! Batched environments: the built-in ones with their scripted controllers, and Python ones behind
//! a bridge.

mod batch;
mod board_game;
mod breakout;
mod canvas;
mod catalog;
mod checks;
mod env_spec;
mod error;
mod gym;
mod minigames;
mod numpy_random;
mod overcooked;
mod released;
mod rules;
mod solver;
mod sticky;
mod tasks;

use understudy_common::{Column, DType, Done, Spaces};

pub use catalog::{Entry, catalog};
pub use env_spec::{EnvSpec, canonical_id};
pub use error::EnvError;
#[allow(deprecated)]
pub use released::Recipe;

/// A vectorised environment, whose copies step together. No copy resets by itself, so an episode's
/// last observation is never overwritten before the caller has seen it.
pub trait Environments: Send {
    fn spaces(&self) -> &Spaces;

    /// Starts an episode for each `(index, seed)`, overwriting only those rows of the timestep.
    fn reset(&mut self, starts: &[(usize, u64)]) -> Result<(), EnvError>;

    /// Says that `env` will be reset with this seed when its episode ends, so that a batch in
    /// another process can do so without a further request.
    fn plan_reset(&mut self, _env: usize, _seed: u64) {}

    /// Whether this row has yet to join its episode, as a late agent has. Until it does, its
    /// observation means nothing and its action is ignored.
    fn is_waiting(&self, _row: usize) -> bool {
        false
    }

    /// What a user should know about how the environment is read.
    fn notes(&self) -> &[String] {
        &[]
    }

    /// Steps every copy. `actions` has a column for each part of the action, with the rows of the
    /// timestep, in the environment's units. Every new or ended environment must have been reset.
    fn step(&mut self, actions: &[Column]) -> Result<(), EnvError> {
        let count = self.timestep().dones.len() / self.spaces().seats;
        self.step_among(&Vec::from_iter(0..count), actions)
    }

    /// Steps these environments as [`Self::step`] does. The others' rows stay as they are.
    fn step_among(&mut self, envs: &[usize], actions: &[Column]) -> Result<(), EnvError> {
        self.step_only(envs, actions)
    }

    /// Steps only these environments, once, with no action repeat. The others' rows stay as they
    /// are.
    fn step_only(&mut self, envs: &[usize], actions: &[Column]) -> Result<(), EnvError>;

    fn timestep(&self) -> &Timestep;

    /// Whether the episode in this row of the timestep is a success, if the environment says.
    fn success(&self, _row: usize) -> Option<bool> {
        None
    }

    /// Saves the whole state of one environment, if it can be saved. The length is always the same.
    fn snapshot(&self, _env: usize) -> Option<Vec<u8>> {
        None
    }

    /// Continues from a snapshot, as if after a reset.
    fn restore(&mut self, _env: usize, _snapshot: &[u8]) -> Result<(), EnvError> {
        Err(EnvError::Snapshot)
    }

    /// Renders environment 0 as it is now. The batch must come from [`EnvSpec::open_rendered`].
    fn draw(&mut self) -> Result<Picture, EnvError>;
}

/// The result of the latest step or reset. In every field, row = environment * seats + seat.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timestep {
    /// A column for each part of the observation space.
    pub observations: Vec<Column>,
    /// The action masks, with 1 for each legal action. The column is absent if there are none.
    pub masks: Column,
    /// The lives left (`i32`). The column is absent if the environment has no lives.
    pub lives: Column,
    pub rewards: Vec<f32>,
    /// Reward shaping for the learner, which is no part of the score. It is empty if the
    /// environment gives none.
    pub shaped_rewards: Vec<f32>,
    /// A seat that is done before the others stays so, and its actions are ignored.
    pub dones: Vec<Done>,
}

impl Timestep {
    fn before_reset(spaces: &Spaces, count: usize, has_lives: bool) -> Self {
        let rows = count * spaces.seats;
        Self {
            observations: spaces
                .observation
                .columns()
                .iter()
                .map(|part| part.zeros_like(rows))
                .collect(),
            masks: spaces.mask_column().zeros_like(rows),
            lives: Column::empty(DType::I32, has_lives.into()).zeros_like(rows),
            rewards: vec![0.0; rows],
            shaped_rewards: Vec::new(),
            // A new environment needs a reset, just as an ended one does.
            dones: vec![Done::Truncated; rows],
        }
    }

    /// Returns the environments in which every seat is done.
    pub fn ended(&self, seats: usize) -> impl Iterator<Item = usize> {
        let envs = self.dones.chunks_exact(seats).enumerate();
        envs.filter(|(_, dones)| !dones.contains(&Done::No)).map(|(env, _)| env)
    }

    /// Selects what the players of these rows observe, without their rewards.
    pub fn seen_from(&self, rows: &[usize]) -> Self {
        Self {
            observations: self.observations.iter().map(|part| part.select(rows)).collect(),
            masks: self.masks.select(rows),
            dones: rows.iter().map(|&row| self.dones[row]).collect(),
            ..Self::default()
        }
    }
}

/// One rendered frame of an environment.
#[derive(Clone, Debug, PartialEq)]
pub struct Picture {
    pub width: usize,
    pub height: usize,
    /// The pixels, three bytes each, row by row from the top.
    pub rgb: Vec<u8>,
    /// How long the frame is shown before the next.
    pub seconds: f64,
}

/// A scripted policy, used as an expert or as an opponent.
pub trait Controller {
    /// Returns a column for each part of the action, with a row for each row of `timestep`.
    fn act(&mut self, timestep: &Timestep) -> Result<Vec<Column>, EnvError>;

    /// Returns the equally good discrete actions for one row, if the caller should break the tie at
    /// random.
    fn best_moves(&self, _timestep: &Timestep, _row: usize) -> Vec<usize> {
        Vec::new()
    }
}
