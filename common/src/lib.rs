//! What every role shares: spaces, histories, the run spec, the wire protocol and its client.

pub mod access;
mod algorithm;
mod batch;
mod branches;
mod calls;
mod column;
pub mod compression;
mod figure;
pub mod frame;
mod history;
pub mod link;
pub mod message;
pub mod packed;
pub mod pulse;
mod released;
mod returns;
mod seed;
pub mod settings;
mod space;
mod spec;
pub mod status;
mod table;

pub use algorithm::{Algorithm, AlgorithmName};
pub use batch::{Batch, Window};
pub use branches::Branch;
pub use calls::{ABSENT, Argument, UnitList};
pub use column::{Column, DType, Element};
pub use figure::Figure;
pub use history::{Done, History, HistoryError, HistorySlice};
pub use returns::{Discounted, NStep};
pub use seed::{Random, random_stream};
pub use space::{BoxSpace, Space, Spaces};
pub use spec::RunSpec;
pub use table::{ExtraColumn, TableSpec};

/// How often each role logs its throughput.
pub const LOG_EVERY: std::time::Duration = std::time::Duration::from_secs(5);
