//! The settings that only one algorithm reads, and their schedules.

use serde::{Deserialize, Serialize};

use super::section::{Section, SettingError, within};

crate::section! {
    /// How DQN explores.
    pub struct DqnSettings in "dqn" {
        /// The schedule of ε.
        exploration: Exploration = Exploration::Ladder;
        /// The ladder's highest ε.
        ladder_epsilon: f64 = 0.4, within 0.0..=1.0;
        /// The ladder's lowest ε is the highest to the power of 1 plus this.
        ladder_exponent: f64 = 7.0, within 0.0..=100.0;
        /// The number of steps over which ε falls from 1 to the ladder.
        ramp_steps: u64 = 0;
        /// The ε that a decay starts from.
        start_epsilon: f64 = 0.9, within 0.0..=1.0;
        /// The ε that a decay approaches.
        end_epsilon: f64 = 0.05, within 0.0..=1.0;
        /// The number of steps in which a decay shrinks by a factor of e.
        decay_steps: u64 = 10_000, within 1..=1 << 50;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exploration {
    /// Each episode draws its own ε from a geometric range, as Ape-X's actors have one each.
    Ladder,
    Decay,
}

crate::section! {
    /// How soft Q-learning trades reward for entropy.
    pub struct SoftQSettings in "soft_q" {
        /// The temperature α, in units of reward.
        temperature: f64 = 0.1, within 1e-6..=1_000.0;
    }
}

crate::section! {
    /// How SAC trades reward for entropy.
    pub struct SacSettings in "sac" {
        /// The weight α of entropy.
        temperature: f64 = 0.1;
        /// Whether α moves until the entropy is -1 for each dimension of the action.
        learn_temperature: bool = false;
        /// The most that ln α moves in an update.
        temperature_rate: f64 = 1e-3, within 0.0..=1.0;
        /// A fixed deviation for the policy's noise, as in TD3, or 0 for a learned one.
        fixed_std: f64 = 0.0, within 0.0..=5.0;
    }
}

crate::section! {
    /// How DDPG explores.
    pub struct DdpgSettings in "ddpg" {
        /// The noise process that is added to actions.
        noise: Noise = Noise::Gaussian;
        /// The noise's deviation, in units of half the action's range.
        noise_std: f64 = 0.2, within 0.0..=100.0;
        /// The deviation at the end of the ramp.
        end_std: f64 = 0.0, within 0.0..=100.0;
        /// The number of steps over which the deviation falls, or 0 for a constant one.
        ramp_steps: u64 = 0;
        /// The rate θ at which Ornstein-Uhlenbeck noise returns to 0.
        theta: f64 = 0.15, within 0.0..=1.0;
        /// The time step of Ornstein-Uhlenbeck noise.
        dt: f64 = 0.01, within 0.0..=1.0;
        /// The probability of a uniformly random action.
        rnd_prob: f64 = 0.0, within 0.0..=1.0;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Noise {
    Gaussian,
    OrnsteinUhlenbeck,
}

crate::section! {
    /// The objective of the V-trace actor-critic.
    pub struct VtraceSettings in "vtrace" {
        /// The λ that shortens the trace, for less variance.
        lambda: f64 = 0.95, within 0.0..=1.0;
        /// The weight of the entropy bonus.
        entropy_weight: f64 = 0.01, within 0.0..=1_000.0;
        /// The weight of the value loss.
        value_weight: f64 = 0.5, within 0.0..=1_000.0;
        /// PPO's bound on the probability ratio, or 0 for IMPALA's objective.
        clip: f64 = 0.2, within 0.0..=1.0;
        /// The number of optimiser steps on each batch.
        passes: usize = 1, within 1..=100;
        /// The norm that a longer gradient is scaled down to.
        max_gradient_norm: f64 = 1.0, within 1e-6..=1e9;
    }
}

crate::section! {
    /// How behaviour cloning trains, and how it chooses its network.
    pub struct BcSettings in "bc" {
        /// The share of the demonstrations that is kept for the held-out loss.
        held_out: f64 = 0.15, within 0.0..=0.9;
        /// Whether the learning rate falls along a cosine, to 0 at the run's limit.
        cosine_decay: bool = false;
        /// The number of episodes that each candidate network plays, or 0 for no trials.
        trial_episodes: usize = 32, within 0..=1_000;
        /// The most that a step is moved towards or away from its neighbour in another episode, as
        /// a share of the way.
        mixing: f64 = 0.0, within 0.0..=1.0;
        /// The weight of the L1 penalty on the policy's first layer.
        l1_weight: f64 = 0.0, within 0.0..=1.0;
    }
}

impl DqnSettings {
    /// The rung that stands for the whole ladder, where one ε is wanted.
    pub const MIDDLE_RUNG: f64 = 0.5;

    /// The ε of an episode on `rung` of the ladder, which runs from 0, the highest ε, to 1.
    pub fn epsilon(&self, rung: f64, env_steps: u64) -> f64 {
        match self.exploration {
            Exploration::Ladder => {
                let ladder = self.ladder_epsilon.powf(1.0 + self.ladder_exponent * rung);
                ladder + (1.0 - ladder) * share_ahead(self.ramp_steps, env_steps)
            }
            Exploration::Decay => {
                let left = (-(env_steps as f64) / self.decay_steps as f64).exp();
                self.end_epsilon + (self.start_epsilon - self.end_epsilon) * left
            }
        }
    }
}

impl SacSettings {
    pub(super) fn validate(&self) -> Result<(), SettingError> {
        // A learned temperature moves by factors, so it could never leave 0.
        let least = if self.learn_temperature { 1e-6 } else { 0.0 };
        within("sac.temperature", self.temperature, least..=1_000.0)?;
        self.check_ranges()
    }
}

impl DdpgSettings {
    /// The noise's deviation at this step of the run.
    pub fn std(&self, env_steps: u64) -> f64 {
        let ahead =
            if self.ramp_steps == 0 { 1.0 } else { share_ahead(self.ramp_steps, env_steps) };
        self.end_std + (self.noise_std - self.end_std) * ahead
    }
}

/// The share of a linear ramp that still lies ahead.
pub(super) fn share_ahead(ramp_steps: u64, env_steps: u64) -> f64 {
    ramp_steps.saturating_sub(env_steps) as f64 / ramp_steps.max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schedules_follow_the_step_count() {
        let base = DqnSettings::default();
        let ramp = DqnSettings { ladder_epsilon: 0.1, ramp_steps: 10_000, ..base };
        let decay = DqnSettings { exploration: Exploration::Decay, decay_steps: 200, ..base };
        let falling = DdpgSettings { ramp_steps: 100, end_std: 0.1, ..DdpgSettings::default() };
        let cases = [
            (base.epsilon(0.0, 0), 0.4),
            (base.epsilon(1.0, 0), 0.000_655_36),
            (ramp.epsilon(0.0, 0), 1.0),
            (ramp.epsilon(0.0, 5_000), 0.55),
            (ramp.epsilon(0.0, 20_000), 0.1),
            (decay.epsilon(0.3, 0), 0.9),
            (decay.epsilon(0.7, 200), 0.362_697_525),
            (decay.epsilon(0.7, u64::MAX), 0.05),
            (DdpgSettings::default().std(u64::MAX), 0.2),
            (falling.std(50), 0.15),
            (falling.std(500), 0.1),
        ];
        for (found, expected) in cases {
            assert!((found - expected).abs() < 1e-8, "{found} against {expected}");
        }
    }
}
