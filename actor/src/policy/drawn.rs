//! Actions from the policy's own distribution: V-trace's, and the discrete ones of a cloned policy.

use std::sync::Arc;

use understudy_common::{Column, RunSpec};
use understudy_model::{Compute, Distribution, Encoder, Head, Inputs, Output, to_vec};

use super::{ActorState, Decision, Policy};

pub(super) struct Drawn {
    pub(super) spec: Arc<RunSpec>,
    pub(super) encoder: Encoder,
    pub(super) compute: Compute,
}

impl Policy for Drawn {
    fn decide(
        &self,
        inputs: &Inputs,
        output: &Output,
        mut states: Option<&mut [ActorState]>,
        _: u64,
    ) -> Decision {
        let distribution = Distribution::new(&self.spec, inputs, output, &self.compute);
        let (actions, probabilities) = match &distribution {
            Distribution::Continuous(gaussian) => {
                let sample = gaussian
                    .squashed(|row| states.as_deref_mut().map_or(0.0, |all| all[row].normal()));
                (vec![self.encoder.decode_actions(to_vec(sample.actions))], Column::default())
            }
            Distribution::Discrete(heads) => {
                Head::choose(heads, self.spec.spaces.action.parts().len(), |row, log_chances| {
                    let probabilities = log_chances.iter().map(|log_chance| log_chance.exp());
                    states
                        .as_deref_mut()
                        .and_then(|all| all[row].draw(probabilities))
                        .unwrap_or_else(|| best(log_chances))
                })
            }
        };
        // From the action as it is stored, which is all that the learner has.
        let log_probs = to_vec(distribution.log_probs(&actions, &self.encoder));
        Decision { actions, probabilities, log_probs, ..Decision::default() }
    }
}

/// The first of the highest.
fn best(scores: &[f32]) -> usize {
    (1..scores.len())
        .fold(0, |best, choice| if scores[choice] > scores[best] { choice } else { best })
}
