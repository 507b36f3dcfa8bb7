//! Burn networks, the device they run on, and the CPU kernels that speed them up.

#[cfg(all(test, feature = "wgpu"))]
mod agreement;
mod archive;
mod compute;
pub mod continuous;
mod convolution;
pub mod discrete;
mod discriminator;
mod encoder;
mod kernels;
mod lstm;
mod mlp;
mod onnx;
mod reward;
mod trainable;
mod transitions;

pub use archive::{Archive, ArchiveError};
pub use compute::{Compute, DeviceChoice, DeviceError, to_vec};
pub use discriminator::{Discriminator, Examples};
pub use encoder::Encoder;
pub use mlp::{Mlp, MlpConfig};
pub use onnx::to_onnx;
pub use trainable::Trainable;
pub use transitions::Transitions;

/// The name, in an [`Archive`], of the network that chooses actions. Every algorithm has one.
pub const POLICY: &str = "policy";
