//! Actions drawn from SAC's squashed Gaussian.

use burn::tensor::Tensor;
use understudy_common::{Column, Random, RunSpec};
use understudy_model::sac::{
    CRITIC, SquashedGaussian, critic_input, critic_network, policy_network,
};
use understudy_model::{Archive, ArchiveError, Compute, Encoder, Mlp, POLICY, Transitions, to_vec};

use super::{Decision, Policy};

pub(super) struct Gaussian {
    policy: Mlp,
    /// Sent to actors for first errors, but no part of a saved policy.
    critic: Option<Mlp>,
    encoder: Encoder,
}

impl Gaussian {
    pub(super) fn load(
        spec: &RunSpec,
        archive: &Archive,
        encoder: &Encoder,
        compute: &Compute,
    ) -> Result<Self, ArchiveError> {
        let critic =
            archive.holds(CRITIC).then(|| critic_network(spec).load(CRITIC, archive, compute));
        Ok(Self {
            policy: policy_network(spec).load(POLICY, archive, compute)?,
            critic: critic.transpose()?,
            encoder: encoder.clone(),
        })
    }
}

impl Policy for Gaussian {
    fn decide(
        &self,
        observations: Tensor<2>,
        _: &Column,
        rungs: Option<&[f32]>,
        random: &mut Random,
    ) -> Decision {
        let distribution = SquashedGaussian::new(&self.policy, observations);
        let sample =
            if rungs.is_some() { distribution.sample(random) } else { distribution.centre() };
        Decision {
            actions: vec![self.encoder.decode_actions(to_vec(sample.actions))],
            probabilities: Column::default(),
            log_probs: to_vec(sample.log_probs - self.encoder.log_action_scale()),
        }
    }

    fn errors(&self, transitions: &Transitions) -> Option<Tensor<2>> {
        let critic = self.critic.as_ref()?;
        let next = transitions.next_observations.clone();
        let next_actions = SquashedGaussian::new(&self.policy, next.clone()).centre().actions;
        let taken = critic_input(transitions.observations.clone(), transitions.actions.clone());
        Some(
            transitions.targets(critic.forward(critic_input(next, next_actions)))
                - critic.forward(taken),
        )
    }
}
