//! A whole network as one operation, so that its flat parameters and their gradient are never cut up.

use burn::backend::{Cube, TensorMetadata};
use burn::tensor::Tensor;
use burn_cubecl::tensor::CubeTensor;
use understudy_kernels::Quantity;

use super::elementwise::Elementwise;
use super::product::{Columns, Layer, Pass};
use super::{primitive, reserve, rows};
use crate::device::operation::{self, Operation};
use crate::{Mlp, MlpConfig};

/// The operands are the flat parameters and the input. Steps pass numbers between matrices, of which
/// the first is the input and the last the output. Each column is written once and read once.
#[derive(Debug)]
struct Network {
    widths: Vec<usize>,
    steps: Vec<Step>,
    /// For [`Quantity::InputGradient`], this is the gradient of the summed outputs at the output.
    ones: Option<CubeTensor>,
}

/// A step reads the matrix `below`, and writes some or all of `above`.
#[derive(Debug)]
struct Step {
    below: usize,
    above: usize,
    work: Work,
}

#[derive(Debug)]
enum Work {
    Layer(Layer),
    Copy { count: usize, input: Columns, output: Columns },
}

/// A tensor for each of the network's matrices.
type Matrices = Vec<CubeTensor>;

/// Computes `quantity` for each row of `input`. There must be one, as wgpu binds no empty array.
pub(crate) fn pass(mlp: &Mlp, quantity: Quantity, input: Tensor<2>) -> Tensor<2> {
    let mut network = Network::new(&mlp.config);
    if quantity == Quantity::Output {
        return operation::run(network, mlp.parameters.clone(), input);
    }
    let ones = Tensor::<2>::ones([input.dims()[0], mlp.outputs()], &mlp.compute.device);
    network.ones = Some(primitive(ones));
    operation::run(network, mlp.parameters.clone(), input.without_autodiff())
}

impl Network {
    fn new(config: &MlpConfig) -> Self {
        let stems = config.stems();
        let mut network = Self { widths: vec![config.inputs()], steps: Vec::new(), ones: None };
        // The stems' outputs lie side by side, in the matrix that follows all their inner ones.
        let joined =
            1 + stems.iter().map(|stem| stem.layers.len().saturating_sub(1)).sum::<usize>();
        let features = stems.iter().map(|stem| stem.outputs()).sum();
        let mut output = Columns { row_length: features, first: 0 };
        for stem in stems {
            let mut below = 0;
            let mut input = Columns { row_length: config.inputs(), first: stem.inputs.start };
            if stem.layers.is_empty() {
                let work = Work::Copy { count: stem.inputs.len(), input, output };
                network.steps.push(Step { below, above: joined, work });
            }
            for (index, layer) in stem.layers.iter().enumerate() {
                let [filters, down, across] = layer.output();
                let is_last = index + 1 == stem.layers.len();
                let (above, output) =
                    if is_last { (joined, output) } else { network.add(filters * down * across) };
                let layer = Layer {
                    input,
                    output,
                    image: layer.input,
                    channels_last: index == 0
                        && stem.image.is_some_and(|image| image.channels_last),
                    filters,
                    kernel: layer.weight_shape()[2],
                    stride: layer.stride,
                    padding: layer.padding(),
                    places: down * across,
                    start: config.dense_len() + layer.weight().start,
                    is_dense: false,
                    has_relu: true,
                };
                network.steps.push(Step { below, above, work: Work::Layer(layer) });
                (below, input) = (above, output);
            }
            output.first += stem.outputs();
        }
        if !stems.is_empty() {
            network.add(features);
        }
        for (index, layer) in config.layers().iter().enumerate() {
            let (above, output) = network.add(layer.outputs);
            let layer = Layer {
                input: Columns { row_length: layer.inputs, first: 0 },
                output,
                image: [layer.inputs, 1, 1],
                channels_last: false,
                filters: layer.outputs,
                kernel: 1,
                stride: 1,
                padding: 0,
                places: 1,
                start: layer.start,
                is_dense: true,
                has_relu: index + 1 < config.layers().len(),
            };
            network.steps.push(Step { below: above - 1, above, work: Work::Layer(layer) });
        }
        network
    }

    /// Adds a matrix, and returns its number and all its columns.
    fn add(&mut self, width: usize) -> (usize, Columns) {
        self.widths.push(width);
        (self.widths.len() - 1, Columns { row_length: width, first: 0 })
    }

    /// Reserves every matrix but the one numbered `index`, which is `given`.
    fn matrices(&self, index: usize, given: &CubeTensor) -> Matrices {
        let matrix = |(number, &width): (usize, &usize)| {
            if number == index { given.clone() } else { reserve(given, [rows(given), width]) }
        };
        self.widths.iter().enumerate().map(matrix).collect()
    }

    /// Returns every matrix for this input.
    fn outputs(&self, parameters: &CubeTensor, input: &CubeTensor) -> Matrices {
        self.forward_pass(input, |layer, _, [source, result]| {
            layer.launch(Pass::Output, rows(input), &[source, parameters, result]);
        })
    }

    /// Returns how each of `outputs` changes with the input, short of any ReLU's kink.
    fn changes(
        &self,
        parameters: &CubeTensor,
        outputs: &Matrices,
        change: &CubeTensor,
    ) -> Matrices {
        self.forward_pass(change, |layer, above, [source, result]| {
            let tensors = [source, parameters, &outputs[above], result];
            layer.launch(Pass::OutputChange, rows(change), &tensors);
        })
    }

    /// `launch` is given each layer, the number of the matrix above it, and the matrices on both sides.
    fn forward_pass(
        &self,
        input: &CubeTensor,
        launch: impl Fn(Layer, usize, [&CubeTensor; 2]),
    ) -> Matrices {
        let all = self.matrices(0, input);
        for &Step { below, above, ref work } in &self.steps {
            match *work {
                Work::Layer(layer) => launch(layer, above, [&all[below], &all[above]]),
                Work::Copy { count, input, output } => {
                    copy(count, (&all[below], input), (&all[above], output));
                }
            }
        }
        all
    }

    /// Returns the gradient at each matrix. That at the input is unwritten unless it is wanted.
    fn backward_pass(
        &self,
        parameters: &CubeTensor,
        outputs: &Matrices,
        upstream: &CubeTensor,
        wants_input: bool,
    ) -> Matrices {
        let all = self.matrices(self.widths.len() - 1, upstream);
        let steps = self.steps.iter().rev().filter(|step| wants_input || step.below > 0);
        for &Step { below, above, ref work } in steps {
            match *work {
                Work::Layer(layer) => {
                    let tensors = [&all[above], parameters, &outputs[above], &all[below]];
                    layer.launch(Pass::InputGradient, rows(upstream), &tensors);
                }
                Work::Copy { count, input, output } => {
                    copy(count, (&all[above], output), (&all[below], input));
                }
            }
        }
        all
    }

    fn parameter_gradient(
        &self,
        parameters: &CubeTensor,
        [inputs, gradients, outputs]: [&Matrices; 3],
        has_bias: bool,
    ) -> CubeTensor {
        let result = reserve(parameters, parameters.shape());
        for &Step { below, above, ref work } in &self.steps {
            if let Work::Layer(layer) = work {
                let tensors = [&inputs[below], &gradients[above], &outputs[above], &result];
                layer.launch(Pass::ParameterGradient { has_bias }, rows(&inputs[0]), &tensors);
            }
        }
        result
    }
}

impl Operation<Cube> for Network {
    /// The trace is every matrix and, for [`Quantity::InputGradient`], the gradient at each.
    type Trace = (Matrices, Option<Matrices>);

    fn forward(&self, [parameters, input]: &[CubeTensor; 2]) -> (CubeTensor, Self::Trace) {
        let outputs = self.outputs(parameters, input);
        let gradients =
            self.ones.as_ref().map(|ones| self.backward_pass(parameters, &outputs, ones, true));
        let result = gradients.as_ref().map_or(&outputs[outputs.len() - 1], |all| &all[0]);
        (result.clone(), (outputs, gradients))
    }

    fn gradients(
        &self,
        [parameters, _]: &[CubeTensor; 2],
        (outputs, gradients): Self::Trace,
        upstream: CubeTensor,
        wanted: [bool; 2],
    ) -> [Option<CubeTensor>; 2] {
        if let Some(gradients) = gradients {
            // The input gradient is linear in each weight, so `upstream` goes forward as an input would.
            let changes = self.changes(parameters, &outputs, &upstream);
            let all = [&changes, &gradients, &outputs];
            return [Some(self.parameter_gradient(parameters, all, false)), None];
        }
        let gradients = self.backward_pass(parameters, &outputs, &upstream, wanted[1]);
        let all = [&outputs, &gradients, &outputs];
        [
            wanted[0].then(|| self.parameter_gradient(parameters, all, true)),
            wanted[1].then(|| gradients[0].clone()),
        ]
    }
}

fn copy(
    count: usize,
    (source, from): (&CubeTensor, Columns),
    (result, to): (&CubeTensor, Columns),
) {
    let arguments = [count, from.row_length, from.first, to.row_length, to.first];
    let arguments = arguments.map(|size| size as u32);
    Elementwise::Columns.launch(rows(source) * count, &[source, result], &arguments);
}
