//! MuZero's actions, from a search in its learned model.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::IteratorRandom;
use understudy_common::settings::SearchKind;
use understudy_common::{Column, DType, RunSpec};
use understudy_model::{Found, Inputs, Networks, Output, World};

use super::{ActorState, Decision, Policy};

pub(super) struct Searching {
    pub(super) spec: Arc<RunSpec>,
    pub(super) networks: Networks,
}

impl Policy for Searching {
    fn decide(
        &self,
        inputs: &Inputs,
        output: &Output,
        mut states: Option<&mut [ActorState]>,
        env_steps: u64,
    ) -> Decision {
        let (world, settings) =
            (World { spec: &self.spec, networks: &self.networks }, &self.spec.settings.muzero);
        let simulations =
            if states.is_some() { settings.simulations } else { settings.evaluation_simulations };
        let mut noise: Vec<_> =
            states.as_deref_mut().into_iter().flatten().map(|state| &mut state.random).collect();
        let all = world.search(
            world.first_states(output.scores.clone()),
            inputs.masks(),
            simulations,
            &mut noise,
        );

        let blank = Column::empty(DType::F32, self.spec.spaces.action.features());
        let (mut actions, mut decision) = (
            Vec::new(),
            Decision { probabilities: blank.clone(), visits: blank, ..Decision::default() },
        );
        for (row, found) in all.iter().enumerate() {
            let is_legal = |&action: &usize| {
                inputs.masks().is_absent() || inputs.masks().row::<u8>(row)[action] != 0
            };
            let explored =
                states.as_deref_mut().map(|states| &mut states[row]).and_then(
                    |state| match settings.search {
                        _ if state.random.random_bool(settings.random_moves) => {
                            (0..found.policy.len()).filter(is_legal).choose(&mut state.random)
                        }
                        SearchKind::Puct => {
                            state.draw(cooled(found, settings.temperature(env_steps)))
                        }
                        SearchKind::Gumbel => None,
                    },
                );
            let action = explored.unwrap_or(found.action);
            actions.push(action as i32);
            decision.log_probs.push(found.policy[action].max(f32::MIN_POSITIVE).ln());
            decision.probabilities.push(&found.policy);
            decision.visits.push(&found.visits);
            decision.root_values.push(found.value);
            decision.errors.push(found.value - found.predicted);
        }
        Decision { actions: vec![Column::new(1, actions)], ..decision }
    }
}

/// Chances in proportion to the visits to the power of 1 over the temperature.
fn cooled(found: &Found, temperature: f32) -> impl Iterator<Item = f32> {
    let odds = found.policy.iter().map(move |share| share.powf(temperature.recip()));
    let total: f32 = odds.clone().sum();
    odds.map(move |odds| odds / total)
}
