//! The cloning loss, which copies the demonstrated rows of a batch, for any algorithm.

use burn::tensor::Tensor;
use burn::tensor::activation::log_softmax;
use understudy_model::{Mlp, Sequences, Transitions};

use super::TrainingBatch;

/// Adds the weighted cloning loss, which is not computed if its weight is 0.
pub(crate) fn with_cloning(
    loss: Tensor<1>,
    weight: f64,
    cloning: impl FnOnce() -> Tensor<1>,
) -> Tensor<1> {
    if weight > 0.0 { loss + cloning() * weight } else { loss }
}

/// The loss for discrete actions, among the legal ones. `logits` has a row for each transition.
pub(crate) fn cross_entropy(logits: Tensor<2>, batch: &Transitions) -> Tensor<1> {
    let log_probs = log_softmax(batch.cloned_rows(batch.masked(logits)), 1);
    -(log_probs * batch.cloned_rows(batch.actions.clone())).sum() / batch.cloned.len() as f64
}

/// Adds the weighted L1 penalty on a network's first layer, which is not computed if its weight is 0.
pub(crate) fn with_l1_penalty(loss: Tensor<1>, network: &Mlp, weight: f64) -> Tensor<1> {
    if weight > 0.0 { loss + network.first_layer_l1() * weight } else { loss }
}

/// The mean of `losses`, `[rows, 1]`, over the rows of `sequences` that are demonstrated steps.
pub(crate) fn demonstrated_mean(
    losses: Tensor<2>,
    sequences: &Sequences,
    batch: TrainingBatch,
) -> Tensor<1> {
    let rows = sequences.rows[batch.first_demo..].concat();
    let mut shares = vec![0.0; sequences.size()];
    rows.iter().for_each(|&row| shares[row] = 1.0 / rows.len() as f32);
    (losses * batch.compute.column(shares)).sum()
}
