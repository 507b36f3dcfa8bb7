//! The replay server: it stores what actors push, serves batches to the learner, holds the two to
//! one pace, and passes the run and its weights the other way. It knows no tensors or algorithms.

mod benchmark;
mod broadcast;
mod connection;
mod dispatcher;
mod limiter;
mod listener;
mod lockstep;
mod meter;
mod metrics;
mod peers;
mod receipts;
mod refusal;
mod run;
mod server;
#[cfg(test)]
mod simulation;
mod snapshot;
mod store;
mod sum_tree;

pub use benchmark::{Rates, benchmark};
pub use server::{Options, Server, ServerError};
