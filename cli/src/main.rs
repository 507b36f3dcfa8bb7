//! The `understudy` command.

use std::process::ExitCode;

/// Small tensors come and go at every step, and the system allocator is several times slower.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    understudy::main()
}
