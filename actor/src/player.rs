//! Any policy outside training: trained, random, scripted or a solver.

use rand::RngExt;
use understudy_common::settings::Opponent;
use understudy_common::{Column, Space, Spaces, random_stream};
use understudy_envs::{Controller, EnvError, Recipe, Timestep};

use crate::lineup::{Lineup, Side};
use crate::policy::{Decision, Mind, uniform};
use crate::{Agent, Mode};

pub struct Player {
    strategy: Strategy,
    /// Takes all seats but one or, in a game of turns, every other turn. Without it, the strategy takes them all.
    partner: Option<Strategy>,
    spaces: Spaces,
    lineup: Lineup,
}

pub enum Strategy {
    Trained(Box<Agent>, Mode),
    Random,
    BuiltIn(Box<dyn Controller>),
}

impl Player {
    pub fn new(strategy: Strategy, partner: Option<Strategy>, spaces: &Spaces) -> Self {
        Self { strategy, partner, spaces: spaces.clone(), lineup: Lineup::default() }
    }

    /// Gives one environment's seats fresh minds, and returns those that the strategy takes.
    pub fn begin_episode(&mut self, env: usize, episode: usize, seed: u64) -> Vec<usize> {
        let seats = self.spaces.seats;
        let own_seat = self.partner.as_ref().map(|_| episode % self.seats_in_turn());
        for seat in 0..seats {
            let mind = Mind::typical(random_stream(&[seed, seat as u64]).random());
            self.lineup.seat(env * seats + seat, Side::of(seat, own_seat), mind);
        }
        own_seat.map_or_else(|| (0..seats).collect(), |seat| vec![seat % seats])
    }

    /// For every row. Each environment's episode must have begun.
    pub fn decide(&mut self, timestep: &Timestep) -> Result<Decision, EnvError> {
        let decision = self.lineup.decide(timestep, |side, seen, minds| {
            let partner = self.partner.as_mut().filter(|_| side == Side::Partner);
            partner.unwrap_or(&mut self.strategy).decide(&self.spaces, seen, minds)
        });
        if self.spaces.two_players && self.partner.is_some() {
            self.lineup.pass_turns();
        }
        decision
    }

    /// For one seat of environment 0, whose view is the timestep's only row.
    pub fn decide_for(&mut self, seat: usize, timestep: &Timestep) -> Result<Decision, EnvError> {
        self.strategy.decide(&self.spaces, timestep, &mut self.lineup.minds[seat..=seat])
    }

    /// Clears one such seat's memory and noise. Its random stream goes on.
    pub fn reset(&mut self, seat: usize) {
        self.lineup.minds[seat].begin_episode();
    }

    /// What `ask` makes of this player, whose memories, random streams and noise are then put back.
    /// So it gives the action probabilities, and the action, that asking in earnest would.
    pub fn peek<T>(&mut self, ask: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.lineup.minds.clone();
        let answer = ask(self);
        self.lineup.minds = before;
        answer
    }

    /// The number of seats that it takes in turn, or 0 without a partner.
    pub(crate) fn seats_in_turn(&self) -> usize {
        self.partner
            .as_ref()
            .map_or(0, |_| if self.spaces.two_players { 2 } else { self.spaces.seats })
    }
}

impl Strategy {
    /// An agent as its own run's evaluations play it.
    pub fn usual(agent: Agent) -> Self {
        let mode = agent.usual_mode();
        Self::Trained(agent.into(), mode)
    }

    pub fn opponent(opponent: Opponent, recipe: &Recipe) -> Result<Self, EnvError> {
        Ok(match opponent {
            Opponent::Random => Self::Random,
            Opponent::Scripted => Self::BuiltIn(recipe.scripted()?),
            Opponent::Depth(depth) => Self::BuiltIn(recipe.searcher(depth)?),
        })
    }

    fn decide(
        &mut self,
        spaces: &Spaces,
        seen: &Timestep,
        minds: &mut [Mind],
    ) -> Result<Decision, EnvError> {
        Ok(match self {
            Self::Trained(agent, mode) => agent.decide(seen, minds, *mode),
            Self::Random => uniform(spaces, seen, minds),
            Self::BuiltIn(controller) => follow(&mut **controller, spaces, seen, minds)?,
        })
    }
}

/// A controller's actions, with any ties broken at random.
fn follow(
    controller: &mut dyn Controller,
    spaces: &Spaces,
    seen: &Timestep,
    minds: &mut [Mind],
) -> Result<Decision, EnvError> {
    let mut ties: Vec<_> = (0..minds.len()).map(|row| controller.best_moves(seen, row)).collect();
    let drawn = minds.iter_mut().zip(&ties).map(|(mind, ties)| Some(mind.choose(ties)? as i32));
    let actions = match drawn.collect() {
        Some(drawn) => vec![Column::new(1, drawn)],
        None => controller.act(seen)?,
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
