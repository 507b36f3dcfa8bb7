//! Says how to start the `understudy` command again, for the roles of a cluster.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

/// An executable, and any arguments that come before the command's own, as an interpreter needs.
#[derive(Clone, Debug)]
pub struct Program {
    pub executable: PathBuf,
    pub arguments: Vec<OsString>,
}

impl Program {
    pub(crate) fn new(executable: PathBuf) -> Self {
        Self { executable, arguments: Vec::new() }
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.executable);
        command.args(&self.arguments);
        command
    }
}
