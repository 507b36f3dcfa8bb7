//! One version of a run's weights, ready to act.

use understudy_common::settings::ImitationSettings;
use understudy_common::{Batch, Column, HistorySlice, NStep, RunSpec, Window};
use understudy_model::{
    Archive, ArchiveError, Compute, Discriminator, Encoder, Mlp, Transitions, to_vec,
};

use crate::policy::{self, Decision, Explorer, Policy};

pub struct Agent {
    policy: Box<dyn Policy>,
    encoder: Encoder,
    discriminator: Option<(ImitationSettings, Vec<Mlp>)>,
    window: Window,
    discount: f32,
    /// The point of the run that schedules have reached.
    env_steps: u64,
    compute: Compute,
}

impl Agent {
    /// With every schedule at its end.
    pub fn load(
        spec: &RunSpec,
        archive: &Archive,
        compute: &Compute,
    ) -> Result<Self, ArchiveError> {
        let encoder = Encoder::load(&spec.spaces, archive)?;
        let imitation =
            spec.settings.imitation.clone().filter(|_| archive.holds(Discriminator::NAME));
        let discriminator = imitation.map(|settings| {
            let configs = Discriminator::configs(spec, &settings).into_iter();
            let networks = configs.map(|(name, config)| config.load(name, archive, compute));
            networks.collect::<Result<_, _>>().map(|networks| (settings, networks))
        });
        Ok(Self {
            policy: policy::load(spec, archive, &encoder, compute)?,
            encoder,
            discriminator: discriminator.transpose()?,
            window: spec.window(),
            discount: spec.settings.learner.discount as f32,
            env_steps: u64::MAX,
            compute: compute.clone(),
        })
    }

    pub(crate) fn at_step(self, env_steps: u64) -> Self {
        Self { env_steps, ..self }
    }

    pub fn discriminator(&self) -> Option<Discriminator<'_>> {
        let (settings, networks) = self.discriminator.as_ref()?;
        Some(Discriminator { settings, networks, encoder: &self.encoder })
    }

    /// The best actions or, with an explorer for each row, ones drawn as in training.
    pub(crate) fn decide(
        &self,
        observations: &[Column],
        masks: &Column,
        explorers: Option<&mut [Explorer]>,
    ) -> Decision {
        let rows: Vec<usize> = (0..observations[0].rows()).collect();
        let observations = self.compute.matrix(&self.encoder.observations(observations, &rows));
        self.policy.decide(observations, masks, explorers, self.env_steps)
    }

    /// Fills in the errors that set first priorities, from the learned reward if there is one.
    pub(crate) fn add_errors(&self, slices: &mut [HistorySlice]) {
        let Some(first) = slices.first() else { return };
        let windows = slices.iter().map(|slice| slice.sampleable.len()).sum();
        let mut batch = Batch::new(&first.history, self.window, windows);
        for slice in slices.iter() {
            slice.sampleable.clone().for_each(|start| batch.push(&slice.history, start, 1.0));
        }
        let absorbing_reward =
            self.discriminator().map_or(0.0, |discriminator| discriminator.relabel(&mut batch));
        let n_step = NStep { discount: self.discount, absorbing_reward };
        let transitions = Transitions::new(&batch, n_step, &self.encoder, &self.compute);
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
