//! The head for one argument of a structured action, with a softmax for each function that takes it.

use std::ops::Range;
use std::sync::Arc;

use burn::tensor::Tensor;
use burn::tensor::activation::log_softmax;
use understudy_common::{ABSENT, Column, Random};

use super::categorical::CategoricalHead;
use super::{ActionDistribution, ActionHead, ActionSampler, Choice, CloningLoss, HeadInput};
use crate::onnx::{Graph, HeadGraph, masked, network};
use crate::{Compute, Mlp, MlpConfig, to_vec};

const HAS_UNITS: &str = "a structured observation has a unit list";

#[derive(Clone, Debug)]
pub(super) struct ArgumentHead {
    /// The part of the action that it chooses.
    part: usize,
    /// The head that chooses the function.
    function: CategoricalHead,
    /// The functions that take this argument.
    takers: Arc<[usize]>,
    /// The logits for each of them in turn or, for a pointer, its query.
    outputs: Range<usize>,
    pointer: Option<Pointer>,
}

/// A pointer network (Vinyals et al., 2015) scores each unit as v · tanh(query + key).
#[derive(Clone, Debug)]
struct Pointer {
    keys: Mlp,
    scores: Mlp,
}

struct Conditional {
    part: usize,
    function_part: usize,
    takers: Arc<[usize]>,
    /// `[rows, takers, choices]`
    log_probs: Tensor<3>,
    /// `[rows, functions]`
    function_log_probs: Tensor<2>,
    compute: Compute,
}

impl ArgumentHead {
    /// A head for an argument with a fixed number of choices, such as a coordinate.
    pub(super) fn categorical(
        part: usize,
        function: &CategoricalHead,
        takers: Vec<usize>,
        first_output: usize,
        choices: usize,
    ) -> Self {
        let outputs = first_output..first_output + takers.len() * choices;
        Self { part, function: function.clone(), takers: takers.into(), outputs, pointer: None }
    }

    /// A head that points at one of the units, whose embeddings have this width.
    pub(super) fn pointer(
        part: usize,
        function: &CategoricalHead,
        takers: Vec<usize>,
        first_output: usize,
        width: usize,
    ) -> Self {
        let pointer = Some(Pointer {
            keys: MlpConfig::new(width, &[], width).placeholder(),
            scores: MlpConfig::new(width, &[], takers.len()).placeholder(),
        });
        let outputs = first_output..first_output + width;
        Self { part, function: function.clone(), takers: takers.into(), outputs, pointer }
    }

    /// `[rows, takers, choices]`
    fn logits(&self, input: &HeadInput) -> Tensor<3> {
        let outputs = input.outputs(self.outputs.clone());
        let rows = outputs.dims()[0];
        let Some(pointer) = &self.pointer else {
            let choices = self.outputs.len() / self.takers.len();
            return outputs.reshape([rows, self.takers.len(), choices]);
        };
        let units = input.inputs.units.as_ref().expect(HAS_UNITS);
        let keys = pointer.keys.forward(input.features.embeddings.clone().expect(HAS_UNITS));
        let scores = units.in_slots(pointer.scores.forward(units.point(outputs, keys)));
        let slots = scores.dims()[1];
        scores.swap_dims(1, 2) + input.compute().mask(&units.flags, [rows, 1, slots])
    }

    /// The best choice for each function that takes the argument, `[batch, takers]`.
    fn export_best(&self, graph: &mut Graph, values: &mut HeadGraph) -> String {
        let outputs = values.outputs(graph, &self.outputs);
        let Some(pointer) = &self.pointer else {
            let choices = self.outputs.len() / self.takers.len();
            let logits = graph.reshape(&outputs, &[self.takers.len(), choices]);
            return graph.reduce("ArgMax", &logits, 2, false);
        };
        let units = values.units.as_ref().expect(HAS_UNITS);
        let queries = graph.reshape(&outputs, &[1, self.outputs.len()]);
        let keys = network(graph, &pointer.keys, &units.embeddings);
        let sums = graph.apply("Add", &[&queries, &keys]);
        let hidden = graph.apply("Tanh", &[&sums]);
        let logits = network(graph, &pointer.scores, &hidden);
        let logits = masked(graph, &logits, &units.held);
        graph.reduce("ArgMax", &logits, 1, false)
    }
}

impl ActionHead for ArgumentHead {
    fn outputs(&self) -> Range<usize> {
        self.outputs.clone()
    }

    fn distribution(&self, input: &HeadInput) -> Box<dyn ActionDistribution> {
        Box::new(Conditional {
            part: self.part,
            function_part: self.function.part,
            takers: self.takers.clone(),
            log_probs: log_softmax(self.logits(input), 2),
            function_log_probs: self.function.log_softmax(input),
            compute: input.compute().clone(),
        })
    }

    fn export(&self, graph: &mut Graph, values: &mut HeadGraph) {
        let best = self.export_best(graph, values);
        let function = values.actions[self.function.part].clone().expect("the function is first");
        // A function that takes no such argument picks the absent value, at the end.
        let absent = graph.absent_like(&function);
        let choices = graph.side_by_side(&[best, absent]);
        let place = |function| {
            self.takers.iter().position(|&taker| taker == function).unwrap_or(self.takers.len())
        };
        let places = graph.integers((0..self.function.outputs().len()).map(place));
        let place = graph.apply("Gather", &[&places, &function]);
        values.actions[self.part] = Some(graph.pick(&choices, &place));
    }

    fn boxed_clone(&self) -> Box<dyn ActionHead> {
        Box::new(self.clone())
    }

    fn parts(&self) -> Vec<(&'static str, &Mlp)> {
        let Some(Pointer { keys, scores }) = &self.pointer else { return Vec::new() };
        vec![("_pointer_keys", keys), ("_pointer", scores)]
    }

    fn parts_mut(&mut self) -> Vec<(&'static str, &mut Mlp)> {
        let Some(Pointer { keys, scores }) = &mut self.pointer else { return Vec::new() };
        vec![("_pointer_keys", keys), ("_pointer", scores)]
    }
}

impl Conditional {
    /// The place of a function among those that take the argument.
    fn taker(&self, function: i32) -> Option<usize> {
        self.takers.iter().position(|&taker| taker as i32 == function)
    }

    /// A row whose function takes no such argument gives 0, and gets no gradient.
    fn log_probs_of(&self, actions: &[Column]) -> Tensor<2> {
        let [rows, takers, choices] = self.log_probs.dims();
        let functions = actions[self.function_part].values::<i32>();
        let calls = functions.iter().zip(actions[self.part].values::<i32>());
        let (places, used): (Vec<usize>, Vec<f32>) = calls
            .map(|(&function, &value)| match self.taker(function) {
                Some(taker) if value != ABSENT => (taker * choices + value as usize, 1.0),
                _ => (0, 0.0),
            })
            .unzip();
        let all = self.log_probs.clone().reshape([rows, takers * choices]);
        all.gather(1, self.compute.indices(places).reshape([rows, 1])) * self.compute.column(used)
    }
}

impl ActionDistribution for Conditional {
    fn choose(&self, sampler: &mut dyn ActionSampler, choice: &mut Choice) {
        let [rows, takers, choices] = self.log_probs.dims();
        let all = to_vec(self.log_probs.clone());
        for row in 0..rows {
            let function = choice.actions[self.function_part].values::<i32>()[row];
            if let Some(taker) = self.taker(function) {
                let log_probs = &all[(row * takers + taker) * choices..][..choices];
                let value = sampler.pick(row, log_probs);
                choice.actions[self.part].values_mut()[row] = value as i32;
                choice.log_probs[row] += log_probs[value];
            }
        }
    }

    fn log_probs(&self, actions: &[Column]) -> Option<Tensor<2>> {
        Some(self.log_probs_of(actions))
    }

    /// Each softmax's entropy counts by the probability of its function.
    fn entropy(&self, _: &[Column]) -> Option<Tensor<2>> {
        let terms = self.log_probs.clone().exp() * self.log_probs.clone();
        let each: Tensor<2> = -terms.sum_dim(2).squeeze_dim(2);
        let takers = self.compute.indices(self.takers.iter().copied());
        Some((each * self.function_log_probs.clone().exp().select(1, takers)).sum_dim(1))
    }

    fn cloning_loss(&self, actions: &[Column], _: &mut Random) -> CloningLoss {
        CloningLoss { main: -self.log_probs_of(actions), auxiliary: None }
    }
}
