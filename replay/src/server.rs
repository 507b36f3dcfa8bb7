//! The listening socket, and the two threads behind it.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;
use std::{io, net, thread};

use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{Span, warn};

use crate::board::Board;
use crate::connection::{Gate, LINGER};
use crate::hub::{Event, Hub};
use crate::peers::PeerId;

const MAX_CONNECTIONS: usize = 8_192;
const EVENT_QUEUE: usize = 128;
const TICK: Duration = Duration::from_millis(250);
const FIRST_ACCEPT_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_ACCEPT_PAUSE: Duration = Duration::from_secs(2);

/// A replay server that is bound to its address.
pub struct Server {
    listener: net::TcpListener,
    address: SocketAddr,
    options: Options,
}

#[derive(Clone, Default)]
pub struct Options {
    /// The secret that clients must show. An empty one counts as none.
    pub token: Option<String>,
    /// Whether to stop once a run has finished.
    pub exit_when_done: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error("{0} is already in use; stop what listens there, or choose another with --listen")]
    InUse(String),
    #[error(
        "other machines can reach {0}, so it needs a token; set UNDERSTUDY_TOKEN to one secret \
         for every process, or listen on 127.0.0.1"
    )]
    NoToken(String),
    #[error("cannot listen on {0}: {1}; give --listen a HOST:PORT of this machine")]
    Listen(String, io::Error),
    #[error("cannot start the replay server: {0}")]
    Start(io::Error),
    #[error("the replay server crashed")]
    Crashed,
    #[error("the replay benchmark failed: {0}")]
    Benchmark(String),
}

impl Server {
    pub fn bind(address: &str, mut options: Options) -> Result<Self, ServerError> {
        let cannot_listen = |cause: io::Error| match cause.kind() {
            io::ErrorKind::AddrInUse => ServerError::InUse(address.to_owned()),
            _ => ServerError::Listen(address.to_owned(), cause),
        };
        options.token.take_if(|token| token.is_empty());
        let candidates: Vec<_> = address.to_socket_addrs().map_err(cannot_listen)?.collect();
        let local = candidates.iter().all(|candidate| candidate.ip().to_canonical().is_loopback());
        if !local && options.token.is_none() {
            return Err(ServerError::NoToken(address.to_owned()));
        }
        // On Unix this sets SO_REUSEADDR, so a restarted server gets its port back at once.
        let listener = net::TcpListener::bind(&candidates[..]).map_err(cannot_listen)?;
        listener.set_nonblocking(true).map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        Ok(Self { listener, address, options })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves on this thread until `stop` is cancelled or, if the options say so, a run is done.
    pub fn run(self, stop: CancellationToken) -> Result<(), ServerError> {
        let Options { token, exit_when_done } = self.options;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(ServerError::Start)?;
        let listener = runtime.block_on(async { TcpListener::from_std(self.listener) });
        let listener = listener.map_err(ServerError::Start)?;

        let (events, inbox) = mpsc::channel(EVENT_QUEUE);
        let board = Board::default();
        let gate = Arc::new(Gate { token, events, board: board.view() });
        let (hub, span) = (Hub::new(board, exit_when_done), Span::current());
        let hub = thread::Builder::new()
            .name("replay-hub".to_owned())
            .spawn(move || span.in_scope(|| hub.serve(inbox)))
            .map_err(ServerError::Start)?;

        runtime.block_on(stop.run_until_cancelled(serve(listener, gate)));
        // This ends every connection, and with the last of them the hub's queue.
        drop(runtime);
        hub.join().map_err(|_| ServerError::Crashed)
    }
}

/// Returns once the hub has stopped and its last frames are written.
async fn serve(listener: TcpListener, gate: Arc<Gate>) {
    let connections = TaskTracker::new();
    let ticking = async {
        while gate.events.send(Event::Tick).await.is_ok() {
            sleep(TICK).await;
        }
    };
    tokio::select! {
        () = accept(listener, &gate, &connections) => {}
        () = ticking => {}
        () = gate.events.closed() => {}
    }
    connections.close();
    let _ = timeout(LINGER, connections.wait()).await;
}

async fn accept(listener: TcpListener, gate: &Arc<Gate>, connections: &TaskTracker) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let mut pause = FIRST_ACCEPT_PAUSE;
    let mut accepted = 0;
    while let Ok(place) = places.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, from)) => {
                pause = FIRST_ACCEPT_PAUSE;
                accepted += 1;
                let (gate, id) = (gate.clone(), PeerId(accepted));
                connections.spawn(async move {
                    gate.serve(stream, from, id).await;
                    drop(place);
                });
            }
            Err(cause) => {
                warn!("cannot accept a connection: {cause}; with many actors, raise `ulimit -n`");
                sleep(pause).await;
                pause = LONGEST_ACCEPT_PAUSE.min(pause * 2);
            }
        }
    }
}
