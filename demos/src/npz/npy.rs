//! Decodes one `.npy` array of any real number type, byte order and axis order.

use std::fmt::Display;
use std::io::{self, Read};

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr};

use crate::array::{Array, Layout, Values};
use crate::error::ReadProblem;

/// An array whose header has been read and whose values have not.
pub(super) struct Npy<R> {
    name: String,
    reader: R,
    shape: Vec<usize>,
    order: Order,
    item: TypeStr,
    decoder: Decoder,
}

/// NumPy's own headers for arrays of numbers take about 128 bytes.
const MAX_HEADER_BYTES: usize = 10_000;
const ITEMS_PER_READ: usize = 8192;

impl<R: Read> Npy<R> {
    pub(super) fn open(name: &str, mut reader: R) -> Result<Self, ReadProblem> {
        let header = read_header(name, &mut reader)?;
        if header.uses_pickled_array() {
            return Err(ReadProblem::Pickled { name: name.to_owned() });
        }
        let dtype = header.dtype();
        let not_numbers = || ReadProblem::NotNumbers {
            name: name.to_owned(),
            found: format!("type {}", dtype.descr()),
        };
        let DType::Plain(item) = dtype.clone() else {
            return Err(not_numbers());
        };
        let decoder = Decoder::of(&item).ok_or_else(not_numbers)?;
        let shape = header.shape().iter().map(|&length| length as usize).collect();
        Ok(Self { name: name.to_owned(), reader, shape, order: header.order(), item, decoder })
    }

    pub(super) fn layout(&self) -> Layout {
        let item_bytes = match self.decoder {
            Decoder::Byte => size_of::<u8>(),
            Decoder::Float(_) => size_of::<f32>(),
        };
        Layout { shape: self.shape.clone(), bytes: self.len().saturating_mul(item_bytes) as u64 }
    }

    pub(super) fn load(mut self) -> Result<Array, ReadProblem> {
        let values = match self.decoder {
            Decoder::Byte => Values::Bytes(self.read_values(|item| item[0])?),
            Decoder::Float(decode) => Values::Floats(self.read_values(decode)?),
        };
        // The archive compares its checksum only when a read meets the end.
        if self.reader.read(&mut [0]).map_err(damaged(&self.name))? != 0 {
            return Err(damaged(&self.name)("it is longer than its header says"));
        }
        Ok(Array { name: self.name, shape: self.shape, values })
    }

    fn len(&self) -> usize {
        self.shape.iter().product()
    }

    fn read_values<T: Copy>(&mut self, decode: fn(&[u8]) -> T) -> Result<Vec<T>, ReadProblem> {
        let (len, item_bytes) = (self.len(), self.item.size_field() as usize);
        let mut values = self.allocate()?;
        let mut buffer = vec![0; ITEMS_PER_READ * item_bytes];
        while values.len() < len {
            let bytes = &mut buffer[..(len - values.len()).min(ITEMS_PER_READ) * item_bytes];
            self.reader.read_exact(bytes).map_err(damaged(&self.name))?;
            if self.item.endianness() == Endianness::Big {
                bytes.chunks_exact_mut(item_bytes).for_each(<[u8]>::reverse);
            }
            values.extend(bytes.chunks_exact(item_bytes).map(decode));
        }
        if self.order == Order::C {
            return Ok(values);
        }
        let mut row_major = self.allocate()?;
        row_major.extend((0..len).map(|index| values[fortran_index(index, &self.shape)]));
        Ok(row_major)
    }

    fn allocate<T>(&self) -> Result<Vec<T>, ReadProblem> {
        let mut values = Vec::new();
        let reserved = values.try_reserve_exact(self.len());
        reserved.map_err(|_| ReadProblem::OutOfMemory { name: self.name.clone() })?;
        Ok(values)
    }
}

pub(super) fn damaged<E: Display>(name: &str) -> impl FnOnce(E) -> ReadProblem {
    move |cause| ReadProblem::DamagedArray { name: name.to_owned(), cause: cause.to_string() }
}

/// `npyz` trusts a header's length, nesting and product of axes, so those are checked first.
fn read_header(name: &str, reader: &mut impl Read) -> Result<NpyHeader, ReadProblem> {
    let (bytes, text_start) = header_bytes(reader).map_err(damaged(name))?;
    let text = String::from_utf8_lossy(&bytes[text_start..]);
    // An array of numbers has one dictionary and one tuple, its shape.
    if text.matches(['{', '(', '[']).count() > 2 {
        let found = "named fields".to_owned();
        return Err(ReadProblem::NotNumbers { name: name.to_owned(), found });
    }
    let shape = text.split(['(', ')']).nth(1).unwrap_or("?");
    let mut axes = shape.split(',').map(str::trim).filter(|axis| !axis.is_empty());
    axes.try_fold(1usize, |items, axis| items.checked_mul(axis.parse::<usize>().ok()?.max(1)))
        .ok_or_else(|| damaged(name)("its shape is impossible"))?;
    NpyHeader::from_reader(bytes.as_slice()).map_err(|_| damaged(name)("its header is not valid"))
}

/// The whole header, and where its text starts.
fn header_bytes(reader: &mut impl Read) -> io::Result<(Vec<u8>, usize)> {
    let mut start = [0; 12];
    reader.read_exact(&mut start)?;
    let (text_start, text_len) = match start {
        [.., 1, 0, a, b, _, _] => (10, usize::from(u16::from_le_bytes([a, b]))),
        [.., a, b, c, d] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
    };
    if !(start.len()..=MAX_HEADER_BYTES).contains(&text_len) {
        return Err(io::Error::other("its header is not valid"));
    }
    let mut bytes = start.to_vec();
    bytes.resize(text_start + text_len, 0);
    reader.read_exact(&mut bytes[start.len()..])?;
    Ok((bytes, text_start))
}

/// Where a column-major array keeps the item that row-major order puts at `index`.
fn fortran_index(mut index: usize, shape: &[usize]) -> usize {
    shape.iter().rev().fold(0, |position, &length| {
        let coordinate = index % length;
        index /= length;
        position * length + coordinate
    })
}

#[derive(Clone, Copy)]
enum Decoder {
    Byte,
    /// Takes one item's bytes, least significant first.
    Float(fn(&[u8]) -> f32),
}

impl Decoder {
    fn of(item: &TypeStr) -> Option<Self> {
        macro_rules! via {
            ($type:ty) => {
                Self::Float(|bytes| <$type>::from_le_bytes(sized(bytes)) as f32)
            };
        }
        Some(match (item.type_char(), item.size_field()) {
            (TypeChar::Bool | TypeChar::Uint, 1) => Self::Byte,
            (TypeChar::Uint, 2) => via!(u16),
            (TypeChar::Uint, 4) => via!(u32),
            (TypeChar::Uint, 8) => via!(u64),
            (TypeChar::Int, 1) => via!(i8),
            (TypeChar::Int, 2) => via!(i16),
            (TypeChar::Int, 4) => via!(i32),
            (TypeChar::Int, 8) => via!(i64),
            (TypeChar::Float, 2) => Self::Float(|bytes| half(u16::from_le_bytes(sized(bytes)))),
            (TypeChar::Float, 4) => Self::Float(|bytes| f32::from_le_bytes(sized(bytes))),
            (TypeChar::Float, 8) => via!(f64),
            _ => return None,
        })
    }
}

fn sized<const N: usize>(bytes: &[u8]) -> [u8; N] {
    bytes.try_into().expect("a decoder is chosen by the size of its items")
}

/// IEEE 754 half precision, which stable Rust lacks.
fn half(bits: u16) -> f32 {
    let fraction = f32::from(bits & 0x3ff);
    let magnitude = match (bits >> 10) & 0x1f {
        0 => fraction * 2.0,
        0x1f if fraction == 0.0 => f32::INFINITY,
        0x1f => f32::NAN,
        exponent => (1024.0 + fraction) * (1u32 << exponent) as f32,
    } / (1u32 << 25) as f32;
    if bits >> 15 == 0 { magnitude } else { -magnitude }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_precision_covers_its_whole_range() {
        let bits = [0x0000, 0x0001, 0x3c00, 0xc100, 0x7bff, 0xfc00];
        assert_eq!(bits.map(half), [0.0, 5.9604645e-8, 1.0, -2.5, 65504.0, f32::NEG_INFINITY]);
        assert!(half(0x7e00).is_nan());
    }
}
