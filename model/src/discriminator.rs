//! The network whose logit says how much a step looks like the demonstrations, and is its reward.

use understudy_common::settings::{DiscriminatorKind, ImitationSettings};
use understudy_common::{Batch, Column, Done, RunSpec};

use crate::{Encoder, Mlp, MlpConfig, to_vec};

/// Reads an observation, an action if its kind does, and a flag. The flag alone is set for the
/// absorbing state that follows a termination, which lets it learn what ending an episode is worth.
#[derive(Clone, Copy)]
pub struct Discriminator<'a> {
    pub kind: DiscriminatorKind,
    pub network: &'a Mlp,
    pub encoder: &'a Encoder,
}

impl Discriminator<'_> {
    pub const NAME: &'static str = "discriminator";

    pub fn config(spec: &RunSpec, settings: &ImitationSettings) -> MlpConfig {
        let (spaces, filters) = (&spec.spaces, &spec.settings.network.filters);
        let action = usize::from(settings.discriminator.reads_actions()) * spaces.action.features();
        MlpConfig::observing(&spaces.observation, action + 1, filters, &settings.hidden, 1)
    }

    /// Replaces every reward in the batch by its logit, and returns that of the absorbing state.
    pub fn relabel(self, batch: &mut Batch) -> f32 {
        let steps = batch.window.steps;
        let (mut inputs, rows) = self.inputs(batch, steps);
        push_absorbing(&mut inputs);
        let logits = to_vec(self.network.forward(self.network.compute().matrix(&inputs)));
        let rewards = batch.rows.rewards.values_mut::<f32>();
        rewards.fill(0.0);
        for (&row, &logit) in rows.iter().zip(&logits) {
            rewards[row] = logit;
        }
        logits[rows.len()]
    }

    /// Inputs to train on: each window's first step, and an absorbing row for each that terminated.
    pub fn examples(self, batch: &Batch) -> Column {
        let (mut inputs, rows) = self.inputs(batch, 1);
        for row in rows {
            if batch.rows.done(row) == Done::Terminated {
                push_absorbing(&mut inputs);
            }
        }
        inputs
    }

    /// The inputs for the first `steps` real steps of each window, and the rows of those steps.
    fn inputs(self, batch: &Batch, steps: usize) -> (Column, Vec<usize>) {
        let mut observation_rows = Vec::with_capacity(batch.len() * steps);
        let mut step_rows = Vec::with_capacity(batch.len() * steps);
        for (window, &length) in batch.lengths.iter().enumerate() {
            for offset in 0..steps.min(length as usize) {
                observation_rows.push(batch.observation_row(window, offset));
                step_rows.push(batch.step_row(window, offset));
            }
        }
        let observations = (&batch.rows.observations[..], &observation_rows[..]);
        let actions =
            self.kind.reads_actions().then_some((&batch.rows.actions[..], &step_rows[..]));
        (self.encoder.pairs(observations, actions, 1), step_rows)
    }
}

fn push_absorbing(inputs: &mut Column) {
    let mut row = vec![0.0f32; inputs.width()];
    row[inputs.width() - 1] = 1.0;
    inputs.push(&row);
}

#[cfg(test)]
mod tests {
    use understudy_common::{Algorithm, History, Space, Spaces, Window, random_stream};

    use super::*;
    use crate::Compute;

    #[test]
    fn a_step_has_one_logit_on_every_path_and_in_every_window() {
        let spaces = Spaces::new(Space::vector(&[0.0], &[200.0]), Space::Discrete(2));
        let mut history = History::new(&spaces);
        history.observations[0].push(&[90.0f32, 110.0, 90.0, 110.0]);
        history.actions[0].push(&[0, 1, 1]);
        history.rewards.push(&[5.0f32; 3]);
        history.dones.push(&[0, 0, Done::Terminated as u8]);
        let encoder = Encoder::fit(&spaces, &[vec![&history.observations]]);
        let spec = RunSpec::new("test", spaces, Algorithm::Dqn, true);
        let settings = spec.settings.imitation.clone().unwrap();
        let compute = Compute::cpu();
        let network =
            Discriminator::config(&spec, &settings).init(&mut random_stream(&[1]), &compute);
        let discriminator =
            Discriminator { kind: settings.discriminator, network: &network, encoder: &encoder };

        let mut batch = Batch::new(&history, Window { context: 0, steps: 3 }, 2);
        batch.push(&history, 0, 1.0);
        batch.push(&history, 2, 1.0);
        let examples = discriminator.examples(&batch);
        assert_eq!(examples.values::<f32>(), [-1., 1., 0., 0., -1., 0., 1., 0., 0., 0., 0., 1.]);
        let trained_on = to_vec(network.forward(compute.matrix(&examples)));
        let absorbing = discriminator.relabel(&mut batch);
        let rewards = batch.rows.rewards.values::<f32>();
        let pairs = [(rewards[0], 0), (rewards[2], 1), (rewards[3], 1), (absorbing, 2)];
        assert!(pairs.into_iter().all(|(reward, row)| (reward - trained_on[row]).abs() < 1e-6));
    }
}
