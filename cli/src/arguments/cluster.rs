//! Defines the flags with which the roles of a cluster find and trust each other.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::FalseyValueParser;
use clap::{Args, ValueEnum};
use understudy_common::access::Address;

const DEFAULT_ADDRESS: &str = "127.0.0.1:7450";

#[derive(Args)]
pub(crate) struct ServerFlags {
    /// Port 0 takes a free one. Beyond loopback, UNDERSTUDY_TOKEN must be set
    #[arg(long, default_value = DEFAULT_ADDRESS, value_name = "HOST:PORT")]
    pub(crate) listen: String,
    /// Exit when a run finishes, instead of waiting for the next
    #[arg(long)]
    pub(crate) exit_when_done: bool,
    /// Keep snapshots in this folder, and start from the one that it holds
    #[arg(long)]
    pub(crate) dir: Option<PathBuf>,
    /// The time between snapshots
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = interval, requires = "dir")]
    pub(crate) snapshot_seconds: Duration,
    /// Serve Prometheus metrics here
    #[arg(long, value_name = "HOST:PORT")]
    pub(crate) metrics: Option<String>,
    /// Take only TLS connections, showing this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub(crate) tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub(crate) tls_key: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) derived: TlsFlag,
    #[command(flatten)]
    pub(crate) restarts: RestartFlag,
}

#[derive(Args, Clone)]
pub(crate) struct ClientFlags {
    /// The replay server, or several with commas between. Their secret goes in UNDERSTUDY_TOKEN
    #[arg(long, default_value = DEFAULT_ADDRESS, value_name = "HOST:PORT", value_delimiter = ',')]
    pub(crate) replay: Vec<Address>,
    /// Use TLS, and trust servers whose certificates come from this PEM file's authorities
    #[arg(long, value_name = "FILE")]
    pub(crate) tls_ca: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) derived: TlsFlag,
}

#[derive(Args, Clone, Copy)]
pub(crate) struct TlsFlag {
    /// Use TLS, with a key that follows from the cluster's token
    #[arg(long, env = "UNDERSTUDY_TLS", value_parser = FalseyValueParser::new())]
    pub(crate) tls: bool,
}

#[derive(Args, Clone, Copy)]
pub(crate) struct RestartFlag {
    /// Start this role again when it crashes, unless it keeps crashing or says why it cannot go on
    #[arg(long)]
    pub(crate) restart: bool,
}

#[derive(Args)]
pub(crate) struct TokenFlags {
    pub(crate) file: PathBuf,
    /// Print the line, with an actor's token, that joins an actor to replay at this address
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',')]
    pub(crate) join: Vec<Address>,
    /// Print a token that can do only what this role needs
    #[arg(long, conflicts_with = "join", ignore_case = true)]
    pub(crate) role: Option<TokenRole>,
    #[command(flatten)]
    pub(crate) derived: TlsFlag,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum TokenRole {
    Actor,
    Watcher,
}

pub(super) fn interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.01..=1e7).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected seconds from 0.01 to 10000000")
}
