//! Discrete actions from values: DQN's and soft Q's.

use burn::tensor::Tensor;
use understudy_common::Column;
use understudy_common::settings::DqnSettings;
use understudy_model::discrete::{Choices, LegalValues};
use understudy_model::{Inputs, Mlp, Output, Transitions};

use super::{ActorState, Decision, Policy};

pub(super) struct Discrete {
    pub(super) network: Mlp,
    pub(super) rule: Rule,
}

pub(super) enum Rule {
    EpsilonGreedy(DqnSettings),
    /// At this temperature.
    Softmax(f32),
}

impl Policy for Discrete {
    fn decide(
        &self,
        inputs: &Inputs,
        output: &Output,
        mut states: Option<&mut [ActorState]>,
        env_steps: u64,
    ) -> Decision {
        let width = output.scores.dims()[1];
        let (mut actions, mut probabilities, mut log_probs) = (Vec::new(), Vec::new(), Vec::new());
        for (row, choices) in
            LegalValues::new(output.scores.clone(), inputs.masks()).rows().enumerate()
        {
            let state = states.as_deref_mut().map(|states| &mut states[row]);
            let row_probabilities = match (&self.rule, &state) {
                (Rule::Softmax(temperature), _) => choices.softmax(*temperature),
                (Rule::EpsilonGreedy(_), None) => choices.epsilon_greedy(0.0),
                (Rule::EpsilonGreedy(settings), Some(state)) => {
                    choices.epsilon_greedy(settings.epsilon(state.rung, env_steps) as f32)
                }
            };
            let drawn = state.and_then(|state| state.draw(row_probabilities.iter().copied()));
            let action = drawn.unwrap_or_else(|| choices.best());
            actions.push(action as i32);
            log_probs.push(row_probabilities[action].ln());
            probabilities.extend(row_probabilities);
        }
        Decision {
            actions: vec![Column::new(1, actions)],
            probabilities: Column::new(width, probabilities),
            log_probs,
            ..Decision::default()
        }
    }

    fn errors(&self, transitions: &Transitions) -> Option<Tensor<2>> {
        let next = self.network.forward(transitions.next_observations.clone());
        let value = |choices: Choices| match self.rule {
            Rule::EpsilonGreedy(_) => choices.value(choices.best()),
            Rule::Softmax(temperature) => choices.soft_value(temperature),
        };
        let next = LegalValues::new(next, &transitions.next_masks).rows().map(value).collect();
        let values = self.network.forward(transitions.observations.clone());
        let taken = (values * transitions.actions.clone()).sum_dim(1);
        Some(transitions.targets(self.network.compute().column(next)) - taken)
    }
}
