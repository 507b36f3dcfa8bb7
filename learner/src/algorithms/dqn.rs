//! Double DQN with n-step targets (van Hasselt et al., 2016).

use burn::tensor::activation::log_softmax;
use understudy_common::{Random, RunSpec};
use understudy_model::dqn::{best_actions, q_network, values_of};
use understudy_model::{
    Archive, ArchiveError, Compute, Mlp, POLICY, Trainable, Transitions, to_vec,
};

use super::{Update, Updated};

const TARGET: &str = "target";

pub(super) struct Dqn {
    online: Trainable,
    target: Mlp,
    target_mix: f64,
    cloning_weight: f64,
}

impl Dqn {
    pub(super) fn new(spec: &RunSpec, random: &mut Random, compute: &Compute) -> Self {
        let (q, settings) = (q_network(spec).init(random, compute), &spec.settings.learner);
        Self {
            online: Trainable::new(q.clone(), settings.learning_rate),
            target: q,
            target_mix: settings.target_mix,
            cloning_weight: spec.settings.cloning_weight(),
        }
    }
}

impl Update for Dqn {
    fn update(&mut self, batch: &Transitions, _: &mut Random) -> Updated {
        // The online network picks the next action and the target network values it.
        let next = &batch.next_observations;
        let picks = best_actions(self.online.network().forward(next.clone()), &batch.next_masks);
        let targets = batch.targets(values_of(
            self.target.forward(next.clone()),
            &picks,
            self.target.compute(),
        ));

        let mut errors = Vec::new();
        let loss = self.online.descend(|q| {
            let values = q.forward(batch.observations.clone());
            let taken = (values.clone() * batch.actions.clone()).sum_dim(1);
            let error = targets - taken;
            errors = to_vec(error.clone());
            let loss = batch.weighted_mean(error.square());
            if batch.cloned.is_empty() {
                return loss;
            }
            // Cross-entropy, with the values as logits.
            let shown = batch.cloned_rows(batch.actions.clone());
            let likelihood = (log_softmax(batch.cloned_rows(values), 1) * shown).sum();
            loss - likelihood * (self.cloning_weight / batch.cloned.len() as f64)
        });
        self.target.mix(self.online.network(), self.target_mix);
        Updated { errors, metrics: vec![("value_loss", loss)] }
    }

    fn policy(&self) -> &Mlp {
        self.online.network()
    }

    fn save(&self, archive: &mut Archive) {
        self.online.save(POLICY, archive);
        self.target.save(TARGET, archive);
    }

    fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError> {
        self.online.restore(POLICY, archive)?;
        self.target.restore(TARGET, archive)
    }
}
