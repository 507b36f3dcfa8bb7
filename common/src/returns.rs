//! The n-step target that actors and learner share.

use crate::Done;

/// Computes n-step returns from the rewards of a window.
#[derive(Clone, Copy, Debug)]
pub struct NStep {
    pub discount: f32,
    /// The reward of the absorbing state, paid at every step after a termination.
    pub absorbing_reward: f32,
}

/// A target of `reward + bootstrap * V`, where V values the observation after the last step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Discounted {
    pub reward: f32,
    pub bootstrap: f32,
}

impl NStep {
    /// Folds the rewards of a window's real steps, the last of which ended as `ending`.
    pub fn fold(self, rewards: &[f32], ending: Done) -> Discounted {
        let mut reward = 0.0;
        let mut bootstrap = 1.0;
        for step_reward in rewards {
            reward += bootstrap * step_reward;
            bootstrap *= self.discount;
        }
        if ending == Done::Terminated {
            // Without imitation there is nothing to add, and the discount may be 1.
            if self.absorbing_reward != 0.0 {
                reward += bootstrap * self.absorbing_reward / (1.0 - self.discount);
            }
            bootstrap = 0.0;
        }
        Discounted { reward, bootstrap }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(n_step: NStep, rewards: &[f32], ending: Done, value: f32) -> f32 {
        let folded = n_step.fold(rewards, ending);
        folded.reward + folded.bootstrap * value
    }

    #[test]
    fn a_time_limit_bootstraps_and_a_termination_does_not() {
        let n_step = NStep { discount: 0.9, absorbing_reward: 0.0 };
        assert!((target(n_step, &[1.0], Done::Truncated, 13.0) - 12.7).abs() < 1e-6);
        assert_eq!(target(n_step, &[1.0], Done::Terminated, 13.0), 1.0);
    }

    #[test]
    fn a_short_window_is_discounted_by_its_real_length() {
        let n_step = NStep { discount: 0.5, absorbing_reward: 0.0 };
        let targets =
            [3, 2, 1].map(|steps| target(n_step, &vec![1.0; steps], Done::Truncated, 8.0));
        assert_eq!(targets, [2.75, 3.5, 5.0]);
    }

    #[test]
    fn a_termination_earns_the_absorbing_reward_for_ever() {
        let n_step = NStep { discount: 0.5, absorbing_reward: -2.0 };
        assert_eq!(target(n_step, &[1.0], Done::Terminated, 8.0), 1.0 + 0.5 * -4.0);
    }
}
