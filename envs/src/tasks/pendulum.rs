//! Swing a pendulum up with a motor too weak to lift it, and hold it there.

use std::f64::consts::PI;

use understudy_common::Spaces;

use super::{Outcome, Task, symmetric, wrap_angle};
use crate::canvas::{Canvas, INK, ORANGE};
use crate::numpy_random::NumpyRandom;

/// Gymnasium's `Pendulum-v1`.
pub(crate) struct Pendulum;

/// Angular accelerations of a rod of 1 kg and 1 m: when level under gravity 10, and per torque.
const GRAVITY_PULL: f64 = 15.0;
const TORQUE_PULL: f64 = 3.0;
const MAX_TORQUE: f64 = 2.0;
const MAX_SPIN: f64 = 8.0;
const STEP_SECONDS: f64 = 0.05;

impl Task for Pendulum {
    const ID: &'static str = "Pendulum-v1";
    const MAX_STEPS: usize = 200;
    const FRAME_SECONDS: f64 = STEP_SECONDS;
    /// The state is the angle from upright and the angular velocity.
    type State = [f64; 2];
    /// The action is the torque.
    type Action = f32;

    fn spaces() -> Spaces {
        Spaces::new(symmetric([1.0, 1.0, MAX_SPIN]), symmetric([MAX_TORQUE]))
    }

    fn start(random: &mut NumpyRandom) -> Self::State {
        [random.uniform(-PI, PI), random.uniform(-1.0, 1.0)]
    }

    fn step([angle, spin]: &mut Self::State, action: f32) -> Outcome {
        let torque = f64::from(action).clamp(-MAX_TORQUE, MAX_TORQUE);
        let cost = wrap_angle(*angle).powi(2) + 0.1 * spin.powi(2) + 0.001 * torque.powi(2);
        let spin_rate = GRAVITY_PULL * angle.sin() + TORQUE_PULL * torque;
        *spin = (*spin + spin_rate * STEP_SECONDS).clamp(-MAX_SPIN, MAX_SPIN);
        *angle += *spin * STEP_SECONDS;
        Outcome { reward: -cost, terminated: false }
    }

    fn observe(&[angle, spin]: &Self::State) -> impl AsRef<[f64]> + use<> {
        [angle.cos(), angle.sin(), spin]
    }

    /// Pumps in just the energy that reaches the top, and catches the rod there with a damped
    /// spring.
    fn control(observation: &[f32]) -> f32 {
        let [cos, sin, spin] = [0, 1, 2].map(|index| f64::from(observation[index]));
        let torque = if cos > 0.85 {
            -10.0 * sin - 2.0 * spin
        } else {
            let missing_energy = GRAVITY_PULL * (1.0 - cos) - spin * spin / 2.0;
            missing_energy * spin
        };
        torque.clamp(-MAX_TORQUE, MAX_TORQUE) as f32
    }

    fn draw(&[angle, _]: &Self::State, canvas: &mut Canvas) {
        canvas.rod(ORANGE, [0.0, 0.0], angle, 80.0, 7.0);
        canvas.disc(INK, [0.0, 0.0], 4.0);
    }
}
