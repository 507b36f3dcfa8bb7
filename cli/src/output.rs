//! Results on standard output.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Result, bail};
use serde::Serialize;

use crate::arguments::Common;

/// Whatever read standard output has closed it, as `head` does. That is no failure.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub(crate) struct Unread;

impl Common {
    pub(crate) fn report(self, json: &impl Serialize, text: impl Display) -> Result<()> {
        if self.json { print(serde_json::to_string(json)?) } else { print(text) }
    }
}

pub(crate) fn print(line: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Ok(()) => Ok(()),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => bail!(Unread),
        Err(error) => bail!("cannot write to standard output: {error}"),
    }
}
