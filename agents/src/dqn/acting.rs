//! Discrete actions from action values: ε-greedy for DQN, and a softmax for soft Q-learning.

use burn::tensor::Tensor;
use understudy_common::settings::DqnSettings;
use understudy_common::{Branch, Column};
use understudy_model::{ArchiveError, Choices, Encoder, LegalValues, Mlp, Transitions};

use super::Backup;
use crate::{ActorState, Decision, Mode, Observations, Policy, PolicySetup};

pub(super) struct QPolicy {
    network: Mlp,
    encoder: Encoder,
    branch: Branch,
    /// An empty column for the actions.
    blank: Column,
    backup: Backup,
    exploration: DqnSettings,
}

impl QPolicy {
    pub(super) fn load(setup: PolicySetup, backup: Backup) -> Result<Self, ArchiveError> {
        let action = &setup.spec.spaces.action;
        Ok(Self {
            branch: action.branches()[0],
            blank: action.columns().remove(0),
            network: setup.policy_mlp()?,
            encoder: setup.encoder.clone(),
            backup,
            exploration: setup.spec.settings.dqn.clone(),
        })
    }
}

impl Policy for QPolicy {
    fn act(
        &self,
        seen: Observations,
        states: &mut [ActorState],
        mode: Mode,
        env_steps: u64,
    ) -> Decision {
        let values = self.network.forward(seen.encode(&self.encoder, self.network.compute()));
        let width = values.dims()[1];
        let mut actions = self.blank.zeros_like(states.len());
        let mut probabilities = Vec::new();
        let mut log_probs = Vec::new();
        for (choices, state) in LegalValues::new(values, seen.masks).rows().zip(states) {
            let each = match (self.backup, mode) {
                (Backup::Soft { temperature }, _) => choices.softmax(temperature),
                (Backup::Double, Mode::Best) => choices.epsilon_greedy(0.0),
                (Backup::Double, Mode::Stochastic) => {
                    choices.epsilon_greedy(self.exploration.epsilon(state.rung, env_steps) as f32)
                }
            };
            let drawn = if mode == Mode::Best { None } else { state.draw(each.iter().copied()) };
            let action = drawn.unwrap_or_else(|| choices.best());
            self.branch.set_choice(&mut actions, log_probs.len(), action);
            log_probs.push(each[action].ln());
            probabilities.extend(each);
        }
        Decision {
            actions: vec![actions],
            probabilities: Column::new(width, probabilities),
            log_probs,
            ..Decision::default()
        }
    }

    fn errors(&self, batch: &Transitions) -> Option<Tensor<2>> {
        let value = |choices: Choices| match self.backup {
            Backup::Double => choices.value(choices.best()),
            Backup::Soft { temperature } => choices.soft_value(temperature),
        };
        let next = self.network.forward(batch.next_observations.clone());
        let next_values = LegalValues::new(next, &batch.next_masks).rows().map(value).collect();
        let values = self.network.forward(batch.observations.clone());
        let taken = (values * batch.actions.clone()).sum_dim(1);
        Some(batch.targets(self.network.compute().column(next_values)) - taken)
    }
}
