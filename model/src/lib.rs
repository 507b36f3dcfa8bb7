//! Burn networks, the device they run on, and how their weights are trained and stored.

mod batches;
pub mod continuous;
mod device;
pub mod discrete;
mod discriminator;
mod encoder;
mod layers;
mod muzero;
mod onnx;
mod policy;
mod released;
mod weights;

pub use batches::{Sequences, Transitions};
pub use device::{Compute, DeviceChoice, DeviceError, read_back, to_vec};
pub use discriminator::{DiscriminatorModel, Examples};
pub use encoder::{Coverage, Encoder};
pub use layers::{Mlp, MlpConfig};
pub use muzero::{MuzeroModel, Predictions, SearchResult, Support};
pub use onnx::to_onnx;
pub use policy::{Distribution, Head, Inputs, Output, PolicyNetwork};
#[allow(deprecated)]
pub use released::{Blueprint, Discriminator, Found, Networks, Trainable, World};
pub use weights::{Adam, Archive, ArchiveError, Module, ModuleConfig, Parameters};

/// The name, in an [`Archive`], of the network that chooses actions. Every algorithm has one.
pub const POLICY: &str = "policy";

/// Returns a run with default settings. Tests build every spec from this one.
#[cfg(test)]
fn test_spec(spaces: understudy_common::Spaces) -> understudy_common::RunSpec {
    understudy_common::RunSpec::new("test", spaces, understudy_common::Algorithm::Vtrace, false)
}
