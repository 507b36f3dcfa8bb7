//! Records: a length and a CRC-32C, each 4 bytes and little-endian, then MessagePack.

use std::io::{self, ErrorKind, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use understudy_common::frame;

/// A record whose checksum is right.
pub(super) struct Record(Vec<u8>);

/// Returns the number of bytes written.
pub(super) fn write(to: &mut impl Write, value: &impl Serialize) -> io::Result<u64> {
    let body = rmp_serde::to_vec_named(value).map_err(io::Error::other)?;
    let length = u32::try_from(body.len()).map_err(io::Error::other)?;
    let head = [length, crc32c::crc32c(&body)].map(u32::to_le_bytes).concat();
    to.write_all(&head)?;
    to.write_all(&body)?;
    Ok((head.len() + body.len()) as u64)
}

pub(super) fn read(from: &mut impl Read) -> io::Result<Record> {
    let mut head = [[0; 4]; 2];
    from.read_exact(head.as_flattened_mut())?;
    let [length, checksum] = head.map(u32::from_le_bytes);
    // The buffer grows with the bytes read, so a damaged length cannot cause a huge allocation.
    let mut body = Vec::new();
    from.take(length.into()).read_to_end(&mut body)?;
    if body.len() != length as usize || crc32c::crc32c(&body) != checksum {
        return Err(damaged("a record is cut short or fails its checksum"));
    }
    Ok(Record(body))
}

pub(super) fn damaged(cause: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause.to_string())
}

impl Record {
    pub(super) fn decode<T: DeserializeOwned>(&self) -> io::Result<T> {
        frame::decode(&self.0).map_err(damaged)
    }
}
