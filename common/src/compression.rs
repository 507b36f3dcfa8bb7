//! Compresses the large frames of a connection with LZ4, for a peer that is known to read them.
//!
//! Such a body is a mark, the plain body's length in four little-endian bytes, and an LZ4 block.

use std::io;

use bytes::Bytes;

use crate::frame::{FrameError, HEADER_BYTES};

/// MessagePack never uses this byte, so no plain body starts with it.
const MARK: u8 = 0xc1;
const LEAST_BYTES: usize = 64 << 10;
/// After a frame that did not halve, as weights and floats do not, this many go as they are.
const REST_FRAMES: u32 = 32;

/// Compresses the frames of one direction of a connection, while that pays.
#[derive(Default)]
pub struct Compressor {
    resting: u32,
}

impl Compressor {
    pub fn apply(&mut self, frame: Bytes) -> Bytes {
        if frame.len() < LEAST_BYTES {
            return frame;
        }
        if self.resting > 0 {
            self.resting -= 1;
            return frame;
        }
        let compressed = compress(&frame);
        if 2 * compressed.len() > frame.len() {
            self.resting = REST_FRAMES;
            return frame;
        }
        compressed
    }
}

/// Compresses a whole frame, whatever that saves.
pub fn compress(frame: &[u8]) -> Bytes {
    let block = lz4_flex::compress_prepend_size(&frame[HEADER_BYTES..]);
    let length = (1 + block.len() as u32).to_be_bytes();
    [&length[..], &[MARK], &block].concat().into()
}

/// Returns the plain body of a compressed one, and `None` for a body that is plain already.
pub(crate) fn decompress(body: &[u8], max_bytes: usize) -> Result<Option<Vec<u8>>, FrameError> {
    let [MARK, sized @ ..] = body else { return Ok(None) };
    let damaged = |cause| io::Error::new(io::ErrorKind::InvalidData, cause);
    let (length, block) = lz4_flex::block::uncompressed_size(sized).map_err(damaged)?;
    if length > max_bytes {
        return Err(FrameError::TooLong(max_bytes));
    }
    Ok(Some(lz4_flex::decompress(block, length).map_err(damaged)?))
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::frame::{FrameReader, MAX_FRAME_BYTES, encode};
    use crate::random_stream;

    #[tokio::test]
    async fn frames_are_compressed_while_that_pays_and_read_either_way() {
        let random = &mut random_stream(&[0]);
        let flat = Bytes::from(vec![7; LEAST_BYTES]);
        let noise = Bytes::from_iter((0..LEAST_BYTES).map(|_| random.random()));
        let mut compressor = Compressor::default();
        let mut shrunk = Vec::new();
        for message in [&flat, &noise].into_iter().chain([&flat; REST_FRAMES as usize + 1]) {
            let frame = compressor.apply(encode(message).unwrap());
            let mut reader = FrameReader::new(&frame[..]);
            assert_eq!(reader.read::<Bytes>(MAX_FRAME_BYTES).await.unwrap(), message);
            assert_eq!(reader.has_read_compressed(), frame.len() < 1_000);
            shrunk.push(frame.len() < 1_000);
        }
        assert_eq!(shrunk, [&[true][..], &[false; REST_FRAMES as usize + 1], &[true]].concat());
    }

    #[test]
    fn the_limit_holds_for_the_plain_size_and_damage_is_safe() {
        let frame = compress(&encode(&"ab".repeat(5_000)).unwrap());
        let body = &frame[HEADER_BYTES..];
        assert!(matches!(decompress(body, 10_000), Err(FrameError::TooLong(_))));
        let random = &mut random_stream(&[1]);
        for _ in 0..2_000 {
            let mut damaged = body[..random.random_range(2..=body.len())].to_vec();
            let place = random.random_range(1..damaged.len());
            damaged[place] = random.random();
            assert!(
                decompress(&damaged, 20_000)
                    .into_iter()
                    .flatten()
                    .all(|plain| plain.len() <= 20_000)
            );
        }
    }
}
