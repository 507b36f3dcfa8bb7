//! The head for an action of several parts, whose probability is the product of theirs.

use std::ops::Range;

use burn::tensor::Tensor;
use understudy_common::{Column, Random};

use super::{ActionDistribution, ActionHead, ActionSampler, Choice, CloningLoss, HeadInput};
use crate::onnx::{Graph, HeadGraph};
use crate::{Mlp, Sequences};

/// The heads choose in order, so that each may depend on the parts before it.
#[derive(Clone, Debug)]
pub(super) struct Product(pub(super) Vec<Box<dyn ActionHead>>);

pub(super) struct Factors(pub(super) Vec<Box<dyn ActionDistribution>>);

impl ActionHead for Product {
    fn outputs(&self) -> Range<usize> {
        let ranges = self.0.iter().map(|head| head.outputs());
        ranges.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end)).unwrap_or_default()
    }

    fn distribution(&self, input: &HeadInput) -> Box<dyn ActionDistribution> {
        Box::new(Factors(self.0.iter().map(|head| head.distribution(input)).collect()))
    }

    fn export(&self, graph: &mut Graph, values: &mut HeadGraph) {
        self.0.iter().for_each(|head| head.export(graph, values));
    }

    fn boxed_clone(&self) -> Box<dyn ActionHead> {
        Box::new(self.clone())
    }

    fn exploring_bias(&self, output: usize) -> f32 {
        let owner = self.0.iter().find(|head| head.outputs().contains(&output));
        owner.map_or(0.0, |head| head.exploring_bias(output))
    }

    fn fit(&mut self, demonstrations: &dyn Fn() -> Sequences) {
        self.0.iter_mut().for_each(|head| head.fit(demonstrations));
    }

    fn parts(&self) -> Vec<(&'static str, &Mlp)> {
        self.0.iter().flat_map(|head| head.parts()).collect()
    }

    fn parts_mut(&mut self) -> Vec<(&'static str, &mut Mlp)> {
        self.0.iter_mut().flat_map(|head| head.parts_mut()).collect()
    }
}

impl ActionDistribution for Factors {
    fn choose(&self, sampler: &mut dyn ActionSampler, choice: &mut Choice) {
        self.0.iter().for_each(|factor| factor.choose(sampler, choice));
    }

    fn log_probs(&self, actions: &[Column]) -> Option<Tensor<2>> {
        sum(self.0.iter().map(|factor| factor.log_probs(actions)).collect::<Option<Vec<_>>>()?)
    }

    fn entropy(&self, actions: &[Column]) -> Option<Tensor<2>> {
        sum(self.0.iter().map(|factor| factor.entropy(actions)).collect::<Option<Vec<_>>>()?)
    }

    fn cloning_loss(&self, actions: &[Column], random: &mut Random) -> CloningLoss {
        let losses = self.0.iter().map(|factor| factor.cloning_loss(actions, random));
        let (main, auxiliary): (Vec<_>, Vec<_>) =
            losses.map(|loss| (loss.main, loss.auxiliary)).unzip();
        CloningLoss {
            main: sum(main).expect("a product has a factor"),
            auxiliary: sum(auxiliary.into_iter().flatten()),
        }
    }
}

fn sum(terms: impl IntoIterator<Item = Tensor<2>>) -> Option<Tensor<2>> {
    terms.into_iter().reduce(|total, term| total + term)
}
