//! One version of a run's weights, ready to act.

use std::sync::Arc;

use understudy_common::settings::Sampler;
use understudy_common::{Batch, Column, DType, HistorySlice, NStep, RunSpec};
use understudy_envs::Timestep;
use understudy_model::{
    Archive, ArchiveError, Compute, Discriminator, Encoder, Inputs, Networks, POLICY,
    PolicyNetwork, Transitions, to_vec,
};

use crate::policy::{self, ActorState, Decision, Policy};

#[derive(Clone)]
pub struct TrainedPolicy {
    spec: Arc<RunSpec>,
    networks: Networks,
    policy: Arc<dyn Policy>,
    encoder: Encoder,
    discriminator: Option<Networks>,
    /// The point of the run that schedules have reached.
    env_steps: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Best,
    /// Draws actions as in training.
    Stochastic,
}

impl TrainedPolicy {
    /// With every schedule at its end.
    pub fn load(
        spec: Arc<RunSpec>,
        archive: &Archive,
        compute: &Compute,
    ) -> Result<Self, ArchiveError> {
        let encoder = Encoder::load(&spec, archive)?;
        let networks = PolicyNetwork::blueprint(&spec).load(POLICY, archive, compute)?;
        let imitation =
            spec.settings.imitation.as_ref().filter(|_| archive.holds(Discriminator::NAME));
        let discriminator = imitation.map(|settings| {
            Discriminator::blueprint(&spec, settings).load(Discriminator::NAME, archive, compute)
        });
        Ok(Self {
            policy: policy::load(&spec, &networks, archive, &encoder)?.into(),
            discriminator: discriminator.transpose()?,
            spec,
            networks,
            encoder,
            env_steps: u64::MAX,
        })
    }

    pub(crate) fn at_step(self, env_steps: u64) -> Self {
        Self { env_steps, ..self }
    }

    pub fn spec(&self) -> &RunSpec {
        &self.spec
    }

    /// How its run's evaluations play it.
    pub fn usual_mode(&self) -> Mode {
        if self.spec.settings.evaluation.stochastic { Mode::Stochastic } else { Mode::Best }
    }

    pub fn discriminator(&self) -> Option<Discriminator<'_>> {
        let (settings, networks) =
            self.spec.settings.imitation.as_ref().zip(self.discriminator.as_ref())?;
        Some(Discriminator { settings, networks, encoder: &self.encoder })
    }

    /// Takes an actor state for each row, and advances its memory.
    pub(crate) fn decide(
        &self,
        timestep: &Timestep,
        states: &mut [ActorState],
        mode: Mode,
    ) -> Decision {
        let (spec, width) = (&*self.spec, self.spec.memory_width());
        let mut memories = Column::empty(DType::F32, width);
        for state in states.iter_mut() {
            state.memory.resize(width, 0.0);
            memories.push(&state.memory);
        }
        let seen = (&timestep.observations[..], &timestep.masks);
        let inputs = Inputs::step(spec, &self.encoder, seen, &memories, self.networks.compute());
        let output = PolicyNetwork { spec, networks: &self.networks }.forward(&inputs);
        let exploring = (mode == Mode::Stochastic).then_some(&mut *states);
        let decision = self.policy.decide(&inputs, &output, exploring, self.env_steps);
        let memories = output.memories(spec, &decision.actions);
        states
            .iter_mut()
            .enumerate()
            .for_each(|(row, state)| state.memory.copy_from_slice(memories.row(row)));
        decision
    }

    /// Fills in the errors that set first priorities, from the learned reward if there is one.
    pub(crate) fn add_errors(&self, slices: &mut [HistorySlice]) {
        let is_wanted = self.spec.settings.replay.sampler == Sampler::Prioritized;
        let Some(first) =
            slices.first().filter(|first| is_wanted && first.history.errors.is_absent())
        else {
            return;
        };
        let windows = slices.iter().map(|slice| slice.sampleable.len()).sum();
        let mut batch = Batch::new(&first.history, self.spec.window(), windows);
        for slice in slices.iter() {
            slice.sampleable.clone().for_each(|start| batch.push(&slice.history, start, 1.0));
        }
        let absorbing_reward =
            self.discriminator().map_or(0.0, |discriminator| discriminator.relabel(&mut batch));
        let n_step =
            NStep { discount: self.spec.settings.learner.discount as f32, absorbing_reward };
        let transitions = Transitions::new(&batch, n_step, &self.encoder, self.networks.compute());
        let Some(errors) = self.policy.errors(&transitions) else { return };
        let mut errors = to_vec(errors).into_iter();
        for slice in slices {
            let mut column = vec![0.0; slice.history.len()];
            column[slice.sampleable.clone()]
                .iter_mut()
                .zip(&mut errors)
                .for_each(|(row, error)| *row = error);
            slice.history.errors = Column::new(1, column);
        }
    }
}

#[cfg(test)]
mod tests;
