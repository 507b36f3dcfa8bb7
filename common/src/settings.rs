//! The tunable parts of a run and their defaults. `docs/config.md` explains each key.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::Algorithm;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub network: NetworkSettings,
    pub learner: LearnerSettings,
    pub actor: ActorSettings,
    pub replay: ReplaySettings,
    pub evaluation: EvaluationSettings,
    pub dqn: DqnSettings,
    pub sac: SacSettings,
    /// Present when the run imitates demonstrations.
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DqnSettings {
    pub ladder_epsilon: f64,
    pub ladder_exponent: f64,
    pub ramp_steps: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SacSettings {
    pub temperature: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImitationSettings {
    pub discriminator: DiscriminatorKind,
    pub hidden: Vec<usize>,
    pub batch_size: usize,
    pub learning_rate: f64,
    pub update_every: u64,
    pub gradient_penalty: f64,
    pub demo_fraction: f64,
    pub cloning_weight: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DiscriminatorKind {
    StateAction,
    StateOnly,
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

impl DiscriminatorKind {
    pub fn reads_actions(self) -> bool {
        self != Self::StateOnly
    }
}

impl Settings {
    pub fn defaults(algo: Algorithm, imitating: bool) -> Self {
        let (discount, target_mix, steps_per_update) = match (imitating, algo) {
            (true, _) => (0.97, 0.02, 16.0),
            (false, Algorithm::Dqn) => (0.99, 0.01, 8.0),
            (false, Algorithm::Sac) => (0.99, 0.01, 8.0),
        };
        Self {
            network: NetworkSettings { hidden: vec![64, 64], filters: vec![16, 32] },
            learner: LearnerSettings {
                batch_size: 128,
                learning_rate: 1e-3,
                discount,
                n_step: 3,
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
            dqn: DqnSettings { ladder_epsilon: 0.4, ladder_exponent: 7.0, ramp_steps: 0 },
            sac: SacSettings { temperature: 0.1 },
            imitation: imitating.then(|| ImitationSettings {
                discriminator: DiscriminatorKind::StateAction,
                hidden: vec![64, 64],
                batch_size: 128,
                learning_rate: 1e-3,
                update_every: 2,
                gradient_penalty: 0.1,
                demo_fraction: 0.25,
                cloning_weight: 0.0,
            }),
        }
    }

    /// Windows of each training batch that come from demonstrations.
    pub fn demo_windows(&self) -> usize {
        let fraction = self.imitation.as_ref().map_or(0.0, |imitation| imitation.demo_fraction);
        (self.learner.batch_size as f64 * fraction) as usize
    }

    pub fn cloning_weight(&self) -> f64 {
        self.imitation.as_ref().map_or(0.0, |imitation| imitation.cloning_weight)
    }

    /// Windows of each training batch that come from replay.
    pub fn replay_windows(&self) -> usize {
        self.learner.batch_size - self.demo_windows()
    }

    pub fn validate(&self) -> Result<(), SettingError> {
        let Self { network, learner, actor, replay, evaluation, dqn, sac, imitation } = self;
        layers("network.hidden", &network.hidden)?;
        layers("network.filters", &network.filters)?;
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
        within("actor.envs", actor.envs, 1..=MAX_ENVS)?;
        within("actor.slice_steps", actor.slice_steps, 1..=10_000)?;
        within("actor.step_delay_seconds", actor.step_delay_seconds, 0.0..=86_400.0)?;
        within("actor.step_timeout_seconds", actor.step_timeout_seconds, 1.0..=1e9)?;
        within("replay.alpha", replay.alpha, 0.0..=1.0)?;
        within("replay.beta", replay.beta, 0.0..=1.0)?;
        within(
            "replay.capacity_steps",
            replay.capacity_steps,
            actor.slice_steps + learner.n_step..=1 << 31,
        )?;
        within("replay.capacity_bytes", replay.capacity_bytes, 1 << 16..=1 << 44)?;
        within("replay.warmup_steps", replay.warmup_steps, 1..=1 << 31)?;
        within("replay.slack_steps", replay.slack_steps, 0..=1 << 40)?;
        within("evaluation.episodes", evaluation.episodes, 1..=MAX_EPISODES)?;
        within("evaluation.every", evaluation.every, 1..=1 << 40)?;
        within("dqn.ladder_epsilon", dqn.ladder_epsilon, 0.0..=1.0)?;
        within("dqn.ladder_exponent", dqn.ladder_exponent, 0.0..=100.0)?;
        within("sac.temperature", sac.temperature, 0.0..=1_000.0)?;
        if let Some(imitation) = imitation {
            layers("imitation.hidden", &imitation.hidden)?;
            within("imitation.batch_size", imitation.batch_size, 1..=MAX_BATCH)?;
            within("imitation.learning_rate", imitation.learning_rate, 0.0..=1.0)?;
            within("imitation.update_every", imitation.update_every, 1..=1_000_000)?;
            within("imitation.gradient_penalty", imitation.gradient_penalty, 0.0..=1_000.0)?;
            within("imitation.demo_fraction", imitation.demo_fraction, 0.0..=0.99)?;
            within("imitation.cloning_weight", imitation.cloning_weight, 0.0..=1e6)?;
        }
        Ok(())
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

fn layers(key: &'static str, widths: &[usize]) -> Result<(), SettingError> {
    if (1..=MAX_LAYERS).contains(&widths.len())
        && widths.iter().all(|width| (1..=MAX_WIDTH).contains(width))
    {
        return Ok(());
    }
    let allowed = format!("1 to {MAX_LAYERS} widths from 1 to {MAX_WIDTH}");
    Err(SettingError { key, value: format!("{widths:?}"), allowed })
}
