//! The settings of the discriminator and its reward.

use serde::{Deserialize, Serialize};

use super::{MAX_BATCH, MAX_WIDTH, SettingError, layers, within};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImitationSettings {
    pub discriminator: DiscriminatorKind,
    pub hidden: Vec<usize>,
    pub trajectory_steps: usize,
    pub lstm_width: usize,
    pub dropout: f64,
    pub batch_size: usize,
    pub learning_rate: f64,
    pub update_every: u64,
    pub gradient_penalty: f64,
    pub entropy_weight: f64,
    pub reward: RewardForm,
    pub absorbing: bool,
    pub halved_actions: Vec<usize>,
    pub env_reward_weight: f64,
    pub demo_fraction: f64,
    pub cloning_weight: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DiscriminatorKind {
    StateAction,
    StateOnly,
    PreviousAction,
    Trajectory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RewardForm {
    Logit,
    Classic,
    LogD,
}

impl DiscriminatorKind {
    pub fn reads_actions(self) -> bool {
        self != Self::StateOnly
    }
}

impl ImitationSettings {
    pub fn reward_reads_actions(&self) -> bool {
        self.discriminator.reads_actions() || !self.halved_actions.is_empty()
    }

    /// The number of earlier steps that a step's reward depends on.
    pub fn context(&self) -> usize {
        match self.discriminator {
            DiscriminatorKind::StateAction | DiscriminatorKind::StateOnly => 0,
            DiscriminatorKind::PreviousAction => 1,
            DiscriminatorKind::Trajectory => self.trajectory_steps.saturating_sub(1),
        }
    }

    pub(super) fn validate(&self) -> Result<(), SettingError> {
        layers("imitation.hidden", &self.hidden, 1)?;
        within("imitation.trajectory_steps", self.trajectory_steps, 2..=256)?;
        within("imitation.lstm_width", self.lstm_width, 1..=MAX_WIDTH / 4)?;
        within("imitation.dropout", self.dropout, 0.0..=0.95)?;
        within("imitation.batch_size", self.batch_size, 1..=MAX_BATCH)?;
        within("imitation.learning_rate", self.learning_rate, 0.0..=1.0)?;
        within("imitation.update_every", self.update_every, 1..=1_000_000)?;
        within("imitation.gradient_penalty", self.gradient_penalty, 0.0..=1_000.0)?;
        within("imitation.entropy_weight", self.entropy_weight, 0.0..=1_000.0)?;
        within("imitation.env_reward_weight", self.env_reward_weight, 0.0..=1e6)?;
        within("imitation.demo_fraction", self.demo_fraction, 0.0..=0.99)?;
        within("imitation.cloning_weight", self.cloning_weight, 0.0..=1e6)
    }
}

impl Default for ImitationSettings {
    fn default() -> Self {
        Self {
            discriminator: DiscriminatorKind::StateAction,
            hidden: vec![64, 64],
            trajectory_steps: 8,
            lstm_width: 32,
            dropout: 0.5,
            batch_size: 128,
            learning_rate: 1e-3,
            update_every: 2,
            gradient_penalty: 0.1,
            entropy_weight: 0.001,
            reward: RewardForm::Logit,
            absorbing: true,
            halved_actions: Vec::new(),
            env_reward_weight: 0.0,
            demo_fraction: 0.25,
            cloning_weight: 10.0,
        }
    }
}
