//! Continuous actions: SAC's, DDPG's and those of a cloned policy. Noise is in units of half the
//! action's range.

use std::f32::consts::TAU;

use burn::tensor::Tensor;
use rand::RngExt;
use understudy_common::Column;
use understudy_common::settings::{DdpgSettings, Noise};
use understudy_model::continuous::{Gaussian, critic_input};
use understudy_model::{Encoder, Inputs, Mlp, Output, Transitions, to_vec};

use super::{ActorState, Decision, Policy};

pub(super) struct Continuous {
    pub(super) network: Mlp,
    /// Sent to actors for first errors, but no part of a saved policy.
    pub(super) critic: Option<Mlp>,
    pub(super) encoder: Encoder,
    pub(super) spread: Spread,
}

/// How an exploring policy strays from its best action.
pub(super) enum Spread {
    /// By the network's deviation, before the tanh.
    Squashed,
    /// By the network's deviation, after it.
    Normal,
    /// By a noise process, which has no density to report.
    Added(DdpgSettings),
}

impl Policy for Continuous {
    fn decide(
        &self,
        _: &Inputs,
        output: &Output,
        mut states: Option<&mut [ActorState]>,
        env_steps: u64,
    ) -> Decision {
        let gaussian = Gaussian::from_output(output.scores.clone(), self.network.compute());
        let ([rows, width], stretch) = (gaussian.shape(), self.encoder.log_action_scale());
        let mut normal = |row: usize| states.as_deref_mut().map_or(0.0, |all| all[row].normal());
        let (actions, log_probs) = match &self.spread {
            Spread::Squashed => {
                let sample = gaussian.squashed(normal);
                (to_vec(sample.actions), to_vec(sample.log_probs - stretch))
            }
            Spread::Normal => {
                let (mut actions, mut log_probs) =
                    (to_vec(gaussian.best_actions()), vec![-stretch; rows]);
                for (index, log_std) in to_vec(gaussian.log_std()).into_iter().enumerate() {
                    let noise = normal(index / width);
                    actions[index] += log_std.exp() * noise;
                    log_probs[index / width] -= 0.5 * (noise * noise + TAU.ln()) + log_std;
                }
                (actions, log_probs)
            }
            Spread::Added(settings) => {
                let mut actions = to_vec(gaussian.best_actions());
                for (action, state) in
                    actions.chunks_exact_mut(width).zip(states.into_iter().flatten())
                {
                    perturb(action, state, settings, env_steps);
                }
                (actions, vec![0.0; rows])
            }
        };
        Decision {
            actions: vec![self.encoder.decode_actions(actions)],
            probabilities: Column::default(),
            log_probs,
            ..Decision::default()
        }
    }

    fn errors(&self, transitions: &Transitions) -> Option<Tensor<2>> {
        let critic = self.critic.as_ref()?;
        let next = transitions.next_observations.clone();
        let next_actions = Gaussian::new(&self.network, next.clone()).best_actions();
        let taken = critic_input(transitions.observations.clone(), transitions.actions.clone());
        Some(
            transitions.targets(critic.forward(critic_input(next, next_actions)))
                - critic.forward(taken),
        )
    }
}

fn perturb(action: &mut [f32], state: &mut ActorState, settings: &DdpgSettings, env_steps: u64) {
    let std = settings.std(env_steps);
    let (kept, scale) = match settings.noise {
        Noise::Gaussian => (0.0, std),
        Noise::OrnsteinUhlenbeck => (1.0 - settings.theta * settings.dt, std * settings.dt.sqrt()),
    };
    state.noise.resize(action.len(), 0.0);
    let at_random = state.random.random_bool(settings.rnd_prob);
    for (index, value) in action.iter_mut().enumerate() {
        let noise = kept as f32 * state.noise[index] + scale as f32 * state.normal();
        state.noise[index] = noise;
        *value = if at_random { state.random.random_range(-1.0..=1.0) } else { *value + noise };
    }
}
