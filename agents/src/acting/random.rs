//! Uniformly random legal actions, for the warm-up and as a baseline.

use rand::RngExt;
use rand::seq::IteratorRandom;
use understudy_common::{ABSENT, Argument, Column, DType, Space, Spaces};

use super::{ActorState, Decision, Observations};

/// The decision's probabilities are those of the action's first part, if that is one choice.
pub fn uniform(spaces: &Spaces, seen: Observations, states: &mut [ActorState]) -> Decision {
    let mut actions = spaces.action.columns();
    let mut log_probs = vec![0.0; states.len()];
    let mut probabilities = Column::default();
    let units = spaces.unit_list();
    for (index, (_, part)) in spaces.action.parts().into_iter().enumerate() {
        let is_first = index == 0 && matches!(part, Space::Discrete(_));
        if is_first {
            probabilities = Column::empty(DType::F32, part.features());
        }
        for (row, (state, log_prob)) in states.iter_mut().zip(&mut log_probs).enumerate() {
            if !spaces.fills(&actions, row, index) {
                actions[index].push(&[ABSENT]);
                continue;
            }
            if let Space::Box(bounds) = part {
                for (&low, &high) in bounds.low.iter().zip(&bounds.high) {
                    actions[index].push(&[low + (high - low) * state.random.random::<f32>()]);
                    *log_prob -= (high - low).max(f32::MIN_POSITIVE).ln();
                }
            }
            let flags = match units {
                _ if is_first => (!seen.masks.is_absent()).then(|| seen.masks.row::<u8>(row)),
                Some(units) if Argument::Unit.fills(index) => Some(units.flags(seen.parts, row)),
                _ => None,
            };
            for &count in part.choices() {
                let is_legal = |&action: &usize| flags.is_none_or(|flags| flags[action] != 0);
                let legal = (0..count).filter(is_legal);
                let probability = (legal.clone().count().max(1) as f32).recip();
                actions[index].push(&[legal.choose(&mut state.random).unwrap_or(0) as i32]);
                *log_prob += probability.ln();
                if is_first {
                    let each = (0..count).map(|action| f32::from(is_legal(&action)) * probability);
                    probabilities.push(&each.collect::<Vec<_>>());
                }
            }
        }
    }
    Decision { actions, probabilities, log_probs, ..Decision::default() }
}
