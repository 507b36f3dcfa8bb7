//! The settings that only one algorithm reads, and their schedules.

use serde::{Deserialize, Serialize};

use super::{SettingError, within};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DqnSettings {
    pub exploration: Exploration,
    pub ladder_epsilon: f64,
    pub ladder_exponent: f64,
    pub ramp_steps: u64,
    pub start_epsilon: f64,
    pub end_epsilon: f64,
    pub decay_steps: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exploration {
    Ladder,
    Decay,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SoftQSettings {
    pub temperature: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SacSettings {
    pub temperature: f64,
    pub learn_temperature: bool,
    pub temperature_rate: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DdpgSettings {
    pub noise: Noise,
    pub noise_std: f64,
    pub end_std: f64,
    pub ramp_steps: u64,
    pub theta: f64,
    pub dt: f64,
    pub rnd_prob: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Noise {
    Gaussian,
    OrnsteinUhlenbeck,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VtraceSettings {
    pub lambda: f64,
    pub entropy_weight: f64,
    pub value_weight: f64,
    pub clip: f64,
    pub passes: usize,
    pub max_gradient_norm: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BcSettings {
    pub held_out: f64,
}

impl DqnSettings {
    /// The rung that stands for the whole ladder, where one ε is wanted.
    pub const MIDDLE_RUNG: f64 = 0.5;

    /// For an episode on `rung` of the ladder, from 0, the boldest, to 1.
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

    pub(super) fn validate(&self) -> Result<(), SettingError> {
        within("dqn.ladder_epsilon", self.ladder_epsilon, 0.0..=1.0)?;
        within("dqn.ladder_exponent", self.ladder_exponent, 0.0..=100.0)?;
        within("dqn.start_epsilon", self.start_epsilon, 0.0..=1.0)?;
        within("dqn.end_epsilon", self.end_epsilon, 0.0..=1.0)?;
        within("dqn.decay_steps", self.decay_steps, 1..=1 << 50)
    }
}

impl SacSettings {
    pub(super) fn validate(&self) -> Result<(), SettingError> {
        // A learned one moves by factors, so it could never leave 0.
        let least = if self.learn_temperature { 1e-6 } else { 0.0 };
        within("sac.temperature", self.temperature, least..=1_000.0)?;
        within("sac.temperature_rate", self.temperature_rate, 0.0..=1.0)
    }
}

impl DdpgSettings {
    pub fn std(&self, env_steps: u64) -> f64 {
        let ahead =
            if self.ramp_steps == 0 { 1.0 } else { share_ahead(self.ramp_steps, env_steps) };
        self.end_std + (self.noise_std - self.end_std) * ahead
    }

    pub(super) fn validate(&self) -> Result<(), SettingError> {
        within("ddpg.noise_std", self.noise_std, 0.0..=100.0)?;
        within("ddpg.end_std", self.end_std, 0.0..=100.0)?;
        within("ddpg.theta", self.theta, 0.0..=1.0)?;
        within("ddpg.dt", self.dt, 0.0..=1.0)?;
        within("ddpg.rnd_prob", self.rnd_prob, 0.0..=1.0)
    }
}

impl VtraceSettings {
    pub(super) fn validate(&self) -> Result<(), SettingError> {
        within("vtrace.lambda", self.lambda, 0.0..=1.0)?;
        within("vtrace.entropy_weight", self.entropy_weight, 0.0..=1_000.0)?;
        within("vtrace.value_weight", self.value_weight, 0.0..=1_000.0)?;
        within("vtrace.clip", self.clip, 0.0..=1.0)?;
        within("vtrace.passes", self.passes, 1..=100)?;
        within("vtrace.max_gradient_norm", self.max_gradient_norm, 1e-6..=1e9)
    }
}

impl Default for VtraceSettings {
    fn default() -> Self {
        Self {
            lambda: 0.95,
            entropy_weight: 0.01,
            value_weight: 0.5,
            clip: 0.2,
            passes: 1,
            max_gradient_norm: 1.0,
        }
    }
}

impl Default for DqnSettings {
    fn default() -> Self {
        Self {
            exploration: Exploration::Ladder,
            ladder_epsilon: 0.4,
            ladder_exponent: 7.0,
            ramp_steps: 0,
            start_epsilon: 0.9,
            end_epsilon: 0.05,
            decay_steps: 10_000,
        }
    }
}

impl Default for DdpgSettings {
    fn default() -> Self {
        Self {
            noise: Noise::Gaussian,
            noise_std: 0.2,
            end_std: 0.0,
            ramp_steps: 0,
            theta: 0.15,
            dt: 0.01,
            rnd_prob: 0.0,
        }
    }
}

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
