//! Connects the slice kernels to Burn's CPU tensors and to its autodiff graph.

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::flex::FlexTensor;
use burn::backend::{Autodiff, Flex, TensorMetadata};
use burn::tensor::{Shape, Tensor, TensorData};
use understudy_kernels::{self as kernels, AdamStep, Arch, Kernel};

const ON_CPU: &str = "kernels are chosen only for the CPU device";

/// Runs `kernel` as one differentiable operation. The output has a row for each row of `second`.
pub(crate) fn apply<const D: usize>(
    kernel: impl Kernel,
    first: Tensor<D>,
    second: Tensor<2>,
) -> Tensor<2> {
    let shape = Shape::new([second.dims()[0], kernel.width()]);
    if !first.is_autodiff() && !second.is_autodiff() {
        let (output, _) = kernel.forward(floats(&unwrap(first)), floats(&unwrap(second)));
        return Tensor::from_primitive::<Flex>(from_floats(output, shape));
    }
    let first = first.autodiff().try_into_primitive::<Autodiff<Flex>>().expect(ON_CPU);
    let second = second.autodiff().try_into_primitive::<Autodiff<Flex>>().expect(ON_CPU);
    let nodes = [first.node(), second.node()];
    let operands = [first, second].map(|operand| operand.primitive().to_contiguous());
    let (output, trace) = kernel.forward(floats(&operands[0]), floats(&operands[1]));
    let output = from_floats(output, shape);
    let tracked = match Fused(kernel).prepare::<NoCheckpointing>(nodes).compute_bound().stateful() {
        OpsKind::Tracked(operation) => operation.finish((operands, trace), output),
        OpsKind::UnTracked(operation) => operation.finish(output),
    };
    Tensor::from_primitive::<Autodiff<Flex>>(tracked)
}

/// Takes one Adam step. `state` and the result are the parameters, the first moments and the
/// second.
pub(crate) fn adam(
    on: (Arch, usize),
    step: AdamStep,
    state: [Tensor<1>; 3],
    gradient: Tensor<1>,
) -> [Tensor<1>; 3] {
    let mut state = state.map(whole);
    kernels::adam(
        on,
        step,
        state.each_mut().map(FlexTensor::storage_mut),
        floats(&unwrap(gradient)),
    );
    state.map(Tensor::from_primitive::<Flex>)
}

/// Returns `target` moved the fraction `tau` of the way to `source`.
pub(crate) fn polyak_update(
    on: (Arch, usize),
    target: Tensor<1>,
    source: Tensor<1>,
    tau: f32,
) -> Tensor<1> {
    let mut target = whole(target);
    kernels::polyak_update(on, target.storage_mut(), floats(&unwrap(source)), tau);
    Tensor::from_primitive::<Flex>(target)
}

/// A kernel as a node of the autodiff graph.
#[derive(Debug)]
struct Fused<K>(K);

impl<K: Kernel> Backward<Flex, 2> for Fused<K> {
    type State = ([FlexTensor; 2], K::Trace);

    fn backward(self, ops: Ops<Self::State, 2>, grads: &mut Gradients, _: &mut Checkpointer) {
        let (operands, trace) = ops.state;
        let upstream = grads.consume::<Flex>(&ops.node).to_contiguous();
        let wanted = ops.parents.each_ref().map(Option::is_some);
        let [first, second] = operands.each_ref().map(floats);
        let gradients = self.0.gradients(first, second, trace, floats(&upstream), wanted);
        for ((parent, gradient), operand) in ops.parents.into_iter().zip(gradients).zip(&operands) {
            if let (Some(parent), Some(gradient)) = (parent, gradient) {
                grads.register::<Flex>(parent.id, from_floats(gradient, operand.shape()));
            }
        }
    }
}

fn unwrap<const D: usize>(tensor: Tensor<D>) -> FlexTensor {
    tensor.try_into_primitive::<Flex>().expect(ON_CPU).to_contiguous()
}

/// Returns a tensor whose storage is just its values. Writing to that copies it only if it is shared.
fn whole(tensor: Tensor<1>) -> FlexTensor {
    let tensor = unwrap(tensor);
    let values = floats(&tensor);
    if values.len() == tensor.storage::<f32>().len() {
        return tensor;
    }
    from_floats(values.to_vec(), tensor.shape())
}

fn floats(tensor: &FlexTensor) -> &[f32] {
    tensor.as_slice().expect("the tensor was made contiguous")
}

fn from_floats(values: Vec<f32>, shape: Shape) -> FlexTensor {
    FlexTensor::from_data(TensorData::new(values, shape))
}
