//! Assigns each row of a batch of environments to a policy, and keeps each row's actor state.

use understudy_agents::{ActorState, Decision};
use understudy_common::Column;
use understudy_envs::{EnvError, Timestep};

/// Records which policy plays each row of a timestep. A row is one seat of one environment.
#[derive(Default)]
pub(crate) struct Seating {
    /// Each row has its own state, so that no two seats share a recurrent memory.
    pub(crate) states: Vec<ActorState>,
    sides: Vec<Side>,
}

/// Tells the policy that is being trained or evaluated from its partner or opponent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Own,
    Partner,
}

impl Side {
    /// Returns the side that plays `seat`. With no `own_seat`, the own policy plays every seat.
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
        self.states[row] = state;
        self.sides[row] = side;
    }

    /// Hands each row to the other side, as a turn-based game needs after every move.
    pub(crate) fn pass_turns(&mut self) {
        self.sides
            .iter_mut()
            .for_each(|side| *side = if *side == Side::Own { Side::Partner } else { Side::Own });
    }

    /// Asks each side about its own rows, and merges the answers. Only the actions of the partner
    /// are kept, because its steps are not trained on.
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
                Some(whole) => {
                    for (all, own) in whole.actions.iter_mut().zip(&part.actions) {
                        all.place(&rows, own);
                    }
                }
            }
        }
        Ok(whole.unwrap_or_default())
    }
}

/// Widens a decision to `count` rows, with its own values at `rows` and zeros elsewhere.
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
