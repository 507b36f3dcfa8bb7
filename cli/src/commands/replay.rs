//! `replay` runs a replay server until it is stopped.

use anyhow::Result;
use tokio_util::sync::CancellationToken;
use understudy_common::access::Identity;
use understudy_replay::{Options, Server};

use crate::access::token;
use crate::arguments::ServerFlags;
use crate::output::print;

pub(super) fn serve(flags: ServerFlags, stop: CancellationToken) -> Result<()> {
    let ServerFlags { listen, exit_when_done, dir, snapshot_seconds, metrics, tls_cert, tls_key } =
        flags;
    let tls = tls_cert.zip(tls_key).map(|(chain, key)| Identity::load(&chain, &key)).transpose()?;
    let snapshot_every = snapshot_seconds;
    let options = Options { token: token()?, tls, exit_when_done, dir, snapshot_every, metrics };
    let server = Server::bind(&listen, options)?;
    print(format_args!("listening on {}", server.address()))?;
    Ok(server.run(stop)?)
}
