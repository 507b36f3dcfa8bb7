//! MuZero's actions, from a search in its learned model.

use rand::RngExt;
use rand::seq::IteratorRandom;
use understudy_common::settings::{MuzeroSettings, SearchKind};
use understudy_common::{Column, DType};
use understudy_model::{ArchiveError, Encoder, Module, MuzeroModel, POLICY, SearchResult};

use crate::{ActorState, Decision, Mode, Observations, Policy, PolicySetup};

pub(super) struct SearchPolicy {
    model: MuzeroModel,
    encoder: Encoder,
    settings: MuzeroSettings,
    actions: usize,
}

impl SearchPolicy {
    pub(super) fn load(setup: PolicySetup) -> Result<Self, ArchiveError> {
        Ok(Self {
            model: MuzeroModel::config(setup.spec).load(POLICY, setup.archive, setup.compute)?,
            encoder: setup.encoder.clone(),
            settings: setup.spec.settings.muzero.clone(),
            actions: setup.spec.spaces.action.features(),
        })
    }

    /// The action that training takes, where it is not the search's own.
    fn explore(
        &self,
        result: &SearchResult,
        mask: Option<&[u8]>,
        state: &mut ActorState,
        env_steps: u64,
    ) -> Option<usize> {
        if state.random.random_bool(self.settings.random_moves) {
            let is_legal = |&action: &usize| mask.is_none_or(|mask| mask[action] != 0);
            return (0..self.actions).filter(is_legal).choose(&mut state.random);
        }
        match self.settings.search {
            SearchKind::Puct => {
                state.draw(tempered(&result.policy, self.settings.temperature(env_steps)))
            }
            // The noise at the root has made the search's action a draw already.
            SearchKind::Gumbel => None,
        }
    }
}

impl Policy for SearchPolicy {
    fn act(
        &self,
        seen: Observations,
        states: &mut [ActorState],
        mode: Mode,
        env_steps: u64,
    ) -> Decision {
        let roots = self.model.represent(seen.encode(&self.encoder, self.model.compute()));
        let results = match mode {
            Mode::Best => {
                self.model.search(roots, seen.masks, self.settings.evaluation_simulations, &mut [])
            }
            Mode::Stochastic => {
                let mut noise = Vec::from_iter(states.iter_mut().map(|state| &mut state.random));
                self.model.search(roots, seen.masks, self.settings.simulations, &mut noise)
            }
        };

        let mut decision = Decision {
            actions: vec![Column::empty(DType::I32, 1)],
            probabilities: Column::empty(DType::F32, self.actions),
            visits: Column::empty(DType::F32, self.actions),
            ..Decision::default()
        };
        for (row, (result, state)) in results.iter().zip(states).enumerate() {
            let mask = (!seen.masks.is_absent()).then(|| seen.masks.row(row));
            let explored = match mode {
                Mode::Best => None,
                Mode::Stochastic => self.explore(result, mask, state, env_steps),
            };
            let action = explored.unwrap_or(result.action);
            decision.actions[0].push(&[action as i32]);
            decision.log_probs.push(result.policy[action].max(f32::MIN_POSITIVE).ln());
            decision.probabilities.push(&result.policy);
            decision.visits.push(&result.visits);
            decision.root_values.push(result.value);
            decision.errors.push(result.value - result.predicted);
        }
        decision
    }
}

/// Probabilities in proportion to the shares of the visits, to the power of 1 / `temperature`.
fn tempered(shares: &[f32], temperature: f32) -> impl Iterator<Item = f32> {
    let powers = shares.iter().map(move |share| share.powf(temperature.recip()));
    let total: f32 = powers.clone().sum();
    powers.map(move |power| power / total)
}
