//! Behaviour cloning, and the losses that other algorithms borrow from it.

use burn::tensor::Tensor;
use burn::tensor::activation::log_softmax;
use understudy_common::{Random, RunSpec, Space};
use understudy_model::continuous::Gaussian;
use understudy_model::{Archive, ArchiveError, Mlp, POLICY, Trainable, Transitions, to_vec};

use super::{Update, Updated};

pub(super) struct Cloning {
    policy: Trainable,
    discrete: bool,
}

impl Cloning {
    pub(super) fn new(spec: &RunSpec, policy: Mlp) -> Self {
        Self {
            policy: Trainable::new(policy, spec.settings.learner.learning_rate),
            discrete: matches!(spec.spaces.action, Space::Discrete(_)),
        }
    }
}

impl Update for Cloning {
    fn update(&mut self, batch: &Transitions, _: &mut Random) -> Updated {
        let mut mismatch = 0.0;
        self.policy.descend(|policy| {
            let (loss, spread_loss) = losses(policy, batch, self.discrete);
            mismatch = to_vec(loss.clone())[0];
            spread_loss.into_iter().fold(loss, |loss, more| loss + more)
        });
        Updated { errors: Vec::new(), metrics: vec![("cloning_loss", mismatch)] }
    }

    fn policy(&self) -> &Mlp {
        self.policy.network()
    }

    fn save(&self, archive: &mut Archive) {
        self.policy.save(POLICY, archive);
    }

    fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError> {
        self.policy.restore(POLICY, archive)
    }
}

/// The cloning loss of a batch, with nothing learned from it.
pub(crate) fn cloning_loss(policy: &Mlp, batch: &Transitions, action: &Space) -> f32 {
    to_vec(losses(policy, batch, matches!(action, Space::Discrete(_))).0)[0]
}

/// Of the cloned rows, among their legal actions. `logits` has a row for all of the batch.
pub(super) fn cross_entropy(logits: Tensor<2>, batch: &Transitions) -> Tensor<1> {
    let log_chances = log_softmax(batch.cloned_rows(batch.masked(logits)), 1);
    -(log_chances * batch.cloned_rows(batch.actions.clone())).sum() / batch.cloned.len() as f64
}

/// Of the cloned rows. `actions` has a row for all of the batch.
pub(super) fn squared_error(actions: Tensor<2>, batch: &Transitions) -> Tensor<1> {
    batch.cloned_rows(actions - batch.actions.clone()).square().mean()
}

/// The cloning loss and, for continuous actions, one that fits the deviations to the errors left.
fn losses(policy: &Mlp, batch: &Transitions, discrete: bool) -> (Tensor<1>, Option<Tensor<1>>) {
    /// Keeps the deviations, whose loss is steep, from taking over the layers that they share.
    const SPREAD_WEIGHT: f64 = 0.003;
    if discrete {
        return (cross_entropy(policy.forward(batch.observations.clone()), batch), None);
    }
    let gaussian = Gaussian::new(policy, batch.observations.clone());
    let (actions, log_std) = (gaussian.best_actions(), gaussian.log_std());
    let errors = actions.clone().without_autodiff() - batch.actions.clone();
    let surprise = (errors * (-log_std.clone()).exp()).square() / 2.0 + log_std;
    (squared_error(actions, batch), Some(surprise.mean() * SPREAD_WEIGHT))
}
