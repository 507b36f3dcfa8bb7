//! The layers that models are built from. Each runs as a fused kernel on the CPU, and as ordinary
//! Burn operations on other devices.

pub(crate) mod convolution;
pub(crate) mod lstm;
mod mlp;
pub(crate) mod units;

pub use mlp::{Mlp, MlpConfig};
