//! Writes results to standard output and to files.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use atomic_write_file::AtomicWriteFile;
use serde::Serialize;

use crate::arguments::Common;

/// The reader of standard output has closed it, as `head` does. The process then ends successfully.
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

/// Makes the folder for a file that is about to be replaced. A name with another extension is more
/// likely a slip, which would destroy some other file.
pub(crate) fn prepare_file(path: &Path, extension: &str) -> Result<()> {
    let fits = path.extension().is_none_or(|found| found.eq_ignore_ascii_case(extension));
    ensure!(fits, "{} would be misnamed; end it in .{extension}", path.display());
    let folder = path.with_file_name("");
    fs::create_dir_all(&folder)
        .map_err(|cause| anyhow!("cannot create {}: {cause}", folder.display()))
}

/// Replaces `path` once the whole file is written.
pub(crate) fn write_file(
    path: &Path,
    extension: &str,
    write: impl FnOnce(&mut File) -> Result<()>,
) -> Result<()> {
    prepare_file(path, extension)?;
    let replace = || {
        let mut file = AtomicWriteFile::open(path)?;
        write(file.as_file_mut())?;
        anyhow::Ok(file.commit()?)
    };
    replace().map_err(|cause| anyhow!("cannot write {}: {cause}", path.display()))
}
