//! The crate's public API, on real files.

mod fitting;
mod folders;
mod formats;
mod reading;
mod refusals;
mod support;
mod text;
mod writing;
