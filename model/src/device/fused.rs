//! Connects the slice kernels to Burn's CPU tensors.

use burn::backend::flex::FlexTensor;
use burn::backend::{Flex, TensorMetadata};
use burn::tensor::{Shape, Tensor, TensorData};
use understudy_kernels::{self as kernels, AdamStep, Arch, Kernel};

use super::operation::{self, Contiguous, ON_ITS_DEVICE, Operation};

/// Runs `kernel` as one differentiable operation. The output has a row for each row of `second`.
pub(crate) fn apply<const D: usize>(
    kernel: impl Kernel,
    first: Tensor<D>,
    second: Tensor<2>,
) -> Tensor<2> {
    operation::run::<Flex, _, D>(kernel, first, second)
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

impl Contiguous for Flex {
    fn contiguous(tensor: FlexTensor) -> FlexTensor {
        tensor.to_contiguous()
    }
}

impl<K: Kernel> Operation<Flex> for K {
    type Trace = K::Trace;

    fn forward(&self, [first, second]: &[FlexTensor; 2]) -> (FlexTensor, K::Trace) {
        let (output, trace) = Kernel::forward(self, floats(first), floats(second));
        (from_floats(output, Shape::new([second.shape()[0], self.width()])), trace)
    }

    fn gradients(
        &self,
        [first, second]: &[FlexTensor; 2],
        trace: K::Trace,
        upstream: FlexTensor,
        wanted: [bool; 2],
    ) -> [Option<FlexTensor>; 2] {
        let [at_first, at_second] = Kernel::gradients(
            self,
            floats(first),
            floats(second),
            trace,
            floats(&upstream),
            wanted,
        );
        [(at_first, first), (at_second, second)]
            .map(|(gradient, operand)| Some(from_floats(gradient?, operand.shape())))
    }
}

fn unwrap<const D: usize>(tensor: Tensor<D>) -> FlexTensor {
    tensor.try_into_primitive::<Flex>().expect(ON_ITS_DEVICE).to_contiguous()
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
