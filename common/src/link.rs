//! A connection to replay that reconnects by itself, for threads that compute.

use std::convert::Infallible;
use std::time::{Duration, Instant};
use std::{io, thread};

use crossbeam_channel::{Receiver, Select, TrySendError};
use tokio::io::{AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::{info, warn};

use crate::access::{Address, Servers, Stream};
use crate::compression::Compressor;
use crate::frame::{self, FrameError, FrameReader, HEARTBEAT, MAX_FRAME_BYTES};
use crate::message::{Greeting, Hello, PROTOCOL_VERSION, Reply, Request, Role};

const QUEUE: usize = 64;
const FIRST_RETRY: Duration = Duration::from_millis(20);
const LONGEST_RETRY: Duration = Duration::from_secs(1);
const WARN_EVERY: Duration = Duration::from_secs(10);
/// An address that drops packets must not hold up the next for long.
const DIAL_LIMIT: Duration = Duration::from_secs(4);
/// A link that has failed over checks this often whether its first server is back.
const FAILBACK_EVERY: Duration = Duration::from_secs(10);

type Reader = FrameReader<ReadHalf<Box<dyn Stream>>>;
type Writer = WriteHalf<Box<dyn Stream>>;

/// A connection to the first of its servers or, while that one is away, to another. It runs on its
/// own thread until it is dropped or refused.
pub struct Link {
    events: Receiver<Event>,
    _stop: DropGuard,
}

/// A link to each server.
pub struct Links(Vec<Link>);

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
pub struct Outbox(Option<mpsc::Sender<Request>>);

/// Why a link gave up reconnecting.
#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("replay at {0} refused: {1}")]
    Refused(Address, String),
    #[error(
        "TLS with replay at {0} failed: {1}; check that replay has --tls-cert, and that the \
         certificate is for this host and from the authority in --tls-ca"
    )]
    Untrusted(Address, io::Error),
    #[error("cannot send a message: {0}; use fewer environments or smaller networks")]
    Unsendable(FrameError),
    #[error("cannot start the network thread: {0}")]
    Start(#[from] io::Error),
    #[error("the network thread has stopped")]
    Stopped,
}

enum Interruption {
    Lost(FrameError),
    Failback,
    Failed(LinkError),
}

impl Link {
    pub fn open(servers: Servers, role: Role) -> Result<Self, LinkError> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (sender, events) = crossbeam_channel::bounded(QUEUE);
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let client = Client { servers, role, events: sender };
        thread::Builder::new().name("link".to_owned()).spawn(move || {
            runtime.block_on(stopped.run_until_cancelled(client.run()));
        })?;
        Ok(Self { events, _stop: stop.drop_guard() })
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
        let link = |address: &Address| {
            Link::open(Servers { addresses: vec![address.clone()], ..servers.clone() }, role)
        };
        servers.addresses.iter().map(link).collect::<Result<_, _>>().map(Self)
    }

    /// Returns the next event of any link, as [`Link::next`] does, with the index of its server.
    pub fn next(&self, wait: Duration) -> Result<Option<(usize, Event)>, LinkError> {
        next_of(&self.0, wait)
    }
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
        if let Some(queue) = &self.0 {
            // The owner hears of the loss, and resends what matters on the next connection.
            let _ = queue.blocking_send(request);
        }
    }

    /// Whether a few requests can be sent without waiting.
    pub fn has_room(&self) -> bool {
        self.0.as_ref().is_some_and(|queue| !queue.is_closed() && queue.capacity() > QUEUE / 2)
    }
}

struct Client {
    servers: Servers,
    role: Role,
    events: crossbeam_channel::Sender<Event>,
}

impl Client {
    async fn run(self) {
        let addresses = &self.servers.addresses;
        let mut server = 0;
        let mut retry = FIRST_RETRY;
        let mut warned: Option<Instant> = None;
        let mut failback = None;
        loop {
            let address = &addresses[server];
            let Err(interruption) = async {
                let connection = match failback.take() {
                    Some(connection) => connection,
                    None => self.connect(address).await?,
                };
                if warned.take().is_some() || addresses.len() > 1 {
                    info!("connected to replay at {address}");
                }
                retry = FIRST_RETRY;
                tokio::select! {
                    ended = self.run_session(connection, address) => ended,
                    reconnected = self.await_first_server(), if server > 0 => {
                        failback = Some(reconnected);
                        Err(Interruption::Failback)
                    }
                }
            }
            .await;
            let cause = match interruption {
                Interruption::Lost(cause) => cause,
                Interruption::Failback => {
                    self.deliver(Event::Lost("the first server is back".to_owned())).await;
                    server = 0;
                    continue;
                }
                Interruption::Failed(error) => return self.deliver(Event::Failed(error)).await,
            };
            self.deliver(Event::Lost(cause.to_string())).await;
            // An owner that is about to exit drops the link meanwhile, and so logs nothing.
            sleep(retry / addresses.len() as u32).await;
            if warned.is_none_or(|when| when.elapsed() >= WARN_EVERY) {
                warn!("no connection to replay at {address} ({cause}); retrying");
                warned = Some(Instant::now());
            }
            server = (server + 1) % addresses.len();
            retry = LONGEST_RETRY.min(retry * 2);
        }
    }

    async fn await_first_server(&self) -> (Reader, Writer) {
        loop {
            sleep(FAILBACK_EVERY).await;
            if let Ok(connection) = self.connect(&self.servers.addresses[0]).await {
                return connection;
            }
        }
    }

    async fn connect(&self, address: &Address) -> Result<(Reader, Writer), Interruption> {
        let stream = match timeout(DIAL_LIMIT, self.servers.dial(address)).await {
            Ok(Err(cause)) if cause.kind() == io::ErrorKind::InvalidData => {
                return Err(Interruption::Failed(LinkError::Untrusted(address.clone(), cause)));
            }
            dialled => dialled.map_err(io::Error::from)??,
        };
        let (reader, mut writer) = tokio::io::split(stream);
        let token = self.servers.token.clone();
        let hello = Hello { protocol: PROTOCOL_VERSION, token, role: self.role };
        write(&mut writer, &frame::encode(&Greeting { hello, reads_compressed: true })?).await?;
        let mut reader = FrameReader::new(reader);
        receive(&mut reader, address).await?;
        Ok((reader, writer))
    }

    async fn run_session(
        &self,
        (mut reader, mut writer): (Reader, Writer),
        address: &Address,
    ) -> Result<Infallible, Interruption> {
        let (outbox, mut requests) = mpsc::channel(QUEUE);
        self.deliver(Event::Connected(Outbox(Some(outbox.clone())))).await;
        let mut compressor = reader.has_read_compressed().then(Compressor::default);
        let reading = async {
            loop {
                match receive(&mut reader, address).await? {
                    Reply::Heartbeat => {}
                    reply => self.deliver(Event::Reply(reply)).await,
                }
            }
        };
        let writing = async {
            loop {
                let request = timeout(HEARTBEAT, requests.recv()).await.ok().flatten();
                let mut frame = frame::encode(&request.unwrap_or(Request::Heartbeat))
                    .map_err(|error| Interruption::Failed(LinkError::Unsendable(error)))?;
                if let Some(compressor) = &mut compressor {
                    frame = compressor.apply(frame);
                }
                if write(&mut writer, &frame).await.is_err() {
                    // Replay's last reply may say why, so the reader reports the loss.
                    requests.close();
                    return std::future::pending().await;
                }
            }
        };
        tokio::select! {
            ended = reading => ended,
            ended = writing => ended,
        }
    }

    async fn deliver(&self, event: Event) {
        if let Err(TrySendError::Full(event)) = self.events.try_send(event) {
            // Waiting on another thread keeps the heartbeats going.
            let events = self.events.clone();
            let _ = tokio::task::spawn_blocking(move || events.send(event).is_ok()).await;
        }
    }
}

async fn receive(reader: &mut Reader, address: &Address) -> Result<Reply, Interruption> {
    match reader.read(MAX_FRAME_BYTES).await? {
        Reply::Refused { reason } => {
            Err(Interruption::Failed(LinkError::Refused(address.clone(), reason)))
        }
        reply => Ok(reply),
    }
}

async fn write(writer: &mut Writer, frame: &[u8]) -> io::Result<()> {
    writer.write_all(frame).await?;
    writer.flush().await
}

impl<E: Into<FrameError>> From<E> for Interruption {
    fn from(cause: E) -> Self {
        Self::Lost(cause.into())
    }
}
