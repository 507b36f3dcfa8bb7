//! The feature vector: a block for each cook, and then where they stand.
//!
//! As with the reference package's default planner, counters and what lies on them are out of reach.

use super::kitchen::{COOKING_STEPS, Cook, FULL, Item, Kitchen};
use super::layout::{Cell, DIRECTIONS, Layout, Tile};

const BLOCK: usize = 46;
const POT: usize = 10;
/// Where a block's parts start. The offsets to tomatoes, soups and counters are always zero.
const HELD: usize = 4;
const TO_ONIONS: usize = 8;
const TO_DISHES: usize = 12;
const SOUP_ONIONS: usize = 16;
const TO_HATCH: usize = 18;
const POTS: usize = 22;
const WALLS: usize = 42;

/// Returns the lowest and highest value of each feature.
pub(super) fn bounds(layout: &Layout) -> (Vec<f32>, Vec<f32>) {
    let flag = (0.0, 1.0);
    let count = (0.0, f32::from(FULL));
    let offset = [layout.width, layout.height].map(|side| (1.0 - side as f32, side as f32 - 1.0));
    let pot = [&[flag; 5][..], &[count, count, (0.0, COOKING_STEPS.into())], &offset].concat();
    let block = [
        &[flag; 8][..],
        &offset.repeat(4),
        &[count; 2],
        &offset.repeat(2),
        &pot.repeat(2),
        &[flag; 4],
    ]
    .concat();
    [&block.repeat(2)[..], &offset, &offset.map(|(_, high)| (0.0, high))]
        .concat()
        .into_iter()
        .unzip()
}

/// Writes both seats' vectors, one after the other.
pub(super) fn write(layout: &Layout, kitchen: &Kitchen, out: &mut [f32]) {
    let blocks = kitchen.cooks.map(|cook| block(layout, kitchen, cook));
    for (seat, out) in out.chunks_exact_mut(2 * BLOCK + 4).take(2).enumerate() {
        let [own, partner] = [seat, 1 - seat].map(|seat| kitchen.cooks[seat].cell);
        out[..2 * BLOCK].copy_from_slice([blocks[seat], blocks[1 - seat]].as_flattened());
        out[2 * BLOCK..]
            .copy_from_slice([offset(layout, own, partner), offset(layout, 0, own)].as_flattened());
    }
}

fn block(layout: &Layout, kitchen: &Kitchen, Cook { cell, facing, held }: Cook) -> [f32; BLOCK] {
    let mut block = [0.0; BLOCK];
    block[facing] = 1.0;
    match held {
        None => {}
        Some(Item::Onion) => block[HELD] = 1.0,
        Some(Item::Soup { onions, .. }) => {
            block[HELD + 1] = 1.0;
            block[SOUP_ONIONS] = onions.into();
        }
        Some(Item::Dish) => block[HELD + 2] = 1.0,
    }
    // A tie between equally near tiles goes to the first in reading order.
    let nearest = |tile, except: Option<Cell>| {
        let others = layout.all(tile).filter(|&target| Some(target) != except);
        others
            .filter_map(|target| Some((layout.cost(cell, facing, target)?, target)))
            .min()
            .map(|(_, target)| target)
    };
    let sought = [
        (TO_ONIONS, Tile::Onions, Some(Item::Onion)),
        (TO_DISHES, Tile::Dishes, Some(Item::Dish)),
        (TO_HATCH, Tile::Hatch, None),
    ];
    for (start, tile, item) in sought {
        if let Some(target) = nearest(tile, None).filter(|_| item.is_none() || item != held) {
            block[start..start + 2].copy_from_slice(&offset(layout, cell, target));
        }
    }
    let first = nearest(Tile::Pot, None);
    for (index, pot) in [first, nearest(Tile::Pot, first)].into_iter().flatten().enumerate() {
        let (onions, left) = match kitchen.items[pot] {
            Some(Item::Soup { onions, left }) => (onions, left),
            _ => (0, None),
        };
        let flags =
            [true, onions == 0, onions == FULL || left.is_some(), left > Some(0), left == Some(0)];
        let [exists, empty, full, cooking, ready] = flags.map(f32::from);
        let [dx, dy] = offset(layout, cell, pot);
        let values = [
            exists,
            empty,
            full,
            cooking,
            ready,
            onions.into(),
            0.0,
            left.unwrap_or(0).into(),
            dx,
            dy,
        ];
        block[POTS + index * POT..][..POT].copy_from_slice(&values);
    }
    DIRECTIONS.for_each(|direction| {
        block[WALLS + direction] = f32::from(layout.after(cell, direction) == cell)
    });
    block
}

fn offset(layout: &Layout, from: Cell, to: Cell) -> [f32; 2] {
    let [from, to] = [from, to].map(|cell| layout.coordinates(cell));
    [0, 1].map(|axis| to[axis] as f32 - from[axis] as f32)
}
