//! Batched environments, and a scripted controller for each built-in one.

mod batch;
mod catalog;
mod error;
mod numpy_random;
mod tasks;

use understudy_common::{Column, Done, Spaces};

pub use catalog::{Entry, canonical_id, catalog, open, scripted};
pub use error::EnvError;

/// Copies of one environment that step together. None resets by itself, so an episode's last
/// observation is never overwritten before the caller has seen it.
pub trait Environments: Send {
    fn spaces(&self) -> &Spaces;

    /// Starts an episode for each `(index, seed)`, overwriting only those rows of the timestep.
    fn reset(&mut self, starts: &[(usize, u64)]) -> Result<(), EnvError>;

    /// Takes a column for each part of the action, with the rows of the timestep, in the
    /// environment's units. Every new or ended environment must have been reset.
    fn step(&mut self, actions: &[Column]) -> Result<(), EnvError>;

    fn timestep(&self) -> &Timestep;
}

/// The result of the latest step or reset. In every field, row = environment * seats + seat.
#[derive(Clone, Debug, PartialEq)]
pub struct Timestep {
    /// A column for each part of the observation space.
    pub observations: Vec<Column>,
    /// 1 for each legal action, or absent.
    pub masks: Column,
    pub rewards: Vec<f32>,
    pub dones: Vec<Done>,
}

/// A hand-written player.
pub trait Controller {
    /// A column for each part of the action, with a row for each row of `timestep`.
    fn act(&mut self, timestep: &Timestep) -> Vec<Column>;
}
