//! One client's socket: the handshake, then requests to the dispatcher and frames back.
//!
//! Each `select!` is biased, so that a simulated run is the same every time.

use std::future::pending;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};
use understudy_common::Stopwatch;
use understudy_common::access::{Identity, Stream};
use understudy_common::compression::compress;
use understudy_common::control::{Control, Frame};
use understudy_common::frame::{self, FrameError, FrameReader, MAX_FRAME_BYTES};
use understudy_common::message::{Greeting, Hello, PROTOCOL_VERSION, Reply, Request, Role};
use understudy_common::monitor::Monitor;
use understudy_common::token::Rights;
use understudy_common::writer::FrameWriter;

use crate::broadcast::{Broadcast, Subscription, Unread};
use crate::dispatcher::Event;
use crate::listener::Incoming;
use crate::peers::{OUTBOX_FRAMES, Peer, PeerId};
use crate::refusal::Refusal;

/// How long a closing connection may take to deliver its last frames.
const LINGER: Duration = Duration::from_secs(1);
const SMALL_FRAME_BYTES: usize = 4 << 10;
/// The first byte of a TLS handshake. A hello is too short for its length to start with it.
const TLS_HANDSHAKE: u8 = 0x16;

type Reader = FrameReader<ReadHalf<Box<dyn Stream>>>;
type Output = WriteHalf<Box<dyn Stream>>;

/// Serves client connections, and holds the credentials and channels that they share.
pub(crate) struct Handler {
    /// The tokens that clients may show. If there are none, every client has full rights.
    tokens: Vec<(Rights, String)>,
    tls: Option<Identity>,
    pub(crate) events: mpsc::Sender<Event>,
    broadcast: Broadcast,
}

impl Handler {
    pub(crate) fn new(
        cluster_token: Option<&str>,
        tls: Option<Identity>,
        events: mpsc::Sender<Event>,
        broadcast: Broadcast,
    ) -> Self {
        let all = [Rights::Watcher, Rights::Actor, Rights::Full].into_iter();
        let tokens = all.filter_map(|rights| Some((rights, rights.token(cluster_token?))));
        Self { tokens: tokens.collect(), tls, events, broadcast }
    }

    pub(crate) async fn serve(&self, stream: impl Stream + 'static, incoming: Incoming) {
        let Incoming { from, number, .. } = incoming;
        let (mut reader, mut output, admitted) = match incoming.limit(self.handshake(stream)).await
        {
            Some(Ok(opened)) => opened,
            Some(Err(cause)) => return debug!("{from} did not say hello: {cause}"),
            None => return debug!("{from} did not say hello in time"),
        };
        let refusal = match admitted {
            Ok(greeting) => {
                self.run_session(&mut reader, &mut output, PeerId(number), greeting, from).await;
                None
            }
            Err(refusal) => Some(refusal),
        };
        let closing = async {
            if let Some(refusal) = refusal {
                warn!("refused {from}: {refusal}");
                output.write_all(&encode(&refusal.reply())?).await?;
            }
            output.shutdown().await?;
            // Closing with unread input resets the connection, which can discard the last frames.
            tokio::io::copy(&mut reader.into_source(), &mut tokio::io::sink()).await
        };
        let _ = timeout(LINGER, closing).await;
    }

    /// Compares tokens in constant time, so that timing does not reveal a secret.
    pub(crate) fn rights_of(&self, shown: &[u8]) -> Option<Rights> {
        let known = self.tokens.iter().find(|(_, token)| token.as_bytes().ct_eq(shown).into());
        known.map(|&(rights, _)| rights).or(self.tokens.is_empty().then_some(Rights::Full))
    }

    async fn handshake(
        &self,
        stream: impl Stream + 'static,
    ) -> Result<(Reader, Output, Result<Greeting, Refusal>), FrameError> {
        let mut stream = BufReader::with_capacity(1, stream);
        let offers_tls = stream.fill_buf().await? == [TLS_HANDSHAKE];
        let stream = match self.tls.as_ref().filter(|_| offers_tls) {
            Some(identity) => identity.accept(stream).await?,
            None => Box::new(stream),
        };
        let (input, output) = tokio::io::split(stream);
        let mut reader = FrameReader::new(input);
        let admitted = match reader.read(SMALL_FRAME_BYTES).await {
            Ok(_) if self.tls.is_some() && !offers_tls => Err(Refusal::NoTls),
            Ok(greeting @ Greeting { .. }) => self.admit(&greeting.hello).map(|()| greeting),
            // The decoder's message could quote the token.
            Err(FrameError::Invalid(_) | FrameError::TooLong(_)) => Err(Refusal::NoHello),
            Err(cause) => return Err(cause),
        };
        Ok((reader, output, admitted))
    }

    fn admit(&self, hello: &Hello) -> Result<(), Refusal> {
        if hello.protocol != PROTOCOL_VERSION {
            return Err(Refusal::Protocol(hello.protocol));
        }
        let shown = hello.token.as_deref().unwrap_or_default();
        match self.rights_of(shown.as_bytes()).ok_or(Refusal::Token)? {
            rights if rights >= Rights::needed_by(hello.role) => Ok(()),
            Rights::Watcher => Err(Refusal::WatcherToken),
            _ => Err(Refusal::ActorToken),
        }
    }

    async fn run_session(
        &self,
        reader: &mut Reader,
        output: &mut Output,
        id: PeerId,
        greeting: Greeting,
        from: SocketAddr,
    ) {
        let role = greeting.hello.role;
        let Ok(welcome) = encode(&Reply::Welcome) else { return };
        let welcome = if greeting.reads_compressed { compress(&welcome) } else { welcome };
        // Each step is drawn many times, and within one machine a copy costs less than compressing.
        let compresses = greeting.reads_compressed && !from.ip().is_loopback();
        let monitor = Arc::new(Monitor::new(greeting.reads_control, Stopwatch::default()));
        reader.report_to(monitor.clone());
        let writer = FrameWriter::new(output, monitor.clone(), compresses);
        let subscription = matches!(role, Role::Actor { .. }).then(|| self.broadcast.subscribe(id));
        let (outbox, frames) = mpsc::channel(OUTBOX_FRAMES);
        let disconnected = CancellationToken::new();
        let peer = Peer::new(&greeting, from, monitor, outbox, disconnected.clone());
        if self.events.send(Event::Joined(id, peer)).await.is_err() {
            return;
        }
        // A failed write does not stop the reader, which may still hold the client's last requests.
        let session = async {
            tokio::join!(self.read(reader, id, role), write(writer, welcome, frames, subscription))
        };
        let lingering = async {
            disconnected.cancelled().await;
            sleep(LINGER).await;
        };
        tokio::select! {
            biased;
            () = lingering => {}
            _ = session => {}
        }
    }

    async fn read(&self, reader: &mut Reader, id: PeerId, role: Role) {
        let max_bytes = if role == Role::Observer { SMALL_FRAME_BYTES } else { MAX_FRAME_BYTES };
        let cause = loop {
            let event = match reader.read_any(max_bytes).await {
                Ok(Frame::Control(Control::Failed(failure))) => Event::Failed(id, failure),
                Ok(Frame::Message(Request::Heartbeat) | Frame::Control(_)) => continue,
                Ok(Frame::Message(request)) => Event::Request(id, request),
                Err(cause) => break cause,
            };
            if self.events.send(event).await.is_err() {
                return;
            }
        };
        let _ = self.events.send(Event::Left(id, cause)).await;
    }
}

/// Writes until the dispatcher lets go of the peer and nothing is left to send.
async fn write(
    mut writer: FrameWriter<&mut Output>,
    welcome: Bytes,
    mut frames: mpsc::Receiver<Bytes>,
    mut subscription: Option<Subscription>,
) -> io::Result<()> {
    writer.write(welcome).await?;
    let mut next = None;
    loop {
        let is_closing = frames.is_closed() && frames.is_empty();
        // What was broadcast before a frame was queued goes before it.
        let wants_weights = writer.allows_weights();
        let unread = subscription.as_mut().map(|each| each.unread(wants_weights));
        for frame in unread.unwrap_or_default() {
            match frame {
                Unread::Weights(frame) => writer.write_weights(frame).await?,
                Unread::Other(frame) => writer.write(frame).await?,
            }
        }
        if let Some(frame) = next.take() {
            writer.write(frame).await?;
        }
        if is_closing {
            return writer.shutdown().await;
        }
        if frames.is_empty() {
            writer.flush().await?;
        }
        let holds_weights = subscription.as_ref().is_some_and(Subscription::has_unread_weights);
        let published = async {
            match &subscription {
                Some(subscription) => subscription.changed().await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            frame = frames.recv() => next = frame,
            () = published => {}
            () = writer.idle(holds_weights) => {}
        }
    }
}

fn encode(reply: &Reply) -> io::Result<Bytes> {
    frame::encode(reply).map_err(io::Error::other)
}
