//! The settings of the discriminator and its reward.

use serde::{Deserialize, Serialize};

use super::section::{MAX_BATCH, MAX_WIDTH, Section, SettingError, layers};

crate::section! {
    /// GAIL's discriminator, its reward, and the use of demonstrations in the policy's batches.
    pub struct ImitationSettings in "imitation" {
        /// What the discriminator reads.
        discriminator: DiscriminatorKind = DiscriminatorKind::StateAction;
        /// The widths of the discriminator's ReLU layers.
        hidden: Vec<usize> = vec![64, 64];
        /// The number of steps that a trajectory discriminator reads, the scored one included.
        trajectory_steps: usize = 8, within 2..=256;
        /// The width of a trajectory discriminator's LSTM.
        lstm_width: usize = 32, within 1..=MAX_WIDTH / 4;
        /// The dropout on that LSTM's output, in training only.
        dropout: f64 = 0.5, within 0.0..=0.95;
        /// The number of expert steps in each of its updates, and of the policy's steps.
        batch_size: usize = 128, within 1..=MAX_BATCH;
        /// The discriminator's step size for Adam.
        learning_rate: f64 = 1e-3, within 0.0..=1.0;
        /// The number of policy updates for each update of the discriminator.
        update_every: u64 = 2, within 1..=1_000_000;
        /// The weight of the logit's squared gradient, at points between the two sides.
        gradient_penalty: f64 = 0.1, within 0.0..=1_000.0;
        /// The weight of the discriminator's entropy bonus.
        entropy_weight: f64 = 0.001, within 0.0..=1_000.0;
        /// The function of the logit that is paid as the reward.
        reward: RewardForm = RewardForm::Logit;
        /// Whether the value of a termination is learned. Otherwise it is 0.
        absorbing: bool = true;
        /// The discrete actions or functions whose reward is halved.
        halved_actions: Vec<usize> = Vec::new();
        /// The weight of the environment's reward, which is added to the learned one.
        env_reward_weight: f64 = 0.0, within 0.0..=1e6;
        /// The share of each policy batch that is taken from demonstrations.
        demo_fraction: f64 = 0.25, within 0.0..=0.99;
        /// The weight of the loss that copies the actions of those rows.
        cloning_weight: f64 = 10.0, within 0.0..=1e6;
        /// The number of updates in which the policy is cloned before it takes a step.
        clone_updates: u64 = 0;
        /// Whether cloning waits for the random warm-up, which then joins in fitting the normaliser.
        warm_up_first: bool = false;
        /// The size that a critic's gradient is scaled to in the policy's loss, or 0 for its own.
        value_weight: f64 = 0.0, within 0.0..=1e6;
        /// How far that gradient can move an action from the one in replay, or 0 for any distance.
        trust_radius: f64 = 0.0, within 0.0..=1e6;
        /// The share of the discriminator's expert steps that is drawn from the episodes' endings.
        ending_share: f64 = 0.0, within 0.0..=1.0;
        /// The logit l is paid as this bound times tanh(l / bound), or as it is if the bound is 0.
        logit_bound: f64 = 0.0, within 0.0..=1_000.0;
        /// The weight of the L1 penalty on the discriminator's first layer.
        l1_weight: f64 = 0.0, within 0.0..=1.0;
        /// Whether the actions to copy are inferred from the demonstrated observations.
        inverse_model: bool = false;
        /// Whether a termination that is a success counts as a time limit, and any other as a
        /// failure. It suits demonstrations of which none terminates.
        judge_endings: bool = false;
        /// How much less the absorbing state pays after a termination that is unlike the
        /// demonstrations' own.
        failure_penalty: f64 = 0.0, within 0.0..=1_000.0;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DiscriminatorKind {
    StateAction,
    StateOnly,
    PreviousAction,
    Trajectory,
    StateTransition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RewardForm {
    Logit,
    Classic,
    LogD,
}

impl DiscriminatorKind {
    /// The number of consecutive observations that it reads side by side.
    pub fn observations(self) -> usize {
        if self == Self::StateTransition { 2 } else { 1 }
    }

    pub fn reads_actions(self) -> bool {
        !matches!(self, Self::StateOnly | Self::StateTransition)
    }
}

impl ImitationSettings {
    pub fn reward_reads_actions(&self) -> bool {
        self.discriminator.reads_actions() || !self.halved_actions.is_empty()
    }

    /// The number of earlier steps that a step's reward depends on.
    pub fn context(&self) -> usize {
        match self.discriminator {
            DiscriminatorKind::StateAction
            | DiscriminatorKind::StateOnly
            | DiscriminatorKind::StateTransition => 0,
            DiscriminatorKind::PreviousAction => 1,
            DiscriminatorKind::Trajectory => self.trajectory_steps.saturating_sub(1),
        }
    }

    pub(super) fn validate(&self) -> Result<(), SettingError> {
        layers("imitation.hidden", &self.hidden, 1)?;
        self.check_ranges()
    }
}
