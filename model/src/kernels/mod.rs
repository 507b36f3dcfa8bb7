//! The tuned CPU path: a whole network, LSTM cell or optimiser step as one pass of SIMD code.
//! Each kernel has a twin in ordinary Burn operations, and `agreement.rs` holds the two together.

mod cell;
mod elementwise;
mod fused;
mod network;
mod product;

pub(crate) use cell::Cell;
pub(crate) use elementwise::{adam, mix};
pub(crate) use fused::apply;
pub(crate) use network::{Network, Quantity};
