//! A connection to replay that reconnects by itself, for threads that compute.

use std::convert::Infallible;
use std::io;
use std::str::FromStr;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use crossbeam_channel::{Receiver, RecvTimeoutError, TrySendError};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::{Span, info, warn};

use crate::frame::{self, FrameError, FrameReader, HEARTBEAT, MAX_FRAME_BYTES, SILENCE_LIMIT};
use crate::message::{Hello, PROTOCOL_VERSION, Reply, Request, Role};

const QUEUE: usize = 64;
const FIRST_RETRY: Duration = Duration::from_millis(20);
const LONGEST_RETRY: Duration = Duration::from_secs(1);
const WARN_EVERY: Duration = Duration::from_secs(10);

/// Runs on its own thread until it is dropped or refused.
pub struct Link {
    events: Receiver<Event>,
    _stop: DropGuard,
}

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

/// Where replay listens, and the secret that it expects.
#[derive(Clone)]
pub struct Endpoint {
    pub address: Address,
    pub token: Option<String>,
}

/// `HOST:PORT`. The host is looked up anew for each connection.
#[derive(Clone, Debug)]
pub struct Address(String);

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("replay at {0} refused: {1}")]
    Refused(Address, String),
    #[error("cannot send a message: {0}; use fewer environments or smaller networks")]
    Unsendable(FrameError),
    #[error("cannot start the network thread: {0}")]
    Start(#[from] io::Error),
    #[error("the network thread has stopped")]
    Stopped,
}

enum Interruption {
    Lost(FrameError),
    Failed(LinkError),
}

impl Link {
    pub fn open(endpoint: Endpoint, role: Role) -> Result<Self, LinkError> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (sender, events) = crossbeam_channel::bounded(QUEUE);
        let stop = CancellationToken::new();
        let (stopped, span) = (stop.clone(), Span::current());
        let client = Client { endpoint, role, events: sender };
        thread::Builder::new().name("link".to_owned()).spawn(move || {
            let _entered = span.enter();
            runtime.block_on(stopped.run_until_cancelled(client.run()));
        })?;
        Ok(Self { events, _stop: stop.drop_guard() })
    }

    pub fn events(&self) -> &Receiver<Event> {
        &self.events
    }

    /// The next event, if one comes within `wait`. A failure comes as the error.
    pub fn next(&self, wait: Duration) -> Result<Option<Event>, LinkError> {
        match self.events.recv_timeout(wait) {
            Ok(Event::Failed(error)) => Err(error),
            Ok(event) => Ok(Some(event)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(LinkError::Stopped),
        }
    }
}

impl Outbox {
    /// Waits while the queue is full.
    pub fn send(&self, request: Request) {
        if let Some(queue) = &self.0 {
            // The owner hears of the loss, and resends what matters on the next connection.
            let _ = queue.blocking_send(request);
        }
    }
}

struct Client {
    endpoint: Endpoint,
    role: Role,
    events: crossbeam_channel::Sender<Event>,
}

impl Client {
    async fn run(self) {
        let address = &self.endpoint.address;
        let mut retry = FIRST_RETRY;
        let mut warned: Option<Instant> = None;
        loop {
            let Err(interruption) = async {
                let (reader, writer) = self.connect().await?;
                if warned.take().is_some() {
                    info!("connected to replay at {address}");
                }
                retry = FIRST_RETRY;
                self.converse(reader, writer).await
            }
            .await;
            let cause = match interruption {
                Interruption::Lost(cause) => cause,
                Interruption::Failed(error) => return self.deliver(Event::Failed(error)).await,
            };
            self.deliver(Event::Lost(cause.to_string())).await;
            // An owner that is about to exit drops the link meanwhile, and so logs nothing.
            sleep(retry).await;
            if warned.is_none_or(|when| when.elapsed() >= WARN_EVERY) {
                warn!("no connection to replay at {address} ({cause}); retrying");
                warned = Some(Instant::now());
            }
            retry = LONGEST_RETRY.min(retry * 2);
        }
    }

    async fn connect(&self) -> Result<(FrameReader<OwnedReadHalf>, OwnedWriteHalf), Interruption> {
        let connecting = timeout(SILENCE_LIMIT, TcpStream::connect(&self.endpoint.address.0));
        let stream = connecting.await.map_err(|_| FrameError::Silent)??;
        stream.set_nodelay(true)?;
        let (reader, mut writer) = stream.into_split();
        let token = self.endpoint.token.clone();
        let hello = Hello { protocol: PROTOCOL_VERSION, token, role: self.role };
        writer.write_all(&frame::encode(&hello)?).await?;
        let mut reader = FrameReader::new(reader);
        self.receive(&mut reader).await?;
        Ok((reader, writer))
    }

    async fn converse(
        &self,
        mut reader: FrameReader<OwnedReadHalf>,
        mut writer: OwnedWriteHalf,
    ) -> Result<Infallible, Interruption> {
        let (outbox, mut requests) = mpsc::channel(QUEUE);
        self.deliver(Event::Connected(Outbox(Some(outbox.clone())))).await;
        let reading = async {
            loop {
                match self.receive(&mut reader).await? {
                    Reply::Heartbeat => {}
                    reply => self.deliver(Event::Reply(reply)).await,
                }
            }
        };
        let writing = async {
            loop {
                let request = timeout(HEARTBEAT, requests.recv()).await.ok().flatten();
                let frame = frame::encode(&request.unwrap_or(Request::Heartbeat))
                    .map_err(|error| Interruption::Failed(LinkError::Unsendable(error)))?;
                if writer.write_all(&frame).await.is_err() {
                    // Replay's last words may say why, so the reader reports the loss.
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

    async fn receive(
        &self,
        reader: &mut FrameReader<OwnedReadHalf>,
    ) -> Result<Reply, Interruption> {
        match reader.read(MAX_FRAME_BYTES).await? {
            Reply::Refused { reason } => {
                Err(Interruption::Failed(LinkError::Refused(self.endpoint.address.clone(), reason)))
            }
            reply => Ok(reply),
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

impl<E: Into<FrameError>> From<E> for Interruption {
    fn from(cause: E) -> Self {
        Self::Lost(cause.into())
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_host = |host: &str| !host.is_empty() && !host.contains([',', '/', ' ']);
        match text.rsplit_once(':') {
            Some((host, port)) if is_host(host) && port.parse::<u16>().is_ok() => {
                Ok(Self(text.to_owned()))
            }
            _ => Err("expected one HOST:PORT, such as 127.0.0.1:7450"),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
