//! The graph's unit list, and the structured actions that point into it.

use understudy_common::{ABSENT, Argument, UnitList};

use super::graph::{Graph, Type};
use super::layers::{attention, masked, network};
use super::{features, scaled};
use crate::policy::{Heads, PAIRS, POINTER, POINTER_KEYS, QUERIES, UNIT_SUM_SCALE, UNITS};
use crate::{Encoder, PolicyNetwork};

pub(super) struct Units<'a> {
    policy: PolicyNetwork<'a>,
    /// `[batch, slots, width]`, with zeros in the empty slots.
    embeddings: String,
    /// `[batch, slots, 1]` booleans.
    held: String,
}

impl<'a> Units<'a> {
    pub(super) fn read(
        graph: &mut Graph,
        policy: PolicyNetwork<'a>,
        list: UnitList,
        encoder: &Encoder,
    ) -> Self {
        let (parts, settings) =
            (policy.spec.spaces.observation.parts(), &policy.spec.settings.network);
        let [vectors, flags] =
            [list.vectors, list.mask].map(|part| features(graph, &parts[part].0, parts[part].1));
        let flags = graph.reshape(&flags, &[list.slots, 1]);
        let (held, zero) = (graph.cast(&flags, Type::Bool), graph.floats(&[], &[0.0]));
        let vectors = scaled(graph, &vectors, encoder.part(list.vectors));
        let vectors = graph.reshape(&vectors, &[list.slots, list.width]);
        let vectors = graph.apply("Where", &[&held, &vectors, &zero]);

        let alone = network(graph, &policy.networks[UNITS], &vectors);
        let asked = [QUERIES, PAIRS].map(|part| network(graph, &policy.networks[part], &alone));
        let heard = attention(
            graph,
            asked,
            &held,
            [list.slots, settings.unit_width, settings.attention_heads],
        );
        let together = graph.apply("Add", &[&alone, &heard]);
        Self { policy, embeddings: graph.apply("Where", &[&held, &together, &zero]), held }
    }

    pub(super) fn sum(&self, graph: &mut Graph) -> String {
        let (sum, scale) = (
            graph.reduce("ReduceSum", &self.embeddings, 1, false),
            graph.floats(&[], &[UNIT_SUM_SCALE]),
        );
        graph.apply("Mul", &[&sum, &scale])
    }

    /// The best function with its best arguments, and that function one-hot.
    pub(super) fn call(&self, graph: &mut Graph, scores: &String, mask: &String) -> [String; 2] {
        let (spec, networks) = (self.policy.spec, self.policy.networks);
        let (heads, functions) = (Heads::of(spec), &spec.spaces.functions);
        let (logits, legal) =
            (graph.columns(scores, &(0..functions.len())), self.restrict(graph, mask));
        let logits = masked(graph, &logits, &legal);
        let function = graph.reduce("ArgMax", &logits, 1, true);

        // For each argument: its part, what takes it, and the best choice of each such function.
        let mut best = Vec::new();
        if let Some(pointer) = networks.part(POINTER) {
            let queries = graph.columns(scores, &heads.query());
            let queries = graph.reshape(&queries, &[1, heads.query().len()]);
            let keys = network(graph, &networks[POINTER_KEYS], &self.embeddings);
            let sums = graph.apply("Add", &[&queries, &keys]);
            let hidden = graph.apply("Tanh", &[&sums]);
            let logits = network(graph, pointer, &hidden);
            let logits = masked(graph, &logits, &self.held);
            best.push((1, Argument::Unit, graph.reduce("ArgMax", &logits, 1, false)));
        }
        for (part, outputs) in &heads.axes {
            let (logits, owners) =
                (graph.columns(scores, outputs), heads.owners(Argument::Point).len());
            let logits = graph.reshape(&logits, &[owners, outputs.len() / owners]);
            best.push((*part, Argument::Point, graph.reduce("ArgMax", &logits, 2, false)));
        }
        let (zeros, absent) =
            (graph.apply("Sub", &[&function, &function]), graph.floats(&[], &[ABSENT as f32]));
        let absent = graph.cast(&absent, Type::Int64);
        let mut call =
            vec![graph.apply("Add", &[&zeros, &absent]); spec.spaces.action.parts().len()];
        for (part, argument, choices) in best {
            // A function that takes no such argument picks the absent one, at the end.
            let (owners, choices) =
                (heads.owners(argument), graph.side_by_side(&[choices, call[part].clone()]));
            let place = |function| {
                owners.iter().position(|&owner| owner == function).unwrap_or(owners.len())
            };
            let places = graph.integers((0..functions.len()).map(place));
            let place = graph.apply("Gather", &[&places, &function]);
            call[part] = graph.pick(&choices, &place);
        }
        let ids = graph.integers(0..functions.len());
        let one_hot = graph.apply("Equal", &[&function, &ids]);
        call[0] = function;
        [graph.side_by_side(&call), graph.cast(&one_hot, Type::Float)]
    }

    /// Masks the functions that take a unit, where there is none.
    fn restrict(&self, graph: &mut Graph, mask: &String) -> String {
        let functions = self.policy.spec.spaces.functions.iter();
        let needs: Vec<f32> = functions.map(|&takes| f32::from(takes == Argument::Unit)).collect();
        let (needs, flags) =
            (graph.floats(&[needs.len()], &needs), graph.cast(&self.held, Type::Float));
        let count = graph.reduce("ReduceSum", &flags, 1, false);
        let enough = graph.apply("GreaterOrEqual", &[&count, &needs]);
        graph.apply("And", &[mask, &enough])
    }
}
