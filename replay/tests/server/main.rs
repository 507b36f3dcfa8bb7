//! A real server on loopback, with real clients.

mod benchmark;
mod connections;
mod experience;
mod harness;
mod queue;
mod runs;
mod snapshots;
