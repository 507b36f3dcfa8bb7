//! The tunable parts of a run and their defaults. `docs/config.md` explains each key.

mod algorithms;
mod defaults;
mod game;
mod imitation;
mod muzero;

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

pub use algorithms::{
    BcSettings, DdpgSettings, DqnSettings, Exploration, Noise, SacSettings, SoftQSettings,
    VtraceSettings,
};
pub use game::{GameSettings, Opponent};
pub use imitation::{DiscriminatorKind, ImitationSettings, RewardForm};
pub use muzero::{MuzeroNetwork, MuzeroSettings, SearchKind};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub network: NetworkSettings,
    pub learner: LearnerSettings,
    pub actor: ActorSettings,
    #[serde(default)]
    pub game: GameSettings,
    pub replay: ReplaySettings,
    pub evaluation: EvaluationSettings,
    pub dqn: DqnSettings,
    pub soft_q: SoftQSettings,
    pub sac: SacSettings,
    pub ddpg: DdpgSettings,
    #[serde(default)]
    pub vtrace: VtraceSettings,
    #[serde(default)]
    pub muzero: MuzeroSettings,
    pub bc: BcSettings,
    /// Present when the run learns from a discriminator's reward.
    pub imitation: Option<ImitationSettings>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NetworkSettings {
    pub hidden: Vec<usize>,
    pub filters: Vec<usize>,
    pub inputs: Vec<String>,
    pub lstm_width: usize,
    pub unit_width: usize,
    pub attention_heads: usize,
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
    #[serde(default)]
    pub shaping_steps: u64,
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
    /// A queue: each slice is one window, drawn once.
    Fifo,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EvaluationSettings {
    pub episodes: usize,
    pub every: u64,
    pub seed: u64,
    #[serde(default)]
    pub stochastic: bool,
    #[serde(default)]
    pub opponent: Opponent,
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
    /// Windows of each training batch that come from demonstrations.
    pub(crate) fn demo_windows(&self) -> usize {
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
        within("network.lstm_width", network.lstm_width, 0..=MAX_WIDTH / 4)?;
        within("network.unit_width", network.unit_width, 1..=MAX_WIDTH / 4)?;
        let heads = network.attention_heads;
        if !network.unit_width.is_multiple_of(heads) {
            let allowed = format!("a divisor of network.unit_width, {}", network.unit_width);
            return Err(SettingError {
                key: "network.attention_heads",
                value: heads.to_string(),
                allowed,
            });
        }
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
        self.vtrace.validate()?;
        self.muzero.validate()?;
        self.game.validate()?;
        self.ddpg.validate()
    }
}

impl ActorSettings {
    /// What shaped rewards count for at this step of the run.
    pub fn shaping_weight(&self, env_steps: u64) -> f32 {
        algorithms::share_ahead(self.shaping_steps, env_steps) as f32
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
