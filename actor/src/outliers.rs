//! Notices a reward or an observation that is far larger than any before it.
//!
//! Only an actor sees each step once, so only it can tell a glitch from a large value that recurs.

use tracing::warn;
use understudy_common::{Column, DType};

/// A number is an outlier if it is this many times the largest before it, or 1 if that is more.
const FACTOR: f32 = 100.0;
/// Each outlier raises the bar this much, so that large values are accepted if they keep coming.
const RISE: f32 = 10.0;

/// The largest sizes that one batch of environments has given so far.
#[derive(Default)]
pub(crate) struct Outliers {
    rewards: Scale,
    observations: Scale,
}

#[derive(Default)]
struct Scale {
    largest: f32,
    has_warned: bool,
}

impl Outliers {
    /// Returns the reward to learn from, which for an outlier is cut to the largest before it.
    pub(crate) fn bounded_reward(&mut self, reward: f32) -> f32 {
        let Some(usual) = self.rewards.exceeded_by(reward) else { return reward };
        let bounded = usual.copysign(reward);
        if self.rewards.warns() {
            warn!(
                "the environment gave a reward of {reward:e}, over {FACTOR} times any before it, so \
                 it is learned as {bounded}; rewards of that size count in full if they keep coming"
            );
        }
        bounded
    }

    /// Warns of an outlier. The networks' inputs are clipped, so the value is stored as it is.
    pub(crate) fn check_observations(&mut self, parts: &[Column]) {
        let floats = parts.iter().filter(|part| part.dtype() == DType::F32);
        let values = floats.flat_map(|part| part.values::<f32>()).copied();
        let size = values.clone().map(f32::abs).fold(0.0, f32::max);
        // The first observations set the scale, which may be in any units.
        if self.observations.largest == 0.0 {
            self.observations.largest = size;
        }
        if self.observations.exceeded_by(size).is_some() && self.observations.warns() {
            let value = values.into_iter().find(|value| value.abs() == size).unwrap_or(size);
            warn!(
                "the environment gave an observation that holds {value:e}, over {FACTOR} times any \
                 before it; networks read it clipped, as network.input_limit says"
            );
        }
    }
}

impl Scale {
    /// Counts a value in. For an outlier, returns the size that was the largest before it.
    fn exceeded_by(&mut self, value: f32) -> Option<f32> {
        let usual = self.largest.max(1.0);
        let is_outlier = value.abs() > FACTOR * usual;
        self.largest = if is_outlier { RISE * usual } else { self.largest.max(value.abs()) };
        is_outlier.then_some(usual)
    }

    fn warns(&mut self) -> bool {
        !std::mem::replace(&mut self.has_warned, true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn learned<const N: usize>(rewards: [f32; N]) -> [f32; N] {
        let mut outliers = Outliers::default();
        rewards.map(|reward| outliers.bounded_reward(reward))
    }

    #[test]
    fn a_lone_outlier_is_cut_and_a_size_that_recurs_is_accepted() {
        assert_eq!(learned([0.0, 2.0, -1e30, 1.0]), [0.0, 2.0, -2.0, 1.0]);
        assert_eq!(learned([0.0, -100.0, 0.01, 5e3]), [0.0, -100.0, 0.01, 5e3]);
        assert_eq!(learned([1e4; 4]), [1.0, 10.0, 1e4, 1e4]);
    }
}
