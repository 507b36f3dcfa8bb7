//! One version of a run's weights, ready to act.

use understudy_common::settings::DiscriminatorKind;
use understudy_common::{
    Batch, Column, HistorySlice, NStep, Random, RunSpec, Space, Window, random_stream,
};
use understudy_envs::{Controller, Timestep};
use understudy_model::{
    Archive, ArchiveError, Compute, Discriminator, Encoder, Mlp, Transitions, to_vec,
};

use crate::policy::{self, Decision, Policy, random_actions};

/// The rung from which a stochastic [`Agent::decide`] explores.
const MIDDLE_RUNG: f32 = 0.5;

pub struct Agent {
    policy: Box<dyn Policy>,
    encoder: Encoder,
    discriminator: Option<(DiscriminatorKind, Mlp)>,
    window: Window,
    discount: f32,
    compute: Compute,
}

/// Plays an agent's best actions or, without an agent, random ones.
pub struct Player {
    agent: Option<Agent>,
    action: Space,
    random: Random,
}

impl Agent {
    pub fn load(
        spec: &RunSpec,
        archive: &Archive,
        compute: &Compute,
    ) -> Result<Self, ArchiveError> {
        let encoder = Encoder::load(&spec.spaces, archive)?;
        let imitation =
            spec.settings.imitation.as_ref().filter(|_| archive.holds(Discriminator::NAME));
        let discriminator = imitation.map(|settings| {
            let network =
                Discriminator::config(spec, settings).load(Discriminator::NAME, archive, compute);
            network.map(|network| (settings.discriminator, network))
        });
        Ok(Self {
            policy: policy::load(spec, archive, &encoder, compute)?,
            encoder,
            discriminator: discriminator.transpose()?,
            window: spec.window(),
            discount: spec.settings.learner.discount as f32,
            compute: compute.clone(),
        })
    }

    pub(crate) fn at_step(mut self, env_steps: u64) -> Self {
        self.policy.set_env_steps(env_steps);
        self
    }

    /// The best actions or, given a source of randomness, ones drawn as in training.
    pub fn decide(
        &self,
        observations: &[Column],
        masks: &Column,
        random: Option<&mut Random>,
    ) -> Decision {
        match random {
            Some(random) => self.act(
                observations,
                masks,
                Some(&vec![MIDDLE_RUNG; observations[0].rows()]),
                random,
            ),
            None => self.act(observations, masks, None, &mut random_stream(&[])),
        }
    }

    pub(crate) fn act(
        &self,
        observations: &[Column],
        masks: &Column,
        rungs: Option<&[f32]>,
        random: &mut Random,
    ) -> Decision {
        let rows: Vec<usize> = (0..observations[0].rows()).collect();
        let observations = self.compute.matrix(&self.encoder.observations(observations, &rows));
        self.policy.decide(observations, masks, rungs, random)
    }

    /// Fills in the errors that set first priorities, from the learned reward if there is one.
    pub(crate) fn add_errors(&self, slices: &mut [HistorySlice]) {
        let Some(first) = slices.first() else { return };
        let windows = slices.iter().map(|slice| slice.sampleable.len()).sum();
        let mut batch = Batch::new(&first.history, self.window, windows);
        for slice in slices.iter() {
            slice.sampleable.clone().for_each(|start| batch.push(&slice.history, start, 1.0));
        }
        let discriminator = self.discriminator.as_ref().map(|&(kind, ref network)| Discriminator {
            kind,
            network,
            encoder: &self.encoder,
        });
        let absorbing_reward =
            discriminator.map_or(0.0, |discriminator| discriminator.relabel(&mut batch));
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

impl Player {
    pub fn new(agent: Option<Agent>, action: &Space, seed: u64) -> Self {
        Self { agent, action: action.clone(), random: random_stream(&[seed]) }
    }
}

impl Controller for Player {
    fn act(&mut self, timestep: &Timestep) -> Vec<Column> {
        match &self.agent {
            Some(agent) => {
                agent.act(&timestep.observations, &timestep.masks, None, &mut self.random).actions
            }
            None => random_actions(
                &self.action,
                timestep.dones.len(),
                &timestep.masks,
                &mut self.random,
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use understudy_common::settings::DqnSettings;
    use understudy_common::{Algorithm, Done, History, Spaces};

    use super::*;

    fn constant_network(archive: &mut Archive, name: &str, inputs: usize, outputs: &[f32]) {
        archive.insert(format!("{name}.0.weight"), vec![inputs, 1], vec![0.0; inputs]);
        archive.insert(format!("{name}.0.bias"), vec![1], vec![0.0]);
        archive.insert(
            format!("{name}.1.weight"),
            vec![1, outputs.len()],
            vec![0.0; outputs.len()],
        );
        archive.insert(format!("{name}.1.bias"), vec![outputs.len()], outputs.to_vec());
    }

    /// Values its two actions at 1 and 8, and gives every step `logit` if there is one.
    fn agent_with(logit: Option<f32>, dqn: Option<DqnSettings>) -> (Spaces, Agent) {
        let spaces = Spaces::new(Space::vector(&[0.0], &[1.0]), Space::Discrete(2));
        let mut spec = RunSpec::new("test", spaces.clone(), Algorithm::Dqn, logit.is_some());
        spec.settings.network.hidden = vec![1];
        spec.settings.learner.discount = 0.5;
        spec.settings.learner.n_step = 1;
        spec.settings.dqn = dqn.unwrap_or(spec.settings.dqn);
        let mut archive = Archive::default();
        Encoder::new(&spaces).save(&mut archive);
        constant_network(&mut archive, "policy", 1, &[1.0, 8.0]);
        if let Some((logit, imitation)) = logit.zip(spec.settings.imitation.as_mut()) {
            imitation.hidden = vec![1];
            constant_network(&mut archive, "discriminator", 4, &[logit]);
        }
        (spaces, Agent::load(&spec, &archive, &Compute::cpu()).unwrap())
    }

    fn first_errors(logit: Option<f32>) -> Vec<f32> {
        let (spaces, agent) = agent_with(logit, None);
        let mut history = History::new(&spaces);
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
        }];
        agent.add_errors(&mut slices);
        slices[0].history.errors.values().to_vec()
    }

    #[test]
    fn first_errors_use_the_learned_reward_when_there_is_one() {
        assert_eq!(first_errors(None), [100.0 + 0.5 * 8.0 - 1.0, 100.0 - 8.0]);
        assert_eq!(first_errors(Some(2.0)), [2.0 + 0.5 * 8.0 - 1.0, 2.0 + 0.5 * 4.0 - 8.0]);
    }

    #[test]
    fn a_ramp_is_halfway_down_at_half_its_steps() {
        let ramp = DqnSettings { ladder_epsilon: 0.1, ladder_exponent: 0.0, ramp_steps: 10_000 };
        for (env_steps, epsilon) in [(0, 1.0), (5_000, 0.55), (20_000, 0.1)] {
            let agent = agent_with(None, Some(ramp.clone())).1.at_step(env_steps);
            let (observations, random) = ([Column::new(1, vec![0.0f32])], &mut random_stream(&[]));
            let decision = agent.decide(&observations, &Column::default(), Some(random));
            assert!((decision.probabilities.values::<f32>()[0] - epsilon / 2.0).abs() < 1e-6);
        }
    }

    #[test]
    fn exploration_follows_the_ladder_and_the_mask() {
        let (_, agent) = agent_with(None, None);
        let (observations, random) =
            ([Column::new(1, vec![0.0f32; 4_000])], &mut random_stream(&[1]));
        let mut count_zeros = |masks: &Column, rung: f32| {
            let decision = agent.act(&observations, masks, Some(&[rung; 4_000]), random);
            let zeros =
                decision.actions[0].values::<i32>().iter().filter(|&&action| action == 0).count();
            (zeros, decision.probabilities.row::<f32>(0)[0])
        };
        let (zeros, chance) = count_zeros(&Column::default(), 0.0);
        assert!((720..880).contains(&zeros) && chance == 0.2, "{zeros} at {chance}");
        assert!((count_zeros(&Column::default(), 1.0).1 - 0.4f32.powi(8) / 2.0).abs() < 1e-8);
        assert_eq!(count_zeros(&Column::new(2, [1u8, 0].repeat(4_000)), 0.0), (4_000, 1.0));
    }
}
