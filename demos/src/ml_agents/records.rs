//! The Protocol Buffers messages of a recording, with only the fields that are read.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use prost::Message;

use crate::error::{ReadProblem, damaged_file};
use crate::limits;

/// The header has this much room, because it is written last.
pub(super) const HEADER_BYTES: usize = 33;

#[derive(Message)]
pub(super) struct Header {
    #[prost(int32, tag = "1")]
    pub(super) api_version: i32,
    /// The count includes the records of last observations.
    #[prost(int32, tag = "3")]
    pub(super) records: i32,
}

#[derive(Message)]
pub(super) struct Behaviour {
    #[prost(string, tag = "7")]
    name: String,
}

#[derive(Message)]
pub(super) struct Record {
    #[prost(message, required, tag = "1")]
    pub(super) agent: Agent,
    #[prost(message, required, tag = "2")]
    pub(super) action: Action,
}

#[derive(Message)]
pub(super) struct Agent {
    /// The reward was earned since the previous record.
    #[prost(float, tag = "7")]
    pub(super) reward: f32,
    #[prost(bool, tag = "8")]
    pub(super) done: bool,
    #[prost(bool, tag = "9")]
    pub(super) max_step_reached: bool,
    #[prost(bool, repeated, tag = "11")]
    pub(super) forbidden: Vec<bool>,
    #[prost(message, repeated, tag = "13")]
    pub(super) sensors: Vec<Sensor>,
}

#[derive(Message)]
pub(super) struct Action {
    /// Releases before 10 kept either kind of action here.
    #[prost(float, repeated, tag = "1")]
    pub(super) either: Vec<f32>,
    #[prost(float, repeated, tag = "6")]
    pub(super) continuous: Vec<f32>,
    #[prost(int32, repeated, tag = "7")]
    pub(super) discrete: Vec<i32>,
}

#[derive(Message)]
pub(super) struct Sensor {
    #[prost(int32, repeated, tag = "1")]
    pub(super) shape: Vec<i32>,
    /// A camera has a PNG image for every three channels, one after another.
    #[prost(bytes = "vec", tag = "3")]
    pub(super) images: Vec<u8>,
    #[prost(message, optional, tag = "4")]
    pub(super) floats: Option<Floats>,
    /// Each channel of the images goes into the mean of the channel named here, or none for -1.
    #[prost(int32, repeated, tag = "5")]
    pub(super) channel_mapping: Vec<i32>,
}

#[derive(Message)]
pub(super) struct Floats {
    #[prost(float, repeated, tag = "1")]
    pub(super) values: Vec<f32>,
}

/// Reads as many records as the header declares. A copy of the header follows them.
pub(super) fn read(
    path: &Path,
) -> Result<impl Iterator<Item = Result<Record, ReadProblem>>, ReadProblem> {
    let mut file = BufReader::new(File::open(path)?);
    let header: Header = next(&mut file)?;
    if header.api_version > 1 {
        return Err(ReadProblem::NewerVersion { found: header.api_version as f32, known: 1 });
    }
    limits::STEPS.check(header.records.unsigned_abs().into())?;
    if header.records <= 0 {
        return Err(ReadProblem::NoRows);
    }
    file.seek(SeekFrom::Start(HEADER_BYTES as u64))?;
    next::<Behaviour>(&mut file)?;
    Ok((0..header.records).map(move |_| next(&mut file)))
}

fn next<T: Message + Default>(file: &mut impl Read) -> Result<T, ReadProblem> {
    const LONGEST_VARINT: usize = 10;
    let mut varint = Vec::new();
    while varint.last().is_none_or(|byte| byte & 0x80 != 0) && varint.len() < LONGEST_VARINT {
        let mut byte = [0];
        file.read_exact(&mut byte).map_err(|_| damaged_file("it ends before its last record"))?;
        varint.extend(byte);
    }
    let length = prost::decode_length_delimiter(&varint[..]).map_err(damaged_file)?;
    limits::ITEM_BYTES.check(length as u64)?;
    let mut bytes = vec![0; length];
    file.read_exact(&mut bytes).map_err(|_| damaged_file("it ends within a record"))?;
    T::decode(&bytes[..]).map_err(damaged_file)
}
