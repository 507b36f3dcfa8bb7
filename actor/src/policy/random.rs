//! Uniformly random legal actions, for the warm-up and as a baseline.

use rand::RngExt;
use rand::seq::IteratorRandom;
use understudy_common::{Column, Random, Space};

/// `masks` applies to the first discrete part of the action.
pub(crate) fn random_actions(
    space: &Space,
    rows: usize,
    masks: &Column,
    random: &mut Random,
) -> Vec<Column> {
    let mut columns = space.columns();
    let mut unused_masks = Some(masks).filter(|masks| !masks.is_absent());
    for (column, (_, part)) in columns.iter_mut().zip(space.parts()) {
        match part {
            Space::Box(bounds) => {
                for (&low, &high) in (0..rows).flat_map(|_| bounds.low.iter().zip(&bounds.high)) {
                    column.push(&[low + (high - low) * random.random::<f32>()]);
                }
            }
            Space::Discrete(choices) => {
                let masks = unused_masks.take();
                for row in 0..rows {
                    let legal = |&action: &usize| {
                        masks.is_none_or(|masks| masks.row::<u8>(row)[action] != 0)
                    };
                    column.push(&[(0..*choices).filter(legal).choose(random).unwrap_or(0) as i32]);
                }
            }
            Space::MultiDiscrete(choices) => {
                for &count in (0..rows).flat_map(|_| choices) {
                    column.push(&[random.random_range(0..count) as i32]);
                }
            }
            Space::Dict(_) => unreachable!("parts are not nested"),
        }
    }
    columns
}
