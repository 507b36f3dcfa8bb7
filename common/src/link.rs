//! A connection to replay that reconnects by itself, for threads that compute.

mod client;

use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use crossbeam_channel::{Receiver, Select};
use tokio::sync::mpsc;
use tokio::sync::mpsc::error::TrySendError;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::client::Client;
use crate::Stopwatch;
use crate::access::{Address, Servers, Stream};
use crate::control::Failure;
use crate::frame::FrameError;
use crate::message::{Reply, Request, Role};
use crate::monitor::Monitor;

const QUEUE: usize = 64;

/// A connection to the first of its servers or, while that one is away, to another. It runs on its
/// own thread until it is dropped or refused.
pub struct Link {
    events: Receiver<Event>,
    _stop: DropGuard,
}

/// A link to each server.
pub struct Links(Vec<Link>);

/// What a link may be given beside its servers and its role.
#[derive(Clone, Default)]
pub struct LinkOptions {
    /// The owner runs this while its work waits for replay, so that replay can name the bottleneck.
    pub waiting: Stopwatch,
    /// An actor's place among those of a reproducible run.
    pub rank: Option<usize>,
    /// Whether all weights are sent, and in order. Otherwise they wait while the link is behind,
    /// and newer ones replace them.
    pub sends_all_weights: bool,
}

/// What a link reports to the thread that owns it.
pub enum Event {
    /// A new connection, on which replay knows nothing of what was sent before.
    Connected(Outbox),
    Reply(Reply),
    /// The connection broke or could not be made. The link tries again.
    Lost(String),
    /// The link has given up.
    Failed(LinkError),
}

/// Sends on one connection. Once that is lost, what is sent goes nowhere.
#[derive(Clone, Default)]
pub struct Outbox(Option<(mpsc::Sender<Request>, Arc<Monitor>)>);

/// Why a link gave up reconnecting.
#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("replay at {0} refused: {1}")]
    Refused(Address, String),
    #[error(
        "TLS with replay at {0} failed: {1}; with --tls, check that replay has --tls too and that \
         the token is from its cluster; with --tls-ca, check that replay has --tls-cert, and that \
         the certificate is for this host and from that authority"
    )]
    Untrusted(Address, io::Error),
    #[error("cannot send a message: {0}; use fewer environments or smaller networks")]
    Unsendable(FrameError),
    #[error("cannot start the network thread: {0}")]
    Start(#[from] io::Error),
    #[error("the network thread has stopped")]
    Stopped,
}

impl Link {
    pub fn open(servers: Servers, role: Role) -> Result<Self, LinkError> {
        Self::open_with(servers, role, LinkOptions::default())
    }

    pub fn open_with(
        servers: Servers,
        role: Role,
        options: LinkOptions,
    ) -> Result<Self, LinkError> {
        let runtime = runtime()?;
        let (link, running) = Self::over(dial_tcp, servers, role, options);
        thread::Builder::new().name("link".to_owned()).spawn(move || runtime.block_on(running))?;
        Ok(link)
    }

    /// Makes a link over any network, and the future that the caller must run for it.
    pub fn over<F: Future<Output = io::Result<Box<dyn Stream>>>>(
        dial: fn(Servers, Address) -> F,
        servers: Servers,
        role: Role,
        options: LinkOptions,
    ) -> (Self, impl Future<Output = ()>) {
        let (sender, events) = crossbeam_channel::bounded(QUEUE);
        let stop = CancellationToken::new();
        let link = Self { events, _stop: stop.clone().drop_guard() };
        let client = Client { dial, servers, role, options };
        (link, async move { _ = stop.run_until_cancelled(client.run(&sender)).await })
    }

    pub fn events(&self) -> &Receiver<Event> {
        &self.events
    }

    /// Returns the next event, if one comes within `wait`. A failure comes as the error.
    pub fn next(&self, wait: Duration) -> Result<Option<Event>, LinkError> {
        Ok(next_of(std::slice::from_ref(self), wait)?.map(|(_, event)| event))
    }
}

impl Links {
    pub fn open(servers: &Servers, role: Role) -> Result<Self, LinkError> {
        Self::open_with(servers, role, &LinkOptions::default())
    }

    pub fn open_with(
        servers: &Servers,
        role: Role,
        options: &LinkOptions,
    ) -> Result<Self, LinkError> {
        let link = |address: &Address| {
            let server = Servers { addresses: vec![address.clone()], ..servers.clone() };
            Link::open_with(server, role, options.clone())
        };
        servers.addresses.iter().map(link).collect::<Result<_, _>>().map(Self)
    }

    /// Returns the next event of any link, as [`Link::next`] does, with the index of its server.
    pub fn next(&self, wait: Duration) -> Result<Option<(usize, Event)>, LinkError> {
        next_of(&self.0, wait)
    }
}

/// Tells each server that can be reached within `limit` that this role is ending with an error.
pub fn report_failure(servers: &Servers, role: Role, failure: &Failure, limit: Duration) {
    let Ok(runtime) = runtime() else { return };
    let mut reports = tokio::task::JoinSet::new();
    for address in servers.addresses.clone() {
        let options = LinkOptions::default();
        let client = Client { dial: dial_tcp, servers: servers.clone(), role, options };
        let failure = failure.clone();
        let report = async move { client.report_failure(&address, failure).await };
        reports.spawn_on(report, runtime.handle());
    }
    let _ = runtime.block_on(async { tokio::time::timeout(limit, reports.join_all()).await });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
}

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

async fn dial_tcp(servers: Servers, address: Address) -> io::Result<Box<dyn Stream>> {
    servers.dial(&address).await
}

fn next_of(links: &[Link], wait: Duration) -> Result<Option<(usize, Event)>, LinkError> {
    // A busy learner asks after every update, and a select would yield the core each time.
    if wait.is_zero() && links.iter().all(|link| link.events.is_empty()) {
        return Ok(None);
    }
    let mut select = Select::new();
    links.iter().for_each(|link| _ = select.recv(&link.events));
    let Ok(ready) = select.select_timeout(wait) else { return Ok(None) };
    let index = ready.index();
    match ready.recv(&links[index].events).map_err(|_| LinkError::Stopped)? {
        Event::Failed(error) => Err(error),
        event => Ok(Some((index, event))),
    }
}

impl Outbox {
    /// Queues a request, and waits while the queue is full.
    pub fn send(&self, request: Request) {
        // The owner hears of a loss, and resends what matters on the next connection.
        if let Some((queue, _)) = &self.0
            && let Err(TrySendError::Full(request)) = queue.try_send(request)
        {
            let _ = queue.blocking_send(request);
        }
    }

    /// Whether a few requests can be sent without waiting.
    pub fn has_room(&self) -> bool {
        self.0.as_ref().is_some_and(|(queue, _)| !queue.is_closed() && queue.capacity() > QUEUE / 2)
    }

    /// The measurements of this connection, if there is one.
    pub fn monitor(&self) -> Option<&Monitor> {
        self.0.as_ref().map(|(_, monitor)| &**monitor)
    }

    /// The round trip is zero for a server of the first release, which takes one push at a time.
    pub fn round_trip(&self) -> Duration {
        self.monitor().map_or(Duration::ZERO, Monitor::round_trip)
    }
}
