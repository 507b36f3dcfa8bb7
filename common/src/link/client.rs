//! The network side of a link: it dials, says hello, carries frames both ways, and dials again.
//!
//! Each `select!` is biased, so that a simulated run is the same every time.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Sender, TrySendError};
use tokio::io::{AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::{Event, LinkError, LinkOptions, Outbox, QUEUE};
use crate::access::{Address, Servers, Stream};
use crate::control::{Control, Failure, Frame, MAX_CAUSE_CHARS};
use crate::frame::{self, FrameError, FrameReader, MAX_FRAME_BYTES};
use crate::message::{Greeting, Hello, PROTOCOL_VERSION, Reply, Request, Role};
use crate::monitor::Monitor;
use crate::writer::FrameWriter;

const FIRST_RETRY: Duration = Duration::from_millis(20);
const LONGEST_RETRY: Duration = Duration::from_secs(1);
const WARN_EVERY: Duration = Duration::from_secs(10);
/// An address that drops packets must not hold up the next for long.
const DIAL_LIMIT: Duration = Duration::from_secs(4);
/// A link that has failed over checks this often whether its first server is back.
const FAILBACK_EVERY: Duration = Duration::from_secs(10);
/// An owner whose queue of events is full is offered the next one this often.
const DELIVERY_RETRY: Duration = Duration::from_millis(1);

type Reader = FrameReader<ReadHalf<Box<dyn Stream>>>;

pub(super) struct Client<F> {
    pub(super) dial: fn(Servers, Address) -> F,
    pub(super) servers: Servers,
    pub(super) role: Role,
    pub(super) options: LinkOptions,
}

/// A connection that replay has welcomed.
struct Connection {
    reader: Reader,
    output: WriteHalf<Box<dyn Stream>>,
    monitor: Arc<Monitor>,
}

enum Interruption {
    Lost(FrameError),
    Failback,
    Failed(LinkError),
}

impl<F: Future<Output = io::Result<Box<dyn Stream>>>> Client<F> {
    pub(super) async fn run(self, events: &Sender<Event>) {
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
                    biased;
                    reconnected = self.await_first_server(), if server > 0 => {
                        failback = Some(reconnected);
                        Err(Interruption::Failback)
                    }
                    ended = self.run_session(connection, address, events) => ended,
                }
            }
            .await;
            let cause = match interruption {
                Interruption::Lost(cause) => cause,
                Interruption::Failback => {
                    deliver(events, Event::Lost("the first server is back".to_owned())).await;
                    server = 0;
                    continue;
                }
                Interruption::Failed(error) => return deliver(events, Event::Failed(error)).await,
            };
            deliver(events, Event::Lost(cause.to_string())).await;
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

    /// Dials until the server has heard of the failure, or has shown that it cannot.
    pub(super) async fn report_failure(&self, address: &Address, mut failure: Failure) {
        failure.cause = failure.cause.chars().take(MAX_CAUSE_CHARS).collect();
        let attempt = async || {
            let Connection { mut reader, mut output, monitor } = self.connect(address).await?;
            // A server that reads control frames sends one straight after its welcome.
            reader.read_any::<Reply>(MAX_FRAME_BYTES).await?;
            if monitor.peer_reads_control() {
                output.write_all(&Control::Failed(failure.clone()).encode()).await?;
                output.flush().await?;
                while reader.read_any::<Reply>(MAX_FRAME_BYTES).await.is_ok() {}
            }
            Ok(())
        };
        while let Err(Interruption::Lost(_)) = attempt().await {
            sleep(LONGEST_RETRY).await;
        }
    }

    async fn await_first_server(&self) -> Connection {
        loop {
            sleep(FAILBACK_EVERY).await;
            if let Ok(connection) = self.connect(&self.servers.addresses[0]).await {
                return connection;
            }
        }
    }

    async fn connect(&self, address: &Address) -> Result<Connection, Interruption> {
        let dialling = (self.dial)(self.servers.clone(), address.clone());
        let stream = match timeout(DIAL_LIMIT, dialling).await {
            Ok(Err(cause)) if cause.kind() == io::ErrorKind::InvalidData => {
                return Err(Interruption::Failed(LinkError::Untrusted(address.clone(), cause)));
            }
            dialled => dialled.map_err(io::Error::from)??,
        };
        let (input, mut output) = tokio::io::split(stream);
        let token = self.servers.token.clone();
        let hello = Hello { protocol: PROTOCOL_VERSION, token, role: self.role };
        let rank = self.options.rank;
        let greeting = Greeting { hello, reads_compressed: true, reads_control: true, rank };
        output.write_all(&frame::encode(&greeting)?).await?;
        output.flush().await?;
        let monitor = Arc::new(Monitor::new(false, self.options.waiting.clone()));
        let mut reader = FrameReader::new(input);
        reader.report_to(monitor.clone());
        receive(&mut reader, address).await?;
        Ok(Connection { reader, output, monitor })
    }

    async fn run_session(
        &self,
        Connection { mut reader, output, monitor }: Connection,
        address: &Address,
        events: &Sender<Event>,
    ) -> Result<Infallible, Interruption> {
        let (outbox, mut requests) = mpsc::channel(QUEUE);
        deliver(events, Event::Connected(Outbox(Some((outbox.clone(), monitor.clone()))))).await;
        let writer = FrameWriter::new(output, monitor, reader.has_read_compressed());
        let reading = async {
            loop {
                match receive(&mut reader, address).await? {
                    Reply::Heartbeat => {}
                    reply => deliver(events, Event::Reply(reply)).await,
                }
            }
        };
        let writing = async {
            match self.send_requests(writer, &mut requests).await {
                Err(FrameError::Io(_)) => {
                    // Replay's last reply may say why, so the reader reports the loss.
                    requests.close();
                    std::future::pending().await
                }
                Err(cause) => Err(Interruption::Failed(LinkError::Unsendable(cause))),
            }
        };
        tokio::select! {
            biased;
            ended = writing => ended,
            ended = reading => ended,
        }
    }

    async fn send_requests(
        &self,
        mut writer: FrameWriter<WriteHalf<Box<dyn Stream>>>,
        requests: &mut mpsc::Receiver<Request>,
    ) -> Result<Infallible, FrameError> {
        let mut held_weights = None;
        loop {
            if let Some(weights) = held_weights.take_if(|_| writer.allows_weights()) {
                writer.write_weights(frame::encode(&weights)?).await?;
            }
            if requests.is_empty() {
                writer.flush().await?;
            }
            let request = tokio::select! {
                biased;
                request = requests.recv() => request,
                () = writer.idle(held_weights.is_some()) => None,
            };
            match request {
                Some(Request::Publish(_)) if !self.options.sends_all_weights => {
                    held_weights = request;
                }
                Some(request) => writer.write(frame::encode(&request)?).await?,
                None => {}
            }
        }
    }
}

/// Waits for room without blocking the thread, so that heartbeats go on.
async fn deliver(events: &Sender<Event>, mut event: Event) {
    while let Err(TrySendError::Full(undelivered)) = events.try_send(event) {
        event = undelivered;
        sleep(DELIVERY_RETRY).await;
    }
}

async fn receive(reader: &mut Reader, address: &Address) -> Result<Reply, Interruption> {
    loop {
        match reader.read_any(MAX_FRAME_BYTES).await? {
            Frame::Message(Reply::Refused { reason }) => {
                return Err(Interruption::Failed(LinkError::Refused(address.clone(), reason)));
            }
            Frame::Message(reply) => return Ok(reply),
            Frame::Control(_) => {}
        }
    }
}

impl<E: Into<FrameError>> From<E> for Interruption {
    fn from(cause: E) -> Self {
        Self::Lost(cause.into())
    }
}
