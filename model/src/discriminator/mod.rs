//! The networks whose logit says how much a step looks like the demonstrations, and its reward.

mod reward;
#[cfg(test)]
mod tests;

use std::iter::repeat_n;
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
    steps: Tensor<2>,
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
        let terminates =
            |&window: &usize| batch.rows.done(batch.step_row(window, 0)) == Done::Terminated;
        let absorbing =
            if self.settings.absorbing { (0..batch.len()).filter(terminates).count() } else { 0 };
        self.read(batch, &indices, absorbing)
    }

    /// Computes the head's input. Dropout applies only given a source of randomness, as in
    /// training.
    pub fn features(&self, examples: &Examples, dropout: Option<&mut Random>) -> Tensor<2> {
        let compute = self.head().compute();
        let steps = examples.steps.clone();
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
        let examples = self.read(batch, indices, 1);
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

    /// Encodes the steps, and then this many rows for the absorbing state.
    fn read(&self, batch: &Batch, indices: &[StepIndex], absorbing: usize) -> Examples {
        let kind = self.settings.discriminator;
        let context = self.settings.context();
        let compute = self.head().compute();
        let observations = &batch.rows.observations;
        let rows = Vec::from_iter(
            indices.iter().map(|&(window, offset)| batch.observation_row(window, offset)),
        );
        let actions = |back: usize| {
            let rows =
                indices.iter().map(|&(window, offset)| batch.step_row(window, offset) - back);
            self.encoder.actions(&batch.rows.actions, &Vec::from_iter(rows))
        };
        let lengths =
            indices.iter().map(|&(window, offset)| batch.contexts[window] as usize + offset);
        let lengths = lengths.map(|length| length.min(context)).chain(repeat_n(0, absorbing));
        let mut history = PaddedSequences { steps: Vec::new(), lengths: lengths.collect() };
        if kind == DiscriminatorKind::Trajectory {
            let earlier = |back: usize| {
                let rows = Vec::from_iter(rows.iter().map(|row| row - back));
                let mut actions = actions(back);
                actions.push(&vec![0f32; absorbing * actions.width()]);
                self.encoder.side_by_side(observations, &[&rows], Some(&actions), compute.cores)
            };
            history.steps = (1..=context).rev().map(earlier).collect();
        }

        let mut added = Vec::from_iter(kind.reads_actions().then(|| actions(0)));
        if kind == DiscriminatorKind::PreviousAction {
            let mut previous = actions(1);
            let firsts = (0..rows.len()).filter(|&index| history.lengths[index] == 0);
            firsts.for_each(|index| previous.row_mut::<f32>(index).fill(0.0));
            added.push(previous);
            if !batch.rows.masks.is_absent() {
                let flags = batch.rows.masks.select(&rows);
                let legal = flags.values::<u8>().iter().map(|&flag| f32::from(flag));
                added.push(Column::new(flags.width(), legal.collect()));
            }
        }
        let added = with_absorbing_flag(&added, rows.len(), absorbing);
        let next = Vec::from_iter(rows.iter().map(|row| row + 1));
        let seen = &[&rows[..], &next][..kind.observations()];
        let steps = self.encoder.upload_side_by_side(observations, seen, Some(&added), compute);
        Examples { steps, history }
    }
}

/// Puts the columns of some steps side by side, and then a flag. Rows for the absorbing state follow,
/// in which only the flag is set.
fn with_absorbing_flag(columns: &[Column], steps: usize, absorbing: usize) -> Column {
    let width = columns.iter().map(Column::width).sum::<usize>() + 1;
    let mut values = Vec::with_capacity((steps + absorbing) * width);
    for step in 0..steps {
        columns.iter().for_each(|column| values.extend_from_slice(column.row::<f32>(step)));
        values.push(0.0);
    }
    (0..absorbing).for_each(|_| values.extend(repeat_n(0.0, width - 1).chain([1.0])));
    Column::new(width, values)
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
        self.steps.dims()[0]
    }

    pub fn append(&mut self, other: Self) {
        let rows = 0..other.rows();
        self.steps = Tensor::cat(vec![self.steps.clone(), other.steps], 0);
        for (ours, theirs) in self.history.steps.iter_mut().zip(&other.history.steps) {
            ours.extend_from(theirs, rows.clone());
        }
        self.history.lengths.extend(other.history.lengths);
    }
}
