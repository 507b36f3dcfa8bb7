//! Batched environments: built-in ones with their scripted controllers, and Python's.

mod batch;
mod board;
mod breakout;
mod canvas;
mod catalog;
mod checks;
mod error;
mod gym;
mod minigames;
mod numpy_random;
mod overcooked;
mod recipe;
mod rules;
mod solver;
mod sticky;
mod tasks;

use understudy_common::{Column, DType, Done, Spaces};

pub use catalog::{Entry, catalog};
pub use error::EnvError;
pub use recipe::{Recipe, canonical_id};

/// Copies of one environment that step together. None resets by itself, so an episode's last
/// observation is never overwritten before the caller has seen it.
pub trait Environments: Send {
    fn spaces(&self) -> &Spaces;

    /// Starts an episode for each `(index, seed)`, overwriting only those rows of the timestep.
    fn reset(&mut self, starts: &[(usize, u64)]) -> Result<(), EnvError>;

    /// Takes a column for each part of the action, with the rows of the timestep, in the
    /// environment's units. Every new or ended environment must have been reset.
    fn step(&mut self, actions: &[Column]) -> Result<(), EnvError> {
        let count = self.timestep().dones.len() / self.spaces().seats;
        self.step_only(&Vec::from_iter(0..count), actions)
    }

    /// One step of just these environments, never repeated. The others' rows stay as they are.
    fn step_only(&mut self, envs: &[usize], actions: &[Column]) -> Result<(), EnvError>;

    fn timestep(&self) -> &Timestep;

    /// The whole state of one environment, always in as many bytes, if it can be saved.
    fn snapshot(&self, _env: usize) -> Option<Vec<u8>> {
        None
    }

    /// Goes on from a snapshot, as if after a reset.
    fn restore(&mut self, _env: usize, _snapshot: &[u8]) -> Result<(), EnvError> {
        Err(EnvError::Snapshot)
    }

    /// Environment 0 as it is now. The batch must come from [`Recipe::open_filmed`].
    fn draw(&mut self) -> Result<Picture, EnvError>;
}

/// The result of the latest step or reset. In every field, row = environment * seats + seat.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timestep {
    /// A column for each part of the observation space.
    pub observations: Vec<Column>,
    /// 1 for each legal action, or absent.
    pub masks: Column,
    /// Those left (`i32`), or absent.
    pub lives: Column,
    pub rewards: Vec<f32>,
    /// Help for a learner, which is no part of the score. Empty if the environment gives none.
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

    /// The environments in which every seat is done.
    pub fn ended(&self, seats: usize) -> impl Iterator<Item = usize> {
        let envs = self.dones.chunks_exact(seats).enumerate();
        envs.filter(|(_, dones)| !dones.contains(&Done::No)).map(|(env, _)| env)
    }

    /// What the players of these rows see, without their rewards.
    pub fn seen_from(&self, rows: &[usize]) -> Self {
        Self {
            observations: self.observations.iter().map(|part| part.select(rows)).collect(),
            masks: self.masks.select(rows),
            dones: rows.iter().map(|&row| self.dones[row]).collect(),
            ..Self::default()
        }
    }
}

/// One frame of a film.
#[derive(Clone, Debug, PartialEq)]
pub struct Picture {
    pub width: usize,
    pub height: usize,
    /// Three bytes a pixel, row by row from the top.
    pub rgb: Vec<u8>,
    /// Until the next frame.
    pub seconds: f64,
}

/// A hand-written player.
pub trait Controller {
    /// A column for each part of the action, with a row for each row of `timestep`.
    fn act(&mut self, timestep: &Timestep) -> Result<Vec<Column>, EnvError>;

    /// The discrete actions of one row that it likes equally, if it would have one drawn from them.
    fn best_moves(&self, _timestep: &Timestep, _row: usize) -> Vec<usize> {
        Vec::new()
    }
}
