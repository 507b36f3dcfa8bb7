//! Who plays each row of a batch of environments, and with what in mind.

use understudy_common::Column;
use understudy_envs::{EnvError, Timestep};

use crate::policy::{ActorState, Decision};

#[derive(Default)]
pub(crate) struct Seating {
    /// One for each row, so no two seats share a memory.
    pub(crate) states: Vec<ActorState>,
    sides: Vec<Side>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Own,
    Partner,
}

impl Side {
    /// Without a seat of its own, a policy has them all.
    pub(crate) fn of(seat: usize, own_seat: Option<usize>) -> Self {
        if own_seat.is_none_or(|own| own == seat) { Self::Own } else { Self::Partner }
    }
}

impl Seating {
    pub(crate) fn seat(&mut self, row: usize, side: Side, state: ActorState) {
        if row >= self.states.len() {
            self.states.resize(row + 1, state.clone());
            self.sides.resize(row + 1, side);
        }
        (self.states[row], self.sides[row]) = (state, side);
    }

    /// In a game of turns, hands each row to its other side.
    pub(crate) fn pass_turns(&mut self) {
        self.sides
            .iter_mut()
            .for_each(|side| *side = if *side == Side::Own { Side::Partner } else { Side::Own });
    }

    /// Asks each side about its own rows. Of a partner's decision, only the actions are kept.
    pub(crate) fn decide(
        &mut self,
        timestep: &Timestep,
        mut ask: impl FnMut(Side, &Timestep, &mut [ActorState]) -> Result<Decision, EnvError>,
    ) -> Result<Decision, EnvError> {
        let count = timestep.dones.len();
        if !self.sides[..count].contains(&Side::Partner) {
            return ask(Side::Own, timestep, &mut self.states[..count]);
        }
        let mut whole: Option<Decision> = None;
        for side in [Side::Own, Side::Partner] {
            let rows: Vec<usize> = (0..count).filter(|&row| self.sides[row] == side).collect();
            if rows.is_empty() {
                continue;
            }
            let mut states: Vec<ActorState> =
                rows.iter().map(|&row| self.states[row].clone()).collect();
            let part = ask(side, &timestep.seen_from(&rows), &mut states)?;
            rows.iter().zip(states).for_each(|(&row, state)| self.states[row] = state);
            match &mut whole {
                None => whole = Some(spread(part, &rows, count)),
                Some(whole) => whole
                    .actions
                    .iter_mut()
                    .zip(&part.actions)
                    .for_each(|(all, own)| all.place(&rows, own)),
            }
        }
        Ok(whole.unwrap_or_default())
    }
}

/// The decision for these rows, among `count` rows of zeros.
fn spread(decision: Decision, rows: &[usize], count: usize) -> Decision {
    let column = |own: Column| {
        let mut all = own.zeros_like(count);
        all.place(rows, &own);
        all
    };
    let numbers = |own: Vec<f32>| column(Column::new(own.len() / rows.len(), own)).into_values();
    let Decision { actions, probabilities, log_probs, visits, root_values, errors } = decision;
    Decision {
        actions: actions.into_iter().map(column).collect(),
        probabilities: column(probabilities),
        log_probs: numbers(log_probs),
        visits: column(visits),
        root_values: numbers(root_values),
        errors: numbers(errors),
    }
}
