//! Convolutions and the dense layers after them as one pass, so that the flat parameters and their
//! gradient are never cut up or joined.

use std::borrow::Cow;
use std::mem;
use std::ops::Range;

use crate::dense::BlockTrace;
use crate::{Conv2d, Dense, Kernel, Quantity};

const WANTED: &str = "this gradient was wanted";

/// The operands are the flat parameters, with the convolutions' after the dense layers', and the input.
#[derive(Clone, Debug)]
pub struct ConvNet {
    /// These cover the input's columns in order, and their outputs go side by side to `dense`.
    pub towers: Vec<Tower>,
    pub dense: Dense,
}

/// Some columns of the input, and the convolutions that they pass through, if any.
#[derive(Clone, Debug)]
pub struct Tower {
    pub columns: Range<usize>,
    pub layers: Vec<Conv2d>,
}

/// A matrix for each layer of each tower.
type ByLayer = Vec<Vec<Vec<f32>>>;

#[derive(Clone, Debug)]
pub struct ConvNetTrace {
    /// The output of each layer.
    activations: ByLayer,
    /// For [`Quantity::InputGradient`], the gradient at each of those outputs.
    deltas: ByLayer,
    dense: Vec<BlockTrace>,
}

/// What a pass back through the towers gives.
struct Backward {
    at_parameters: Vec<f32>,
    at_input: Option<Vec<f32>>,
    /// The gradient at each layer's output.
    deltas: ByLayer,
}

impl Kernel for ConvNet {
    type Trace = ConvNetTrace;

    fn width(&self) -> usize {
        match self.dense.quantity {
            Quantity::Output => self.dense.width(),
            Quantity::InputGradient => self.inputs(),
        }
    }

    fn forward(&self, parameters: &[f32], input: &[f32]) -> (Vec<f32>, Self::Trace) {
        let activations =
            self.climb(parameters, input, |_, layer, own, below| layer.output(own, below));
        let (output, dense) = self.dense.forward(parameters, &self.features(input, &activations));
        if self.dense.quantity == Quantity::Output {
            return (output, ConvNetTrace { activations, deltas: Vec::new(), dense });
        }
        let Backward { at_input, deltas, .. } =
            self.descend(parameters, input, &activations, &output, [false, true]);
        (at_input.expect(WANTED), ConvNetTrace { activations, deltas, dense })
    }

    fn gradients(
        &self,
        parameters: &[f32],
        input: &[f32],
        trace: Self::Trace,
        upstream: &[f32],
        wanted: [bool; 2],
    ) -> [Option<Vec<f32>>; 2] {
        if self.dense.quantity == Quantity::InputGradient {
            let at_parameters = self.backward_input_gradient(parameters, input, trace, upstream);
            return [Some(at_parameters), wanted[1].then(|| vec![0.0; input.len()])];
        }
        let features = self.features(input, &trace.activations);
        let [mut at_parameters, at_features] =
            self.dense.gradients(parameters, &features, trace.dense, upstream, [wanted[0], true]);
        let at_features = at_features.expect(WANTED);
        let towers = self.descend(parameters, input, &trace.activations, &at_features, wanted);
        at_parameters.iter_mut().for_each(|all| all.extend_from_slice(&towers.at_parameters));
        [at_parameters, towers.at_input]
    }
}

impl ConvNet {
    /// Lists each tower's layers with their parameters.
    fn layers<'a>(&'a self, parameters: &'a [f32]) -> Vec<Vec<(&'a Conv2d, &'a [f32])>> {
        let mut rest = &parameters[self.dense.parameter_count()..];
        let mut with_own = |layer: &'a Conv2d| {
            (layer, rest.split_off(..layer.parameter_count()).expect("each layer has parameters"))
        };
        self.towers.iter().map(|tower| tower.layers.iter().map(&mut with_own).collect()).collect()
    }

    /// Passes `input` up each tower. `pass` is given a layer's tower and height, the layer, its
    /// parameters and what comes from below.
    fn climb(
        &self,
        parameters: &[f32],
        input: &[f32],
        mut pass: impl FnMut([usize; 2], &Conv2d, &[f32], &[f32]) -> Vec<f32>,
    ) -> ByLayer {
        let towers = self.layers(parameters).into_iter().enumerate().map(|(tower, layers)| {
            let mut outputs: Vec<Vec<f32>> = Vec::with_capacity(layers.len());
            for (height, (layer, own)) in layers.into_iter().enumerate() {
                let below = outputs.last().map_or(input, Vec::as_slice);
                outputs.push(pass([tower, height], layer, own, below));
            }
            outputs
        });
        towers.collect()
    }

    /// Carries a gradient at the dense layers' input down each tower.
    fn descend(
        &self,
        parameters: &[f32],
        input: &[f32],
        activations: &ByLayer,
        at_features: &[f32],
        wanted: [bool; 2],
    ) -> Backward {
        let inputs = self.inputs();
        let at_input = wanted[1].then(|| vec![0.0; input.len()]);
        let mut all = Backward { at_parameters: Vec::new(), at_input, deltas: Vec::new() };
        let mut first = 0;
        let towers = self.towers.iter().zip(self.layers(parameters));
        for ((tower, layers), outputs) in towers.zip(activations) {
            let own = first..first + tower.outputs();
            first = own.end;
            let rows = at_features.chunks_exact(self.dense.inputs());
            let mut above = Vec::from_iter(rows.map(|row| &row[own.clone()])).concat();
            let mut at_layers = Vec::new();
            let mut deltas = Vec::new();
            for (index, (layer, share)) in layers.into_iter().enumerate().rev() {
                let below = index.checked_sub(1).map_or(input, |below| &outputs[below]);
                let wanted = [wanted[0], wanted[1] || index > 0];
                let [at_layer, at_below] =
                    layer.backward(share, below, &outputs[index], &above, wanted);
                at_layers.extend(at_layer);
                deltas.insert(0, mem::replace(&mut above, at_below.unwrap_or_default()));
            }
            all.deltas.push(deltas);
            at_layers.iter().rev().for_each(|layer| all.at_parameters.extend_from_slice(layer));
            if let Some(all) = &mut all.at_input {
                // A first layer's gradient has whole rows of the input.
                let (stride, start) = if tower.layers.is_empty() {
                    (own.len(), 0)
                } else {
                    (inputs, tower.columns.start)
                };
                for (row, own) in all.chunks_exact_mut(inputs).zip(above.chunks_exact(stride)) {
                    row[tower.columns.clone()]
                        .copy_from_slice(&own[start..][..tower.columns.len()]);
                }
            }
        }
        all
    }

    /// Returns the gradient of [`Quantity::InputGradient`] at the parameters. As for dense layers,
    /// `upstream` goes up the network as an input would, without the biases.
    fn backward_input_gradient(
        &self,
        parameters: &[f32],
        input: &[f32],
        trace: ConvNetTrace,
        upstream: &[f32],
    ) -> Vec<f32> {
        let mut at_towers = Vec::new();
        let carried = self.climb(parameters, upstream, |[tower, height], layer, own, below| {
            let [output, delta] =
                [&trace.activations, &trace.deltas].map(|all| &all[tower][height]);
            let [at_layer, _] = layer.backward(own, below, output, delta, [true, false]);
            at_towers.extend(at_layer.expect(WANTED));
            let biases = at_towers.len() - layer.filters;
            at_towers[biases..].fill(0.0);
            layer.output_change(own, below, output)
        });
        let features = self.features(input, &trace.activations);
        let carried = self.features(upstream, &carried);
        let [at_dense, _] =
            self.dense.gradients(parameters, &features, trace.dense, &carried, [true, false]);
        let mut all = at_dense.expect(WANTED);
        all.extend(at_towers);
        all
    }

    fn inputs(&self) -> usize {
        self.towers.last().map_or(0, |last| last.columns.end)
    }

    /// Puts the towers' outputs side by side.
    fn features<'a>(&self, input: &[f32], activations: &'a [Vec<Vec<f32>>]) -> Cow<'a, [f32]> {
        if let [outputs] = activations
            && let Some(last) = outputs.last()
        {
            return last.into();
        }
        let mut features = Vec::with_capacity(input.len() / self.inputs() * self.dense.inputs());
        for (index, row) in input.chunks_exact(self.inputs()).enumerate() {
            for (tower, outputs) in self.towers.iter().zip(activations) {
                features.extend_from_slice(match outputs.last() {
                    Some(last) => &last[index * tower.outputs()..][..tower.outputs()],
                    None => &row[tower.columns.clone()],
                });
            }
        }
        features.into()
    }
}

impl Tower {
    fn outputs(&self) -> usize {
        self.layers.last().map_or(self.columns.len(), Kernel::width)
    }
}
