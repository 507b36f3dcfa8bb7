//! The crate's public API, on real files.

mod fitting;
mod reading;
mod refusals;
mod support;
mod writing;
