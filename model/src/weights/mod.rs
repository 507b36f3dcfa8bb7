//! How a model's weights are listed, optimised and stored.

mod adam;
mod archive;
mod module;

pub use adam::Adam;
pub use archive::{Archive, ArchiveError};
pub use module::{Module, ModuleConfig, Parameters};
pub(crate) use module::{map_parameters, with_gradients};
