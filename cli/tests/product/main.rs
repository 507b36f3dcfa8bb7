//! The real binary, over real sockets.

mod act;
mod actors;
mod checkpoints;
mod cluster;
mod devices;
mod harness;
mod input;
mod learning;
mod mock;
mod supervision;
