//! Names from earlier releases, kept so that programs written against them still compile.

#[deprecated(note = "use `Options`")]
pub type Job = crate::Options;

#[deprecated(note = "use `Counters`")]
pub type Ledger = crate::Counters;
