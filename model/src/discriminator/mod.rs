//! The networks whose logit says how much a step looks like the demonstrations, and its reward.

mod reward;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use burn::tensor::Tensor;
use rand::RngExt;
use understudy_common::settings::{DiscriminatorKind, ImitationSettings};
use understudy_common::{Batch, Column, Done, History, Random, RunSpec, Spaces, Window};

pub(crate) use self::reward::CLASSIC_FLOOR;
use self::reward::{halved, reward};
use crate::layers::lstm::{self, PaddedSequences};
use crate::{Encoder, Mlp, MlpConfig, Module, ModuleConfig, to_vec};

/// An episode is scored this many steps at a time, so memory does not grow with its length.
const SCORED_AT_ONCE: usize = 256;

/// GAIL's discriminator (Ho and Ermon, 2016), which tells demonstrations from the policy's steps.
///
/// Every kind has a head that reads an observation, then what its kind adds, and a flag. The flag
/// alone is set for the absorbing state that follows a termination, which lets it learn what ending
/// an episode is worth. The trajectory kind's head also reads an LSTM's output for the steps
/// before.
#[derive(Clone, Debug)]
pub struct DiscriminatorModel {
    head: Mlp,
    pub(crate) lstm: Option<Mlp>,
    settings: Arc<ImitationSettings>,
    pub(crate) encoder: Arc<Encoder>,
}

/// The discriminator's encoded inputs, with a row for each step to classify.
pub struct Examples {
    steps: Column,
    history: PaddedSequences,
}

/// A step of a batch: its window, and its offset from that window's start.
type StepIndex = (usize, usize);

impl DiscriminatorModel {
    /// The discriminator is stored in an archive under this name.
    pub const NAME: &'static str = "discriminator";
    pub(crate) const LSTM: &'static str = "_lstm";

    /// Describes the discriminator of the kind that `settings` names.
    pub fn config(
        spec: &RunSpec,
        settings: &ImitationSettings,
        encoder: &Encoder,
    ) -> ModuleConfig<Self> {
        let action = spec.spaces.action.action_features();
        let added_inputs = match settings.discriminator {
            DiscriminatorKind::StateOnly | DiscriminatorKind::StateTransition => 0,
            DiscriminatorKind::StateAction => action,
            DiscriminatorKind::PreviousAction => 2 * action + spec.spaces.mask_column().width(),
            DiscriminatorKind::Trajectory => action + settings.lstm_width,
        };
        // The one further input is the absorbing state's flag.
        let observations = settings.discriminator.observations();
        let head = MlpConfig::of_several(spec, observations, added_inputs + 1, &settings.hidden, 1)
            .placeholder();
        let lstm = (settings.discriminator == DiscriminatorKind::Trajectory).then(|| {
            let observation: usize = spec.inputs().iter().map(|(.., part)| part.features()).sum();
            lstm::gates_network(observation + action, settings.lstm_width).placeholder()
        });
        ModuleConfig::new(Self::from_parts(head, lstm, settings, encoder))
    }

    pub(crate) fn from_parts(
        head: Mlp,
        lstm: Option<Mlp>,
        settings: &ImitationSettings,
        encoder: &Encoder,
    ) -> Self {
        Self {
            head,
            lstm,
            settings: Arc::new(settings.clone()),
            encoder: Arc::new(encoder.clone()),
        }
    }

    pub fn settings(&self) -> &ImitationSettings {
        &self.settings
    }

    /// Replaces every reward in the batch by the learned one plus any share of the environment's,
    /// and returns that of the absorbing state.
    pub fn relabel(&self, batch: &mut Batch) -> f32 {
        let lengths = batch.lengths.iter().enumerate();
        let indices: Vec<StepIndex> = lengths
            .flat_map(|(window, &length)| (0..length as usize).map(move |offset| (window, offset)))
            .collect();
        let (learned, absorbing) = self.rewards(batch, &indices);
        let weight = self.settings.env_reward_weight as f32;
        for ((window, offset), learned) in indices.into_iter().zip(learned) {
            let row = batch.step_row(window, offset);
            let reward = &mut batch.rows.rewards.values_mut::<f32>()[row];
            *reward = learned + weight * *reward;
        }
        absorbing
    }

    /// Returns the learned reward of each step.
    pub fn score(&self, episode: &History) -> Vec<f32> {
        let window = Window { context: self.settings.context(), steps: SCORED_AT_ONCE };
        let stretches = (0..episode.len()).step_by(SCORED_AT_ONCE).flat_map(|start| {
            let batch = Batch::gather(episode, window, &[(episode, start)]);
            let indices: Vec<StepIndex> =
                (0..batch.lengths[0] as usize).map(|step| (0, step)).collect();
            self.rewards(&batch, &indices).0
        });
        stretches.collect()
    }

    /// Returns the reward of the absorbing state.
    pub fn absorbing_reward(&self, spaces: &Spaces) -> f32 {
        let window = Window { context: self.settings.context(), steps: 1 };
        self.rewards(&Batch::new(&History::new(spaces), window, 0), &[]).1
    }

    /// Encodes a training batch: each window's first step, and an absorbing row for each of those
    /// steps that terminated.
    pub fn examples(&self, batch: &Batch) -> Examples {
        let indices: Vec<StepIndex> = (0..batch.len()).map(|window| (window, 0)).collect();
        let mut examples = self.read(batch, &indices);
        for window in 0..batch.len() {
            let terminated = batch.rows.done(batch.step_row(window, 0)) == Done::Terminated;
            if terminated && self.settings.absorbing {
                examples.push_absorbing();
            }
        }
        examples
    }

    /// Computes the head's input. Dropout applies only given a source of randomness, as in
    /// training.
    pub fn features(&self, examples: &Examples, dropout: Option<&mut Random>) -> Tensor<2> {
        let compute = self.head().compute();
        let steps = compute.matrix(examples.steps.clone());
        let Some(gates) = &self.lstm else { return steps };
        let mut memory = lstm::last_outputs(gates, &examples.history);
        if let Some(random) = dropout {
            let shape = memory.dims();
            let kept = 1.0 - self.settings.dropout;
            let gains =
                (0..shape[0] * shape[1]).map(|_| f32::from(random.random_bool(kept)) / kept as f32);
            memory = memory * compute.tensor(gains.collect(), shape);
        }
        Tensor::cat(vec![steps, memory], 1)
    }

    /// Returns the network that turns [`Self::features`] into logits.
    pub fn head(&self) -> &Mlp {
        &self.head
    }

    /// Returns the rewards of the steps, and that of the absorbing state.
    fn rewards(&self, batch: &Batch, indices: &[StepIndex]) -> (Vec<f32>, f32) {
        let settings = self.settings();
        let ImitationSettings { reward: form, halved_actions, absorbing, .. } = settings;
        let mut examples = self.read(batch, indices);
        examples.push_absorbing();
        let mut rewards = to_vec(self.head().forward(self.features(&examples, None)));
        let bound = settings.logit_bound as f32;
        if bound > 0.0 {
            rewards.iter_mut().for_each(|logit| *logit = bound * (*logit / bound).tanh());
            if settings.judge_endings {
                // Only failures are absorbed, and no demonstration is, so the logit is the lowest.
                rewards[indices.len()] = -bound;
            }
        }
        rewards.iter_mut().for_each(|logit| *logit = reward(*form, *logit));
        for (value, &(window, offset)) in rewards.iter_mut().zip(indices) {
            let action = || batch.rows.actions[0].row::<i32>(batch.step_row(window, offset))[0];
            if halved_actions.iter().any(|&id| id == action() as usize) {
                *value = halved(*form, *value);
            }
        }
        let last = rewards.pop().filter(|_| *absorbing);
        (rewards, last.unwrap_or(0.0))
    }

    fn read(&self, batch: &Batch, indices: &[StepIndex]) -> Examples {
        let kind = self.settings.discriminator;
        let context = self.settings.context();
        let step_rows = |back: usize| -> Vec<usize> {
            indices.iter().map(|&(window, offset)| batch.step_row(window, offset) - back).collect()
        };
        let pairs = |back: usize, spare: usize| {
            let rows = indices
                .iter()
                .map(|&(window, offset)| batch.observation_row(window, offset) - back);
            let observations: Vec<usize> = rows.collect();
            let steps = step_rows(back);
            let actions = kind.reads_actions().then_some((&batch.rows.actions[..], &steps[..]));
            self.encoder.pairs(&batch.rows.observations, &observations, actions, spare)
        };
        let lengths =
            indices.iter().map(|&(window, offset)| batch.contexts[window] as usize + offset);
        let lengths = lengths.map(|length| length.min(context)).collect();
        let mut history = PaddedSequences { steps: Vec::new(), lengths };
        if kind == DiscriminatorKind::Trajectory {
            history.steps = (1..=context).rev().map(|back| pairs(back, 0)).collect();
        }
        if kind == DiscriminatorKind::StateTransition {
            let rows =
                indices.iter().map(|&(window, offset)| batch.observation_row(window, offset));
            let steps =
                self.encoder.transitions(&batch.rows.observations, &Vec::from_iter(rows), 1);
            return Examples { steps, history };
        }
        if kind != DiscriminatorKind::PreviousAction {
            return Examples { steps: pairs(0, 1), history };
        }
        let previous = self.encoder.actions(&batch.rows.actions, &step_rows(1));
        let masks = &batch.rows.masks;
        let added = previous.width() + masks.width() + 1;
        let mut steps = pairs(0, added);
        let width = steps.width();
        for (index, row) in steps.values_mut::<f32>().chunks_exact_mut(width).enumerate() {
            let (before, legal) = row[width - added..].split_at_mut(previous.width());
            if history.lengths[index] > 0 {
                before.copy_from_slice(previous.row(index));
            }
            if !masks.is_absent() {
                let flags =
                    masks.row::<u8>(batch.observation_row(indices[index].0, indices[index].1));
                legal.iter_mut().zip(flags).for_each(|(input, &flag)| *input = flag.into());
            }
        }
        Examples { steps, history }
    }
}

impl Module for DiscriminatorModel {
    fn parts(&self) -> Vec<(&'static str, &Mlp)> {
        let mut parts = vec![("", &self.head)];
        parts.extend(self.lstm.as_ref().map(|lstm| (Self::LSTM, lstm)));
        parts
    }

    fn parts_mut(&mut self) -> Vec<(&'static str, &mut Mlp)> {
        let mut parts = vec![("", &mut self.head)];
        parts.extend(self.lstm.as_mut().map(|lstm| (Self::LSTM, lstm)));
        parts
    }
}

impl Examples {
    pub fn rows(&self) -> usize {
        self.steps.rows()
    }

    pub fn append(&mut self, other: Self) {
        let rows = 0..other.rows();
        self.steps.extend_from(&other.steps, rows.clone());
        for (ours, theirs) in self.history.steps.iter_mut().zip(&other.history.steps) {
            ours.extend_from(theirs, rows.clone());
        }
        self.history.lengths.extend(other.history.lengths);
    }

    fn push_absorbing(&mut self) {
        for column in self.history.steps.iter_mut().chain([&mut self.steps]) {
            column.push(&vec![0.0f32; column.width()]);
        }
        *self.steps.values_mut::<f32>().last_mut().expect("a row was just added") = 1.0;
        self.history.lengths.push(0);
    }
}
