//! A batch of windows folded into n-step transitions, for initial priorities and for training
//! alike.

use std::ops::Range;

use burn::tensor::Tensor;
use understudy_common::{Batch, Column, NStep};

use crate::{Compute, Encoder};

/// The n-step transitions of a batch. Each tensor has a row for each window.
pub struct Transitions {
    pub observations: Tensor<2>,
    /// Actions are one-hot, or scaled to [-1, 1].
    pub actions: Tensor<2>,
    /// These observations follow each window's last real step.
    pub next_observations: Tensor<2>,
    pub next_masks: Column,
    /// The importance weights, `[rows, 1]`, correct for prioritised sampling.
    pub weights: Tensor<2>,
    /// These rows come from demonstrations, so a cloning loss copies their actions.
    pub cloned: Range<usize>,
    masks: Column,
    rewards: Tensor<2>,
    bootstraps: Tensor<2>,
    compute: Compute,
}

impl Transitions {
    pub fn new(batch: &Batch, n_step: NStep, encoder: &Encoder, compute: &Compute) -> Self {
        let windows = 0..batch.len();
        let length = |window: usize| batch.lengths[window] as usize;
        let starts: Vec<usize> =
            windows.clone().map(|window| batch.observation_row(window, 0)).collect();
        let ends: Vec<usize> =
            windows.clone().map(|window| batch.observation_row(window, length(window))).collect();
        let steps: Vec<usize> = windows.clone().map(|window| batch.step_row(window, 0)).collect();
        let (rewards, bootstraps) = windows
            .map(|window| {
                let rewards = &batch.rows.rewards.values()[steps[window]..][..length(window)];
                let folded = n_step.fold(rewards, batch.ending(window));
                (folded.reward, folded.bootstrap)
            })
            .unzip();
        let encode = |rows: &[usize]| encoder.upload(&batch.rows.observations, rows, compute);
        Self {
            observations: encode(&starts),
            actions: compute.matrix(encoder.actions(&batch.rows.actions, &steps)),
            next_observations: encode(&ends),
            masks: batch.rows.masks.select(&starts),
            next_masks: batch.rows.masks.select(&ends),
            weights: compute.column(batch.weights.clone()),
            cloned: 0..0,
            rewards: compute.column(rewards),
            bootstraps: compute.column(bootstraps),
            compute: compute.clone(),
        }
    }

    /// Replaces each action by the chunk of its window's first `steps` actions. A chunk that runs
    /// past its episode's end repeats the last action.
    pub fn with_chunks(self, batch: &Batch, steps: usize, encoder: &Encoder) -> Self {
        if steps == 1 {
            return self;
        }
        let actions = encoder.actions(&batch.rows.actions, &batch.chunk_rows(steps));
        let chunks = Column::new(steps * actions.width(), actions.into_values::<f32>());
        Self { actions: self.compute.matrix(chunks), ..self }
    }

    /// Returns the n-step targets, given the values of `next_observations`. Both are `[rows, 1]`.
    pub fn targets(&self, next_values: Tensor<2>) -> Tensor<2> {
        self.rewards.clone() + self.bootstraps.clone() * next_values
    }

    /// Lowers the logits of the actions that are illegal at `observations` to probability 0.
    pub fn masked(&self, logits: Tensor<2>) -> Tensor<2> {
        if self.masks.is_absent() {
            return logits;
        }
        let shape = logits.dims();
        logits + self.compute.mask(self.masks.values(), shape)
    }

    /// Lowers the values of the actions that are illegal at `next_observations`. Only the mask
    /// after an episode's last step can allow nothing, and it counts as allowing everything.
    pub fn next_masked(&self, values: Tensor<2>) -> Tensor<2> {
        if self.next_masks.is_absent() {
            return values;
        }
        let shape = values.dims();
        let mut flags = self.next_masks.values::<u8>().to_vec();
        let rows = flags.chunks_exact_mut(shape[1]);
        rows.filter(|row| row.iter().all(|&flag| flag == 0)).for_each(|row| row.fill(1));
        values + self.compute.mask(&flags, shape)
    }

    /// Returns the `cloned` rows of a tensor.
    pub fn cloned_rows(&self, all: Tensor<2>) -> Tensor<2> {
        all.narrow(0, self.cloned.start, self.cloned.len())
    }

    /// Returns the mean of `losses`, `[rows, 1]`, with each row scaled by its importance weight.
    pub fn weighted_mean(&self, losses: Tensor<2>) -> Tensor<1> {
        (losses * self.weights.clone()).mean()
    }

    /// Returns a loss whose gradient is that of the weighted mean square of `errors`, `[rows, 1]`,
    /// with each error counting as at most `limit`, as in Huber's loss. The second result is that
    /// mean square, for the log.
    pub fn bounded_square(&self, errors: Tensor<2>, limit: f32) -> (Tensor<1>, Tensor<1>) {
        let bounded = errors.clone().without_autodiff().clamp(-limit, limit);
        let slopes = bounded.clone() * self.weights.clone();
        ((errors * (slopes.clone() * 2.0)).mean(), (bounded * slopes).mean())
    }
}

#[cfg(test)]
mod tests {
    use understudy_common::{Done, History, Space, Spaces, Window};

    use super::*;
    use crate::to_vec;

    /// Makes windows from steps 0 and 2 of three, where the observation counts the steps and each
    /// pays 1.
    fn transitions(end: Done, steps: usize, discount: f32) -> Transitions {
        let spaces = Spaces::new(Space::vector(&[0.0], &[3.0]), Space::Discrete(2));
        let mut history = History::new(&spaces);
        history.observations[0].push(&[0.0f32, 1.0, 2.0, 3.0]);
        history.actions[0].push(&[0; 3]);
        history.rewards.push(&[1.0f32; 3]);
        history.dones.push(&[0, 0, end as u8]);
        let mut batch = Batch::new(&history, Window { context: 0, steps }, 2);
        batch.push(&history, 0, 1.0);
        batch.push(&history, 2, 1.0 / 3.0);
        let n_step = NStep { discount, absorbing_reward: 0.0 };
        Transitions::new(&batch, n_step, &Encoder::new(&crate::test_spec(spaces)), &Compute::cpu())
    }

    #[test]
    fn targets_bootstrap_from_the_true_last_observation() {
        let targets =
            |batch: Transitions| to_vec(batch.targets(batch.next_observations.clone() + 10.0));
        assert!((targets(transitions(Done::Truncated, 1, 0.9))[1] - 12.7).abs() < 1e-5);
        assert_eq!(targets(transitions(Done::Terminated, 1, 0.9))[1], 1.0);
        let short = transitions(Done::Truncated, 3, 0.5);
        assert_eq!(to_vec(short.targets(Compute::cpu().column(vec![8.0; 2]))), [2.75, 5.0]);
    }

    #[test]
    fn importance_weights_scale_each_row() {
        let losses = Compute::cpu().column(vec![3.0, 6.0]);
        assert_eq!(to_vec(transitions(Done::Truncated, 1, 0.9).weighted_mean(losses)), [2.5]);
    }
}
