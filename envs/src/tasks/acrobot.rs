//! Raise the tip of a double pendulum that has a motor only at its elbow (Sutton, 1996).

use std::array;
use std::f64::consts::PI;

use understudy_common::{Space, Spaces};

use super::{Outcome, Task, symmetric, wrap_angle};
use crate::canvas::{BLUE, Canvas, INK, ORANGE};
use crate::numpy_random::NumpyRandom;

/// Gymnasium's `Acrobot-v1`.
pub(crate) struct Acrobot;

/// The angles of the shoulder (from hanging) and the elbow (from straight), then their spins.
type Joints = [f64; 4];

const GRAVITY: f64 = 9.8;
/// Each link has a mass, length and moment of inertia of 1, with its centre of mass here.
const CENTRE: f64 = 0.5;
const LINK_INERTIA_AT_JOINT: f64 = 1.0 + CENTRE * CENTRE;
const MAX_SHOULDER_SPIN: f64 = 4.0 * PI;
const MAX_ELBOW_SPIN: f64 = 9.0 * PI;
const STEP_SECONDS: f64 = 0.2;
const GOAL_HEIGHT: f64 = 1.0;

impl Task for Acrobot {
    const ID: &'static str = "Acrobot-v1";
    const MAX_STEPS: usize = 500;
    /// A GIF runs three times as fast as real time, which would be too jerky to follow.
    const FRAME_SECONDS: f64 = STEP_SECONDS / 3.0;
    type State = Joints;
    /// The action chooses a torque of -1, 0 or 1.
    type Action = i32;

    fn spaces() -> Spaces {
        let limits = [1.0, 1.0, 1.0, 1.0, MAX_SHOULDER_SPIN, MAX_ELBOW_SPIN];
        Spaces::new(symmetric(limits), Space::Discrete(3))
    }

    fn start(random: &mut NumpyRandom) -> Joints {
        // Gymnasium rounds this start to single precision, and chaos magnifies the difference.
        array::from_fn(|_| f64::from(random.uniform(-0.1, 0.1) as f32))
    }

    fn step(state: &mut Joints, action: i32) -> Outcome {
        let torque = f64::from(action - 1);
        let [shoulder, elbow, shoulder_spin, elbow_spin] = runge_kutta(*state, torque);
        *state = [
            wrap_angle(shoulder),
            wrap_angle(elbow),
            shoulder_spin.clamp(-MAX_SHOULDER_SPIN, MAX_SHOULDER_SPIN),
            elbow_spin.clamp(-MAX_ELBOW_SPIN, MAX_ELBOW_SPIN),
        ];
        let tip_height = -shoulder.cos() - (shoulder + elbow).cos();
        let terminated = tip_height > GOAL_HEIGHT;
        Outcome { reward: if terminated { 0.0 } else { -1.0 }, terminated }
    }

    fn observe(state: &Joints) -> impl AsRef<[f64]> + use<> {
        let [shoulder, elbow, shoulder_spin, elbow_spin] = *state;
        [shoulder.cos(), shoulder.sin(), elbow.cos(), elbow.sin(), shoulder_spin, elbow_spin]
    }

    /// Kicks along the elbow's motion and against the shoulder's, since both add energy.
    fn control(observation: &[f32]) -> i32 {
        let shoulder_spin = observation[4];
        let elbow_spin = observation[5];
        if elbow_spin > 2.0 * shoulder_spin { 2 } else { 0 }
    }

    fn draw(&[shoulder, elbow, ..]: &Joints, canvas: &mut Canvas) {
        const LINK: f64 = 45.0;
        canvas.fill(INK, |[_, y]| (y - GOAL_HEIGHT * LINK).abs() < 1.0);
        let joint = canvas.rod(BLUE, [0.0, 0.0], PI + shoulder, LINK, 5.0);
        canvas.rod(ORANGE, joint, PI + shoulder + elbow, LINK, 5.0);
        canvas.disc(INK, [0.0, 0.0], 3.0);
        canvas.disc(INK, joint, 3.0);
    }
}

/// Takes one step of the classic fourth-order Runge-Kutta method.
fn runge_kutta(start: Joints, torque: f64) -> Joints {
    let after = |seconds: f64, rates: Joints| array::from_fn(|i| start[i] + seconds * rates[i]);
    let k1 = rates(start, torque);
    let k2 = rates(after(STEP_SECONDS / 2.0, k1), torque);
    let k3 = rates(after(STEP_SECONDS / 2.0, k2), torque);
    let k4 = rates(after(STEP_SECONDS, k3), torque);
    after(STEP_SECONDS / 6.0, array::from_fn(|i| k1[i] + 2.0 * (k2[i] + k3[i]) + k4[i]))
}

/// Solves mass matrix * accelerations = torques.
fn rates([shoulder, elbow, shoulder_spin, elbow_spin]: Joints, motor: f64) -> Joints {
    let (elbow_sin, elbow_cos) = elbow.sin_cos();
    let shoulder_inertia = 2.0 * LINK_INERTIA_AT_JOINT + 1.0 + 2.0 * CENTRE * elbow_cos;
    let shared_inertia = LINK_INERTIA_AT_JOINT + CENTRE * elbow_cos;
    let elbow_inertia = LINK_INERTIA_AT_JOINT;

    let upper_weight = (1.0 + CENTRE) * GRAVITY * shoulder.sin();
    let lower_weight = CENTRE * GRAVITY * (shoulder + elbow).sin();
    let bend = CENTRE * elbow_sin;
    let shoulder_torque =
        bend * elbow_spin * (elbow_spin + 2.0 * shoulder_spin) - upper_weight - lower_weight;
    let elbow_torque = motor - bend * shoulder_spin * shoulder_spin - lower_weight;

    let determinant = shoulder_inertia * elbow_inertia - shared_inertia * shared_inertia;
    [
        shoulder_spin,
        elbow_spin,
        (elbow_inertia * shoulder_torque - shared_inertia * elbow_torque) / determinant,
        (shoulder_inertia * elbow_torque - shared_inertia * shoulder_torque) / determinant,
    ]
}
