//! Batched environments: built-in ones with their scripted controllers, and Gymnasium's.

mod batch;
mod canvas;
mod catalog;
mod checks;
mod error;
mod gym;
mod numpy_random;
mod recipe;
mod solver;
mod tasks;

use understudy_common::{Column, DType, Done, Spaces};

pub use catalog::{Entry, catalog};
pub use error::EnvError;
pub use recipe::{Recipe, canonical_id, scripted, solver};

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

    /// Environment 0 as it is now. The batch must come from [`Recipe::open_filmed`].
    fn draw(&mut self) -> Result<Picture, EnvError>;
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

impl Timestep {
    fn before_reset(spaces: &Spaces, rows: usize) -> Self {
        let zeros = |empty: Column| {
            let width = empty.width();
            match empty.dtype() {
                DType::F32 => Column::new(width, vec![0f32; rows * width]),
                DType::U8 => Column::new(width, vec![0u8; rows * width]),
                DType::I32 => Column::new(width, vec![0i32; rows * width]),
            }
        };
        Self {
            observations: spaces.observation.columns().into_iter().map(zeros).collect(),
            masks: zeros(spaces.mask_column()),
            rewards: vec![0.0; rows],
            // A new environment needs a reset, just as an ended one does.
            dones: vec![Done::Truncated; rows],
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
}
