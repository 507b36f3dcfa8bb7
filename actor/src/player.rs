//! Any policy outside training: trained, random, scripted or a solver.

use rand::RngExt;
use understudy_common::{Column, Space, Spaces, random_stream};
use understudy_envs::{Controller, EnvError, Timestep};

use crate::lineup::{Lineup, Side};
use crate::policy::{Decision, Mind, uniform};
use crate::{Agent, Mode};

pub struct Player {
    strategy: Strategy,
    /// Takes all seats but one. Without it, the strategy takes them all.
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
        let own_seat = self.partner.as_ref().map(|_| episode % seats);
        for seat in 0..seats {
            let mind = Mind::typical(random_stream(&[seed, seat as u64]).random());
            self.lineup.seat(env * seats + seat, Side::of(seat, own_seat), mind);
        }
        own_seat.map_or_else(|| (0..seats).collect(), |seat| vec![seat])
    }

    /// For every row. Each environment's episode must have begun.
    pub fn decide(&mut self, timestep: &Timestep) -> Result<Decision, EnvError> {
        self.lineup.decide(timestep, |side, seen, minds| {
            let partner = self.partner.as_mut().filter(|_| side == Side::Partner);
            partner.unwrap_or(&mut self.strategy).decide(&self.spaces, seen, minds)
        })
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
        self.partner.as_ref().map_or(0, |_| self.spaces.seats)
    }
}

impl Strategy {
    /// An agent as its own run's evaluations play it.
    pub fn usual(agent: Agent) -> Self {
        let mode = agent.usual_mode();
        Self::Trained(agent.into(), mode)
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
            Self::BuiltIn(controller) => certain(controller.act(seen)?, spaces.action.parts()[0].1),
        })
    }
}

/// `space` is that of the action's first part.
fn certain(actions: Vec<Column>, space: &Space) -> Decision {
    let probabilities = match *space {
        Space::Discrete(choices) => {
            let one_hot =
                |&action: &i32| (0..choices).map(move |id| f32::from(id == action as usize));
            Column::new(choices, actions[0].values().iter().flat_map(one_hot).collect())
        }
        _ => Column::default(),
    };
    Decision { log_probs: vec![0.0; actions[0].rows()], actions, probabilities }
}
