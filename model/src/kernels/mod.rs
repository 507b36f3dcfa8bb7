//! The tuned CPU path: a whole network, convolution, LSTM cell, attention or optimiser step as one pass of SIMD code.
//! Each kernel has a twin in ordinary Burn operations, and `agreement.rs` holds the two together.

mod attention;
mod cell;
mod curves;
mod elementwise;
mod filters;
mod fused;
mod network;
mod pointer;
mod product;
mod rows;

pub(crate) use attention::Attention;
pub(crate) use cell::Cell;
pub(crate) use elementwise::{adam, mix};
pub(crate) use filters::Filters;
pub(crate) use fused::apply;
pub(crate) use network::{Network, Quantity};
pub(crate) use pointer::Pointer;
pub(crate) use rows::{CrossEntropy, Normalize, VARIANCE_FLOOR, odds, sum};
