//! The tuned CPU path: a whole network, convolution, LSTM cell, attention or optimiser step as one pass of SIMD code.
//! Each kernel has a twin in ordinary Burn operations, and `agreement.rs` holds the two together.

mod attention;
mod bands;
mod cell;
mod curves;
mod elementwise;
mod filters;
mod fused;
mod helpers;
mod network;
mod pointer;
mod product;
mod rows;
mod squash;

pub(crate) use attention::Attention;
pub(crate) use bands::Banded;
pub(crate) use cell::Cell;
pub(crate) use curves::{exp, larger};
pub(crate) use elementwise::{adam, mix};
pub(crate) use filters::Filters;
pub(crate) use fused::apply;
pub(crate) use helpers::Offer;
pub(crate) use network::{Network, Quantity};
pub(crate) use pointer::Pointer;
pub(crate) use rows::{CrossEntropy, Normalize, VARIANCE_FLOOR, expectations};
pub(crate) use squash::Squash;
