//! The sending half of a connection, at either end.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::time::{Instant, timeout_at};

use crate::compression::Compressor;
use crate::control::Control;
use crate::frame::{self, HEARTBEAT};
use crate::message::Request;
use crate::monitor::Monitor;

/// Writes frames, and between them the pings, pongs and heartbeats that fall due.
pub struct FrameWriter<W> {
    output: BufWriter<W>,
    monitor: Arc<Monitor>,
    compressor: Option<Compressor>,
    written_at: Instant,
}

impl<W: AsyncWrite + Unpin> FrameWriter<W> {
    pub fn new(output: W, monitor: Arc<Monitor>, compresses: bool) -> Self {
        let compressor = compresses.then(Compressor::default);
        Self { output: BufWriter::new(output), monitor, compressor, written_at: Instant::now() }
    }

    /// Buffers a frame. Control frames go after it, so a hello or a welcome is always first.
    pub async fn write(&mut self, frame: Bytes) -> io::Result<()> {
        self.put(frame).await?;
        self.put_control().await
    }

    /// Buffers a frame of weights, and has its transfer timed.
    pub async fn write_weights(&mut self, frame: Bytes) -> io::Result<()> {
        if let Some(ping) = self.monitor.ping_before_weights() {
            self.put(ping.encode()).await?;
        }
        let began = Instant::now();
        self.put(frame).await?;
        match self.monitor.record_weights(began) {
            Some(ping) => self.put(ping.encode()).await,
            None => Ok(()),
        }
    }

    pub fn allows_weights(&self) -> bool {
        self.monitor.allows_weights()
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        self.put_control().await?;
        if self.written_at.elapsed() >= HEARTBEAT {
            // A request's heartbeat and a reply's are the same bytes.
            self.put(frame::encode(&Request::Heartbeat).map_err(io::Error::other)?).await?;
        }
        self.output.flush().await
    }

    /// Waits until there is something to flush or, for a caller that holds weights, room for them.
    pub async fn idle(&mut self, holds_weights: bool) {
        let heartbeat_at = self.written_at + HEARTBEAT;
        let due = self.monitor.next_due_at(holds_weights);
        let due = due.map_or(heartbeat_at, |due| due.min(heartbeat_at));
        let _ = timeout_at(due, self.monitor.news.notified()).await;
    }

    pub async fn shutdown(&mut self) -> io::Result<()> {
        self.output.shutdown().await
    }

    async fn put_control(&mut self) -> io::Result<()> {
        while let Some(control) = self.monitor.take_due().map(Control::encode) {
            self.put(control).await?;
        }
        Ok(())
    }

    async fn put(&mut self, mut frame: Bytes) -> io::Result<()> {
        if let Some(compressor) = &mut self.compressor {
            frame = compressor.apply(frame);
        }
        // Counting each part keeps the rate steady while a large frame crosses a slow link.
        while !frame.is_empty() {
            let written = self.output.write_buf(&mut frame).await?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            self.monitor.record_sent(written);
        }
        self.written_at = Instant::now();
        Ok(())
    }
}
