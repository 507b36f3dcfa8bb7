//! Rock a weak car out of a valley (Moore, 1990), with three gears or with a throttle.

use std::f64::consts::FRAC_PI_2;

use understudy_common::{Space, Spaces};

use super::{Outcome, Task, symmetric};
use crate::canvas::{BLUE, Canvas, INK, ORANGE};
use crate::numpy_random::NumpyRandom;

/// Gymnasium's `MountainCar-v0`.
pub(crate) struct MountainCar;
/// Gymnasium's `MountainCarContinuous-v0`.
pub(crate) struct MountainCarContinuous;

/// The car's position and velocity.
type Car = [f64; 2];

const LEFT_WALL: f64 = -1.2;
const RIGHT_END: f64 = 0.6;
const MAX_SPEED: f64 = 0.07;
const GRAVITY: f64 = 0.0025;
const FLAG: f64 = 0.5;
const CONTINUOUS_FLAG: f64 = 0.45;

impl Task for MountainCar {
    const ID: &'static str = "MountainCar-v0";
    const MAX_STEPS: usize = 200;
    const FRAME_SECONDS: f64 = 1.0 / 30.0;
    type State = Car;
    /// The action drives left, coasts or drives right.
    type Action = i32;

    fn spaces() -> Spaces {
        Spaces::new(observation_space(), Space::Discrete(3))
    }

    fn start(random: &mut NumpyRandom) -> Car {
        parked(random)
    }

    fn step(car: &mut Car, action: i32) -> Outcome {
        drive(car, 0.001 * f64::from(action - 1));
        Outcome { reward: -1.0, terminated: has_passed(*car, FLAG) }
    }

    fn observe(car: &Car) -> impl AsRef<[f64]> + use<> {
        *car
    }

    fn control(observation: &[f32]) -> i32 {
        if is_rolling_right(observation) { 2 } else { 0 }
    }

    fn draw(car: &Car, canvas: &mut Canvas) {
        draw_valley(*car, FLAG, canvas);
    }
}

impl Task for MountainCarContinuous {
    const ID: &'static str = "MountainCarContinuous-v0";
    const MAX_STEPS: usize = 999;
    const FRAME_SECONDS: f64 = MountainCar::FRAME_SECONDS;
    type State = Car;
    /// The action is the throttle.
    type Action = f32;

    fn spaces() -> Spaces {
        Spaces::new(observation_space(), symmetric([1.0]))
    }

    fn start(random: &mut NumpyRandom) -> Car {
        parked(random)
    }

    fn step(car: &mut Car, action: f32) -> Outcome {
        let throttle = f64::from(action);
        drive(car, 0.0015 * throttle.clamp(-1.0, 1.0));
        let terminated = has_passed(*car, CONTINUOUS_FLAG);
        // As in Gymnasium, throttle beyond the limit does nothing but is still paid for.
        let fuel = 0.1 * throttle * throttle;
        Outcome { reward: if terminated { 100.0 - fuel } else { -fuel }, terminated }
    }

    fn observe(car: &Car) -> impl AsRef<[f64]> + use<> {
        *car
    }

    /// Fuel costs the square of the throttle, so half of it for longer is cheaper.
    fn control(observation: &[f32]) -> f32 {
        if is_rolling_right(observation) { 0.5 } else { -0.5 }
    }

    fn draw(car: &Car, canvas: &mut Canvas) {
        draw_valley(*car, CONTINUOUS_FLAG, canvas);
    }
}

fn observation_space() -> Space {
    Space::vector(&[LEFT_WALL as f32, -MAX_SPEED as f32], &[RIGHT_END as f32, MAX_SPEED as f32])
}

fn parked(random: &mut NumpyRandom) -> Car {
    [random.uniform(-0.6, -0.4), 0.0]
}

fn drive([position, velocity]: &mut Car, thrust: f64) {
    let acceleration = thrust - GRAVITY * (3.0 * *position).cos();
    *velocity = (*velocity + acceleration).clamp(-MAX_SPEED, MAX_SPEED);
    *position = (*position + *velocity).clamp(LEFT_WALL, RIGHT_END);
    if *position == LEFT_WALL {
        *velocity = velocity.max(0.0);
    }
}

fn has_passed([position, velocity]: Car, flag: f64) -> bool {
    position >= flag && velocity >= 0.0
}

/// Both controllers push the way the car already rolls, which always adds energy.
fn is_rolling_right(observation: &[f32]) -> bool {
    observation[1] >= 0.0
}

fn draw_valley([position, _]: Car, flag: f64, canvas: &mut Canvas) {
    const SCALE: f64 = 300.0 / (RIGHT_END - LEFT_WALL);
    const MIDDLE: f64 = (LEFT_WALL + RIGHT_END) / 2.0;
    const HILL: f64 = 65.0;
    let ground = |at: f64| [(at - MIDDLE) * SCALE, HILL * (3.0 * at).sin() - 15.0];
    canvas.fill(INK, |[x, y]| y < ground(x / SCALE + MIDDLE)[1]);
    let top = canvas.rod(INK, ground(flag), 0.0, 30.0, 1.0);
    canvas.fill(ORANGE, |[x, y]| x > top[0] && x - top[0] + 3.0 * (y - top[1] + 5.0).abs() < 15.0);

    let tilt = (3.0 * HILL / SCALE * (3.0 * position).cos()).atan();
    let [x, y] = ground(position);
    let (sin, cos) = tilt.sin_cos();
    let on_car = |ahead: f64, up: f64| [x + ahead * cos - up * sin, y + ahead * sin + up * cos];
    canvas.rod(BLUE, on_car(-9.0, 10.0), tilt - FRAC_PI_2, 18.0, 5.0);
    canvas.disc(ORANGE, on_car(-8.0, 4.0), 4.0);
    canvas.disc(ORANGE, on_car(8.0, 4.0), 4.0);
}
