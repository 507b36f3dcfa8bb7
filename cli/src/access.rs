//! Reads and creates the cluster's token, and gathers what a client needs to reach replay.

use std::fmt::Write as _;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::{env, fs};

use anyhow::{Result, anyhow, bail, ensure};
use tempfile::NamedTempFile;
use understudy_common::access::{Address, Servers, Trust};

use crate::arguments::ClientFlags;
use crate::output::print;

const MAX_SHARDS: usize = 256;
/// A token must fit in the hello message that opens a connection.
const MAX_TOKEN_BYTES: usize = 1_024;

impl ClientFlags {
    pub(crate) fn servers(self) -> Result<Servers> {
        let addresses = self.replay;
        ensure!(addresses.len() <= MAX_SHARDS, "--replay takes up to {MAX_SHARDS} addresses");
        for (index, address) in addresses.iter().enumerate() {
            ensure!(!addresses[..index].contains(address), "--replay names {address} twice");
        }
        let tls = self.tls_ca.as_deref().map(Trust::load).transpose()?;
        Ok(Servers { addresses, token: token()?, tls })
    }
}

/// Reads the token from the environment. It has no flag, because any user can read a process's
/// arguments.
pub(crate) fn token() -> Result<Option<String>> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    match (variable("UNDERSTUDY_TOKEN"), variable("UNDERSTUDY_TOKEN_FILE")) {
        (Some(token), _) => match token.to_str() {
            Some(token) => checked(token, "UNDERSTUDY_TOKEN").map(Some),
            None => bail!("UNDERSTUDY_TOKEN is not UTF-8 text"),
        },
        (None, Some(file)) => read(file.as_ref()).map(Some),
        (None, None) => Ok(None),
    }
}

pub(crate) fn create_token(file: &Path, join: &[Address]) -> Result<()> {
    let create = || {
        // A temporary file is readable only by its owner, and appears whole or not at all.
        let mut new = NamedTempFile::new_in(std::path::absolute(file)?.with_file_name(""))?;
        writeln!(new, "{:032x}", rand::random::<u128>())?;
        new.as_file().sync_all()?;
        new.persist_noclobber(file).map(drop).map_err(|failure| failure.error)
    };
    if !file.exists()
        && let Err(cause) = create()
        && cause.kind() != ErrorKind::AlreadyExists
    {
        bail!("cannot create {}: {}", file.display(), cause.kind());
    }
    let token = read(file)?;
    let Some((first, others)) = join.split_first() else { return Ok(()) };
    let mut addresses = first.to_string();
    others.iter().try_for_each(|address| write!(addresses, ",{address}"))?;
    let token = shlex::try_quote(&token)?;
    let addresses = shlex::try_quote(&addresses)?;
    print(format_args!("UNDERSTUDY_TOKEN={token} understudy actor --replay {addresses}"))
}

fn read(file: &Path) -> Result<String> {
    let source = format!("the token file {}", file.display());
    let text =
        fs::read_to_string(file).map_err(|cause| anyhow!("cannot read {source}: {cause}"))?;
    checked(&text, &source)
}

fn checked(text: &str, source: &str) -> Result<String> {
    let token = text.trim();
    ensure!(!token.is_empty(), "{source} is blank");
    ensure!(token.len() <= MAX_TOKEN_BYTES, "{source} has more than {MAX_TOKEN_BYTES} bytes");
    Ok(token.to_owned())
}
