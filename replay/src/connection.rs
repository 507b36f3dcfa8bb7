//! One client's socket: the handshake, then requests to the dispatcher and frames back.

use std::future::pending;
use std::net::SocketAddr;
use std::time::Duration;
use std::{io, iter};

use bytes::Bytes;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncWriteExt, BufWriter, ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};
use understudy_common::access::{Identity, Stream};
use understudy_common::compression::{Compressor, compress};
use understudy_common::frame::{self, FrameError, FrameReader, HEARTBEAT, MAX_FRAME_BYTES};
use understudy_common::message::{Greeting, Hello, PROTOCOL_VERSION, Reply, Request, Role};

use crate::broadcast::{BroadcastHandle, Subscription};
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
type Writer = WriteHalf<Box<dyn Stream>>;

/// Serves client connections, and holds the credentials and channels that they share.
pub(crate) struct Handler {
    pub(crate) token: Option<String>,
    pub(crate) tls: Option<Identity>,
    pub(crate) events: mpsc::Sender<Event>,
    pub(crate) broadcast: BroadcastHandle,
}

impl Handler {
    pub(crate) async fn serve(&self, stream: TcpStream, incoming: Incoming) {
        let Incoming { from, number, .. } = incoming;
        let (mut reader, mut writer, admitted) = match incoming.limit(self.handshake(stream)).await
        {
            Some(Ok(opened)) => opened,
            Some(Err(cause)) => return debug!("{from} did not say hello: {cause}"),
            None => return debug!("{from} did not say hello in time"),
        };
        let refusal = match admitted {
            Ok(greeting) => {
                self.run_session(&mut reader, &mut writer, PeerId(number), greeting, from).await;
                None
            }
            Err(refusal) => Some(refusal),
        };
        let closing = async {
            if let Some(refusal) = refusal {
                warn!("refused {from}: {refusal}");
                writer.write_all(&encode(&refusal.reply())?).await?;
            }
            writer.shutdown().await?;
            // Closing with unread input resets the connection, which can discard the last frames.
            tokio::io::copy(&mut reader.into_source(), &mut tokio::io::sink()).await
        };
        let _ = timeout(LINGER, closing).await;
    }

    /// Compares tokens in constant time, so that timing does not reveal the secret.
    pub(crate) fn accepts_token(&self, shown: &[u8]) -> bool {
        self.token.as_ref().is_none_or(|token| token.as_bytes().ct_eq(shown).into())
    }

    pub(crate) async fn secure(&self, stream: TcpStream) -> io::Result<Box<dyn Stream>> {
        match &self.tls {
            Some(identity) => identity.accept(stream).await,
            None => Ok(Box::new(stream)),
        }
    }

    async fn handshake(
        &self,
        stream: TcpStream,
    ) -> Result<(Reader, Writer, Result<Greeting, Refusal>), FrameError> {
        stream.set_nodelay(true)?;
        let mut first = [0];
        stream.peek(&mut first).await?;
        let lacks_tls = self.tls.is_some() && first != [TLS_HANDSHAKE];
        let stream = if lacks_tls { Box::new(stream) } else { self.secure(stream).await? };
        let (reader, writer) = tokio::io::split(stream);
        let mut reader = FrameReader::new(reader);
        let admitted = match reader.read(SMALL_FRAME_BYTES).await {
            Ok(_) if lacks_tls => Err(Refusal::NoTls),
            Ok(greeting @ Greeting { .. }) => self.admit(&greeting.hello).map(|()| greeting),
            // The decoder's message could quote the token.
            Err(FrameError::Invalid(_) | FrameError::TooLong(_)) => Err(Refusal::NoHello),
            Err(cause) => return Err(cause),
        };
        Ok((reader, writer, admitted))
    }

    fn admit(&self, hello: &Hello) -> Result<(), Refusal> {
        if hello.protocol != PROTOCOL_VERSION {
            return Err(Refusal::Protocol(hello.protocol));
        }
        let shown = hello.token.as_deref().unwrap_or_default();
        self.accepts_token(shown.as_bytes()).then_some(()).ok_or(Refusal::Token)
    }

    async fn run_session(
        &self,
        reader: &mut Reader,
        output: &mut Writer,
        id: PeerId,
        Greeting { hello: Hello { role, .. }, reads_compressed }: Greeting,
        from: SocketAddr,
    ) {
        let Ok(welcome) = encode(&Reply::Welcome) else { return };
        let welcome = if reads_compressed { compress(&welcome) } else { welcome };
        // Each step is drawn many times, and within one machine a copy costs less than compressing.
        let compressor = (reads_compressed && !from.ip().is_loopback()).then(Compressor::default);
        let subscription = matches!(role, Role::Actor { .. }).then(|| self.broadcast.subscribe(id));
        let (outbox, frames) = mpsc::channel(OUTBOX_FRAMES);
        let disconnected = CancellationToken::new();
        let peer = Peer::new(role, from, outbox, disconnected.clone());
        if self.events.send(Event::Joined(id, peer)).await.is_err() {
            return;
        }
        // A failed write does not stop the reader, which may still hold the client's last requests.
        let session = async {
            tokio::join!(
                self.read(reader, id, role),
                write(output, welcome, frames, subscription, compressor)
            )
        };
        let lingering = async {
            disconnected.cancelled().await;
            sleep(LINGER).await;
        };
        tokio::select! {
            _ = session => {}
            () = lingering => {}
        }
    }

    async fn read(&self, reader: &mut Reader, id: PeerId, role: Role) {
        let max_bytes = if role == Role::Observer { SMALL_FRAME_BYTES } else { MAX_FRAME_BYTES };
        let cause = loop {
            match reader.read(max_bytes).await {
                Ok(Request::Heartbeat) => {}
                Ok(request) => {
                    if self.events.send(Event::Request(id, request)).await.is_err() {
                        return;
                    }
                }
                Err(cause) => break cause,
            }
        };
        let _ = self.events.send(Event::Left(id, cause)).await;
    }
}

/// Writes until the dispatcher lets go of the peer and nothing is left to send.
async fn write(
    output: &mut Writer,
    welcome: Bytes,
    mut frames: mpsc::Receiver<Bytes>,
    mut subscription: Option<Subscription>,
    mut compressor: Option<Compressor>,
) -> io::Result<()> {
    let mut output = BufWriter::new(output);
    let mut heartbeat_at = Instant::now() + HEARTBEAT;
    let mut ready = vec![welcome];
    loop {
        let closing = frames.is_closed();
        ready.extend(subscription.iter_mut().flat_map(Subscription::unread));
        // Frames stay in the queue until their turn, so that its bound means what it says.
        let queued = iter::from_fn(|| frames.try_recv().ok());
        for mut frame in ready.drain(..).chain(queued) {
            if let Some(compressor) = &mut compressor {
                frame = compressor.apply(frame);
            }
            output.write_all(&frame).await?;
            heartbeat_at = Instant::now() + HEARTBEAT;
        }
        if closing {
            return output.shutdown().await;
        }
        output.flush().await?;
        let published = async {
            match &mut subscription {
                Some(subscription) => subscription.changed().await,
                None => pending().await,
            }
        };
        tokio::select! {
            frame = frames.recv() => ready.extend(frame),
            () = published => {}
            () = sleep_until(heartbeat_at) => ready.push(encode(&Reply::Heartbeat)?),
        }
    }
}

fn encode(reply: &Reply) -> io::Result<Bytes> {
    frame::encode(reply).map_err(io::Error::other)
}
