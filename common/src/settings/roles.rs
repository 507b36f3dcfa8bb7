//! The settings of the learner, the actors, replay and evaluation, whatever the algorithm.

use serde::{Deserialize, Serialize};

use super::Opponent;
use super::algorithms::share_ahead;
use super::section::{MAX_BATCH, Section, SettingError, within};

pub const MAX_ENVS: usize = 65_536;
pub const MAX_EPISODES: usize = 1_000_000;

crate::section! {
    /// How the learner trains.
    pub struct LearnerSettings in "learner" {
        /// The number of windows in an update.
        batch_size: usize = 128, within 1..=MAX_BATCH;
        /// Adam's step size.
        learning_rate: f64 = 1e-3, within 0.0..=1.0;
        /// The discount γ.
        discount: f64 = 0.99;
        /// The number of rewards that a target sums before it bootstraps.
        n_step: usize = 3, within 1..=1_000;
        /// The rate τ of the Polyak update of target networks.
        target_mix: f64 = 0.01, within 1e-6..=1.0;
        /// The rate τ of the averaged policy, which is the one evaluated and saved.
        average_mix: f64 = 0.01, within 1e-6..=1.0;
        /// The environment steps for each update that replay holds actors and learner to.
        steps_per_update: f64 = 8.0, within 0.001..=1e6;
        /// The number of updates between two broadcasts of weights.
        publish_every: u64 = 50, within 1..=1_000_000;
        /// The most cores that an update may use, or 0 for all.
        cores: usize = 0, within 0..=4_096;
        /// The time between two checkpoints.
        checkpoint_seconds: f64 = 10.0, within 0.0..=86_400.0;
        /// The number of first updates that train only values, while the starting policy acts.
        critic_warmup: u64 = 0;
        /// The step size of a policy that has a critic, as a share of `learning_rate`.
        policy_rate_share: f64 = 1.0, within 0.0..=100.0;
        /// The most pixels by which a window's pictures are moved at random, each way, for training.
        image_shift: usize = 0, within 0..=64;
    }
}

crate::section! {
    /// How actors step their environments.
    pub struct ActorSettings in "actor" {
        /// The number of environments in each actor.
        envs: usize = 16, within 1..=MAX_ENVS;
        /// The number of new steps in a slice.
        slice_steps: usize = 32, within 1..=10_000;
        /// A wait after each step, to rehearse with a slow simulator.
        step_delay_seconds: f64 = 0.0, within 0.0..=86_400.0;
        /// The longest that one step may take before the environments are restarted.
        step_timeout_seconds: f64 = 60.0, within 1.0..=1e9;
        /// The restarts of broken environments after which an actor gives up.
        max_restarts: usize = 10;
        /// The number of steps over which shaped rewards fade out.
        shaping_steps: u64 = 2_500_000;
    }
}

crate::section! {
    /// How each replay server stores and draws windows.
    pub struct ReplaySettings in "replay" {
        /// How windows are drawn.
        sampler: Sampler = Sampler::Prioritized;
        /// The exponent α that turns an error into a priority.
        alpha: f64 = 0.6, within 0.0..=1.0;
        /// The exponent β of importance weights.
        beta: f64 = 0.4, within 0.0..=1.0;
        /// The most steps stored, counting the overlap of slices.
        capacity_steps: usize = 1_000_000;
        /// The most bytes stored, counting the table's own records.
        capacity_bytes: usize = 2 << 30, within 1 << 16..=1 << 44;
        /// The number of random steps before the first update.
        warmup_steps: usize = 2_048, within 1..=1 << 31;
        /// The number of steps by which actors may run ahead of the learner.
        slack_steps: usize = 512, within 0..=1 << 40;
    }
}

crate::section! {
    /// How the policy is scored while it trains.
    pub struct EvaluationSettings in "evaluation" {
        /// The number of episodes in an evaluation.
        episodes: usize = 20, within 1..=MAX_EPISODES;
        /// The fewest updates between two evaluations, apart from those of `at_least`.
        every: u64 = 100, within 1..=1 << 40;
        /// The number of evaluations that are spread over the run, however slow they are.
        at_least: usize = 0, within 0..=100;
        /// The number of states that an evaluation reports, to be compared with the demonstrations.
        states: usize = 0, within 0..=100_000;
        /// Whether the best policy is kept for commands to use, in place of the latest.
        keep_best: bool = false;
        /// Episode i starts from this seed + i.
        seed: u64 = 1_000;
        /// Whether actions are drawn as in training, and not the best taken.
        stochastic: bool = false;
        /// The other player in a game of turns.
        opponent: Opponent = Opponent::Random;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sampler {
    Prioritized,
    Uniform,
    /// The table is a queue: each slice is one window, drawn once.
    Fifo,
}

impl ActorSettings {
    /// The weight of shaped rewards at this step of the run.
    pub fn shaping_weight(&self, env_steps: u64) -> f32 {
        share_ahead(self.shaping_steps, env_steps) as f32
    }
}

impl ReplaySettings {
    /// Checks the ranges, and that the table can hold a slice of this many steps.
    pub(crate) fn validate(&self, slice_steps: usize) -> Result<(), SettingError> {
        self.check_ranges()?;
        within("replay.capacity_steps", self.capacity_steps, slice_steps..=1 << 31)
    }
}
