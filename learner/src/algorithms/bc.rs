//! Behaviour cloning, and the losses that other algorithms borrow from it.

use burn::tensor::Tensor;
use burn::tensor::activation::log_softmax;
use understudy_common::{Random, RunSpec};
use understudy_model::{
    Archive, ArchiveError, Distribution, Networks, POLICY, PolicyNetwork, Sequences, Trainable,
    Transitions, to_vec,
};

use super::{Lesson, Update, Updated};

pub(super) struct Cloning {
    policy: Trainable,
}

impl Cloning {
    pub(super) fn new(spec: &RunSpec, policy: Networks) -> Self {
        Self { policy: Trainable::new(policy, spec.settings.learner.learning_rate) }
    }
}

impl Update for Cloning {
    fn update(&mut self, lesson: Lesson, _: &mut Random) -> Updated {
        let mismatch = self.policy.descend_together(|policy| {
            let (loss, spread_loss) = losses(policy, lesson);
            (spread_loss.into_iter().fold(loss.clone(), |loss, more| loss + more), loss)
        });
        Updated { errors: Vec::new(), metrics: vec![("cloning_loss", to_vec(mismatch)[0])] }
    }

    fn policy(&self) -> Networks {
        self.policy.networks().clone()
    }

    fn save(&self, archive: &mut Archive) {
        self.policy.save(POLICY, archive);
    }

    fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError> {
        self.policy.restore(POLICY, archive)
    }
}

/// The cloning loss of a batch, with nothing learned from it.
pub(crate) fn cloning_loss(policy: &Networks, lesson: Lesson) -> f32 {
    to_vec(losses(policy, lesson).0)[0]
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

/// The mean over the demonstrated steps of the cross-entropy or, for continuous actions, of the
/// squared error.
pub(super) fn mismatch(policy: &Distribution, sequences: &Sequences, lesson: Lesson) -> Tensor<1> {
    let each = match policy {
        Distribution::Continuous(gaussian) => {
            let shown = lesson.compute.matrix(sequences.scaled_actions(lesson.encoder));
            (gaussian.best_actions() - shown).square().mean_dim(1)
        }
        Distribution::Discrete(_) => -policy.log_probs(&sequences.actions, lesson.encoder),
    };
    demonstrated_mean(each, sequences, lesson)
}

/// The cloning loss and, for continuous actions, one that fits the deviations to the errors left.
fn losses(networks: &Networks, lesson: Lesson) -> (Tensor<1>, Option<Tensor<1>>) {
    /// Keeps the deviations, whose loss is steep, from taking over the layers that they share.
    const SPREAD_WEIGHT: f64 = 0.003;
    let (spec, sequences) = (lesson.spec, lesson.sequences());
    let output = PolicyNetwork { spec, networks }.forward(&sequences.inputs);
    let policy = Distribution::new(spec, &sequences.inputs, &output, lesson.compute);
    let loss = mismatch(&policy, &sequences, lesson);
    let Distribution::Continuous(gaussian) = policy else { return (loss, None) };
    let shown = lesson.compute.matrix(sequences.scaled_actions(lesson.encoder));
    let (errors, log_std) =
        (gaussian.best_actions().without_autodiff() - shown, gaussian.log_std());
    let surprise = (errors * (-log_std.clone()).exp()).square() / 2.0 + log_std;
    (loss, Some(demonstrated_mean(surprise.mean_dim(1), &sequences, lesson) * SPREAD_WEIGHT))
}

fn demonstrated_mean(values: Tensor<2>, sequences: &Sequences, lesson: Lesson) -> Tensor<1> {
    let (rows, mut shares) =
        (sequences.rows[lesson.first_demo..].concat(), vec![0.0; sequences.size()]);
    rows.iter().for_each(|&row| shares[row] = 1.0 / rows.len() as f32);
    (values * lesson.compute.column(shares)).sum()
}
