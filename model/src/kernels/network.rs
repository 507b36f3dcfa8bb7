//! A ReLU network's forward and backward passes over plain slices.

use pulp::Arch;

use super::product::{Finish, Left, product, transpose};
use crate::MlpConfig;
use crate::mlp::Layer;

/// Results narrower than this waste most of each vector, so they are computed transposed.
const NARROW: usize = 8;

#[derive(Clone, Debug)]
pub(crate) struct Network {
    pub(crate) arch: Arch,
    pub(crate) config: MlpConfig,
    pub(crate) quantity: Quantity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quantity {
    Output,
    /// The gradient of the summed outputs with respect to the input.
    InputGradient,
}

/// What the backward pass needs from the forward pass.
#[derive(Clone, Debug)]
pub(crate) struct Trace {
    /// The output of each hidden layer.
    hidden: Vec<Vec<f32>>,
    /// For [`Quantity::InputGradient`], the gradient at each layer's sums.
    deltas: Vec<Vec<f32>>,
}

impl Network {
    pub(super) fn width(&self) -> usize {
        match self.quantity {
            Quantity::Output => self.config.outputs(),
            Quantity::InputGradient => self.config.inputs(),
        }
    }

    pub(super) fn forward(&self, parameters: &[f32], input: &[f32]) -> (Vec<f32>, Trace) {
        let layers = self.config.layers();
        let (last, inner) = layers.split_last().expect("a network has a layer");
        let mut hidden: Vec<Vec<f32>> = Vec::with_capacity(inner.len());
        for layer in inner {
            let finish = Finish::BiasRelu(&parameters[layer.bias()]);
            hidden.push(self.up(
                layer,
                parameters,
                hidden.last().map_or(input, |below| below),
                finish,
            ));
        }
        match self.quantity {
            Quantity::Output => {
                let finish = Finish::Bias(&parameters[last.bias()]);
                let output =
                    self.up(last, parameters, hidden.last().map_or(input, |below| below), finish);
                (output, Trace { hidden, deltas: Vec::new() })
            }
            Quantity::InputGradient => {
                let ones = vec![1.0; input.len() / self.config.inputs() * last.outputs];
                let deltas = self.deltas(parameters, &hidden, ones);
                (
                    self.down(&layers[0], parameters, &deltas[0], Finish::Plain),
                    Trace { hidden, deltas },
                )
            }
        }
    }

    pub(super) fn gradients(
        &self,
        parameters: &[f32],
        input: &[f32],
        Trace { hidden, deltas }: Trace,
        upstream: Vec<f32>,
        wanted: [bool; 2],
    ) -> [Option<Vec<f32>>; 2] {
        let layers = self.config.layers();
        let mut gradient = Vec::with_capacity(parameters.len());
        if self.quantity == Quantity::InputGradient {
            // Between ReLU's kinks this quantity is linear in each weight matrix, and depends on
            // neither the biases nor the input.
            let mut carried = upstream;
            for (index, layer) in layers.iter().enumerate() {
                gradient.extend(self.weight_gradient(layer, &carried, &deltas[index]));
                gradient.resize(layer.bias().end, 0.0);
                if let Some(gate) = hidden.get(index) {
                    carried = self.up(layer, parameters, &carried, Finish::Gate(gate));
                }
            }
            return [Some(gradient), wanted[1].then(|| vec![0.0; input.len()])];
        }
        let deltas = self.deltas(parameters, &hidden, upstream);
        let parameter_gradient = wanted[0].then(|| {
            let ones = vec![1.0; input.len() / self.config.inputs()];
            let belows = [input].into_iter().chain(hidden.iter().map(Vec::as_slice));
            for ((layer, below), delta) in layers.iter().zip(belows).zip(&deltas) {
                gradient.extend(self.weight_gradient(layer, below, delta));
                gradient.extend(product(
                    self.arch,
                    Left::new(&ones, ones.len()),
                    delta,
                    layer.outputs,
                    Finish::Plain,
                ));
            }
            gradient
        });
        [
            parameter_gradient,
            wanted[1].then(|| self.down(&layers[0], parameters, &deltas[0], Finish::Plain)),
        ]
    }

    /// The gradient at each layer's sums, first layer first, given that at the last.
    fn deltas(&self, parameters: &[f32], hidden: &[Vec<f32>], last: Vec<f32>) -> Vec<Vec<f32>> {
        let mut deltas = vec![last];
        for (layer, gate) in self.config.layers()[1..].iter().zip(hidden).rev() {
            deltas.insert(0, self.down(layer, parameters, &deltas[0], Finish::Gate(gate)));
        }
        deltas
    }

    fn up(&self, layer: &Layer, parameters: &[f32], below: &[f32], finish: Finish) -> Vec<f32> {
        product(
            self.arch,
            Left::new(below, layer.inputs),
            &parameters[layer.weight()],
            layer.outputs,
            finish,
        )
    }

    fn down(&self, layer: &Layer, parameters: &[f32], above: &[f32], finish: Finish) -> Vec<f32> {
        let weight = transpose(&parameters[layer.weight()], layer.outputs);
        product(self.arch, Left::new(above, layer.outputs), &weight, layer.inputs, finish)
    }

    fn weight_gradient(&self, layer: &Layer, below: &[f32], delta: &[f32]) -> Vec<f32> {
        if layer.outputs < NARROW {
            let left = Left::new(delta, layer.outputs).transposed();
            return transpose(
                &product(self.arch, left, below, layer.inputs, Finish::Plain),
                layer.inputs,
            );
        }
        product(
            self.arch,
            Left::new(below, layer.inputs).transposed(),
            delta,
            layer.outputs,
            Finish::Plain,
        )
    }
}
