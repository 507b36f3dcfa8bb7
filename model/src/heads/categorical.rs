//! The head for one discrete choice: a softmax over the legal actions.

use std::ops::Range;

use burn::tensor::Tensor;
use burn::tensor::activation::log_softmax;
use understudy_common::{Column, Random};

use super::{ActionDistribution, ActionHead, ActionSampler, Choice, CloningLoss, HeadInput};
use crate::onnx::{Graph, HeadGraph, masked};
use crate::{Compute, to_vec};

#[derive(Clone, Debug)]
pub(super) struct CategoricalHead {
    /// The part of the action that it chooses.
    pub(super) part: usize,
    logits: Range<usize>,
}

struct Categorical {
    part: usize,
    /// `[rows, choices]`
    log_probs: Tensor<2>,
    compute: Compute,
}

/// The index of the first of the highest scores.
pub fn argmax(scores: &[f32]) -> usize {
    (1..scores.len()).fold(0, |best, index| if scores[index] > scores[best] { index } else { best })
}

impl CategoricalHead {
    pub(super) fn new(part: usize, logits: Range<usize>) -> Self {
        Self { part, logits }
    }

    /// The log-probability of each choice, `[rows, choices]`.
    pub(super) fn log_softmax(&self, input: &HeadInput) -> Tensor<2> {
        let mut logits = input.outputs(self.logits.clone());
        let masks = input.inputs.masks();
        if !masks.is_absent() {
            let shape = logits.dims();
            logits = logits + input.compute().mask(masks.values(), shape);
        }
        log_softmax(logits, 1)
    }
}

impl ActionHead for CategoricalHead {
    fn outputs(&self) -> Range<usize> {
        self.logits.clone()
    }

    fn distribution(&self, input: &HeadInput) -> Box<dyn ActionDistribution> {
        let log_probs = self.log_softmax(input);
        Box::new(Categorical { part: self.part, log_probs, compute: input.compute().clone() })
    }

    fn export(&self, graph: &mut Graph, values: &mut HeadGraph) {
        let mut logits = values.outputs(graph, &self.logits);
        if let Some(mask) = &values.mask {
            logits = masked(graph, &logits, mask);
        }
        values.actions[self.part] = Some(graph.reduce("ArgMax", &logits, 1, true));
    }

    fn boxed_clone(&self) -> Box<dyn ActionHead> {
        Box::new(self.clone())
    }
}

impl Categorical {
    fn log_probs_of(&self, actions: &[Column]) -> Tensor<2> {
        let taken = actions[self.part].values::<i32>().iter().map(|&action| action as usize);
        let rows = self.log_probs.dims()[0];
        self.log_probs.clone().gather(1, self.compute.indices(taken).reshape([rows, 1]))
    }
}

impl ActionDistribution for Categorical {
    fn choose(&self, sampler: &mut dyn ActionSampler, choice: &mut Choice) {
        let width = self.log_probs.dims()[1];
        let all = to_vec(self.log_probs.clone());
        let actions = choice.actions[self.part].values_mut::<i32>();
        for (row, log_probs) in all.chunks_exact(width).enumerate() {
            let action = sampler.pick(row, log_probs);
            actions[row] = action as i32;
            choice.log_probs[row] += log_probs[action];
        }
        if self.part == 0 {
            choice.probabilities = Column::new(width, all.into_iter().map(f32::exp).collect());
        }
    }

    fn log_probs(&self, actions: &[Column]) -> Option<Tensor<2>> {
        Some(self.log_probs_of(actions))
    }

    fn entropy(&self, _: &[Column]) -> Option<Tensor<2>> {
        Some(-(self.log_probs.clone().exp() * self.log_probs.clone()).sum_dim(1))
    }

    fn cloning_loss(&self, actions: &[Column], _: &mut Random) -> CloningLoss {
        CloningLoss { main: -self.log_probs_of(actions), auxiliary: None }
    }
}
