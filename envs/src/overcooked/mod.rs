//! Two cooks who share the reward for each onion soup, by the rules of Carroll et al. (2019).

mod features;
mod kitchen;
mod layout;
mod planes;
mod script;

use std::sync::Arc;

use serde::Deserialize;
use understudy_common::{BoxSpace, Column, DType, Space, Spaces};

use self::kitchen::{INTERACT, Item, Kitchen, STAY};
pub(crate) use self::layout::LAYOUTS;
use self::layout::{Cell, Layout, Tile};
use self::planes::PLANES;
use crate::Timestep;
use crate::canvas::{BLUE, Canvas, GREEN, INK, ORANGE, PAPER, Point, SAND};
use crate::numpy_random::NumpyRandom;
use crate::rules::{Outcome, Rules, Snapshot};

/// The observation's columns, in the order of their names.
const FEATURES: usize = 0;
const GRID: usize = 1;
/// With fewer steps left than this, the last plane is set.
const URGENT_STEPS: usize = 40;
const MAX_EPISODE_STEPS: usize = 1_000_000;

/// The rules of Overcooked in one layout.
#[derive(Clone)]
pub(crate) struct Overcooked {
    layout: Arc<Layout>,
    steps: usize,
    auto_start: bool,
}

/// The `env_kwargs` of Overcooked.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {
    max_episode_steps: Option<usize>,
    auto_start: Option<bool>,
    /// The x and y of each seat.
    starts: Option<[[usize; 2]; 2]>,
}

impl Overcooked {
    pub(crate) fn new(rows: &[&str], options: Options) -> Result<Self, String> {
        let mut layout = Layout::new(rows);
        let steps = options.max_episode_steps.unwrap_or(400);
        if !(1..=MAX_EPISODE_STEPS).contains(&steps) {
            return Err(format!("`max_episode_steps` must be from 1 to {MAX_EPISODE_STEPS}"));
        }
        if let Some(starts) = options.starts {
            layout.starts = match starts
                .map(|at| layout.all(Tile::Floor).find(|&cell| layout.coordinates(cell) == at))
            {
                [Some(first), Some(second)] if first != second => [first, second],
                _ => {
                    return Err(
                        "`starts` must be the [x, y] of two different floor cells".to_owned()
                    );
                }
            };
        }
        Ok(Self { layout: layout.into(), steps, auto_start: options.auto_start.unwrap_or(true) })
    }
}

impl Snapshot for Kitchen {}

impl Rules for Overcooked {
    const FRAME_SECONDS: f64 = 0.15;
    const SHAPED: bool = true;
    type State = Kitchen;

    fn spaces(&self) -> Spaces {
        let Layout { width, height, .. } = *self.layout;
        let (low, high) = features::bounds(&self.layout);
        let planes = BoxSpace {
            dtype: DType::U8,
            shape: vec![width, height, PLANES],
            low: vec![0.0; width * height * PLANES],
            high: planes::highest().repeat(width * height),
        };
        let observation = Space::named([
            ("features", Space::vector(&low, &high)),
            ("planes", Space::Box(planes)),
        ]);
        Spaces { seats: 2, ..Spaces::new(observation, Space::Discrete(INTERACT + 1)) }
    }

    fn max_steps(&self) -> usize {
        self.steps
    }

    fn start(&self, _: NumpyRandom) -> Kitchen {
        Kitchen::new(self.layout.starts)
    }

    fn step(&self, kitchen: &mut Kitchen, actions: &[Column], row: usize) -> Outcome {
        let actions = [row, row + 1].map(|row| actions[0].values::<i32>()[row] as usize);
        Outcome { reward: kitchen.step(&self.layout, actions, self.auto_start), terminated: false }
    }

    fn observe(&self, kitchen: &Kitchen, steps: usize, timestep: &mut Timestep, row: usize) {
        let start = row * timestep.observations[FEATURES].width();
        features::write(
            &self.layout,
            kitchen,
            &mut timestep.observations[FEATURES].values_mut()[start..],
        );
        for seat in 0..2 {
            let out = timestep.observations[GRID].row_mut(row + seat);
            planes::write(&self.layout, kitchen, seat, self.steps - steps < URGENT_STEPS, out);
        }
        timestep.shaped_rewards[row..row + 2].copy_from_slice(&kitchen.shaped);
    }

    fn control(&self, timestep: &Timestep, row: usize, actions: &mut [Column]) {
        let kitchen = planes::read(&self.layout, timestep.observations[GRID].row(row));
        actions[0]
            .push(&[kitchen.map_or(STAY, |kitchen| script::act(&self.layout, kitchen)) as i32]);
    }

    fn draw(&self, kitchen: &Kitchen, canvas: &mut Canvas) {
        const PIXELS: f64 = 32.0;
        let layout = &*self.layout;
        let centre = |cell: Cell| {
            let [x, y] = layout.coordinates(cell).map(|at| at as f64 + 0.5);
            [PIXELS * (x - layout.width as f64 / 2.0), PIXELS * (layout.height as f64 / 2.0 - y)]
        };
        for (cell, &tile) in
            layout.tiles.iter().enumerate().filter(|(_, tile)| **tile != Tile::Floor)
        {
            let [x, y] = centre(cell);
            canvas.block(
                if tile == Tile::Hatch { INK } else { SAND },
                [x, y],
                [PIXELS / 2.0 - 1.0; 2],
            );
            match tile {
                Tile::Pot => canvas.disc(INK, [x, y], 13.0),
                Tile::Onions => [-6.0, 6.0]
                    .into_iter()
                    .for_each(|by| draw_item(canvas, Some(Item::Onion), [x + by, y + by])),
                Tile::Dishes => [-4.0, 4.0]
                    .into_iter()
                    .for_each(|by| draw_item(canvas, Some(Item::Dish), [x + by, y + by])),
                _ => {}
            }
            draw_item(canvas, kitchen.items[cell], [x, y]);
        }
        for (cook, colour) in kitchen.cooks.iter().zip([BLUE, GREEN]) {
            let [[x, y], [ahead_x, ahead_y]] =
                [cook.cell, layout.beside(cook.cell, cook.facing)].map(centre);
            let hands = [x + 0.3 * (ahead_x - x), y + 0.3 * (ahead_y - y)];
            canvas.disc(colour, [x, y], 11.0);
            canvas.disc(colour, hands, 5.0);
            draw_item(canvas, cook.held, hands);
        }
    }
}

fn draw_item(canvas: &mut Canvas, item: Option<Item>, at: Point) {
    if let Some(Item::Dish | Item::Soup { left: Some(0), .. }) = item {
        canvas.disc(INK, at, 9.0);
        canvas.disc(PAPER, at, 8.0);
    }
    match item {
        Some(Item::Onion) => canvas.disc(ORANGE, at, 5.0),
        Some(Item::Soup { onions, .. }) => canvas.disc(ORANGE, at, 2.0 * f64::from(onions)),
        None | Some(Item::Dish) => {}
    }
}
