//! A maze that is carved anew for each episode, with one path between any two cells.

use std::collections::VecDeque;

use understudy_common::{Space, Spaces};

use super::{Outcome, Task};
use crate::canvas::{BLUE, Canvas, INK, ORANGE};
use crate::numpy_random::NumpyRandom;
use crate::rules::{Plan, Planner, Snapshot};

const SIDE: usize = 9;
const CELLS: usize = SIDE * SIDE;
/// North, south, east and west.
const MOVES: [(isize, isize); 4] = [(0, -1), (0, 1), (1, 0), (-1, 0)];
const STEP_COST: f64 = 0.01;

/// The state of one maze. Cells are numbered row by row from the top left.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Maze {
    walls: [bool; CELLS],
    agent: usize,
    goal: usize,
}

impl Task for Maze {
    const ID: &'static str = "Maze";
    const MAX_STEPS: usize = 100;
    const FRAME_SECONDS: f64 = 0.2;
    const SOLVER: Option<Planner> = Some(plan);
    type State = Self;
    type Action = i32;

    fn spaces() -> Spaces {
        Spaces::new(Space::bytes(&[3, SIDE, SIDE], 1), Space::Discrete(MOVES.len()))
    }

    /// Carves the maze by a depth-first search over the cells with odd coordinates, which opens the
    /// walls that it crosses.
    fn start(random: &mut NumpyRandom) -> Self {
        let mut below = |count: usize| random.uniform(0.0, count as f64) as usize;
        let mut walls = [true; CELLS];
        let mut path = vec![(2 * below(SIDE / 2) + 1) * SIDE + 2 * below(SIDE / 2) + 1];
        while let Some(&here) = path.last() {
            walls[here] = false;
            let ahead = (0..MOVES.len()).filter_map(|action| beside(beside(here, action)?, action));
            let uncarved: Vec<usize> = ahead.filter(|&cell| walls[cell]).collect();
            match uncarved.get(below(uncarved.len())) {
                Some(&next) => {
                    walls[here.midpoint(next)] = false;
                    path.push(next);
                }
                None => drop(path.pop()),
            }
        }
        let mut floor: Vec<usize> = (0..CELLS).filter(|&cell| !walls[cell]).collect();
        let [agent, goal] = [(); 2].map(|()| floor.remove(below(floor.len())));
        Self { walls, agent, goal }
    }

    fn step(maze: &mut Self, action: i32) -> Outcome {
        maze.agent = maze.open_beside(maze.agent, action as usize).unwrap_or(maze.agent);
        let terminated = maze.agent == maze.goal;
        Outcome { reward: f64::from(terminated) - STEP_COST, terminated }
    }

    fn observe(maze: &Self) -> impl AsRef<[f64]> + use<> {
        let mut planes = [0.0; 3 * CELLS];
        planes[..CELLS].copy_from_slice(&maze.walls.map(f64::from));
        planes[CELLS + maze.agent] = 1.0;
        planes[2 * CELLS + maze.goal] = 1.0;
        planes
    }

    fn control(observation: &[f32]) -> i32 {
        plan(observation).ok().and_then(|plan| Some(plan.front()?.1)).unwrap_or(0)
    }

    fn draw(maze: &Self, canvas: &mut Canvas) {
        const PIXELS: f64 = 20.0;
        let middle = (SIDE / 2) as f64;
        canvas.fill(INK, |[x, y]| {
            let place = [middle + x / PIXELS, middle - y / PIXELS].map(f64::round);
            let inside = place.iter().all(|place| (0.0..SIDE as f64).contains(place));
            inside && maze.walls[place[1] as usize * SIDE + place[0] as usize]
        });
        for (colour, cell, radius) in [(ORANGE, maze.goal, 8.0), (BLUE, maze.agent, 6.0)] {
            let (x, y) = ((cell % SIDE) as f64 - middle, middle - (cell / SIDE) as f64);
            canvas.disc(colour, [PIXELS * x, PIXELS * y], radius);
        }
    }
}

impl Snapshot for Maze {}

impl Maze {
    fn open_beside(&self, cell: usize, action: usize) -> Option<usize> {
        beside(cell, action).filter(|&next| !self.walls[next])
    }
}

fn beside(cell: usize, action: usize) -> Option<usize> {
    let within = |place: usize, by| place.checked_add_signed(by).filter(|&place| place < SIDE);
    Some(within(cell / SIDE, MOVES[action].1)? * SIDE + within(cell % SIDE, MOVES[action].0)?)
}

/// Finds a shortest path to the goal, by a breadth-first search from it.
fn plan(observation: &[f32]) -> Result<Plan, &'static str> {
    let only = |plane: usize| {
        let mut marked = (0..CELLS).filter(|cell| observation[plane * CELLS + cell] != 0.0);
        marked
            .next()
            .filter(|_| marked.next().is_none())
            .ok_or("it must have one agent and one goal")
    };
    let walls = std::array::from_fn(|cell| observation[cell] != 0.0);
    let mut maze = Maze { walls, agent: only(1)?, goal: only(2)? };
    if maze.agent == maze.goal {
        return Err("the agent is at the goal already");
    }
    let mut ways = [None; CELLS];
    let mut frontier = VecDeque::from([maze.goal]);
    while let Some(cell) = frontier.pop_front().filter(|&cell| !walls[cell]) {
        for action in 0..MOVES.len() {
            if let Some(next) = maze.open_beside(cell, action).filter(|&next| ways[next].is_none())
            {
                // Opposite moves are numbered in pairs.
                ways[next] = Some(action as i32 ^ 1);
                frontier.push_back(next);
            }
        }
    }
    let mut plan = Plan::new();
    while maze.agent != maze.goal {
        let action = ways[maze.agent].ok_or("no path leads to the goal")?;
        plan.push_back((
            Maze::observe(&maze).as_ref().iter().map(|&flag| flag as f32).collect(),
            action,
        ));
        Maze::step(&mut maze, action);
    }
    Ok(plan)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(maze: &Maze) -> Vec<f32> {
        Maze::observe(maze).as_ref().iter().map(|&flag| flag as f32).collect()
    }

    /// Finds the distance by relaxing every passage until nothing changes, which shares no code
    /// with the solver.
    fn distance(maze: &Maze) -> usize {
        let mut distances = [CELLS; CELLS];
        distances[maze.agent] = 0;
        for cell in (0..CELLS * CELLS).map(|turn| turn % CELLS).filter(|&cell| !maze.walls[cell]) {
            let nearest =
                [cell - 1, cell + 1, cell - SIDE, cell + SIDE].map(|next| distances[next] + 1);
            distances[cell] = nearest.into_iter().fold(distances[cell], usize::min);
        }
        distances[maze.goal]
    }

    #[test]
    fn every_maze_is_a_walled_tree_and_its_plan_is_optimal() {
        for seed in 0..300 {
            let mut maze = Maze::start(&mut NumpyRandom::new(seed));
            let floor = || (0..CELLS).filter(|&cell| !maze.walls[cell]);
            assert!(floor().all(|cell| (0..4).all(|action| beside(cell, action).is_some())));
            let passages =
                floor().flat_map(|cell| [1, 2].map(|action| maze.open_beside(cell, action)));
            assert_eq!((floor().count(), passages.flatten().count()), (31, 30));

            let best = 1.0 - 0.01 * distance(&maze) as f64;
            let plan = plan(&seen(&maze)).unwrap();
            let total: f64 =
                plan.iter().map(|&(_, action)| Maze::step(&mut maze, action).reward).sum();
            assert!((total - best).abs() < 1e-12 && maze.agent == maze.goal, "seed {seed}");
        }
    }

    #[test]
    fn moves_go_by_the_compass_and_a_wall_stops_them() {
        let mut maze = Maze { agent: 10, goal: 20, walls: [true; CELLS] };
        [10, 11, 20].into_iter().for_each(|cell| maze.walls[cell] = false);
        let walk = [0, 2, 3, 2, 1].map(|action| (Maze::step(&mut maze, action).reward, maze.agent));
        assert_eq!(walk, [(-0.01, 10), (-0.01, 11), (-0.01, 10), (-0.01, 11), (0.99, 20)]);

        maze.agent = 10;
        maze.walls[11] = true;
        assert_eq!(plan(&seen(&maze)), Err("no path leads to the goal"));
        assert!(plan(&[0.0; 3 * CELLS]).is_err() && plan(&[1.0; 3 * CELLS]).is_err());
    }
}
