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
mod moments;
mod networks;
mod onnx;
mod policy;
mod reward;
mod search;
mod sequences;
mod support;
mod trainable;
mod transitions;
mod world;

pub use archive::{Archive, ArchiveError};
pub use compute::{Compute, DeviceChoice, DeviceError, read_back, to_vec};
pub use discriminator::{Discriminator, Examples};
pub use encoder::Encoder;
pub use mlp::{Mlp, MlpConfig};
pub use networks::{Blueprint, Networks};
pub use onnx::to_onnx;
pub use policy::{Distribution, Head, Inputs, Output, PolicyNetwork};
pub use search::Found;
pub use sequences::Sequences;
pub use support::Support;
pub use trainable::Trainable;
pub use transitions::Transitions;
pub use world::World;

/// The name, in an [`Archive`], of the network that chooses actions. Every algorithm has one.
pub const POLICY: &str = "policy";

#[cfg(test)]
fn test_spec(spaces: understudy_common::Spaces) -> understudy_common::RunSpec {
    understudy_common::RunSpec::new("test", spaces, understudy_common::Algorithm::Vtrace, false)
}
