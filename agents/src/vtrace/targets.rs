//! V-trace's value targets and advantages, which are computed on the host.

use understudy_common::Discounted;
use understudy_model::Sequences;

use crate::TrainingBatch;

/// This bound keeps a probability ratio finite, however stale its action.
pub(super) const LARGEST_LOG_RATIO: f32 = 3.0;
/// The least share of the way that the value scale moves towards each batch's moments.
const SCALE_RATE: f32 = 0.005;
const SMALLEST_DEVIATION: f32 = 1e-2;

/// Each field has a number for each row of some sequences, which is 0 where the row is no step of
/// experience.
pub(super) struct Targets {
    /// Each step's share of a mean.
    pub(super) shares: Vec<f32>,
    pub(super) values: Vec<f32>,
    /// The advantages, before they are multiplied by `ratios`.
    advantages: Vec<f32>,
    /// The importance ratios π / μ.
    pub(super) ratios: Vec<f32>,
    /// The actors' log-probabilities ln μ.
    pub(super) behaviour_log_probs: Vec<f32>,
}

/// The running moments of the targets. The value network works in their units, so that no size of
/// reward lets its loss swamp the policy's.
#[derive(Clone, Copy)]
pub(super) struct ValueScale {
    pub(super) mean: f32,
    pub(super) variance: f32,
    pub(super) batches: f32,
}

#[derive(Clone, Copy)]
struct Step {
    /// The step's reward, and the discount that follows it.
    outcome: Discounted,
    /// The importance ratio π / μ.
    ratio: f32,
}

impl Targets {
    pub(super) fn new(
        batch: TrainingBatch,
        sequences: &Sequences,
        values: &[f32],
        log_probs: &[f32],
        lambda: f32,
    ) -> Self {
        let windows = batch.windows;
        let zeros = || vec![0.0; sequences.size()];
        let mut all = Self {
            shares: zeros(),
            values: zeros(),
            advantages: zeros(),
            ratios: zeros(),
            behaviour_log_probs: zeros(),
        };
        let share = 1.0 / windows.lengths[..batch.first_demo].iter().sum::<u32>() as f32;
        for (window, rows) in sequences.rows[..batch.first_demo].iter().enumerate() {
            let step = |(offset, &row): (usize, &usize)| {
                let stored = windows.step_row(window, offset);
                let behaviour = windows.rows.log_probs.values::<f32>()[stored];
                all.behaviour_log_probs[row] = behaviour;
                all.ratios[row] = (log_probs[row] - behaviour).min(LARGEST_LOG_RATIO).exp();
                let outcome =
                    batch.n_step.fold(windows.rows.rewards.row(stored), windows.rows.done(stored));
                Step { outcome, ratio: all.ratios[row] }
            };
            let steps: Vec<Step> = rows[..rows.len() - 1].iter().enumerate().map(step).collect();
            let values: Vec<f32> = rows.iter().map(|&row| values[row]).collect();
            for (&row, (value, advantage)) in rows.iter().zip(trace(&steps, &values, lambda)) {
                all.shares[row] = share;
                all.values[row] = value;
                all.advantages[row] = advantage;
            }
        }
        all
    }

    pub(super) fn standardized_advantages(&self) -> Vec<f32> {
        let (mean, variance) = moments(&self.advantages, &self.shares);
        let deviation = variance.sqrt() + 1e-6;
        self.advantages.iter().map(|advantage| (advantage - mean) / deviation).collect()
    }

    /// The mean of |ln(π / μ)|, which is 0 if the actors had the learner's weights.
    pub(super) fn mean_log_ratio(&self) -> f32 {
        let sizes = self.ratios.iter().map(|ratio| ratio.max(f32::MIN_POSITIVE).ln().abs());
        sizes.zip(&self.shares).map(|(size, share)| size * share).sum()
    }
}

/// Each step's value target v, and its advantage r + γv' - V. `values` has one more entry than
/// `steps`: that of the observation after the last step, in the same episode.
fn trace(steps: &[Step], values: &[f32], lambda: f32) -> Vec<(f32, f32)> {
    let mut traced = vec![(0.0, 0.0); steps.len()];
    let mut next_target = values[steps.len()];
    for (time, step) in steps.iter().enumerate().rev() {
        let Discounted { reward, bootstrap } = step.outcome;
        let value = values[time];
        let next_value = values[time + 1];
        let rho = step.ratio.min(1.0);
        let target = value
            + rho * (reward + bootstrap * next_value - value)
            + bootstrap * lambda * rho * (next_target - next_value);
        traced[time] = (target, reward + bootstrap * next_target - value);
        next_target = target;
    }
    traced
}

impl ValueScale {
    pub(super) fn follow(&mut self, targets: &Targets) {
        let (mean, variance) = moments(&targets.values, &targets.shares);
        self.batches += 1.0;
        let rate = SCALE_RATE.max(self.batches.recip());
        let gap = mean - self.mean;
        self.mean += rate * gap;
        self.variance += rate * (variance + (1.0 - rate) * gap * gap - self.variance);
    }

    pub(super) fn apply(self, values: &[f32]) -> Vec<f32> {
        values.iter().map(|value| (value - self.mean) / self.deviation()).collect()
    }

    pub(super) fn undo(self, scaled: Vec<f32>) -> Vec<f32> {
        scaled.into_iter().map(|scaled| self.mean + self.deviation() * scaled).collect()
    }

    fn deviation(self) -> f32 {
        self.variance.sqrt().max(SMALLEST_DEVIATION)
    }
}

impl Default for ValueScale {
    fn default() -> Self {
        Self { mean: 0.0, variance: 1.0, batches: 0.0 }
    }
}

/// The mean and variance of `values`, under `shares` that sum to 1.
fn moments(values: &[f32], shares: &[f32]) -> (f32, f32) {
    let pairs = values.iter().zip(shares);
    let mean: f32 = pairs.clone().map(|(value, share)| value * share).sum();
    (mean, pairs.map(|(value, share)| share * (value - mean).powi(2)).sum())
}

#[cfg(test)]
mod tests {
    use understudy_common::{Batch, Done, NStep, Space, Spaces};
    use understudy_model::{Compute, Encoder};

    use super::*;
    use crate::vtrace::Vtrace;
    use crate::{Builder, default_spec};

    #[test]
    fn targets_and_advantages_have_their_known_values() {
        let steps = [(1.0, 2.0), (0.0, 0.5), (2.0, 1.0)]
            .map(|(reward, ratio)| Step { outcome: Discounted { reward, bootstrap: 0.9 }, ratio });
        let traced = trace(&steps, &[0.5, 1.0, 1.5, 2.0], 1.0).into_iter().zip(steps);
        let known = [[2.989, 2.489], [2.21, 1.21], [3.8, 2.3]];
        for (((value, advantage), step), expected) in traced.zip(known) {
            assert!((value - expected[0]).abs() < 1e-5);
            assert!((advantage * step.ratio.min(1.0) - expected[1]).abs() < 1e-5);
        }
    }

    /// Three episodes share a batch, and each observation is its own value.
    #[test]
    fn an_episodes_last_step_reads_nothing_of_the_next() {
        let spaces = Spaces::new(Space::vector(&[0.0], &[100.0]), Space::Discrete(2));
        let spec = default_spec("test", spaces, &Vtrace, false);
        let table = Vtrace.table(&spec);
        let episodes = [(1f32, Done::Truncated), (100.0, Done::Truncated), (1.0, Done::Terminated)]
            .map(|(value, end)| {
                let mut episode = table.blank_history(&spec.spaces);
                episode.observations[0].push(&[value; 3]);
                episode.actions[0].push(&[0; 2]);
                episode.log_probs.push(&[0f32; 2]);
                episode.rewards.push(&[1f32; 2]);
                episode.dones.push(&[0, end as u8]);
                episode
            });
        let starts = episodes.each_ref().map(|episode| (episode, 0));
        let batch = TrainingBatch {
            windows: &Batch::gather(&episodes[0], table.window, &starts),
            first_demo: 3,
            n_step: NStep { discount: 0.9, absorbing_reward: 0.0 },
            progress: 0.0,
            is_warm_up: false,
            error_limit: f32::INFINITY,
            spec: &spec,
            encoder: &Encoder::new(&spec),
            compute: &Compute::cpu(),
        };
        let sequences = batch.sequences();
        let targets = Targets::new(batch, &sequences, &[1.0, 100.0, 1.0].repeat(3), &[0.0; 9], 1.0);
        let last = [0, 2].map(|window| targets.advantages[sequences.rows[window][1]]);
        assert!((last[0] - 0.9).abs() < 1e-6 && last[1] == 0.0, "{last:?}");
    }
}
