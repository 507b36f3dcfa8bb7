//! The crate's public API, on real files.

mod encoders;
mod fitting;
mod folders;
mod formats;
mod options;
mod plausibility;
mod properties;
mod reading;
mod refusals;
mod support;
mod text;
mod writing;
