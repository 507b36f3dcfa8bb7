//! Turns a batch sampled from replay into the tensors that a loss reads.
//!
//! A batch is a list of windows, and a window is a run of consecutive steps from one episode.

mod sequences;
mod transitions;

pub use sequences::Sequences;
pub use transitions::Transitions;
