//! Discrete actions from values or logits: DQN's, soft Q's and those of a cloned policy.

use burn::tensor::Tensor;
use rand::RngExt;
use understudy_common::Column;
use understudy_common::settings::DqnSettings;
use understudy_model::discrete::{Choices, LegalValues};
use understudy_model::{Mlp, Transitions};

use super::{Decision, Explorer, Policy};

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
        observations: Tensor<2>,
        masks: &Column,
        mut explorers: Option<&mut [Explorer]>,
        env_steps: u64,
    ) -> Decision {
        let output = self.network.forward(observations);
        let width = output.dims()[1];
        let (mut actions, mut probabilities, mut log_probs) = (Vec::new(), Vec::new(), Vec::new());
        for (row, choices) in LegalValues::new(output, masks).rows().enumerate() {
            let explorer = explorers.as_deref_mut().map(|explorers| &mut explorers[row]);
            let chances = match (&self.rule, &explorer) {
                (Rule::Softmax(temperature), _) => choices.softmax(*temperature),
                (Rule::EpsilonGreedy(_), None) => choices.epsilon_greedy(0.0),
                (Rule::EpsilonGreedy(settings), Some(explorer)) => {
                    choices.epsilon_greedy(settings.epsilon(explorer.rung, env_steps) as f32)
                }
            };
            let drawn = explorer.and_then(|explorer| draw(&chances, explorer.random.random()));
            let action = drawn.unwrap_or_else(|| choices.best());
            actions.push(action as i32);
            log_probs.push(chances[action].ln());
            probabilities.extend(chances);
        }
        Decision {
            actions: vec![Column::new(1, actions)],
            probabilities: Column::new(width, probabilities),
            log_probs,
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

/// The action that a number in [0, 1) falls on. `None` if rounding left the chances short of it.
fn draw(chances: &[f32], mut point: f32) -> Option<usize> {
    chances.iter().position(|chance| {
        point -= chance;
        point < 0.0
    })
}
