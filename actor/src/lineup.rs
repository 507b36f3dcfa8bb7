//! Who plays each row of a batch of environments, and with what in mind.

use understudy_common::Column;
use understudy_envs::{EnvError, Timestep};

use crate::policy::{Decision, Mind};

#[derive(Default)]
pub(crate) struct Lineup {
    /// One for each row, so no two seats share a memory.
    pub(crate) minds: Vec<Mind>,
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

impl Lineup {
    pub(crate) fn seat(&mut self, row: usize, side: Side, mind: Mind) {
        if row >= self.minds.len() {
            self.minds.resize(row + 1, mind.clone());
            self.sides.resize(row + 1, side);
        }
        (self.minds[row], self.sides[row]) = (mind, side);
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
        mut ask: impl FnMut(Side, &Timestep, &mut [Mind]) -> Result<Decision, EnvError>,
    ) -> Result<Decision, EnvError> {
        let count = timestep.dones.len();
        if !self.sides[..count].contains(&Side::Partner) {
            return ask(Side::Own, timestep, &mut self.minds[..count]);
        }
        let mut whole: Option<Decision> = None;
        for side in [Side::Own, Side::Partner] {
            let rows: Vec<usize> = (0..count).filter(|&row| self.sides[row] == side).collect();
            if rows.is_empty() {
                continue;
            }
            let mut minds: Vec<Mind> = rows.iter().map(|&row| self.minds[row].clone()).collect();
            let part = ask(side, &timestep.seen_from(&rows), &mut minds)?;
            rows.iter().zip(minds).for_each(|(&row, mind)| self.minds[row] = mind);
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
