//! Reads and creates the cluster's token, and gathers what a client needs to reach replay.

use std::fmt::Write as _;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::{env, fs};

use anyhow::{Result, anyhow, bail, ensure};
use tempfile::NamedTempFile;
use tracing::warn;
use understudy_common::access::{Servers, Trust};
use understudy_common::token::{FEWEST_TLS_TOKEN_BYTES, Rights, is_derived};

use crate::arguments::{ClientFlags, TokenFlags, TokenRole};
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
        let token = token()?;
        let tls = match self.tls_ca {
            Some(authorities) => Some(Trust::load(&authorities)?),
            None if self.derived.tls => Some(Trust::from_token(for_tls(token.as_deref())?)),
            None => None,
        };
        Ok(Servers { addresses, token, tls })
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

/// Checks that there is a token from which a key can safely follow.
pub(crate) fn for_tls(token: Option<&str>) -> Result<&str> {
    token.filter(|token| token.len() >= FEWEST_TLS_TOKEN_BYTES).ok_or_else(|| {
        anyhow!(
            "--tls needs a token of {FEWEST_TLS_TOKEN_BYTES} characters or more; make one with \
             `understudy token FILE`, and set UNDERSTUDY_TOKEN_FILE"
        )
    })
}

pub(crate) fn check_is_full(token: &str) -> Result<()> {
    ensure!(!is_derived(token), "that token is an actor's or a watcher's; give the cluster's own");
    Ok(())
}

pub(crate) fn create_token(TokenFlags { file, join, role, derived }: TokenFlags) -> Result<()> {
    let file = file.as_path();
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
    let rights = match role {
        Some(TokenRole::Watcher) => Rights::Watcher,
        None if join.is_empty() => return Ok(()),
        _ => Rights::Actor,
    };
    check_is_full(&token)?;
    if derived.tls {
        for_tls(Some(&token))?;
    } else if token.len() < FEWEST_TLS_TOKEN_BYTES {
        warn!(
            "the cluster's token is so short that whoever gets this one could guess it; make a new one"
        );
    }
    let token = rights.token(&token);
    let Some((first, others)) = join.split_first() else { return print(token) };
    let mut addresses = first.to_string();
    others.iter().try_for_each(|address| write!(addresses, ",{address}"))?;
    let tls = if derived.tls { " --tls" } else { "" };
    let addresses = shlex::try_quote(&addresses)?;
    print(format_args!("UNDERSTUDY_TOKEN={token} understudy actor --replay {addresses}{tls}"))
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
