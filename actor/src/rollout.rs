//! Steps a batch of environments and gathers their slices into pushes.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use rand::RngExt;
use understudy_common::message::Push;
use understudy_common::{Done, Random, RunSpec};
use understudy_envs::{EnvError, Environments};

use crate::Agent;
use crate::game::Game;
use crate::policy::{Decision, Explorer, uniform};
use crate::watchdog::Activity;

/// Fewer steps than this are not worth a round trip, unless they have waited for `LONGEST_WAIT`.
const STEPS_PER_PUSH: usize = 256;
const LONGEST_WAIT: Duration = Duration::from_millis(100);

/// The weights to act with. Without an agent, the run is warming up on random actions.
#[derive(Default)]
pub(crate) struct Behaviour {
    pub(crate) version: u64,
    pub(crate) agent: Option<Agent>,
}

pub(crate) struct Rollout {
    spec: Arc<RunSpec>,
    envs: Box<dyn Environments>,
    /// One for each row of the timestep, as are the `explorers`.
    games: Vec<Game>,
    explorers: Vec<Explorer>,
    random: Random,
}

impl Rollout {
    pub(crate) fn start(
        spec: Arc<RunSpec>,
        envs: Box<dyn Environments>,
        random: Random,
    ) -> Result<Self, EnvError> {
        let rows = envs.timestep().dones.len();
        let games =
            (0..rows).map(|row| Game::begin(&spec.spaces, envs.timestep(), row, 0)).collect();
        let all: Vec<usize> = (0..rows / spec.spaces.seats).collect();
        let explorers = vec![Explorer::new(0); rows];
        let mut rollout = Self { spec, envs, games, explorers, random };
        rollout.restart(&all)?;
        Ok(rollout)
    }

    /// Steps until there is enough to send, with whatever weights are newest at each step.
    pub(crate) fn collect(
        &mut self,
        behaviour: &ArcSwap<Behaviour>,
        activity: &Activity,
    ) -> Result<Push, EnvError> {
        let mut push = Push { run_id: self.spec.id.clone(), ..Push::default() };
        let started = Instant::now();
        loop {
            let current = behaviour.load();
            self.step(&current, &mut push, activity)?;
            activity.advance();
            let ready: usize = push.slices.iter().map(|slice| slice.sampleable.len()).sum();
            if ready >= STEPS_PER_PUSH || (ready > 0 && started.elapsed() >= LONGEST_WAIT) {
                current.agent.iter().for_each(|agent| agent.add_errors(&mut push.slices));
                return Ok(push);
            }
        }
    }

    fn step(
        &mut self,
        behaviour: &Behaviour,
        push: &mut Push,
        activity: &Activity,
    ) -> Result<(), EnvError> {
        let (spec, now) = (&self.spec, self.envs.timestep());
        let Decision { actions, .. } = match &behaviour.agent {
            Some(agent) => agent.decide(&now.observations, &now.masks, Some(&mut self.explorers)),
            None => uniform(&spec.spaces.action, &now.masks, &mut self.explorers),
        };
        self.envs.step(&actions)?;
        activity.advance();
        sleep(Duration::from_secs_f64(spec.settings.actor.step_delay_seconds));
        let (timestep, seats) = (self.envs.timestep(), spec.spaces.seats);
        for game in &mut self.games {
            game.advance(&actions, timestep, behaviour.version);
            push.slices.extend(game.cut(spec.settings.actor.slice_steps, spec.window()));
        }
        let count = self.games.len() / seats;
        let ended: Vec<usize> =
            (0..count).filter(|env| timestep.dones[env * seats] != Done::No).collect();
        push.env_steps += count as u64;
        push.returns.extend(ended.iter().map(|env| self.games[env * seats].total_reward()));
        self.restart(&ended)
    }

    fn restart(&mut self, envs: &[usize]) -> Result<(), EnvError> {
        let starts: Vec<(usize, u64)> =
            envs.iter().map(|&env| (env, self.random.random())).collect();
        self.envs.reset(&starts)?;
        let spaces = &self.spec.spaces;
        for (env, seed) in starts {
            for row in env * spaces.seats..(env + 1) * spaces.seats {
                // The seed names the episode, so its start can be played again.
                self.games[row] = Game::begin(spaces, self.envs.timestep(), row, seed);
                self.explorers[row] = Explorer::new(self.random.random());
            }
        }
        Ok(())
    }
}
