//! How each algorithm chooses actions.

mod continuous;
mod discrete;
mod random;

use burn::tensor::Tensor;
use rand::RngExt;
use rand_distr::StandardNormal;
use understudy_common::settings::DqnSettings;
use understudy_common::{Algorithm, Column, Random, RunSpec, Space, random_stream};
use understudy_model::continuous::{CRITIC, critic_network};
use understudy_model::{Archive, ArchiveError, Compute, Encoder, MlpConfig, POLICY, Transitions};

use self::continuous::{Continuous, Spread};
use self::discrete::{Discrete, Rule};

pub(crate) use random::uniform;

pub(crate) trait Policy: Send + Sync {
    /// Acts on encoded observations: with an explorer for each row as in training, and otherwise
    /// with its best action. Schedules follow the run's `env_steps`.
    fn decide(
        &self,
        observations: Tensor<2>,
        masks: &Column,
        explorers: Option<&mut [Explorer]>,
        env_steps: u64,
    ) -> Decision;

    /// Each transition's target less its value, `[rows, 1]`, if these weights can tell.
    fn errors(&self, transitions: &Transitions) -> Option<Tensor<2>>;
}

/// A row for each observation.
pub struct Decision {
    /// In the environment's units.
    pub actions: Vec<Column>,
    /// The chance of each discrete action. Absent for continuous actions.
    pub probabilities: Column,
    pub log_probs: Vec<f32>,
}

/// All that one environment's exploration carries from step to step.
#[derive(Clone)]
pub(crate) struct Explorer {
    /// Its place on the ε ladder: 0 is the boldest and 1 the tamest.
    rung: f64,
    /// The noise of each action's dimension. Empty at an episode's start.
    noise: Vec<f32>,
    random: Random,
}

impl Explorer {
    /// For an episode of training, which draws its rung.
    pub(crate) fn new(seed: u64) -> Self {
        let mut random = random_stream(&[seed]);
        Self { rung: random.random(), noise: Vec::new(), random }
    }

    pub(crate) fn typical(seed: u64) -> Self {
        Self { rung: DqnSettings::MIDDLE_RUNG, ..Self::new(seed) }
    }

    pub(crate) fn begin_episode(&mut self) {
        self.noise.clear();
    }

    fn normal(&mut self) -> f32 {
        self.random.sample(StandardNormal)
    }
}

pub(crate) fn load(
    spec: &RunSpec,
    archive: &Archive,
    encoder: &Encoder,
    compute: &Compute,
) -> Result<Box<dyn Policy>, ArchiveError> {
    let network = MlpConfig::policy(spec).load(POLICY, archive, compute)?;
    let critic = archive.holds(CRITIC).then(|| critic_network(spec).load(CRITIC, archive, compute));
    let (critic, settings) = (critic.transpose()?, &spec.settings);
    let discrete = |rule| Box::new(Discrete { network: network.clone(), rule });
    let continuous = |spread| {
        Box::new(Continuous { network: network.clone(), critic, encoder: encoder.clone(), spread })
    };
    Ok(match (spec.algo, &spec.spaces.action) {
        (Algorithm::Dqn, _) => discrete(Rule::EpsilonGreedy(settings.dqn.clone())),
        (Algorithm::SoftQ, _) => discrete(Rule::Softmax(settings.soft_q.temperature as f32)),
        (Algorithm::Bc, Space::Discrete(_)) => discrete(Rule::Softmax(1.0)),
        (Algorithm::Bc, _) => continuous(Spread::Normal),
        (Algorithm::Sac, _) => continuous(Spread::Squashed),
        (Algorithm::Ddpg, _) => continuous(Spread::Added(settings.ddpg.clone())),
    })
}
