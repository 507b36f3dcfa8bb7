//! Starts a replay server on a snapshot. The input is a manifest, then `SEPARATOR`, then a segment.

#![no_main]

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use libfuzzer_sys::fuzz_target;
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;
use understudy_common::frame::{self, FrameError, FrameReader, MAX_FRAME_BYTES};
use understudy_common::message::{Hello, PROTOCOL_VERSION, Reply, Role};
use understudy_replay::{Options, Server};

const SEPARATOR: &[u8] = b"SEGMENT";
/// A record opens with its length and its checksum.
const HEAD_BYTES: usize = 8;

/// This is the part of a manifest's first record that names its segments.
#[derive(Deserialize)]
struct Header {
    segments: Vec<Segment>,
}

#[derive(Deserialize)]
struct Segment {
    id: u64,
}

fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    write_snapshot(folder.path(), bytes);
    let options = Options {
        dir: Some(folder.path().to_owned()),
        snapshot_every: Duration::from_secs(3_600),
        ..Options::default()
    };
    let server = Server::bind("127.0.0.1:0", options).unwrap();
    let address = server.address();
    let stop = CancellationToken::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            // The greeting fails if the server refuses to start, which is a proper outcome.
            _ = runtime.unwrap().block_on(greet(address));
            stop.cancel();
        });
        _ = server.run(stop.clone());
    });
});

fn write_snapshot(folder: &Path, bytes: &[u8]) {
    let split = bytes.windows(SEPARATOR.len()).position(|window| window == SEPARATOR);
    let manifest = repair(&bytes[..split.unwrap_or(bytes.len())]);
    let header = frame::decode::<Header>(manifest.get(HEAD_BYTES..).unwrap_or_default());
    if let Some((split, header)) = split.zip(header.ok())
        && let Some(Segment { id }) = header.segments.first()
    {
        let segment = repair(&bytes[split + SEPARATOR.len()..]);
        fs::write(folder.join(format!("{id:016x}.slices")), segment).unwrap();
    }
    fs::write(folder.join("replay.snapshot"), manifest).unwrap();
}

/// Gives each record a length that fits and a right checksum, so that damage reaches the parser.
fn repair(mut records: &[u8]) -> Vec<u8> {
    let mut repaired = Vec::new();
    while let Some((head, rest)) = records.split_at_checked(HEAD_BYTES) {
        let length = u32::from_le_bytes(head[..4].try_into().unwrap()) as usize;
        let body = &rest[..length.min(rest.len())];
        repaired.extend((body.len() as u32).to_le_bytes());
        repaired.extend(crc32c::crc32c(body).to_le_bytes());
        repaired.extend(body);
        records = &rest[body.len()..];
    }
    repaired
}

/// Returns once the server answers, which it does only after reading its snapshot.
async fn greet(address: SocketAddr) -> Result<Reply, FrameError> {
    let mut socket = TcpStream::connect(address).await?;
    // Closed connections would otherwise linger, and use up the machine's ports.
    socket.set_zero_linger()?;
    let hello = Hello { protocol: PROTOCOL_VERSION, token: None, role: Role::Observer };
    socket.write_all(&frame::encode(&hello)?).await?;
    FrameReader::new(socket).read(MAX_FRAME_BYTES).await
}
