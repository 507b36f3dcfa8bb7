//! The tuned CPU path: a dense network, convolution, LSTM cell, attention or optimiser step as one
//! pass of SIMD code. This crate is internal to Understudy, and its API may change at any time.
//!
//! Kernels take and return row-major slices, and know nothing of tensors or of the other crates.
//! The matrix product holds the project's only `unsafe` code.

mod activations;
mod attention;
mod conv2d;
mod convnet;
mod dense;
mod factors;
mod gaussian;
mod lstm;
mod matmul;
mod normalize;
mod optimizer;
pub mod parallel;
mod pointer;
mod reduce;
mod softmax;
mod sparse;
mod transpose;

use std::fmt::Debug;

pub use pulp::Arch;

pub use activations::{exp, larger};
pub use attention::Attention;
pub use conv2d::Conv2d;
pub use convnet::{ConvNet, Tower};
pub use dense::{Dense, Layer, Quantity};
pub use gaussian::{LOG_STD_MIDDLE, LOG_STD_REACH, SquashedGaussian};
pub use lstm::LstmCell;
pub use normalize::{Normalize, VARIANCE_FLOOR};
pub use optimizer::{AdamStep, BETA_1, BETA_2, adam, polyak_update};
pub use pointer::Pointer;
pub use softmax::{CrossEntropy, expectations};

/// A differentiable function of two operands, with a row of output for each row of the second.
pub trait Kernel: Debug + Send + Sync + 'static {
    /// What the forward pass keeps for the backward pass.
    type Trace: Clone + Debug + Send + Sync + 'static;

    /// Returns the length of a row of output.
    fn width(&self) -> usize;

    /// Returns the output, and the trace that [`Self::gradients`] needs.
    fn forward(&self, first: &[f32], second: &[f32]) -> (Vec<f32>, Self::Trace);

    /// Carries `upstream`, the gradient at the output, back to at least the `wanted` operands.
    /// An operand that the kernel treats as a constant, such as noise or a target, gets `None`.
    fn gradients(
        &self,
        first: &[f32],
        second: &[f32],
        trace: Self::Trace,
        upstream: &[f32],
        wanted: [bool; 2],
    ) -> [Option<Vec<f32>>; 2];
}

/// Lists the instruction sets that this machine can run, from scalar to the best.
pub fn instruction_sets() -> Vec<Arch> {
    let mut sets = vec![Arch::Scalar];
    #[cfg(target_arch = "x86_64")]
    sets.extend(pulp::x86::V3::try_new().map(Arch::V3));
    sets.push(Arch::new());
    sets.dedup_by_key(|arch| std::mem::discriminant(arch));
    sets
}
