//! Makes a [`Network`] one operation in Burn's autodiff graph.

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::flex::FlexTensor;
use burn::backend::{Autodiff, Flex, TensorMetadata};
use burn::tensor::{Shape, Tensor, TensorData};

use super::network::{Network, Trace};

const ON_CPU: &str = "kernels are chosen only for the CPU device";

pub(crate) fn apply(network: Network, parameters: Tensor<1>, input: Tensor<2>) -> Tensor<2> {
    let shape = Shape::new([input.dims()[0], network.width()]);
    if !parameters.is_autodiff() && !input.is_autodiff() {
        let (output, _) = network.forward(floats(&unwrap(parameters)), floats(&unwrap(input)));
        return Tensor::from_primitive::<Flex>(from_floats(output, shape));
    }
    let parameters = parameters.autodiff().try_into_primitive::<Autodiff<Flex>>().expect(ON_CPU);
    let input = input.autodiff().try_into_primitive::<Autodiff<Flex>>().expect(ON_CPU);
    let nodes = [parameters.node(), input.node()];
    let operands = [parameters, input].map(|operand| operand.primitive().to_contiguous());
    let (output, trace) = network.forward(floats(&operands[0]), floats(&operands[1]));
    let output = from_floats(output, shape);
    let tracked = match network.prepare::<NoCheckpointing>(nodes).compute_bound().stateful() {
        OpsKind::Tracked(operation) => operation.finish(Saved { operands, trace }, output),
        OpsKind::UnTracked(operation) => operation.finish(output),
    };
    Tensor::from_primitive::<Autodiff<Flex>>(tracked)
}

#[derive(Clone, Debug)]
pub(crate) struct Saved {
    operands: [FlexTensor; 2],
    trace: Trace,
}

impl Backward<Flex, 2> for Network {
    type State = Saved;

    fn backward(self, ops: Ops<Saved, 2>, grads: &mut Gradients, _: &mut Checkpointer) {
        let Saved { operands, trace } = ops.state;
        let upstream = grads.consume::<Flex>(&ops.node).to_contiguous();
        let wanted = ops.parents.each_ref().map(Option::is_some);
        let [parameters, input] = operands.each_ref().map(floats);
        let gradients = self.gradients(parameters, input, trace, floats(&upstream), wanted);
        for ((parent, gradient), operand) in ops.parents.into_iter().zip(gradients).zip(&operands) {
            if let (Some(parent), Some(gradient)) = (parent, gradient) {
                grads.register::<Flex>(parent.id, from_floats(gradient, operand.shape()));
            }
        }
    }
}

pub(super) fn unwrap<const D: usize>(tensor: Tensor<D>) -> FlexTensor {
    tensor.try_into_primitive::<Flex>().expect(ON_CPU).to_contiguous()
}

pub(super) fn floats(tensor: &FlexTensor) -> &[f32] {
    tensor.as_slice().expect("the tensor was made contiguous")
}

pub(super) fn from_floats(values: Vec<f32>, shape: Shape) -> FlexTensor {
    FlexTensor::from_data(TensorData::new(values, shape))
}
