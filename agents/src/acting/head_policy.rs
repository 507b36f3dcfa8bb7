//! Acting by a policy model's own action head, with its memory and its chunks.

use std::sync::Arc;

use understudy_common::{Column, DType, RunSpec};
use understudy_model::{
    ActionSampler, ArchiveError, Choice, Encoder, GaussianNoise, Inputs, Module, POLICY,
    PolicyModel, argmax, to_vec,
};

use super::{ActorState, Decision, Mode, Observations, Policy, PolicySetup};

pub(crate) struct HeadPolicy {
    pub(crate) model: PolicyModel,
    spec: Arc<RunSpec>,
    encoder: Encoder,
    /// Whether log-probabilities are computed from the actions as they are stored.
    matches_learner: bool,
}

/// Gives a head each row's own random stream.
struct RowSampler<'a> {
    states: &'a mut [ActorState],
    mode: Mode,
}

impl HeadPolicy {
    pub(crate) fn load(setup: PolicySetup, noise: GaussianNoise) -> Result<Self, ArchiveError> {
        let config = PolicyModel::config(setup.spec, noise);
        Ok(Self {
            model: config.load(POLICY, setup.archive, setup.compute)?,
            spec: setup.spec.clone(),
            encoder: setup.encoder.clone(),
            matches_learner: false,
        })
    }

    /// An importance ratio needs the actor's log-probability of the rounded action, which is all
    /// that the learner has.
    pub(crate) fn matching_the_learner(self) -> Self {
        Self { matches_learner: true, ..self }
    }

    /// Runs the model once for every row, and advances their memories.
    fn choose(&self, seen: Observations, states: &mut [ActorState], mode: Mode) -> Choice {
        let width = self.spec.memory_width();
        let mut memories = Column::empty(DType::F32, width);
        for state in states.iter_mut() {
            state.memory.resize(width, 0.0);
            memories.push(&state.memory);
        }
        let compute = self.model.compute();
        let inputs =
            Inputs::step(&self.spec, &self.encoder, (seen.parts, seen.masks), &memories, compute);
        let features = self.model.features(&inputs);
        let distribution = self.model.distribution(&inputs, &features);
        let mut choice = Choice::blank(states.len(), self.spec.spaces.action.parts().len());
        distribution.choose(&mut RowSampler { states, mode }, &mut choice);
        if self.matches_learner {
            let log_probs = distribution.log_probs(&choice.actions);
            choice.log_probs = log_probs.map_or(choice.log_probs, to_vec);
        }
        let memories = features.memories(&self.spec, &choice.actions);
        for (row, state) in states.iter_mut().enumerate() {
            state.memory.copy_from_slice(memories.row(row));
        }
        choice
    }

    /// Predicts a new chunk for each row that has played all of its last one.
    fn refill_chunks(&self, seen: Observations, states: &mut [ActorState], mode: Mode) {
        let rows = Vec::from_iter((0..states.len()).filter(|&row| states[row].chunk.is_empty()));
        if rows.is_empty() {
            return;
        }
        let parts = Vec::from_iter(seen.parts.iter().map(|part| part.select(&rows)));
        let masks = seen.masks.select(&rows);
        let mut waiting = Vec::from_iter(rows.iter().map(|&row| states[row].clone()));
        let choice = self.choose(Observations { parts: &parts, masks: &masks }, &mut waiting, mode);
        for (place, (row, mut state)) in rows.into_iter().zip(waiting).enumerate() {
            state.chunk.extend(choice.actions[0].row::<f32>(place));
            states[row] = state;
        }
    }
}

impl Policy for HeadPolicy {
    fn act(&self, seen: Observations, states: &mut [ActorState], mode: Mode, _: u64) -> Decision {
        if self.spec.settings.network.chunk_steps == 1 {
            let Choice { actions, probabilities, log_probs } = self.choose(seen, states, mode);
            return Decision { actions, probabilities, log_probs, ..Decision::default() };
        }
        self.refill_chunks(seen, states, mode);
        let width = self.spec.spaces.action.features();
        let actions = states.iter_mut().flat_map(|state| state.chunk.drain(..width)).collect();
        Decision {
            actions: vec![Column::new::<f32>(width, actions)],
            log_probs: vec![0.0; states.len()],
            ..Decision::default()
        }
    }
}

impl ActionSampler for RowSampler<'_> {
    fn is_greedy(&self) -> bool {
        self.mode == Mode::Best
    }

    fn pick(&mut self, row: usize, log_probs: &[f32]) -> usize {
        let probabilities = log_probs.iter().map(|log_prob| log_prob.exp());
        let drawn = if self.is_greedy() { None } else { self.states[row].draw(probabilities) };
        drawn.unwrap_or_else(|| argmax(log_probs))
    }

    fn normal(&mut self, row: usize) -> f32 {
        self.states[row].normal()
    }
}
