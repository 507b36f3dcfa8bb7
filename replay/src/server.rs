//! Starts and stops the server's threads: sockets, the dispatcher and snapshots.

use std::future::pending;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{debug, info};
use understudy_common::access::Identity;
use understudy_common::pulse;

use crate::broadcast::Broadcast;
use crate::connection::Handler;
use crate::dispatcher::{Dispatcher, Event};
use crate::listener::Listener;
use crate::metrics;
use crate::snapshot::{Folder, SnapshotWriter};

const MAX_CONNECTIONS: usize = 8_192;
const MAX_SCRAPES: usize = 64;
pub(crate) const EVENT_QUEUE: usize = 128;
const TICK: Duration = Duration::from_millis(250);

/// A replay server that is bound to its addresses and has locked its folder.
pub struct Server {
    listener: Listener,
    metrics: Option<Listener>,
    folder: Option<Folder>,
    options: Options,
    /// Clients get this certificate. Scrapers get only one that the options name.
    client_tls: Option<Identity>,
}

/// How a [`Server`] authenticates clients, keeps snapshots and exposes metrics.
#[derive(Clone, Default)]
pub struct Options {
    /// The secret that clients must show. An empty one counts as none.
    pub token: Option<String>,
    pub tls: Option<Identity>,
    /// Whether to stop once a run has finished.
    pub exit_when_done: bool,
    /// The folder for snapshots. Without one, nothing is saved.
    pub dir: Option<PathBuf>,
    /// The time from the end of one snapshot to the start of the next.
    pub snapshot_every: Duration,
    /// The address to serve Prometheus on.
    pub metrics: Option<String>,
}

/// Why the server could not start or had to stop.
#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error("{address} is already in use; stop what listens there, or choose another with {flag}")]
    InUse { address: String, flag: &'static str },
    #[error(
        "other machines can reach {0}, so it needs a token; set UNDERSTUDY_TOKEN to one secret \
         for every process, or listen on 127.0.0.1"
    )]
    NoToken(String),
    #[error("cannot listen on {address}: {cause}; give {flag} a HOST:PORT of this machine")]
    Listen { address: String, flag: &'static str, cause: io::Error },
    #[error("cannot keep snapshots in {}: {}", .0.display(), .1)]
    Folder(PathBuf, io::Error),
    #[error("cannot start the replay server: {0}")]
    Start(#[from] io::Error),
    #[error("the replay server crashed")]
    Crashed,
    #[error("the replay benchmark failed: {0}")]
    Benchmark(String),
}

impl Server {
    pub fn bind(address: &str, mut options: Options) -> Result<Self, ServerError> {
        options.token.take_if(|token| token.is_empty());
        let bind = |address, flag| Listener::bind(address, flag, options.token.is_some());
        let listener = bind(address, "--listen")?;
        let metrics = options.metrics.as_deref().map(|at| bind(at, "--metrics")).transpose()?;
        let folder = options.dir.as_deref().map(Folder::lock).transpose()?;
        Ok(Self { listener, metrics, folder, client_tls: options.tls.clone(), options })
    }

    /// Takes clients only over TLS, and leaves the metrics port as the options have it.
    pub fn with_client_tls(self, identity: Identity) -> Self {
        Self { client_tls: Some(identity), ..self }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// Serves on this thread until `stop` is cancelled or, if the options say so, a run is done.
    pub fn run(self, stop: CancellationToken) -> Result<(), ServerError> {
        let Self { listener, metrics, mut folder, options, client_tls } = self;
        // The usual soft limit of 1,024 would be the limit on actors.
        if let Err(cause) = rlimit::increase_nofile_limit(2 * MAX_CONNECTIONS as u64) {
            debug!("cannot raise the limit on open files: {cause}");
        }
        let restored = folder.as_mut().map(|folder| pulse::during(|| folder.restore(&stop)));
        let restored = restored.transpose()?.flatten();
        if stop.is_cancelled() {
            return Ok(());
        }
        let (events, inbox) = mpsc::channel(EVENT_QUEUE);
        let broadcast = Broadcast::default();
        let stop = stop.child_token();
        let writer = folder
            .map(|folder| SnapshotWriter::start(folder, options.snapshot_every, events.clone()))
            .transpose()?;
        let handler = Handler::new(options.token.as_deref(), client_tls, events, broadcast.clone());
        let dispatcher =
            Dispatcher::new(broadcast, restored, options.exit_when_done.then(|| stop.clone()));
        let dispatcher = thread::Builder::new().name("dispatcher".to_owned()).spawn(move || {
            dispatcher.serve(inbox);
        })?;

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let serving = serve(listener, metrics, options.tls, handler.into());
        let served = runtime.block_on(stop.run_until_cancelled(serving));
        // This ends every connection, so nothing is acknowledged that the last snapshot lacks.
        drop(runtime);
        if writer.map(SnapshotWriter::finish).transpose()? == Some(false) {
            return Ok(());
        }
        dispatcher.join().map_err(|_| ServerError::Crashed)?;
        Ok(served.unwrap_or(Ok(()))?)
    }
}

/// Accepts clients and metrics scrapes, and sends ticks, until the dispatcher stops.
async fn serve(
    listener: Listener,
    metrics: Option<Listener>,
    metrics_tls: Option<Identity>,
    handler: Arc<Handler>,
) -> io::Result<()> {
    let clients = listener.accept(MAX_CONNECTIONS, |stream, incoming| {
        let handler = handler.clone();
        async move { handler.serve(stream, incoming).await }
    });
    let scrapes = async {
        let Some(listener) = metrics else { return pending().await };
        let scheme = if metrics_tls.is_some() { "https" } else { "http" };
        info!("metrics are at {scheme}://{}/metrics", listener.address);
        let serve = |stream, incoming| {
            metrics::serve(handler.clone(), metrics_tls.clone(), stream, incoming)
        };
        listener.accept(MAX_SCRAPES, serve).await
    };
    tokio::select! {
        ended = clients => ended,
        ended = scrapes => ended,
        () = send_ticks(&handler.events) => Ok(()),
    }
}

pub(crate) async fn send_ticks(events: &mpsc::Sender<Event>) {
    while events.send(Event::Tick).await.is_ok() {
        sleep(TICK).await;
    }
}
