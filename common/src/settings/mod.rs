//! The tunable parts of a run and their defaults. `docs/config.md` explains each key.

mod algorithms;
mod imitation;

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::Algorithm;

pub use algorithms::{
    BcSettings, DdpgSettings, DqnSettings, Exploration, Noise, SacSettings, SoftQSettings,
};
pub use imitation::{DiscriminatorKind, ImitationSettings, RewardForm};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub network: NetworkSettings,
    pub learner: LearnerSettings,
    pub actor: ActorSettings,
    pub replay: ReplaySettings,
    pub evaluation: EvaluationSettings,
    pub dqn: DqnSettings,
    pub soft_q: SoftQSettings,
    pub sac: SacSettings,
    pub ddpg: DdpgSettings,
    pub bc: BcSettings,
    /// Present when the run learns from a discriminator's reward.
    pub imitation: Option<ImitationSettings>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NetworkSettings {
    pub hidden: Vec<usize>,
    pub filters: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LearnerSettings {
    pub batch_size: usize,
    pub learning_rate: f64,
    pub discount: f64,
    pub n_step: usize,
    pub target_mix: f64,
    pub average_mix: f64,
    pub steps_per_update: f64,
    pub publish_every: u64,
    pub checkpoint_seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ActorSettings {
    pub envs: usize,
    pub slice_steps: usize,
    pub step_delay_seconds: f64,
    pub step_timeout_seconds: f64,
    pub max_restarts: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplaySettings {
    pub sampler: Sampler,
    pub alpha: f64,
    pub beta: f64,
    pub capacity_steps: usize,
    pub capacity_bytes: usize,
    pub warmup_steps: usize,
    pub slack_steps: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sampler {
    Prioritized,
    Uniform,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EvaluationSettings {
    pub episodes: usize,
    pub every: u64,
    pub seed: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("`{key}` is {value}, but must be {allowed}")]
pub struct SettingError {
    key: &'static str,
    value: String,
    allowed: String,
}

const MAX_BATCH: usize = 65_536;
const MAX_WIDTH: usize = 8_192;
const MAX_LAYERS: usize = 16;
pub const MAX_ENVS: usize = 65_536;
pub const MAX_EPISODES: usize = 1_000_000;

impl Settings {
    pub fn defaults(algo: Algorithm, imitating: bool) -> Self {
        let (batch_size, n_step, target_mix, steps_per_update) = match (algo, imitating) {
            (Algorithm::Bc, _) => (64, 1, 0.01, 8.0),
            (_, true) => (128, 3, 0.02, 16.0),
            (_, false) => (128, 3, 0.01, 8.0),
        };
        Self {
            network: NetworkSettings { hidden: vec![64, 64], filters: vec![16, 32] },
            learner: LearnerSettings {
                batch_size,
                learning_rate: 1e-3,
                discount: 0.99,
                n_step,
                target_mix,
                average_mix: 0.01,
                steps_per_update,
                publish_every: 50,
                checkpoint_seconds: 10.0,
            },
            actor: ActorSettings {
                envs: 16,
                slice_steps: 32,
                step_delay_seconds: 0.0,
                step_timeout_seconds: 60.0,
                max_restarts: 10,
            },
            replay: ReplaySettings {
                sampler: Sampler::Prioritized,
                alpha: 0.6,
                beta: 0.4,
                capacity_steps: 1_000_000,
                capacity_bytes: 2 << 30,
                warmup_steps: 2_048,
                slack_steps: 512,
            },
            evaluation: EvaluationSettings { episodes: 20, every: 100, seed: 1_000 },
            dqn: DqnSettings::default(),
            soft_q: SoftQSettings { temperature: 0.1 },
            sac: SacSettings { temperature: 0.1, learn_temperature: false, temperature_rate: 1e-3 },
            ddpg: DdpgSettings::default(),
            bc: BcSettings { held_out: 0.15 },
            imitation: (imitating && algo.needs_experience()).then(ImitationSettings::default),
        }
    }

    /// Windows of each training batch that come from demonstrations.
    pub fn demo_windows(&self) -> usize {
        let fraction = self.imitation.as_ref().map_or(0.0, |imitation| imitation.demo_fraction);
        (self.learner.batch_size as f64 * fraction) as usize
    }

    /// 0 unless batches have demonstration rows to copy.
    pub fn cloning_weight(&self) -> f64 {
        let imitation = self.imitation.as_ref().filter(|_| self.demo_windows() > 0);
        imitation.map_or(0.0, |imitation| imitation.cloning_weight)
    }

    /// Windows of each training batch that come from replay.
    pub fn replay_windows(&self) -> usize {
        self.learner.batch_size - self.demo_windows()
    }

    /// The number of steps before a window's start that training reads.
    pub fn context(&self) -> usize {
        self.imitation.as_ref().map_or(0, ImitationSettings::context)
    }

    pub fn validate(&self) -> Result<(), SettingError> {
        let Self { network, learner, actor, replay, evaluation, imitation, .. } = self;
        layers("network.hidden", &network.hidden, 1)?;
        layers("network.filters", &network.filters, 0)?;
        within("learner.batch_size", learner.batch_size, 1..=MAX_BATCH)?;
        within("learner.learning_rate", learner.learning_rate, 0.0..=1.0)?;
        // The absorbing state's value is its reward over (1 - discount).
        let max_discount = if imitation.is_some() { 0.9999 } else { 1.0 };
        within("learner.discount", learner.discount, 0.0..=max_discount)?;
        within("learner.n_step", learner.n_step, 1..=1_000)?;
        within("learner.target_mix", learner.target_mix, 1e-6..=1.0)?;
        within("learner.average_mix", learner.average_mix, 1e-6..=1.0)?;
        within("learner.steps_per_update", learner.steps_per_update, 0.001..=1e6)?;
        within("learner.publish_every", learner.publish_every, 1..=1_000_000)?;
        within("learner.checkpoint_seconds", learner.checkpoint_seconds, 0.0..=86_400.0)?;
        imitation.iter().try_for_each(ImitationSettings::validate)?;
        within("actor.envs", actor.envs, 1..=MAX_ENVS)?;
        within("actor.slice_steps", actor.slice_steps, 1..=10_000)?;
        within("actor.step_delay_seconds", actor.step_delay_seconds, 0.0..=86_400.0)?;
        within("actor.step_timeout_seconds", actor.step_timeout_seconds, 1.0..=1e9)?;
        within("replay.alpha", replay.alpha, 0.0..=1.0)?;
        within("replay.beta", replay.beta, 0.0..=1.0)?;
        within(
            "replay.capacity_steps",
            replay.capacity_steps,
            self.context().saturating_add(actor.slice_steps + learner.n_step)..=1 << 31,
        )?;
        within("replay.capacity_bytes", replay.capacity_bytes, 1 << 16..=1 << 44)?;
        within("replay.warmup_steps", replay.warmup_steps, 1..=1 << 31)?;
        within("replay.slack_steps", replay.slack_steps, 0..=1 << 40)?;
        within("evaluation.episodes", evaluation.episodes, 1..=MAX_EPISODES)?;
        within("evaluation.every", evaluation.every, 1..=1 << 40)?;
        within("soft_q.temperature", self.soft_q.temperature, 1e-6..=1_000.0)?;
        within("bc.held_out", self.bc.held_out, 0.0..=0.9)?;
        self.dqn.validate()?;
        self.sac.validate()?;
        self.ddpg.validate()
    }
}

pub fn within<T: PartialOrd + Display>(
    key: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), SettingError> {
    if range.contains(&value) {
        return Ok(());
    }
    let allowed = format!("from {} to {}", range.start(), range.end());
    Err(SettingError { key, value: value.to_string(), allowed })
}

fn layers(key: &'static str, widths: &[usize], fewest: usize) -> Result<(), SettingError> {
    if (fewest..=MAX_LAYERS).contains(&widths.len())
        && widths.iter().all(|width| (1..=MAX_WIDTH).contains(width))
    {
        return Ok(());
    }
    let allowed = format!("{fewest} to {MAX_LAYERS} widths from 1 to {MAX_WIDTH}");
    Err(SettingError { key, value: format!("{widths:?}"), allowed })
}
