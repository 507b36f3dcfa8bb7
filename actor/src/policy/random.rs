//! Uniformly random legal actions, for the warm-up and as a baseline.

use rand::RngExt;
use rand::seq::IteratorRandom;
use understudy_common::{Column, DType, Space};

use super::{Decision, Explorer};

/// `masks` applies to the first discrete part of the action, as do the probabilities.
pub(crate) fn uniform(space: &Space, masks: &Column, explorers: &mut [Explorer]) -> Decision {
    let (mut actions, mut log_probs) = (space.columns(), vec![0.0; explorers.len()]);
    let mut probabilities = Column::default();
    for (column, (_, part)) in actions.iter_mut().zip(space.parts()) {
        let is_first = matches!(part, Space::Discrete(_)) && probabilities.is_absent();
        if is_first {
            probabilities = Column::empty(DType::F32, part.features());
        }
        for (row, (Explorer { random, .. }, log_prob)) in
            explorers.iter_mut().zip(&mut log_probs).enumerate()
        {
            if let Space::Box(bounds) = part {
                for (&low, &high) in bounds.low.iter().zip(&bounds.high) {
                    column.push(&[low + (high - low) * random.random::<f32>()]);
                    *log_prob -= (high - low).max(f32::MIN_POSITIVE).ln();
                }
            }
            for &count in part.choices() {
                let is_legal = |&action: &usize| {
                    !is_first || masks.is_absent() || masks.row::<u8>(row)[action] != 0
                };
                let legal = (0..count).filter(is_legal);
                let chance = (legal.clone().count() as f32).recip();
                column.push(&[legal.choose(random).unwrap_or(0) as i32]);
                *log_prob += chance.ln();
                if is_first {
                    let chances = (0..count).map(|action| f32::from(is_legal(&action)) * chance);
                    probabilities.push(&chances.collect::<Vec<_>>());
                }
            }
        }
    }
    Decision { actions, probabilities, log_probs }
}
