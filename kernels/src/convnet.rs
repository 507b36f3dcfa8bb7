//! Convolutions and the dense layers after them as one pass, so that the flat parameters and their
//! gradient are never cut up or joined.

use std::borrow::Cow;
use std::ops::Range;

use crate::dense::BlockTrace;
use crate::{Conv2d, Dense, Kernel};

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

#[derive(Clone, Debug)]
pub struct ConvNetTrace {
    /// The output of each layer of each tower.
    activations: Vec<Vec<Vec<f32>>>,
    dense: Vec<BlockTrace>,
}

impl Kernel for ConvNet {
    type Trace = ConvNetTrace;

    fn width(&self) -> usize {
        self.dense.width()
    }

    fn forward(&self, parameters: &[f32], input: &[f32]) -> (Vec<f32>, Self::Trace) {
        let (dense, mut rest) = parameters.split_at(self.dense.parameter_count());
        let mut activations = Vec::with_capacity(self.towers.len());
        for tower in &self.towers {
            let mut outputs: Vec<Vec<f32>> = Vec::with_capacity(tower.layers.len());
            for layer in &tower.layers {
                let own =
                    rest.split_off(..layer.parameter_count()).expect("each layer has parameters");
                outputs.push(layer.output(own, outputs.last().map_or(input, Vec::as_slice)));
            }
            activations.push(outputs);
        }
        let (output, dense) = self.dense.forward(dense, &self.features(input, &activations));
        (output, ConvNetTrace { activations, dense })
    }

    fn gradients(
        &self,
        parameters: &[f32],
        input: &[f32],
        trace: Self::Trace,
        upstream: &[f32],
        wanted: [bool; 2],
    ) -> [Option<Vec<f32>>; 2] {
        let features = self.features(input, &trace.activations);
        let [mut at_parameters, at_features] =
            self.dense.gradients(parameters, &features, trace.dense, upstream, [wanted[0], true]);
        let at_features = at_features.expect("this gradient was wanted");
        let inputs = self.inputs();
        let mut at_input = wanted[1].then(|| vec![0.0; input.len()]);
        let mut rest = &parameters[self.dense.parameter_count()..];
        let mut first = 0;
        for (tower, outputs) in self.towers.iter().zip(&trace.activations) {
            let own = first..first + tower.outputs();
            first = own.end;
            let rows = at_features.chunks_exact(self.dense.inputs());
            let mut above = Vec::from_iter(rows.map(|row| &row[own.clone()])).concat();
            let shares = tower.layers.iter().map(|layer| rest.split_off(..layer.parameter_count()));
            let shares = Vec::from_iter(shares.flatten());
            let mut at_layers = Vec::new();
            for (index, layer) in tower.layers.iter().enumerate().rev() {
                let below = index.checked_sub(1).map_or(input, |below| &outputs[below]);
                let wanted = [wanted[0], wanted[1] || index > 0];
                let [at_layer, at_below] =
                    layer.backward(shares[index], below, &outputs[index], &above, wanted);
                at_layers.extend(at_layer);
                above = at_below.unwrap_or_default();
            }
            if let Some(all) = &mut at_parameters {
                at_layers.iter().rev().for_each(|layer| all.extend_from_slice(layer));
            }
            if let Some(all) = &mut at_input {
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
        [at_parameters, at_input]
    }
}

impl ConvNet {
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
