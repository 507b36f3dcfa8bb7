//! The lossless encoding: `[width, height, 26]` small numbers, from one seat.

use super::kitchen::{COOKING_STEPS, Cook, FULL, Item, Kitchen};
use super::layout::{Cell, DIRECTIONS, Layout, Tile};

pub(super) const PLANES: usize = 26;
/// Each cook's four direction planes start here. Planes 0 and 1 are the cooks' positions, and the
/// tomato planes 13, 17, 19 and 24 stay empty.
const FACINGS: [usize; 2] = [2, 6];
const TILES: [(Tile, usize); 5] = [
    (Tile::Pot, 10),
    (Tile::Counter, 11),
    (Tile::Onions, 12),
    (Tile::Dishes, 14),
    (Tile::Hatch, 15),
];
const IDLE_ONIONS: usize = 16;
const SOUP_ONIONS: usize = 18;
const STEPS_LEFT: usize = 20;
const READY: usize = 21;
const DISH: usize = 22;
const ONION: usize = 23;
const URGENCY: usize = 25;

pub(super) fn highest() -> [f32; PLANES] {
    std::array::from_fn(|plane| match plane {
        IDLE_ONIONS..STEPS_LEFT => FULL.into(),
        STEPS_LEFT => COOKING_STEPS.into(),
        _ => 1.0,
    })
}

pub(super) fn write(layout: &Layout, kitchen: &Kitchen, seat: usize, urgent: bool, out: &mut [u8]) {
    let cells = out.as_chunks_mut::<PLANES>().0;
    for (cell, tile) in layout.tiles.iter().enumerate() {
        let planes = &mut cells[place(layout, cell)];
        *planes = [0; PLANES];
        planes[URGENCY] = urgent.into();
        TILES.iter().for_each(|(kind, plane)| planes[*plane] = u8::from(kind == tile));
        mark(planes, kitchen.items[cell]);
    }
    for (role, cook) in [kitchen.cooks[seat], kitchen.cooks[1 - seat]].into_iter().enumerate() {
        let planes = &mut cells[place(layout, cook.cell)];
        planes[role] = 1;
        planes[FACINGS[role] + cook.facing] = 1;
        mark(planes, cook.held);
    }
}

/// Decodes the kitchen with the observer in seat 0, unless the planes do not show two cooks on the
/// floor.
pub(super) fn read(layout: &Layout, planes: &[u8]) -> Option<Kitchen> {
    let at = |cell| &planes.as_chunks::<PLANES>().0[place(layout, cell)];
    let item = |cell| match *at(cell) {
        planes if planes[ONION] > 0 => Some(Item::Onion),
        planes if planes[DISH] > 0 => Some(Item::Dish),
        planes if planes[IDLE_ONIONS] > 0 => {
            Some(Item::Soup { onions: planes[IDLE_ONIONS], left: None })
        }
        planes if planes[SOUP_ONIONS] > 0 => {
            Some(Item::Soup { onions: planes[SOUP_ONIONS], left: Some(planes[STEPS_LEFT]) })
        }
        _ => None,
    };
    let cook = |role: usize| {
        let cell = layout.all(Tile::Floor).find(|&cell| at(cell)[role] > 0)?;
        let facing = DIRECTIONS.into_iter().find(|facing| at(cell)[FACINGS[role] + facing] > 0)?;
        Some(Cook { cell, facing, held: item(cell) })
    };
    let mut kitchen = Kitchen { cooks: [cook(0)?, cook(1)?], ..Kitchen::new([0; 2]) };
    layout
        .all(Tile::Counter)
        .chain(layout.all(Tile::Pot))
        .for_each(|cell| kitchen.items[cell] = item(cell));
    Some(kitchen)
}

/// Returns a cell's position in the encoding, which is column-major.
fn place(layout: &Layout, cell: Cell) -> usize {
    let [x, y] = layout.coordinates(cell);
    x * layout.height + y
}

fn mark(planes: &mut [u8; PLANES], item: Option<Item>) {
    match item {
        None => {}
        Some(Item::Onion) => planes[ONION] = 1,
        Some(Item::Dish) => planes[DISH] = 1,
        Some(Item::Soup { onions, left: None }) => planes[IDLE_ONIONS] = onions,
        Some(Item::Soup { onions, left: Some(left) }) => {
            planes[SOUP_ONIONS] = onions;
            planes[STEPS_LEFT] = left;
            planes[READY] = u8::from(left == 0);
        }
    }
}
