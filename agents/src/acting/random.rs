//! Uniformly random legal actions, for the warm-up and as a baseline.

use rand::RngExt;
use rand::seq::IteratorRandom;
use understudy_common::{ABSENT, Argument, Column, Spaces};

use super::{ActorState, Decision, Observations};

/// The decision's probabilities are those of the choices that a mask has flags for.
pub fn uniform(spaces: &Spaces, seen: Observations, states: &mut [ActorState]) -> Decision {
    let rows = states.len();
    let mut actions = spaces.action.columns();
    actions.iter_mut().for_each(|column| *column = column.zeros_like(rows));
    let mut log_probs = vec![0.0; rows];
    let width = spaces.maskable_branches().last().map_or(0, |last| last.flags().end);
    let mut probabilities = Column::new(width, vec![0f32; rows * width]);
    let units = spaces.unit_list();
    for branch in spaces.action.branches() {
        let is_maskable = branch.offset < width;
        for (row, state) in states.iter_mut().enumerate() {
            if !spaces.fills(&actions, row, branch.part) {
                actions[branch.part].values_mut()[row] = ABSENT;
                continue;
            }
            let flags = if is_maskable {
                (!seen.masks.is_absent()).then(|| &seen.masks.row::<u8>(row)[branch.flags()])
            } else {
                let units = units.filter(|_| Argument::Unit.fills(branch.part));
                units.map(|units| units.flags(seen.parts, row))
            };
            let is_legal = |&choice: &usize| flags.is_none_or(|flags| flags[choice] != 0);
            let legal = (0..branch.choices).filter(is_legal);
            let probability = (legal.clone().count().max(1) as f32).recip();
            let choice = legal.clone().choose(&mut state.random).unwrap_or(0);
            branch.set_choice(&mut actions[branch.part], row, choice);
            log_probs[row] += probability.ln();
            for choice in legal.filter(|_| is_maskable) {
                probabilities.row_mut(row)[branch.offset + choice] = probability;
            }
        }
    }
    for ((_, part), column) in spaces.action.parts().into_iter().zip(&mut actions) {
        for (index, (low, high)) in part.control_bounds().into_iter().enumerate() {
            for (row, state) in states.iter_mut().enumerate() {
                column.row_mut(row)[index] = low + (high - low) * state.random.random::<f32>();
                log_probs[row] -= (high - low).max(f32::MIN_POSITIVE).ln();
            }
        }
    }
    Decision { actions, probabilities, log_probs, ..Decision::default() }
}
