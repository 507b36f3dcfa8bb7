//! The networks whose logit says how much a step looks like the demonstrations, and its reward.

use burn::tensor::Tensor;
use rand::RngExt;
use understudy_common::settings::{DiscriminatorKind, ImitationSettings};
use understudy_common::{Batch, Column, Done, History, Random, RunSpec, Window};

use crate::lstm::{self, Pasts};
use crate::reward::{halved, reward};
use crate::{Blueprint, Encoder, Mlp, MlpConfig, Networks, to_vec};

/// An episode is scored this many steps at a time, so memory does not grow with its length.
const SCORED_AT_ONCE: usize = 256;
const LSTM: &str = "_lstm";

/// Every kind has a head that reads an observation, then what its kind adds, and a flag. The flag
/// alone is set for the absorbing state that follows a termination, which lets it learn what ending
/// an episode is worth. The trajectory kind's head also reads an LSTM's output for the steps before.
#[derive(Clone, Copy)]
pub struct Discriminator<'a> {
    pub settings: &'a ImitationSettings,
    pub networks: &'a Networks,
    pub encoder: &'a Encoder,
}

/// A row for each step to judge.
pub struct Examples {
    steps: Column,
    pasts: Pasts,
}

/// A step of a batch: its window, and its offset from that window's start.
type Place = (usize, usize);

impl Discriminator<'_> {
    /// The head's name in an archive.
    pub const NAME: &'static str = "discriminator";

    /// The head, and any LSTM.
    pub fn blueprint(spec: &RunSpec, settings: &ImitationSettings) -> Blueprint {
        let (action, width) = (spec.spaces.action.features(), settings.lstm_width);
        let head =
            |more: usize| Blueprint::new(MlpConfig::of_run(spec, more + 1, &settings.hidden, 1));
        match settings.discriminator {
            DiscriminatorKind::StateOnly => head(0),
            DiscriminatorKind::StateAction => head(action),
            DiscriminatorKind::PreviousAction => {
                head(2 * action + spec.spaces.mask_column().width())
            }
            DiscriminatorKind::Trajectory => {
                let seen: usize = spec.inputs().iter().map(|(.., part)| part.features()).sum();
                head(action + width).with(LSTM, lstm::gates_network(seen + action, width))
            }
        }
    }

    /// Replaces every reward in the batch by the learned one plus any share of the environment's,
    /// and returns that of the absorbing state.
    pub fn relabel(self, batch: &mut Batch) -> f32 {
        let lengths = batch.lengths.iter().enumerate();
        let places: Vec<Place> = lengths
            .flat_map(|(window, &length)| (0..length as usize).map(move |offset| (window, offset)))
            .collect();
        let (learned, absorbing) = self.rewards(batch, &places);
        let weight = self.settings.env_reward_weight as f32;
        for ((window, offset), learned) in places.into_iter().zip(learned) {
            let row = batch.step_row(window, offset);
            let reward = &mut batch.rows.rewards.values_mut::<f32>()[row];
            *reward = learned + weight * *reward;
        }
        absorbing
    }

    /// The learned reward of each step.
    pub fn score(self, episode: &History) -> Vec<f32> {
        let window = Window { context: self.settings.context(), steps: SCORED_AT_ONCE };
        let stretches = (0..episode.len()).step_by(SCORED_AT_ONCE).flat_map(|start| {
            let batch = Batch::gather(episode, window, &[(episode, start)]);
            let places: Vec<Place> = (0..batch.lengths[0] as usize).map(|step| (0, step)).collect();
            self.rewards(&batch, &places).0
        });
        stretches.collect()
    }

    /// What to train on: each window's first step, and an absorbing row for each that terminated.
    pub fn examples(self, batch: &Batch) -> Examples {
        let places: Vec<Place> = (0..batch.len()).map(|window| (window, 0)).collect();
        let mut examples = self.read(batch, &places);
        for window in 0..batch.len() {
            let terminated = batch.rows.done(batch.step_row(window, 0)) == Done::Terminated;
            if terminated && self.settings.absorbing {
                examples.push_absorbing();
            }
        }
        examples
    }

    /// The head's input. Dropout applies only given a source of randomness, as in training.
    pub fn features(self, examples: &Examples, dropout: Option<&mut Random>) -> Tensor<2> {
        let compute = self.head().compute();
        let steps = compute.matrix(examples.steps.clone());
        let Some(gates) = self.networks.part(LSTM) else { return steps };
        let mut memory = lstm::last_outputs(gates, &examples.pasts);
        if let Some(random) = dropout {
            let (shape, kept) = (memory.dims(), 1.0 - self.settings.dropout);
            let gains =
                (0..shape[0] * shape[1]).map(|_| f32::from(random.random_bool(kept)) / kept as f32);
            memory = memory * compute.tensor(gains.collect(), shape);
        }
        Tensor::cat(vec![steps, memory], 1)
    }

    /// Turns [`Self::features`] into logits.
    pub fn head(&self) -> &Mlp {
        self.networks.main()
    }

    /// Those of the steps, and that of the absorbing state.
    fn rewards(self, batch: &Batch, places: &[Place]) -> (Vec<f32>, f32) {
        let ImitationSettings { reward: form, halved_actions, absorbing, .. } = self.settings;
        let mut examples = self.read(batch, places);
        examples.push_absorbing();
        let mut rewards = to_vec(self.head().forward(self.features(&examples, None)));
        rewards.iter_mut().for_each(|logit| *logit = reward(*form, *logit));
        for (value, &(window, offset)) in rewards.iter_mut().zip(places) {
            let action = || batch.rows.actions[0].row::<i32>(batch.step_row(window, offset))[0];
            if halved_actions.iter().any(|&id| id == action() as usize) {
                *value = halved(*form, *value);
            }
        }
        let last = rewards.pop().filter(|_| *absorbing);
        (rewards, last.unwrap_or(0.0))
    }

    fn read(self, batch: &Batch, places: &[Place]) -> Examples {
        let (kind, context) = (self.settings.discriminator, self.settings.context());
        let step_rows = |back: usize| -> Vec<usize> {
            places.iter().map(|&(window, offset)| batch.step_row(window, offset) - back).collect()
        };
        let pairs = |back: usize, spare: usize| {
            let rows =
                places.iter().map(|&(window, offset)| batch.observation_row(window, offset) - back);
            let (observations, steps) = (rows.collect::<Vec<_>>(), step_rows(back));
            let actions = kind.reads_actions().then_some((&batch.rows.actions[..], &steps[..]));
            self.encoder.pairs((&batch.rows.observations, &observations), actions, spare)
        };
        let lengths =
            places.iter().map(|&(window, offset)| batch.contexts[window] as usize + offset);
        let lengths = lengths.map(|length| length.min(context)).collect();
        let mut pasts = Pasts { steps: Vec::new(), lengths };
        if kind == DiscriminatorKind::Trajectory {
            pasts.steps = (1..=context).rev().map(|back| pairs(back, 0)).collect();
        }
        if kind != DiscriminatorKind::PreviousAction {
            return Examples { steps: pairs(0, 1), pasts };
        }
        let previous = self.encoder.actions(&batch.rows.actions, &step_rows(1));
        let masks = &batch.rows.masks;
        let added = previous.width() + masks.width() + 1;
        let mut steps = pairs(0, added);
        let width = steps.width();
        for (index, row) in steps.values_mut::<f32>().chunks_exact_mut(width).enumerate() {
            let (before, legal) = row[width - added..].split_at_mut(previous.width());
            if pasts.lengths[index] > 0 {
                before.copy_from_slice(previous.row(index));
            }
            if !masks.is_absent() {
                let flags =
                    masks.row::<u8>(batch.observation_row(places[index].0, places[index].1));
                legal.iter_mut().zip(flags).for_each(|(input, &flag)| *input = flag.into());
            }
        }
        Examples { steps, pasts }
    }
}

impl Examples {
    pub fn rows(&self) -> usize {
        self.steps.rows()
    }

    pub fn append(&mut self, other: Self) {
        let rows = 0..other.rows();
        self.steps.extend_from(&other.steps, rows.clone());
        for (ours, theirs) in self.pasts.steps.iter_mut().zip(&other.pasts.steps) {
            ours.extend_from(theirs, rows.clone());
        }
        self.pasts.lengths.extend(other.pasts.lengths);
    }

    fn push_absorbing(&mut self) {
        for column in self.pasts.steps.iter_mut().chain([&mut self.steps]) {
            column.push(&vec![0.0f32; column.width()]);
        }
        *self.steps.values_mut::<f32>().last_mut().expect("a row was just added") = 1.0;
        self.pasts.lengths.push(0);
    }
}

#[cfg(test)]
mod tests;
