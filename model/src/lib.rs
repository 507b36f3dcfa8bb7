//! Burn networks, the device they run on, and how their weights are trained and stored.

mod batches;
mod device;
mod discriminator;
mod encoder;
mod heads;
mod layers;
mod muzero;
mod onnx;
mod policy;
mod released;
mod weights;

pub use batches::{Sequences, Transitions};
pub use device::{
    Compute, DeviceChoice, DeviceError, ResultReader, read_back, read_back_count, to_vec,
};
pub use discriminator::{DiscriminatorModel, Examples};
pub use encoder::{Coverage, Encoder, has_large_picture, shift_images};
pub use heads::{
    ActionDistribution, ActionSampler, Choice, CloningLoss, Gaussian, GaussianNoise, Sample, argmax,
};
pub use layers::{Mlp, MlpConfig};
pub use muzero::{MuzeroModel, Predictions, SearchResult, Support};
pub use onnx::{reward_to_onnx, to_onnx};
pub use policy::critic::{CRITIC, critic_input, critic_network};
pub use policy::values::{Choices, LegalValues};
pub use policy::{Features, Inputs, PolicyModel};
pub use released::*;
pub use weights::{Adam, Archive, ArchiveError, Module, ModuleConfig, Parameters};

/// The name, in an [`Archive`], of the network that chooses actions. Every algorithm has one.
pub const POLICY: &str = "policy";

/// Returns a run with default settings. Tests build every spec from this one.
#[cfg(test)]
fn test_spec(spaces: understudy_common::Spaces) -> understudy_common::RunSpec {
    let algo = understudy_common::Algorithm::Vtrace;
    understudy_common::RunSpec::with_settings("test", spaces, algo, Default::default())
}
