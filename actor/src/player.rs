//! Any policy outside training: trained, random, scripted or a solver.

use understudy_common::{Column, Space};
use understudy_envs::{Controller, EnvError, Timestep};

use crate::Agent;
use crate::policy::{Decision, Explorer, uniform};

pub struct Player {
    strategy: Strategy,
    action: Space,
    seed: u64,
    /// One for each row seen so far.
    explorers: Vec<Explorer>,
}

pub enum Strategy {
    Best(Agent),
    /// Draws actions as in training.
    Stochastic(Agent),
    Random,
    BuiltIn(Box<dyn Controller>),
}

impl Player {
    pub fn new(strategy: Strategy, action: &Space, seed: u64) -> Self {
        Self { strategy, action: action.clone(), seed, explorers: Vec::new() }
    }

    pub fn decide(&mut self, timestep: &Timestep) -> Result<Decision, EnvError> {
        let (Timestep { observations, masks, .. }, rows) = (timestep, timestep.dones.len());
        let newcomers = self.explorers.len() as u64..rows as u64;
        self.explorers.extend(newcomers.map(|row| Explorer::typical(self.seed.wrapping_add(row))));
        let explorers = &mut self.explorers[..rows];
        Ok(match &mut self.strategy {
            Strategy::Best(agent) => agent.decide(observations, masks, None),
            Strategy::Stochastic(agent) => agent.decide(observations, masks, Some(explorers)),
            Strategy::Random => uniform(&self.action, masks, explorers),
            Strategy::BuiltIn(controller) => certain(controller.act(timestep)?, &self.action),
        })
    }

    /// What `ask` makes of this player, whose random streams and noise are then put back. So it
    /// gives the action probabilities, and the action, that asking in earnest would.
    pub fn peek<T>(&mut self, ask: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.explorers.clone();
        let answer = ask(self);
        self.explorers = before;
        answer
    }

    pub fn begin_episode(&mut self) {
        self.explorers.iter_mut().for_each(Explorer::begin_episode);
    }
}

impl Controller for Player {
    fn act(&mut self, timestep: &Timestep) -> Result<Vec<Column>, EnvError> {
        Ok(self.decide(timestep)?.actions)
    }
}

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
