//! Breakout on a grid of 10 by 10, with three lives.

use rand::RngExt;
use understudy_common::{Column, Space, Spaces, random_stream};

use crate::Timestep;
use crate::canvas::{BLUE, Canvas, INK, ORANGE};
use crate::numpy_random::NumpyRandom;
use crate::rules::{Outcome, Rules, Snapshot};

const SIDE: i64 = 10;
const LAST: i64 = SIDE - 1;
const CELLS: usize = (SIDE * SIDE) as usize;
/// The full wall of bricks has a bit for each cell of rows 1 to 3.
const WALL: u64 = ((1 << (3 * SIDE)) - 1) << SIDE;
/// The paddle's move for each action: stay, left and right.
const MOVES: [i64; 3] = [0, -1, 1];

/// The rules of Breakout, which takes no arguments.
#[derive(Clone)]
pub(crate) struct Breakout;

/// The state of one game.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Court {
    paddle: i64,
    ball: [i64; 2],
    trail: [i64; 2],
    heading: [i64; 2],
    bricks: u64,
    /// Whether the ball met a brick in the last step, and so passes through the next.
    struck: bool,
    lives: u64,
    /// The seed and `lives` together pick the side that a ball starts from.
    seed: u64,
}

impl Court {
    fn serve(&mut self) {
        let from_left: bool = random_stream(&[self.seed, self.lives]).random();
        (self.ball, self.heading) = if from_left { ([0, 3], [1, 1]) } else { ([LAST, 3], [-1, 1]) };
        self.paddle = 4;
        self.trail = self.ball;
        self.struck = false;
    }

    /// Returns the points scored.
    fn advance(&mut self, action: usize) -> i64 {
        self.paddle = (self.paddle + MOVES[action]).clamp(0, LAST);
        let [old_x, old_y] = self.ball;
        let mut points = 0;
        let [x, mut y] = [0, 1].map(|axis| {
            let ahead = self.ball[axis] + self.heading[axis];
            if !(0..SIDE).contains(&ahead) {
                self.heading[axis] *= -1;
            }
            ahead.clamp(0, LAST)
        });
        let brick = self.bricks & 1u64.checked_shl(cell([x, y]) as u32).unwrap_or(0);
        if brick != 0 && !self.struck {
            self.bricks ^= brick;
            points = 4 - y;
            y = old_y;
            self.heading[1] = -self.heading[1];
        } else if y == LAST {
            if self.bricks == 0 {
                self.bricks = WALL;
            }
            if self.paddle != old_x && self.paddle != x {
                self.lives -= 1;
                self.serve();
                return 0;
            }
            if self.paddle != old_x {
                self.heading[0] *= -1;
            }
            y = old_y;
            self.heading[1] = -self.heading[1];
        }
        self.trail = self.ball;
        self.ball = [x, y];
        self.struck = brick != 0;
        points
    }

    fn brick_cells(&self) -> impl Iterator<Item = usize> {
        (0..4 * SIDE as usize).filter(|cell| self.bricks >> cell & 1 == 1)
    }
}

fn cell([x, y]: [i64; 2]) -> usize {
    (y * SIDE + x) as usize
}

impl Rules for Breakout {
    const FRAME_SECONDS: f64 = 0.08;
    const LIVES: bool = true;
    type State = Court;

    fn spaces(&self) -> Spaces {
        Spaces::new(
            Space::bytes(&[4, SIDE as usize, SIDE as usize], 1),
            Space::Discrete(MOVES.len()),
        )
    }

    fn max_steps(&self) -> usize {
        2_500
    }

    fn start(&self, mut random: NumpyRandom) -> Court {
        let mut court = Court {
            bricks: WALL,
            lives: 3,
            seed: random.uniform(0.0, 1.0).to_bits(),
            ..Court::default()
        };
        court.serve();
        court
    }

    fn step(&self, court: &mut Court, actions: &[Column], row: usize) -> Outcome {
        let points = court.advance(actions[0].values::<i32>()[row] as usize);
        Outcome { reward: points as f64, terminated: court.lives == 0 }
    }

    fn observe(&self, court: &Court, _: usize, timestep: &mut Timestep, row: usize) {
        let planes = timestep.observations[0].row_mut::<u8>(row);
        planes.fill(0);
        for (plane, at) in [[court.paddle, LAST], court.ball, court.trail].into_iter().enumerate() {
            planes[plane * CELLS + cell(at)] = 1;
        }
        court.brick_cells().for_each(|cell| planes[3 * CELLS + cell] = 1);
        timestep.lives.row_mut(row)[0] = court.lives as i32;
    }

    /// Keeps the paddle under the ball.
    fn control(&self, timestep: &Timestep, row: usize, actions: &mut [Column]) {
        let planes = timestep.observations[0].row::<u8>(row).as_chunks::<CELLS>().0;
        let [paddle, ball] = [0, 1].map(|plane| {
            planes[plane].iter().position(|&flag| flag != 0).unwrap_or(0) as i64 % SIDE
        });
        actions[0].push(&[
            MOVES.iter().position(|&way| way == (ball - paddle).signum()).unwrap_or(0) as i32,
        ]);
    }

    fn draw(&self, court: &Court, canvas: &mut Canvas) {
        const PIXELS: f64 = 18.0;
        let centre = |[x, y]: [i64; 2]| [PIXELS * (x as f64 - 4.5), PIXELS * (4.5 - y as f64)];
        canvas.fill(INK, |[x, _]| (91.0..93.0).contains(&x.abs()));
        court.brick_cells().for_each(|cell| {
            canvas.block(ORANGE, centre([cell as i64 % SIDE, cell as i64 / SIDE]), [8.0; 2])
        });
        canvas.block(BLUE, centre([court.paddle, LAST]), [9.0, 4.0]);
        canvas.disc(INK, centre(court.ball), 5.0);
        (0..court.lives)
            .for_each(|life| canvas.disc(BLUE, [110.0, 80.0 - 14.0 * life as f64], 4.0));
    }
}

impl Snapshot for Court {
    const WORDS: usize = 9;

    fn to_words(&self) -> Vec<u64> {
        let [ball, trail] = [self.ball, self.trail].map(|at| cell(at) as u64);
        let [right, down] = self.heading.map(|way| u64::from(way > 0));
        vec![
            self.paddle as u64,
            ball,
            trail,
            right,
            down,
            self.bricks,
            self.struck.into(),
            self.lives,
            self.seed,
        ]
    }

    fn from_words(words: &[u64]) -> Option<Self> {
        let &[
            paddle @ ..=9,
            ball @ ..90,
            trail @ ..90,
            right,
            down,
            bricks,
            struck,
            lives @ 1..=3,
            seed,
        ] = words
        else {
            return None;
        };
        let [ball, trail] = [ball, trail].map(|cell| [cell as i64 % SIDE, cell as i64 / SIDE]);
        let heading = [right, down].map(|flag| if flag == 0 { -1 } else { 1 });
        Some(Self {
            paddle: paddle as i64,
            ball,
            trail,
            heading,
            bricks: bricks & WALL,
            struck: struck != 0,
            lives,
            seed,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(paddle: i64, ball: [i64; 2], heading: [i64; 2], struck: bool) -> (Court, i64) {
        let mut court =
            Court { paddle, ball, heading, struck, bricks: WALL, lives: 3, ..Court::default() };
        let points = court.advance(0);
        (court, points)
    }

    #[test]
    fn the_ball_bounces_off_walls_bricks_and_both_parts_of_the_paddle() {
        let cases = [
            (after(0, [9, 5], [1, 1], false), ([9, 6], [-1, 1], 0)),
            (after(0, [4, 0], [1, -1], false), ([5, 0], [1, 1], 0)),
            (after(0, [4, 4], [1, -1], false), ([5, 4], [1, 1], 1)),
            (after(0, [4, 0], [1, 1], false), ([5, 0], [1, -1], 3)),
            (after(0, [4, 4], [1, -1], true), ([5, 3], [1, -1], 0)),
            (after(4, [4, 8], [1, 1], false), ([5, 8], [1, -1], 0)),
            (after(5, [4, 8], [1, 1], false), ([5, 8], [-1, -1], 0)),
        ];
        for ((court, points), expected) in cases {
            assert_eq!((court.ball, court.heading, points), expected);
            assert_eq!((court.lives, court.bricks == WALL), (3, points == 0));
        }
        let (missed, _) = after(7, [4, 8], [1, 1], false);
        assert_eq!((missed.lives, missed.paddle, missed.ball[1]), (2, 4, 3));
    }
}
