//! Names from earlier releases, kept so that programs written against them still compile.

#[deprecated(note = "use `TrainedPolicy`")]
pub type Agent = crate::TrainedPolicy;

#[deprecated(note = "use `PolicyRunner`")]
pub type Player = crate::PolicyRunner;

// This is a re-export because `use Strategy::Random` cannot see through a type alias.
#[deprecated(note = "use `AnyPolicy`")]
pub use crate::AnyPolicy as Strategy;
