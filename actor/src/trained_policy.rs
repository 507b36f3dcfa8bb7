//! One version of a run's weights, ready to act.

use std::sync::{Arc, OnceLock};

use understudy_agents::reward::{self, Reward};
use understudy_agents::{ActorState, Decision, Mode, Observations, Policy, PolicySetup};
use understudy_common::settings::Sampler;
use understudy_common::{Batch, Column, HistorySlice, NStep, RunSpec, Window};
use understudy_envs::Timestep;
use understudy_model::{Archive, ArchiveError, Compute, Encoder, Parameters, Transitions, to_vec};

/// A run's policy, with the learned reward that was saved or published beside it.
#[derive(Clone)]
pub struct TrainedPolicy {
    spec: Arc<RunSpec>,
    policy: Arc<dyn Policy>,
    reward: Option<Arc<dyn Reward>>,
    pub(crate) encoder: Encoder,
    pub(crate) compute: Compute,
    /// The window that the learner trains on, and that first priorities are computed for.
    window: Window,
    /// The step of the run that exploration schedules have reached.
    env_steps: u64,
    /// Only the deprecated `discriminator` method fills this, to have weights to lend.
    pub(crate) discriminator: OnceLock<Option<Parameters>>,
}

impl TrainedPolicy {
    /// Loads a policy with every exploration schedule at its end.
    pub fn load(
        spec: Arc<RunSpec>,
        archive: &Archive,
        compute: &Compute,
    ) -> Result<Self, ArchiveError> {
        let builder = understudy_agents::builder(spec.algo).map_err(ArchiveError::Spec)?;
        understudy_agents::check(builder, &spec).map_err(ArchiveError::Spec)?;
        let encoder = Encoder::load(&spec, archive)?;
        let setup = PolicySetup { spec: &spec, archive, encoder: &encoder, compute };
        Ok(Self {
            policy: builder.policy(setup)?.into(),
            reward: reward::load(setup)?,
            window: builder.table(&spec).window,
            spec,
            encoder,
            compute: compute.clone(),
            env_steps: u64::MAX,
            discriminator: OnceLock::new(),
        })
    }

    pub(crate) fn at_step(self, env_steps: u64) -> Self {
        Self { env_steps, ..self }
    }

    pub fn spec(&self) -> &RunSpec {
        &self.spec
    }

    /// Returns the mode in which its run's evaluations play it.
    pub fn usual_mode(&self) -> Mode {
        if self.spec.settings.evaluation.stochastic { Mode::Stochastic } else { Mode::Best }
    }

    /// Returns the learned reward, if the run has one.
    pub fn reward(&self) -> Option<&dyn Reward> {
        self.reward.as_deref()
    }

    /// Chooses an action for each row, and advances that row's state.
    pub fn decide(&self, timestep: &Timestep, states: &mut [ActorState], mode: Mode) -> Decision {
        self.policy.act(observations(timestep), states, mode, self.env_steps)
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
        let mut batch = Batch::new(&first.history, self.window, windows);
        for slice in slices.iter() {
            slice.sampleable.clone().for_each(|start| batch.push(&slice.history, start, 1.0));
        }
        let absorbing_reward = self.reward().map_or(0.0, |reward| reward.relabel(&mut batch));
        let discount = self.spec.settings.learner.discount as f32;
        let n_step = NStep { discount, absorbing_reward };
        let transitions = Transitions::new(&batch, n_step, &self.encoder, &self.compute);
        let Some(errors) = self.policy.errors(&transitions) else { return };
        let mut errors = to_vec(errors).into_iter();
        for slice in slices {
            let mut column = vec![0.0; slice.history.len()];
            let rows = column[slice.sampleable.clone()].iter_mut();
            rows.zip(&mut errors).for_each(|(row, error)| *row = error);
            slice.history.errors = Column::new(1, column);
        }
    }
}

/// Returns the part of a timestep that a policy may see.
pub(crate) fn observations(timestep: &Timestep) -> Observations<'_> {
    Observations { parts: &timestep.observations, masks: &timestep.masks }
}

#[cfg(test)]
mod tests {
    use understudy_agents::{default_spec, find};
    use understudy_common::{Done, History, Space, Spaces};

    use super::*;

    /// Returns the first errors of two steps that each pay 100, under constant action values. Any
    /// discriminator gives every step a logit of 2.
    fn first_errors(algo: &str, imitating: bool, values: [f32; 2]) -> Vec<f32> {
        let spaces = Spaces::new(Space::vector(&[0.0], &[1.0]), Space::Discrete(2));
        let mut spec = default_spec("test", spaces, find(algo).unwrap(), imitating);
        spec.settings.network.hidden = vec![1];
        spec.settings.learner.discount = 0.5;
        spec.settings.learner.n_step = 1;
        spec.settings.imitation.iter_mut().for_each(|imitation| imitation.hidden = vec![1]);
        let mut archive = Archive::default();
        Encoder::new(&spec).save(&mut archive);
        for (name, inputs, outputs) in [("policy", 1, &values[..]), ("discriminator", 4, &[2.0])] {
            let width = outputs.len();
            archive.insert(format!("{name}.0.weight"), vec![inputs, 1], vec![0.0; inputs]);
            archive.insert(format!("{name}.0.bias"), vec![1], vec![0.0]);
            archive.insert(format!("{name}.1.weight"), vec![1, width], vec![0.0; width]);
            archive.insert(format!("{name}.1.bias"), vec![width], outputs.to_vec());
        }

        let mut history = History::new(&spec.spaces);
        history.observations[0].push(&[0.0f32; 3]);
        history.actions[0].push(&[0, 1]);
        history.rewards.push(&[100.0f32; 2]);
        history.dones.push(&[0, Done::Terminated as u8]);
        let mut slices = [HistorySlice {
            history,
            episode_id: 0,
            seat: 0,
            collect_from: 0,
            sampleable: 0..2,
            weights_version: 1,
            memory: Vec::new(),
        }];
        TrainedPolicy::load(spec.into(), &archive, &Compute::cpu())
            .unwrap()
            .add_errors(&mut slices);
        slices[0].history.errors.values().to_vec()
    }

    #[test]
    fn first_errors_use_the_learned_reward_when_there_is_one() {
        assert_eq!(first_errors("dqn", false, [1.0, 8.0]), [100.0 + 0.5 * 8.0 - 1.0, 100.0 - 8.0]);
        assert_eq!(
            first_errors("dqn", true, [1.0, 8.0]),
            [2.0 + 0.5 * 8.0 - 1.0, 2.0 + 0.5 * 4.0 - 8.0]
        );
        let soft = first_errors("soft-q", false, [1.0, 1.0])[0];
        assert!((soft - (100.0 + 0.5 * (1.0 + 0.1 * 2f32.ln()) - 1.0)).abs() < 1e-4, "{soft}");
    }
}
