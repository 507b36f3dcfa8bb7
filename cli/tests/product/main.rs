//! The real binary, over real sockets.

mod access;
mod act;
mod actors;
mod algorithms;
mod checkpoints;
mod cluster;
mod devices;
mod faults;
mod flow;
mod forms;
mod harness;
mod improving;
mod input;
mod learning;
mod mock;
mod monitoring;
mod python;
mod released;
mod reports;
mod search;
mod seats;
mod sequences;
mod shards;
mod snapshots;
mod supervision;
