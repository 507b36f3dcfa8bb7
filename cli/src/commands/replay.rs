//! `replay` runs a replay server until it is stopped.

use anyhow::Result;
use tokio_util::sync::CancellationToken;
use understudy_common::access::Identity;
use understudy_replay::{Options, Server};

use crate::access::{check_is_full, for_tls, token};
use crate::arguments::ServerFlags;
use crate::output::print;

pub(super) fn serve(flags: ServerFlags, stop: CancellationToken) -> Result<()> {
    let ServerFlags {
        listen,
        exit_when_done,
        dir,
        snapshot_seconds,
        metrics,
        tls_cert,
        tls_key,
        derived,
        ..
    } = flags;
    let tls = tls_cert.zip(tls_key).map(|(chain, key)| Identity::load(&chain, &key)).transpose()?;
    let token = token()?;
    token.as_deref().map(check_is_full).transpose()?;
    let derived = (derived.tls && tls.is_none()).then(|| for_tls(token.as_deref())).transpose()?;
    let derived = derived.map(Identity::from_token);
    let snapshot_every = snapshot_seconds;
    let options = Options { token, tls, exit_when_done, dir, snapshot_every, metrics };
    let mut server = Server::bind(&listen, options)?;
    if let Some(identity) = derived {
        server = server.with_client_tls(identity);
    }
    print(format_args!("listening on {}", server.address()))?;
    Ok(server.run(stop)?)
}
