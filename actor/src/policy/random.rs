//! Uniformly random legal actions, for the warm-up and as a baseline.

use rand::RngExt;
use rand::seq::IteratorRandom;
use understudy_common::{ABSENT, Argument, Column, DType, Space, Spaces};
use understudy_envs::Timestep;

use super::{ActorState, Decision};

/// The probabilities are those of the action's first part, if it is one choice.
pub(crate) fn uniform(spaces: &Spaces, timestep: &Timestep, states: &mut [ActorState]) -> Decision {
    let (mut actions, mut log_probs) = (spaces.action.columns(), vec![0.0; states.len()]);
    let (mut probabilities, units) = (Column::default(), spaces.unit_list());
    for (index, (_, part)) in spaces.action.parts().into_iter().enumerate() {
        let is_first = index == 0 && matches!(part, Space::Discrete(_));
        if is_first {
            probabilities = Column::empty(DType::F32, part.features());
        }
        for (row, (ActorState { random, .. }, log_prob)) in
            states.iter_mut().zip(&mut log_probs).enumerate()
        {
            if !spaces.fills(&actions, row, index) {
                actions[index].push(&[ABSENT]);
                continue;
            }
            if let Space::Box(bounds) = part {
                for (&low, &high) in bounds.low.iter().zip(&bounds.high) {
                    actions[index].push(&[low + (high - low) * random.random::<f32>()]);
                    *log_prob -= (high - low).max(f32::MIN_POSITIVE).ln();
                }
            }
            let flags = match units {
                _ if is_first => {
                    (!timestep.masks.is_absent()).then(|| timestep.masks.row::<u8>(row))
                }
                Some(units) if Argument::Unit.fills(index) => {
                    Some(units.flags(&timestep.observations, row))
                }
                _ => None,
            };
            for &count in part.choices() {
                let is_legal = |&action: &usize| flags.is_none_or(|flags| flags[action] != 0);
                let legal = (0..count).filter(is_legal);
                let probability = (legal.clone().count().max(1) as f32).recip();
                actions[index].push(&[legal.choose(random).unwrap_or(0) as i32]);
                *log_prob += probability.ln();
                if is_first {
                    let row_probabilities =
                        (0..count).map(|action| f32::from(is_legal(&action)) * probability);
                    probabilities.push(&row_probabilities.collect::<Vec<_>>());
                }
            }
        }
    }
    Decision { actions, probabilities, log_probs, ..Decision::default() }
}
