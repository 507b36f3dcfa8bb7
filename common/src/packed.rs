//! Serde glue that sends a vector of numbers as one run of little-endian bytes.

use std::borrow::Cow;

use bytemuck::Pod;
use serde::de::Error;
use serde::{Deserializer, Serializer};

#[cfg(target_endian = "big")]
compile_error!("columns are sent as they lie in memory, which must be little-endian");

pub fn serialize<T: Pod, S: Serializer>(values: &[T], to: S) -> Result<S::Ok, S::Error> {
    to.serialize_bytes(bytemuck::cast_slice(values))
}

pub fn deserialize<'de, T: Pod, D: Deserializer<'de>>(from: D) -> Result<Vec<T>, D::Error> {
    let bytes: Cow<'de, [u8]> = serde_bytes::deserialize(from)?;
    if !bytes.len().is_multiple_of(size_of::<T>()) {
        return Err(D::Error::custom("a column ends in the middle of a number"));
    }
    Ok(bytemuck::pod_collect_to_vec(&bytes))
}
