//! One client's socket: the handshake, then requests to the hub and frames back.

use std::future::pending;
use std::net::SocketAddr;
use std::time::Duration;
use std::{io, iter};

use bytes::Bytes;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};
use understudy_common::frame::{self, FrameError, FrameReader, HEARTBEAT, MAX_FRAME_BYTES};
use understudy_common::message::{Hello, PROTOCOL_VERSION, Reply, Request, Role};

use crate::board::{BoardView, Subscription};
use crate::hub::Event;
use crate::peers::{OUTBOX_FRAMES, Peer, PeerId};
use crate::refusal::Refusal;

/// How long a closing connection may take to deliver its last frames.
pub(crate) const LINGER: Duration = Duration::from_secs(1);
const HELLO_DEADLINE: Duration = Duration::from_secs(5);
const SMALL_FRAME_BYTES: usize = 4 << 10;

type Reader<'a> = FrameReader<ReadHalf<'a>>;

/// What all connections share.
pub(crate) struct Gate {
    pub(crate) token: Option<String>,
    pub(crate) events: mpsc::Sender<Event>,
    pub(crate) board: BoardView,
}

impl Gate {
    pub(crate) async fn serve(&self, mut stream: TcpStream, from: SocketAddr, id: PeerId) {
        if let Err(cause) = stream.set_nodelay(true) {
            return debug!("lost {from}: {cause}");
        }
        let (input, mut output) = stream.split();
        let mut reader = FrameReader::new(input);
        let admitted = match timeout(HELLO_DEADLINE, reader.read(SMALL_FRAME_BYTES)).await {
            Ok(Ok(hello)) => self.admit(&hello),
            // The decoder's message could quote the token.
            Ok(Err(FrameError::Invalid(_) | FrameError::TooLong(_))) => Err(Refusal::NoHello),
            Ok(Err(_)) | Err(_) => return debug!("{from} did not say hello"),
        };
        match admitted {
            Ok(role) => self.converse(reader, output, id, role).await,
            Err(refusal) => {
                warn!("refused {from}: {refusal}");
                let _ = async { output.write_all(&encode(&refusal.reply())?).await }.await;
            }
        }
        // Closing with unread input resets the connection, which can discard the last frames.
        let _ = stream.shutdown().await;
        let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
    }

    fn admit(&self, hello: &Hello) -> Result<Role, Refusal> {
        if hello.protocol != PROTOCOL_VERSION {
            return Err(Refusal::Protocol(hello.protocol));
        }
        let shown = hello.token.as_deref().unwrap_or_default().as_bytes();
        match &self.token {
            Some(token) if !bool::from(token.as_bytes().ct_eq(shown)) => Err(Refusal::Token),
            _ => Ok(hello.role),
        }
    }

    async fn converse(&self, reader: Reader<'_>, output: WriteHalf<'_>, id: PeerId, role: Role) {
        let notices = matches!(role, Role::Actor { .. }).then(|| self.board.subscribe(id));
        let (outbox, frames) = mpsc::channel(OUTBOX_FRAMES);
        let dismissed = CancellationToken::new();
        let peer = Peer::new(role, outbox, dismissed.clone());
        if self.events.send(Event::Joined(id, peer)).await.is_err() {
            return;
        }
        // A failed write does not stop the reader, which may still hold the client's last words.
        let talking =
            async { tokio::join!(self.read(reader, id, role), write(output, frames, notices)) };
        let lingering = async {
            dismissed.cancelled().await;
            sleep(LINGER).await;
        };
        tokio::select! {
            _ = talking => {}
            () = lingering => {}
        }
    }

    async fn read(&self, mut reader: Reader<'_>, id: PeerId, role: Role) {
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

/// Writes until the hub lets go of the peer and nothing is left to send.
async fn write(
    output: WriteHalf<'_>,
    mut frames: mpsc::Receiver<Bytes>,
    mut notices: Option<Subscription>,
) -> io::Result<()> {
    let mut output = BufWriter::new(output);
    let mut heartbeat_at = Instant::now() + HEARTBEAT;
    let mut ready = vec![encode(&Reply::Welcome)?];
    loop {
        let closing = frames.is_closed();
        ready.extend(notices.iter_mut().flat_map(Subscription::unread));
        // Frames stay in the queue until their turn, so that its bound means what it says.
        let queued = iter::from_fn(|| frames.try_recv().ok());
        for frame in ready.drain(..).chain(queued) {
            output.write_all(&frame).await?;
            heartbeat_at = Instant::now() + HEARTBEAT;
        }
        if closing {
            return output.shutdown().await;
        }
        output.flush().await?;
        let posted = async {
            match &mut notices {
                Some(notices) => notices.changed().await,
                None => pending().await,
            }
        };
        tokio::select! {
            frame = frames.recv() => ready.extend(frame),
            () = posted => {}
            () = sleep_until(heartbeat_at) => ready.push(encode(&Reply::Heartbeat)?),
        }
    }
}

fn encode(reply: &Reply) -> io::Result<Bytes> {
    frame::encode(reply).map_err(io::Error::other)
}
