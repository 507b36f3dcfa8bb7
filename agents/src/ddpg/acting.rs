//! A deterministic policy that explores by adding a noise process to its actions.

use burn::tensor::Tensor;
use rand::RngExt;
use understudy_common::settings::{DdpgSettings, Noise};
use understudy_model::{ArchiveError, Encoder, Gaussian, Mlp, Transitions, to_vec};

use crate::learning::critic;
use crate::{ActorState, Decision, Mode, Observations, Policy, PolicySetup};

pub(crate) struct NoisyPolicy {
    network: Mlp,
    critic: Option<Mlp>,
    encoder: Encoder,
    settings: DdpgSettings,
}

impl NoisyPolicy {
    pub(crate) fn load(setup: PolicySetup) -> Result<Self, ArchiveError> {
        Ok(Self {
            network: setup.policy_mlp()?,
            critic: critic::load(setup)?,
            encoder: setup.encoder.clone(),
            settings: setup.spec.settings.ddpg.clone(),
        })
    }

    /// Adds noise to an action that is scaled to [-1, 1], or replaces it by a random one.
    fn perturb(&self, action: &mut [f32], state: &mut ActorState, env_steps: u64) {
        let DdpgSettings { noise, theta, dt, rnd_prob, .. } = self.settings;
        let std = self.settings.std(env_steps);
        let (kept, scale) = match noise {
            Noise::Gaussian => (0.0, std),
            Noise::OrnsteinUhlenbeck => (1.0 - theta * dt, std * dt.sqrt()),
        };
        state.noise.resize(action.len(), 0.0);
        let at_random = state.random.random_bool(rnd_prob);
        for (index, value) in action.iter_mut().enumerate() {
            let noise = kept as f32 * state.noise[index] + scale as f32 * state.normal();
            state.noise[index] = noise;
            *value = if at_random { state.random.random_range(-1.0..=1.0) } else { *value + noise };
        }
    }
}

impl Policy for NoisyPolicy {
    fn act(
        &self,
        seen: Observations,
        states: &mut [ActorState],
        mode: Mode,
        env_steps: u64,
    ) -> Decision {
        let observations = seen.encode(&self.encoder, self.network.compute());
        let best = Gaussian::new(&self.network, observations).best_actions();
        let [rows, width] = best.dims();
        let mut actions = to_vec(best);
        if mode == Mode::Stochastic {
            for (action, state) in actions.chunks_exact_mut(width).zip(states) {
                self.perturb(action, state, env_steps);
            }
        }
        Decision {
            actions: vec![self.encoder.decode_actions(actions)],
            // A noise process has no density to report.
            log_probs: vec![0.0; rows],
            ..Decision::default()
        }
    }

    fn errors(&self, batch: &Transitions) -> Option<Tensor<2>> {
        Some(critic::errors(&self.network, self.critic.as_ref()?, batch))
    }
}
