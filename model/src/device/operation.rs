//! Joins an operation of our own, on either backend, to Burn's autodiff graph.

use std::fmt::Debug;

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::tensor::FloatTensor;
use burn::backend::{Autodiff, Backend, DispatchKindConversion, DispatchTensor};
use burn::tensor::Tensor;

pub(super) const ON_ITS_DEVICE: &str = "an operation is chosen only for its own device";

/// A differentiable function of two contiguous operands, whose result is a matrix.
pub(super) trait Operation<B: Backend>: Debug + Send + 'static {
    /// What the forward pass keeps for the backward pass.
    type Trace: Clone + Debug + Send + 'static;

    fn forward(&self, operands: &[FloatTensor<B>; 2]) -> (FloatTensor<B>, Self::Trace);

    /// Carries `upstream`, the gradient at the result, back to at least the `wanted` operands. An
    /// operand that counts as a constant gets `None`.
    fn gradients(
        &self,
        operands: &[FloatTensor<B>; 2],
        trace: Self::Trace,
        upstream: FloatTensor<B>,
        wanted: [bool; 2],
    ) -> [Option<FloatTensor<B>>; 2];
}

/// A backend that can lay a tensor out row by row.
pub(super) trait Contiguous: Backend {
    fn contiguous(tensor: FloatTensor<Self>) -> FloatTensor<Self>;
}

/// An operation as a node of the autodiff graph.
#[derive(Debug)]
struct Node<O>(O);

pub(super) fn run<B: Contiguous, O: Operation<B>, const D: usize>(
    operation: O,
    first: Tensor<D>,
    second: Tensor<2>,
) -> Tensor<2>
where
    DispatchTensor: DispatchKindConversion<B> + DispatchKindConversion<Autodiff<B>>,
{
    if !first.is_autodiff() && !second.is_autodiff() {
        let operands = [first.try_into_primitive::<B>(), second.try_into_primitive::<B>()];
        let operands = operands.map(|operand| B::contiguous(operand.expect(ON_ITS_DEVICE)));
        return Tensor::from_primitive::<B>(operation.forward(&operands).0);
    }
    let first = first.autodiff().try_into_primitive::<Autodiff<B>>().expect(ON_ITS_DEVICE);
    let second = second.autodiff().try_into_primitive::<Autodiff<B>>().expect(ON_ITS_DEVICE);
    let nodes = [first.node(), second.node()];
    let operands = [first, second].map(|operand| B::contiguous(operand.primitive().clone()));
    let (output, trace) = operation.forward(&operands);
    let node = Node(operation).prepare::<NoCheckpointing>(nodes).compute_bound();
    let tracked = match node.stateful() {
        OpsKind::Tracked(node) => node.finish((operands, trace), output),
        OpsKind::UnTracked(node) => node.finish(output),
    };
    Tensor::from_primitive::<Autodiff<B>>(tracked)
}

impl<B: Contiguous, O: Operation<B>> Backward<B, 2> for Node<O> {
    type State = ([FloatTensor<B>; 2], O::Trace);

    fn backward(self, ops: Ops<Self::State, 2>, grads: &mut Gradients, _: &mut Checkpointer) {
        let (operands, trace) = ops.state;
        let upstream = B::contiguous(grads.consume::<B>(&ops.node));
        let wanted = ops.parents.each_ref().map(Option::is_some);
        let gradients = self.0.gradients(&operands, trace, upstream, wanted);
        for (parent, gradient) in ops.parents.into_iter().zip(gradients) {
            if let (Some(parent), Some(gradient)) = (parent, gradient) {
                grads.register::<B>(parent.id, gradient);
            }
        }
    }
}
