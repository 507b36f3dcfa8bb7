//! How each algorithm chooses actions.

mod continuous;
mod discrete;
mod drawn;
mod random;
mod searching;

use std::sync::Arc;

use burn::tensor::Tensor;
use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_distr::StandardNormal;
use understudy_common::settings::DqnSettings;
use understudy_common::{Algorithm, Column, Random, RunSpec, Space, random_stream};
use understudy_model::continuous::{CRITIC, critic_network};
use understudy_model::{Archive, ArchiveError, Encoder, Inputs, Networks, Output, Transitions};

use self::continuous::{Continuous, Spread};
use self::discrete::{Discrete, Rule};
use self::drawn::Drawn;
use self::searching::Searching;

pub(crate) use random::uniform;

pub(crate) trait Policy: Send + Sync {
    /// Acts on what the network made of its inputs: with a state for each row as in training, and
    /// otherwise with its best action. Schedules follow the run's `env_steps`.
    fn decide(
        &self,
        inputs: &Inputs,
        output: &Output,
        states: Option<&mut [ActorState]>,
        env_steps: u64,
    ) -> Decision;

    /// Each transition's target less its value, `[rows, 1]`, if these weights can tell.
    fn errors(&self, _transitions: &Transitions) -> Option<Tensor<2>> {
        None
    }
}

/// A row for each observation.
#[derive(Default)]
pub struct Decision {
    /// In the environment's units.
    pub actions: Vec<Column>,
    /// The chance of each discrete action or function. Absent for continuous actions.
    pub probabilities: Column,
    pub log_probs: Vec<f32>,
    /// Of a search, as are the two that follow. All are empty without one.
    pub visits: Column,
    pub root_values: Vec<f32>,
    /// The root's value less the network's.
    pub(crate) errors: Vec<f32>,
}

/// All that one seat's player carries from step to step.
#[derive(Clone)]
pub(crate) struct ActorState {
    /// Its place on the ε ladder: 0 is the boldest and 1 the tamest.
    rung: f64,
    /// The noise of each action's dimension. Empty at an episode's start, as is `memory`.
    noise: Vec<f32>,
    pub(crate) memory: Vec<f32>,
    random: Random,
}

impl ActorState {
    /// For an episode of training, which draws its rung.
    pub(crate) fn new(seed: u64) -> Self {
        let mut random = random_stream(&[seed]);
        Self { rung: random.random(), noise: Vec::new(), memory: Vec::new(), random }
    }

    pub(crate) fn typical(seed: u64) -> Self {
        Self { rung: DqnSettings::MIDDLE_RUNG, ..Self::new(seed) }
    }

    pub(crate) fn begin_episode(&mut self) {
        self.noise.clear();
        self.memory.clear();
    }

    pub(crate) fn choose(&mut self, choices: &[usize]) -> Option<usize> {
        choices.choose(&mut self.random).copied()
    }

    fn normal(&mut self) -> f32 {
        self.random.sample(StandardNormal)
    }

    /// An action by its chance. `None` if rounding left the chances short of the point drawn.
    fn draw(&mut self, probabilities: impl IntoIterator<Item = f32>) -> Option<usize> {
        let mut point: f32 = self.random.random();
        probabilities.into_iter().position(|probability| {
            point -= probability;
            point < 0.0
        })
    }
}

pub(crate) fn load(
    spec: &Arc<RunSpec>,
    networks: &Networks,
    archive: &Archive,
    encoder: &Encoder,
) -> Result<Box<dyn Policy>, ArchiveError> {
    let (network, compute) = (networks.main(), networks.compute());
    let critic = archive.holds(CRITIC).then(|| critic_network(spec).load(CRITIC, archive, compute));
    let (critic, settings) = (critic.transpose()?, &spec.settings);
    let discrete = |rule| Box::new(Discrete { network: network.clone(), rule });
    let continuous = |spread| {
        Box::new(Continuous { network: network.clone(), critic, encoder: encoder.clone(), spread })
    };
    Ok(match (spec.algo, &spec.spaces.action) {
        (Algorithm::Dqn, _) => discrete(Rule::EpsilonGreedy(settings.dqn.clone())),
        (Algorithm::SoftQ, _) => discrete(Rule::Softmax(settings.soft_q.temperature as f32)),
        (Algorithm::Bc, Space::Box(_)) => continuous(Spread::Normal),
        (Algorithm::Bc | Algorithm::Vtrace, _) => Box::new(Drawn {
            spec: spec.clone(),
            encoder: encoder.clone(),
            compute: compute.clone(),
        }),
        (Algorithm::Muzero, _) => {
            Box::new(Searching { spec: spec.clone(), networks: networks.clone() })
        }
        (Algorithm::Sac, _) => continuous(Spread::Squashed),
        (Algorithm::Ddpg, _) => continuous(Spread::Added(settings.ddpg.clone())),
    })
}
