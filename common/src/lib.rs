//! What every role shares: spaces, histories, the run spec, the wire protocol and its client.

pub mod access;
mod algorithm;
mod batch;
mod branches;
mod calls;
mod column;
pub mod compression;
pub mod control;
mod figure;
pub mod frame;
mod history;
pub mod link;
pub mod message;
pub mod monitor;
pub mod packed;
mod pipeline;
pub mod pulse;
mod released;
mod returns;
mod seed;
pub mod settings;
mod space;
mod spec;
pub mod status;
mod stopwatch;
mod table;
pub mod token;
pub mod writer;

pub use algorithm::{Algorithm, AlgorithmName};
pub use batch::{Batch, Window};
pub use branches::Branch;
pub use calls::{ABSENT, Argument, UnitList};
pub use column::{Column, DType, Element};
pub use figure::Figure;
pub use history::{Done, History, HistoryError, HistorySlice};
pub use pipeline::{MAX_IN_FLIGHT, MAX_PUSH_BYTES_IN_FLIGHT, Pipeline, PushWindow};
pub use returns::{Discounted, NStep};
pub use seed::{Random, random_stream};
pub use space::{BoxSpace, Space, Spaces};
pub use spec::RunSpec;
pub use stopwatch::Stopwatch;
pub use table::{ExtraColumn, TableSpec};

/// How often each role logs its throughput.
pub const LOG_EVERY: std::time::Duration = std::time::Duration::from_secs(5);
