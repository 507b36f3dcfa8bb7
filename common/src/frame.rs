//! Frames: a 4-byte big-endian length, then that many bytes of MessagePack, which may be compressed.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;
use tokio_util::codec::{Decoder, LengthDelimitedCodec};

use crate::Stopwatch;
use crate::compression::decompress;
use crate::control::{self, Control, Frame};
use crate::monitor::Monitor;

pub const MAX_FRAME_BYTES: usize = 256 << 20;
/// Each side sends something at least this often.
pub const HEARTBEAT: Duration = Duration::from_secs(1);
/// A peer that sends nothing for this long is taken for dead.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(10);
const MAX_NESTING: usize = 64;
pub(crate) const HEADER_BYTES: usize = 4;
const READ_BYTES: usize = 16 << 10;

/// Why a frame could not be encoded or read.
#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the connection was closed")]
    Closed,
    #[error("the connection was closed in the middle of a frame")]
    Cut,
    #[error("nothing arrived for {} s", SILENCE_LIMIT.as_secs())]
    Silent,
    #[error("a frame is longer than the limit of {0} bytes")]
    TooLong(usize),
    #[error("a frame is not a valid message: {0}")]
    Invalid(#[from] rmp_serde::decode::Error),
}

pub fn encode(message: &impl Serialize) -> Result<Bytes, FrameError> {
    let mut frame = vec![0; HEADER_BYTES];
    rmp_serde::encode::write_named(&mut frame, message).map_err(io::Error::other)?;
    let length = frame.len() - HEADER_BYTES;
    if length > MAX_FRAME_BYTES {
        return Err(FrameError::TooLong(MAX_FRAME_BYTES));
    }
    frame[..HEADER_BYTES].copy_from_slice(&(length as u32).to_be_bytes());
    Ok(frame.into())
}

/// Decodes a frame's body, which is the MessagePack after its length.
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, rmp_serde::decode::Error> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(body);
    decoder.set_max_depth(MAX_NESTING);
    T::deserialize(&mut decoder)
}

/// Reads whole messages from a byte stream, with limits on their size and on silence.
pub struct FrameReader<R> {
    source: R,
    codec: LengthDelimitedCodec,
    buffer: BytesMut,
    has_read_compressed: bool,
    monitor: Arc<Monitor>,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    pub fn new(source: R) -> Self {
        Self {
            source,
            codec: LengthDelimitedCodec::new(),
            buffer: BytesMut::new(),
            has_read_compressed: false,
            monitor: Monitor::new(false, Stopwatch::default()).into(),
        }
    }

    /// Reports to `monitor` from now on.
    pub fn report_to(&mut self, monitor: Arc<Monitor>) {
        self.monitor = monitor;
    }

    /// Whether the peer has sent a compressed frame, which shows that it reads them too.
    pub(crate) fn has_read_compressed(&self) -> bool {
        self.has_read_compressed
    }

    pub fn into_source(self) -> R {
        self.source
    }

    /// Reads the next message, which may take up to `max_bytes`.
    pub async fn read<T: DeserializeOwned>(&mut self, max_bytes: usize) -> Result<T, FrameError> {
        Ok(decode(&self.read_body(max_bytes).await?)?)
    }

    /// Reads the next message or control frame. The monitor has taken any ping or pong by then.
    pub async fn read_any<T: DeserializeOwned>(
        &mut self,
        max_bytes: usize,
    ) -> Result<Frame<T>, FrameError> {
        let body = self.read_body(max_bytes).await?;
        if body.first() != Some(&control::MARK) {
            return Ok(Frame::Message(decode(&body)?));
        }
        let (control,) = decode(&body)?;
        match control {
            Control::Ping(load) => self.monitor.record_ping(load),
            Control::Pong => self.monitor.record_pong(),
            Control::Failed(_) => {}
        }
        Ok(Frame::Control(control))
    }

    async fn read_body(&mut self, max_bytes: usize) -> Result<Bytes, FrameError> {
        self.codec.set_max_frame_length(max_bytes);
        let mut begun = !self.buffer.is_empty();
        loop {
            let frame = self.codec.decode(&mut self.buffer);
            if let Some(frame) = frame.map_err(|_| FrameError::TooLong(max_bytes))? {
                self.monitor.receiving.set_running(false);
                let plain = decompress(&frame, max_bytes)?;
                self.has_read_compressed |= plain.is_some();
                return Ok(plain.map_or_else(|| frame.freeze(), Bytes::from));
            }
            self.buffer.reserve(READ_BYTES);
            self.monitor.receiving.set_running(begun);
            // The limit is on silence, not on the frame, so a slow link can carry a large one.
            let read = timeout(SILENCE_LIMIT, self.source.read_buf(&mut self.buffer)).await;
            match read.map_err(|_| FrameError::Silent)? {
                Ok(bytes @ 1..) => self.monitor.record_received(bytes),
                // TLS calls a close without its farewell an error, but frames show any cut themselves.
                Err(cause) if cause.kind() != io::ErrorKind::UnexpectedEof => {
                    return Err(cause.into());
                }
                _ => return Err(if begun { FrameError::Cut } else { FrameError::Closed }),
            }
            begun = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::history::tests::{counting_history, counting_spaces};
    use crate::message::{Push, Request};
    use crate::{Done, HistorySlice, random_stream};

    async fn read(bytes: &[u8]) -> Result<Request, FrameError> {
        FrameReader::new(bytes).read(MAX_FRAME_BYTES).await
    }

    fn push_frame() -> Bytes {
        let slice = HistorySlice {
            history: counting_history(5, Done::No),
            episode_id: 1,
            seat: 0,
            collect_from: 0,
            sampleable: 0..3,
            weights_version: 0,
            memory: Vec::new(),
        };
        encode(&Request::Push(Push { slices: vec![slice], ..Push::default() })).unwrap()
    }

    #[tokio::test]
    async fn a_clean_close_differs_from_a_cut() {
        let frame = push_frame();
        assert!(matches!(read(&frame).await, Ok(Request::Push(_))));
        assert!(matches!(read(&[]).await, Err(FrameError::Closed)));
        for length in 1..frame.len() {
            assert!(matches!(read(&frame[..length]).await, Err(FrameError::Cut)));
        }
    }

    #[tokio::test]
    async fn declared_lengths_are_not_trusted() {
        assert!(matches!(read(&[0xff; 4]).await, Err(FrameError::TooLong(_))));
        let body = b"\x81\xa4push\x81\xa6slices\xdd\xff\xff\xff\xff";
        let frame = [&(body.len() as u32).to_be_bytes()[..], body].concat();
        assert!(matches!(read(&frame).await, Err(FrameError::Invalid(_))));
    }

    #[tokio::test]
    async fn a_damaged_frame_is_refused_or_safe_to_read() {
        let frame = push_frame();
        let mut random = random_stream(&[1]);
        let mut refused = 0;
        let mut accepted = 0;
        for _ in 0..5_000 {
            let mut damaged = frame.to_vec();
            damaged[random.random_range(HEADER_BYTES..frame.len())] = random.random();
            match read(&damaged).await {
                Ok(Request::Push(push))
                    if push
                        .slices
                        .iter()
                        .all(|slice| slice.history.validate(&counting_spaces()).is_ok()) =>
                {
                    assert!(
                        push.slices.iter().all(|slice| slice.history.total_reward().is_finite())
                    );
                    accepted += 1;
                }
                _ => refused += 1,
            }
        }
        assert!(refused > 0 && accepted > 0);
    }
}
