//! The built-in tasks. Those of classic control have Gymnasium's spaces, dynamics and rewards.

mod acrobot;
mod cart_pole;
mod maze;
mod mountain_car;
mod pendulum;
#[cfg(test)]
mod tests;

use std::f64::consts::{PI, TAU};

use understudy_common::{Element, Space, Spaces};

pub(crate) use acrobot::Acrobot;
pub(crate) use cart_pole::CartPole;
pub(crate) use maze::Maze;
pub(crate) use mountain_car::{MountainCar, MountainCarContinuous};
pub(crate) use pendulum::Pendulum;

use crate::canvas::Canvas;
use crate::numpy_random::NumpyRandom;
use crate::solver::Planner;

/// The rules of an environment with one seat, an array to observe and one number as its action.
pub(crate) trait Task: 'static {
    const ID: &'static str;
    const MAX_STEPS: usize;
    /// How long a film shows each step.
    const FRAME_SECONDS: f64;
    const SOLVER: Option<Planner> = None;
    type State: Clone + Default + Send;
    type Action: Element;

    fn spaces() -> Spaces;
    fn start(random: &mut NumpyRandom) -> Self::State;
    fn step(state: &mut Self::State, action: Self::Action) -> Outcome;
    fn observe(state: &Self::State) -> impl AsRef<[f64]> + use<Self>;
    /// The scripted controller. It sees only what a policy sees, so a policy can imitate it.
    fn control(observation: &[f32]) -> Self::Action;
    fn draw(state: &Self::State, canvas: &mut Canvas);
}

pub(crate) struct Outcome {
    pub(crate) reward: f64,
    pub(crate) terminated: bool,
}

/// Vectors whose elements reach `limits` in both directions.
fn symmetric<const N: usize>(limits: [f64; N]) -> Space {
    Space::vector(&limits.map(|limit| -limit as f32), &limits.map(|limit| limit as f32))
}

/// The same direction as an angle from -π to π.
fn wrap_angle(angle: f64) -> f64 {
    (angle + PI).rem_euclid(TAU) - PI
}
