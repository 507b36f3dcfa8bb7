//! Runs any policy outside training: trained, random, scripted or a solver.

use understudy_agents::{ActorState, Decision, uniform};
use understudy_common::settings::Opponent;
use understudy_common::{Column, Space, Spaces};
use understudy_envs::{Controller, EnvError, EnvSpec, Timestep};

use crate::seating::{Seating, Side};
use crate::trained_policy::observations;
use crate::{Mode, TrainedPolicy};

/// Runs a policy, and its partner if it has one, over a batch of environments. It keeps each seat's
/// actor state from step to step.
pub struct PolicyRunner {
    policy: AnyPolicy,
    /// The partner takes all seats but one or, in a turn-based game, every other turn. Without a
    /// partner, `policy` takes them all.
    partner: Option<AnyPolicy>,
    spaces: Spaces,
    seating: Seating,
}

/// A source of actions: trained weights, uniform random choice, or an environment's own controller.
pub enum AnyPolicy {
    Trained(Box<TrainedPolicy>, Mode),
    Random,
    BuiltIn(Box<dyn Controller>),
}

impl PolicyRunner {
    pub fn new(policy: AnyPolicy, partner: Option<AnyPolicy>, spaces: &Spaces) -> Self {
        Self { policy, partner, spaces: spaces.clone(), seating: Seating::default() }
    }

    pub fn spaces(&self) -> &Spaces {
        &self.spaces
    }

    /// Gives one environment's seats fresh actor states, and returns the seats that the policy
    /// takes.
    pub fn begin_episode(&mut self, env: usize, episode: usize, seed: u64) -> Vec<usize> {
        let seats = self.spaces.seats;
        let own_seat = self.partner.as_ref().map(|_| episode % self.seats_in_turn());
        for seat in 0..seats {
            let state = ActorState::for_seat(seed, seat);
            self.seating.seat(env * seats + seat, Side::of(seat, own_seat), state);
        }
        own_seat.map_or_else(|| (0..seats).collect(), |seat| vec![seat % seats])
    }

    /// Chooses an action for every row. Each environment's episode must have begun.
    pub fn decide(&mut self, timestep: &Timestep) -> Result<Decision, EnvError> {
        let decision = self.seating.decide(timestep, |side, timestep, states| {
            let partner = self.partner.as_mut().filter(|_| side == Side::Partner);
            partner.unwrap_or(&mut self.policy).decide(&self.spaces, timestep, states)
        });
        if self.spaces.two_players && self.partner.is_some() {
            self.seating.pass_turns();
        }
        decision
    }

    /// Chooses an action for one seat of environment 0, whose view is the timestep's only row.
    pub fn decide_for(&mut self, seat: usize, timestep: &Timestep) -> Result<Decision, EnvError> {
        self.policy.decide(&self.spaces, timestep, &mut self.seating.states[seat..=seat])
    }

    /// Clears the memory, noise and chunk of one row, which in environment 0 is a seat. Its random
    /// stream goes on.
    pub fn reset(&mut self, row: usize) {
        self.seating.states[row].begin_episode();
    }

    /// Calls `ask` and then restores every actor state, so the next real call gives the same action
    /// and probabilities.
    pub fn peek<T>(&mut self, ask: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.seating.states.clone();
        let answer = ask(self);
        self.seating.states = before;
        answer
    }

    /// Returns the number of seats that the policy takes in turn, or 0 without a partner.
    pub(crate) fn seats_in_turn(&self) -> usize {
        self.partner
            .as_ref()
            .map_or(0, |_| if self.spaces.two_players { 2 } else { self.spaces.seats })
    }
}

impl AnyPolicy {
    /// Wraps a trained policy in the mode that its own run's evaluations use.
    pub fn usual(policy: TrainedPolicy) -> Self {
        let mode = policy.usual_mode();
        Self::Trained(policy.into(), mode)
    }

    /// Builds the built-in policy that `opponent` names.
    pub fn opponent(opponent: Opponent, env_spec: &EnvSpec) -> Result<Self, EnvError> {
        Ok(match opponent {
            Opponent::Random => Self::Random,
            Opponent::Scripted => Self::BuiltIn(env_spec.scripted()?),
            Opponent::Depth(depth) => Self::BuiltIn(env_spec.minimax(depth)?),
        })
    }

    fn decide(
        &mut self,
        spaces: &Spaces,
        timestep: &Timestep,
        states: &mut [ActorState],
    ) -> Result<Decision, EnvError> {
        Ok(match self {
            Self::Trained(policy, mode) => policy.decide(timestep, states, *mode),
            Self::Random => uniform(spaces, observations(timestep), states),
            Self::BuiltIn(controller) => follow(&mut **controller, spaces, timestep, states)?,
        })
    }
}

/// Returns a controller's decision, with ties between its best moves broken at random.
fn follow(
    controller: &mut dyn Controller,
    spaces: &Spaces,
    timestep: &Timestep,
    states: &mut [ActorState],
) -> Result<Decision, EnvError> {
    let mut ties: Vec<_> =
        (0..states.len()).map(|row| controller.best_moves(timestep, row)).collect();
    let drawn = states.iter_mut().zip(&ties).map(|(state, ties)| Some(state.choose(ties)? as i32));
    let actions = match drawn.collect() {
        Some(drawn) => vec![Column::new(1, drawn)],
        None => controller.act(timestep)?,
    };
    let mut probabilities = Column::default();
    if let Space::Discrete(choices) = *spaces.action.parts()[0].1 {
        probabilities = Column::new(choices, vec![0f32; ties.len() * choices]);
        for (row, ties) in ties.iter_mut().enumerate() {
            ties.resize(ties.len().max(1), actions[0].values::<i32>()[row] as usize);
            ties.iter().for_each(|&action| {
                probabilities.row_mut(row)[action] = (ties.len() as f32).recip()
            });
        }
    }
    let log_probs = ties.iter().map(|ties| (ties.len().max(1) as f32).recip().ln()).collect();
    Ok(Decision { actions, probabilities, log_probs, ..Decision::default() })
}
