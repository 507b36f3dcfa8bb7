//! The built-in single-agent tasks. The classic control tasks have Gymnasium's spaces, dynamics and
//! rewards.

mod acrobot;
mod cart_pole;
mod maze;
mod mountain_car;
mod pendulum;
#[cfg(test)]
mod tests;

use std::f64::consts::{PI, TAU};
use std::marker::PhantomData;

use understudy_common::{Column, DType, Element, Space, Spaces};

pub(crate) use acrobot::Acrobot;
pub(crate) use cart_pole::CartPole;
pub(crate) use maze::Maze;
pub(crate) use mountain_car::{MountainCar, MountainCarContinuous};
pub(crate) use pendulum::Pendulum;

use crate::Timestep;
use crate::canvas::Canvas;
use crate::numpy_random::NumpyRandom;
use crate::rules::{Outcome, Planner, Rules, Snapshot, row_as_floats};

/// The rules of an environment with one seat, an array to observe and one number as its action.
pub(crate) trait Task: 'static {
    const ID: &'static str;
    const MAX_STEPS: usize;
    /// How long a GIF shows each step.
    const FRAME_SECONDS: f64;
    const SOLVER: Option<Planner> = None;
    type State: Snapshot + Send;
    type Action: Element;

    fn spaces() -> Spaces;
    fn start(random: &mut NumpyRandom) -> Self::State;
    fn step(state: &mut Self::State, action: Self::Action) -> Outcome;
    fn observe(state: &Self::State) -> impl AsRef<[f64]> + use<Self>;
    /// The scripted controller. It sees only what a policy sees, so a policy can imitate it.
    fn control(observation: &[f32]) -> Self::Action;
    fn draw(state: &Self::State, canvas: &mut Canvas);
}

/// Adapts a [`Task`] to the more general [`Rules`].
pub(crate) struct TaskRules<T>(PhantomData<fn() -> T>);

impl<T> Default for TaskRules<T> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<T> Clone for TaskRules<T> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<T: Task> Rules for TaskRules<T> {
    const FRAME_SECONDS: f64 = T::FRAME_SECONDS;
    const SOLVER: Option<Planner> = T::SOLVER;
    type State = T::State;

    fn spaces(&self) -> Spaces {
        T::spaces()
    }

    fn max_steps(&self) -> usize {
        T::MAX_STEPS
    }

    fn start(&self, mut random: NumpyRandom) -> T::State {
        T::start(&mut random)
    }

    fn step(&self, state: &mut T::State, actions: &[Column], row: usize) -> Outcome {
        T::step(state, actions[0].values()[row])
    }

    fn observe(&self, state: &T::State, _: usize, timestep: &mut Timestep, row: usize) {
        let observation = T::observe(state);
        let column = &mut timestep.observations[0];
        match column.dtype() {
            DType::U8 => store(observation.as_ref(), column.row_mut(row), |value| value as u8),
            _ => store(observation.as_ref(), column.row_mut(row), |value| value as f32),
        }
    }

    fn control(&self, timestep: &Timestep, row: usize, actions: &mut [Column]) {
        actions[0].push(&[T::control(&row_as_floats(&timestep.observations[0], row))]);
    }

    fn draw(&self, state: &T::State, canvas: &mut Canvas) {
        T::draw(state, canvas);
    }
}

fn store<T>(values: &[f64], slots: &mut [T], convert: impl Fn(f64) -> T) {
    slots.iter_mut().zip(values).for_each(|(slot, &value)| *slot = convert(value));
}

/// Makes a space of vectors whose elements reach `limits` in both directions.
fn symmetric<const N: usize>(limits: [f64; N]) -> Space {
    Space::vector(&limits.map(|limit| -limit as f32), &limits.map(|limit| limit as f32))
}

/// Wraps an angle to the range from -π to π.
fn wrap_angle(angle: f64) -> f64 {
    (angle + PI).rem_euclid(TAU) - PI
}
