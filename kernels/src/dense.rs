//! A ReLU network's forward and backward passes.
//!
//! The batch goes through one block of rows at a time, so that its activations stay in the cache.
//! The blocks follow from the shapes alone, so the number of cores never changes a result.

use std::borrow::Cow;
use std::ops::Range;
use std::slice::Chunks;
use std::sync::Arc;

use pulp::Arch;

use crate::factors::Left;
use crate::matmul::{Epilogue, extend_with_product, matmul};
use crate::reduce::add_to;
use crate::transpose::{transpose, transpose_on};
use crate::{Kernel, parallel};

/// A core does this many multiply-adds in about a tenth of a millisecond, which repays a handover.
const THREAD_WORTHY_WORK: usize = 4_000_000;
/// Each block has its own gradient of every parameter, so a block must not be thin.
const MIN_BLOCK_ROWS: usize = 128;
const MAX_BLOCK_ROWS: usize = 256;
/// A network with more parameters than this takes a batch in a few tall blocks, whose products are
/// shared among the cores, because its gradient would not fit in the cache even once.
const WIDE_PARAMETERS: usize = 500_000;
const WIDE_BLOCK_ROWS: usize = 1_024;
/// Results narrower than this waste most of each vector, so they are computed transposed.
const NARROW: usize = 8;

/// Dense layers with a ReLU between them. The operands are the flat parameters and the input.
#[derive(Clone, Debug)]
pub struct Dense {
    pub arch: Arch,
    /// The layers' parameters lie one after another, from the start of the first operand.
    pub layers: Arc<[Layer]>,
    pub quantity: Quantity,
    /// The number of cores that a pass may use.
    pub cores: usize,
}

/// A weight of `[inputs, outputs]` and then a bias, from `start` in the flat parameters.
#[derive(Clone, Copy, Debug)]
pub struct Layer {
    pub inputs: usize,
    pub outputs: usize,
    pub start: usize,
}

/// What a [`Dense`] kernel computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    Output,
    /// The gradient of the summed outputs with respect to the input.
    InputGradient,
}

/// What the backward pass needs from the forward pass of one row block.
#[derive(Clone, Debug)]
pub struct BlockTrace {
    /// The output of each hidden layer.
    hidden: Vec<Vec<f32>>,
    /// For [`Quantity::InputGradient`], the gradient at each layer's pre-activations.
    deltas: Vec<Vec<f32>>,
}

impl Kernel for Dense {
    type Trace = Vec<BlockTrace>;

    fn width(&self) -> usize {
        match self.quantity {
            Quantity::Output => self.last_layer().outputs,
            Quantity::InputGradient => self.inputs(),
        }
    }

    fn forward(&self, parameters: &[f32], input: &[f32]) -> (Vec<f32>, Self::Trace) {
        let blocks = self.row_blocks(input, self.inputs());
        let passes = self.map_blocks(blocks, |own, block| own.forward_block(parameters, block));
        let (outputs, traces): (Vec<_>, _) = passes.into_iter().unzip();
        (outputs.into_iter().reduce(concatenate).unwrap_or_default(), traces)
    }

    fn gradients(
        &self,
        parameters: &[f32],
        input: &[f32],
        traces: Self::Trace,
        upstream: &[f32],
        wanted: [bool; 2],
    ) -> [Option<Vec<f32>>; 2] {
        let inputs = self.row_blocks(input, self.inputs());
        let upstreams = self.row_blocks(upstream, self.width());
        let blocks = inputs.zip(upstreams).zip(traces);
        let passes =
            self.map_blocks(blocks, |own, ((input, upstream), trace)| match self.quantity {
                Quantity::Output => {
                    own.backward_output(parameters, input, &trace, upstream, wanted)
                }
                Quantity::InputGradient => {
                    let at_parameters = own.backward_input_gradient(parameters, &trace, upstream);
                    [Some(at_parameters), wanted[1].then(|| vec![0.0; input.len()])]
                }
            });
        let (at_parameters, at_input): (Vec<_>, Vec<_>) =
            passes.into_iter().map(Into::into).unzip();
        [
            at_parameters.into_iter().flatten().reduce(add),
            at_input.into_iter().flatten().reduce(concatenate),
        ]
    }
}

impl Dense {
    pub(crate) fn inputs(&self) -> usize {
        self.layers[0].inputs
    }

    fn last_layer(&self) -> &Layer {
        self.layers.last().expect("a network has a layer")
    }

    /// This is also the number of multiply-adds for one row.
    pub(crate) fn parameter_count(&self) -> usize {
        self.last_layer().bias().end
    }

    fn row_blocks<'a>(&self, matrix: &'a [f32], width: usize) -> Chunks<'a, f32> {
        let rows = match self.parameter_count() {
            WIDE_PARAMETERS.. => WIDE_BLOCK_ROWS,
            count => (THREAD_WORTHY_WORK / count).clamp(MIN_BLOCK_ROWS, MAX_BLOCK_ROWS),
        };
        matrix.chunks(rows * width)
    }

    /// Runs `pass` on each block, on several cores if the blocks are worth handing over. It is given
    /// this network with the block's own share of the cores.
    fn map_blocks<T: Send, R: Send>(
        &self,
        blocks: impl Iterator<Item = T>,
        pass: impl Fn(&Self, T) -> R + Sync,
    ) -> Vec<R> {
        let is_large = MAX_BLOCK_ROWS * self.parameter_count() >= THREAD_WORTHY_WORK;
        if self.cores == 1 || !is_large {
            return blocks.map(|block| pass(self, block)).collect();
        }
        let blocks = Vec::from_iter(blocks);
        let own = Self { cores: self.cores.div_ceil(blocks.len().max(1)), ..self.clone() };
        parallel::map(blocks, |block| pass(&own, block))
    }

    fn forward_block(&self, parameters: &[f32], input: &[f32]) -> (Vec<f32>, BlockTrace) {
        let (last, inner) = self.layers.split_last().expect("a network has a layer");
        let mut hidden: Vec<Vec<f32>> = Vec::with_capacity(inner.len());
        for layer in inner {
            let below = hidden.last().map_or(input, Vec::as_slice);
            let epilogue = Epilogue::BiasRelu(&parameters[layer.bias()]);
            hidden.push(self.linear(layer, parameters, below, epilogue));
        }
        match self.quantity {
            Quantity::Output => {
                let below = hidden.last().map_or(input, Vec::as_slice);
                let epilogue = Epilogue::Bias(&parameters[last.bias()]);
                let output = self.linear(last, parameters, below, epilogue);
                (output, BlockTrace { hidden, deltas: Vec::new() })
            }
            Quantity::InputGradient => {
                let ones = vec![1.0; input.len() / self.inputs() * last.outputs];
                let mut deltas = self.hidden_deltas(parameters, &hidden, &ones);
                deltas.push(ones);
                let output =
                    self.linear_backward(&self.layers[0], parameters, &deltas[0], Epilogue::Plain);
                (output, BlockTrace { hidden, deltas })
            }
        }
    }

    /// Returns one block's gradients of [`Quantity::Output`].
    fn backward_output(
        &self,
        parameters: &[f32],
        input: &[f32],
        trace: &BlockTrace,
        upstream: &[f32],
        wanted: [bool; 2],
    ) -> [Option<Vec<f32>>; 2] {
        let hidden_deltas = self.hidden_deltas(parameters, &trace.hidden, upstream);
        let at_parameters = wanted[0].then(|| {
            let mut gradient = Vec::with_capacity(parameters.len());
            let ones = vec![1.0; input.len() / self.inputs()];
            let sum_rows = Left::new(&ones, ones.len());
            let inputs = [input].into_iter().chain(trace.hidden.iter().map(Vec::as_slice));
            let deltas = hidden_deltas.iter().map(Vec::as_slice).chain([upstream]);
            for ((layer, input), delta) in self.layers.iter().zip(inputs).zip(deltas) {
                self.push_weight_gradient(&mut gradient, layer, input, delta);
                gradient.extend(matmul(self.arch, sum_rows, delta, layer.outputs, Epilogue::Plain));
            }
            gradient
        });
        let at_input = wanted[1].then(|| {
            let delta = hidden_deltas.first().map_or(upstream, Vec::as_slice);
            self.linear_backward(&self.layers[0], parameters, delta, Epilogue::Plain)
        });
        [at_parameters, at_input]
    }

    /// Returns one block's gradient of [`Quantity::InputGradient`] at the parameters.
    ///
    /// Between ReLU's kinks that quantity is linear in each weight matrix, and depends on neither
    /// the biases nor the input.
    fn backward_input_gradient(
        &self,
        parameters: &[f32],
        trace: &BlockTrace,
        upstream: &[f32],
    ) -> Vec<f32> {
        let mut gradient = Vec::with_capacity(parameters.len());
        let mut carried = Cow::Borrowed(upstream);
        for (index, layer) in self.layers.iter().enumerate() {
            self.push_weight_gradient(&mut gradient, layer, &carried, &trace.deltas[index]);
            gradient.resize(layer.bias().end, 0.0);
            if let Some(mask) = trace.hidden.get(index) {
                carried = self.linear(layer, parameters, &carried, Epilogue::ReluMask(mask)).into();
            }
        }
        gradient
    }

    /// Returns the gradient at each hidden layer's pre-activations, first layer first.
    fn hidden_deltas(
        &self,
        parameters: &[f32],
        hidden: &[Vec<f32>],
        at_output: &[f32],
    ) -> Vec<Vec<f32>> {
        let mut deltas: Vec<Vec<f32>> = Vec::with_capacity(self.layers.len());
        for (layer, mask) in self.layers[1..].iter().zip(hidden).rev() {
            let above = deltas.first().map_or(at_output, Vec::as_slice);
            let delta = self.linear_backward(layer, parameters, above, Epilogue::ReluMask(mask));
            deltas.insert(0, delta);
        }
        deltas
    }

    /// Multiplies `input` by the layer's weight.
    fn linear(
        &self,
        layer: &Layer,
        parameters: &[f32],
        input: &[f32],
        epilogue: Epilogue,
    ) -> Vec<f32> {
        let weight = &parameters[layer.weight()];
        self.product(Left::new(input, layer.inputs), weight, layer.outputs, epilogue)
    }

    /// Multiplies `delta` by the transpose of the layer's weight.
    fn linear_backward(
        &self,
        layer: &Layer,
        parameters: &[f32],
        delta: &[f32],
        epilogue: Epilogue,
    ) -> Vec<f32> {
        let weight = &parameters[layer.weight()];
        let rows = delta.len() / layer.outputs;
        if rows < NARROW || 2 * rows * (layer.inputs + layer.outputs) > weight.len() {
            let weight = transpose_on(self.cores, weight, layer.outputs);
            return self.product(Left::new(delta, layer.outputs), &weight, layer.inputs, epilogue);
        }
        // A short batch and its result are quicker to transpose than a wide weight.
        let delta = transpose_on(self.cores, delta, layer.outputs);
        let product = self.product(Left::new(weight, layer.outputs), &delta, rows, Epilogue::Plain);
        let mut product = transpose_on(self.cores, &product, rows);
        if let Epilogue::ReluMask(mask) = epilogue {
            let pairs = product.iter_mut().zip(mask);
            pairs.for_each(|(value, &mask)| *value = if mask > 0.0 { *value } else { 0.0 });
        }
        product
    }

    fn push_weight_gradient(
        &self,
        out: &mut Vec<f32>,
        layer: &Layer,
        input: &[f32],
        delta: &[f32],
    ) {
        if layer.outputs < NARROW {
            let left = Left::new(delta, layer.outputs).transposed();
            let transposed = self.product(left, input, layer.inputs, Epilogue::Plain);
            return out.extend(transpose(&transposed, layer.inputs));
        }
        let left = Left::new(input, layer.inputs).transposed();
        extend_with_product(
            out,
            (self.arch, self.cores),
            left,
            delta,
            layer.outputs,
            Epilogue::Plain,
        );
    }

    fn product(&self, left: Left, right: &[f32], width: usize, epilogue: Epilogue) -> Vec<f32> {
        let mut out = Vec::new();
        extend_with_product(&mut out, (self.arch, self.cores), left, right, width, epilogue);
        out
    }
}

impl Layer {
    /// Returns where the weight lies in the flat parameters.
    #[inline]
    pub fn weight(&self) -> Range<usize> {
        self.start..self.start + self.inputs * self.outputs
    }

    /// Returns where the bias lies in the flat parameters.
    #[inline]
    pub fn bias(&self) -> Range<usize> {
        self.weight().end..self.weight().end + self.outputs
    }
}

fn concatenate(mut rows: Vec<f32>, more: Vec<f32>) -> Vec<f32> {
    rows.extend(more);
    rows
}

fn add(mut sums: Vec<f32>, terms: Vec<f32>) -> Vec<f32> {
    add_to(&mut sums, &terms);
    sums
}
