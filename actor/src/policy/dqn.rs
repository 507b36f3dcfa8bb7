//! ε-greedy actions, with ε from Ape-X's ladder.

use burn::tensor::Tensor;
use rand::RngExt;
use rand::seq::IteratorRandom;
use understudy_common::settings::DqnSettings;
use understudy_common::{Column, Random, RunSpec};
use understudy_model::dqn::{best_actions, q_network, values_of};
use understudy_model::{Archive, ArchiveError, Compute, Mlp, POLICY, Transitions};

use super::{Decision, Policy};

pub(super) struct EpsilonGreedy {
    q: Mlp,
    settings: DqnSettings,
    /// The share of the ramp from ε = 1 to the ladder that is still ahead.
    ramp_left: f32,
}

impl EpsilonGreedy {
    pub(super) fn load(
        spec: &RunSpec,
        archive: &Archive,
        compute: &Compute,
    ) -> Result<Self, ArchiveError> {
        Ok(Self {
            q: q_network(spec).load(POLICY, archive, compute)?,
            settings: spec.settings.dqn.clone(),
            ramp_left: 0.0,
        })
    }

    fn epsilon(&self, rung: f32) -> f32 {
        let exponent = 1.0 + self.settings.ladder_exponent as f32 * rung;
        let ladder = (self.settings.ladder_epsilon as f32).powf(exponent);
        ladder + (1.0 - ladder) * self.ramp_left
    }
}

impl Policy for EpsilonGreedy {
    fn decide(
        &self,
        observations: Tensor<2>,
        masks: &Column,
        rungs: Option<&[f32]>,
        random: &mut Random,
    ) -> Decision {
        let values = self.q.forward(observations);
        let [rows, choices] = values.dims();
        let mut probabilities = vec![0.0; rows * choices];
        let (mut actions, mut log_probs) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
        let chances = probabilities.chunks_exact_mut(choices);
        for (row, (best, chances)) in
            best_actions(values, masks).into_iter().zip(chances).enumerate()
        {
            let epsilon = rungs.map_or(0.0, |rungs| self.epsilon(rungs[row]));
            let legal = (0..choices)
                .filter(|&action| masks.is_absent() || masks.row::<u8>(row)[action] != 0);
            let share = epsilon / legal.clone().count() as f32;
            legal.clone().for_each(|action| chances[action] = share);
            chances[best] += 1.0 - epsilon;
            let explores = random.random::<f32>() < epsilon;
            let action = if explores { legal.choose(random).unwrap_or(best) } else { best };
            actions.push(action as i32);
            log_probs.push(chances[action].ln());
        }
        Decision {
            actions: vec![Column::new(1, actions)],
            probabilities: Column::new(choices, probabilities),
            log_probs,
        }
    }

    fn set_env_steps(&mut self, env_steps: u64) {
        let ramp = self.settings.ramp_steps;
        self.ramp_left = ramp.saturating_sub(env_steps) as f32 / ramp.max(1) as f32;
    }

    fn errors(&self, transitions: &Transitions) -> Option<Tensor<2>> {
        let next = self.q.forward(transitions.next_observations.clone());
        let best = best_actions(next.clone(), &transitions.next_masks);
        let taken = self.q.forward(transitions.observations.clone()) * transitions.actions.clone();
        Some(transitions.targets(values_of(next, &best, self.q.compute())) - taken.sum_dim(1))
    }
}
