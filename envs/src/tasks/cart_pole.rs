//! Keep a pole upright by pushing its cart (Barto, Sutton and Anderson, 1983).

use std::array;

use understudy_common::{Space, Spaces};

use super::{Outcome, Task, symmetric};
use crate::canvas::{BLUE, Canvas, INK, ORANGE};
use crate::numpy_random::NumpyRandom;

/// Gymnasium's `CartPole-v1`.
pub(crate) struct CartPole;

const GRAVITY: f64 = 9.8;
const POLE_MASS: f64 = 0.1;
const TOTAL_MASS: f64 = 1.0 + POLE_MASS;
const HALF_POLE: f64 = 0.5;
const PUSH: f64 = 10.0;
const STEP_SECONDS: f64 = 0.02;
const TRACK_END: f64 = 2.4;
const FALLEN_ANGLE: f64 = 12f64.to_radians();

impl Task for CartPole {
    const ID: &'static str = "CartPole-v1";
    const MAX_STEPS: usize = 500;
    const FRAME_SECONDS: f64 = STEP_SECONDS;
    /// The cart's position and velocity, then the pole's angle and spin.
    type State = [f64; 4];
    /// The action pushes the cart left or right.
    type Action = i32;

    fn spaces() -> Spaces {
        let limits = [2.0 * TRACK_END, f64::INFINITY, 2.0 * FALLEN_ANGLE, f64::INFINITY];
        Spaces::new(symmetric(limits), Space::Discrete(2))
    }

    fn start(random: &mut NumpyRandom) -> Self::State {
        array::from_fn(|_| random.uniform(-0.05, 0.05))
    }

    fn step(state: &mut Self::State, action: i32) -> Outcome {
        let [_, velocity, angle, spin] = *state;
        let (sin, cos) = angle.sin_cos();
        let force = if action == 1 { PUSH } else { -PUSH };
        let leverage = POLE_MASS * HALF_POLE;
        let drive = (force + leverage * (spin * spin) * sin) / TOTAL_MASS;
        let effective_length = HALF_POLE * (4.0 / 3.0 - POLE_MASS * (cos * cos) / TOTAL_MASS);
        let spin_rate = (GRAVITY * sin - cos * drive) / effective_length;
        let acceleration = drive - leverage * spin_rate * cos / TOTAL_MASS;
        for (value, rate) in state.iter_mut().zip([velocity, acceleration, spin, spin_rate]) {
            *value += STEP_SECONDS * rate;
        }
        let [position, _, angle, _] = *state;
        Outcome {
            reward: 1.0,
            terminated: position.abs() > TRACK_END || angle.abs() > FALLEN_ANGLE,
        }
    }

    fn observe(state: &Self::State) -> impl AsRef<[f64]> + use<> {
        *state
    }

    /// Drives under the pole, leaning it slightly towards the middle of the track.
    fn control(observation: &[f32]) -> i32 {
        const GAINS: [f32; 4] = [0.05, 0.12, 1.0, 0.3];
        let lean: f32 = observation.iter().zip(GAINS).map(|(value, gain)| value * gain).sum();
        i32::from(lean > 0.0)
    }

    fn draw(&[position, _, angle, _]: &Self::State, canvas: &mut Canvas) {
        const PIXELS_PER_METRE: f64 = 150.0 / TRACK_END;
        let cart = position * PIXELS_PER_METRE;
        let track = -40.0;
        canvas.fill(INK, |[_, y]| (y - track).abs() < 1.0);
        canvas.fill(BLUE, |[x, y]| (x - cart).abs() < 18.0 && (y - track).abs() < 9.0);
        let hinge = [cart, track + 6.0];
        canvas.rod(ORANGE, hinge, -angle, 2.0 * HALF_POLE * PIXELS_PER_METRE, 3.0);
        canvas.disc(INK, hinge, 2.5);
    }
}
