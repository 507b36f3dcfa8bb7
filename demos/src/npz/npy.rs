//! Decodes one `.npy` array of any real number type, byte order and axis order.

use std::io::{self, Read};
use std::ops::Range;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use crate::array::{Layout, PIECE_VALUES, Sink, Values};
use crate::error::{ReadProblem, damaged};
use crate::item::{Item, Kind};

/// An array whose header has been read and whose values have not.
pub(super) struct Npy<R> {
    name: String,
    reader: R,
    pub(super) layout: Layout,
    order: Order,
    item: Item,
}

/// NumPy's own headers for arrays of numbers take about 128 bytes.
const MAX_HEADER_BYTES: usize = 10_000;

impl<R: Read> Npy<R> {
    pub(super) fn open(name: &str, mut reader: R) -> Result<Self, ReadProblem> {
        let header = read_header(name, &mut reader)?;
        let dtype = header.dtype();
        let item = item_of(&dtype).ok_or_else(|| ReadProblem::NotNumbers {
            name: name.to_owned(),
            found: format!("type {}", dtype.descr()),
        })?;
        let layout = item.layout(header.shape().iter().map(|&length| length as usize).collect());
        Ok(Self { name: name.to_owned(), reader, layout, order: header.order(), item })
    }

    pub(super) fn stream(mut self, sink: &mut Sink) -> Result<(), ReadProblem> {
        if self.order == Order::C {
            return self.stream_as_stored(sink);
        }
        let mut stored = self.layout.allocate(&self.name, self.layout.len())?;
        self.stream_as_stored(&mut |piece| {
            stored.extend_from(&piece, 0..piece.len());
            Ok(())
        })?;
        for start in (0..stored.len()).step_by(PIECE_VALUES) {
            let indices = start..stored.len().min(start + PIECE_VALUES);
            sink(match &stored {
                Values::Bytes(values) => Values::Bytes(self.row_major(values, indices)),
                Values::Floats(values) => Values::Floats(self.row_major(values, indices)),
            })?;
        }
        Ok(())
    }

    fn stream_as_stored(&mut self, sink: &mut Sink) -> Result<(), ReadProblem> {
        let len = self.layout.len();
        for start in (0..len).step_by(PIECE_VALUES) {
            let mut stored = vec![0; (len - start).min(PIECE_VALUES) * self.item.bytes];
            self.reader.read_exact(&mut stored).map_err(damaged(&self.name))?;
            sink(self.item.values(stored))?;
        }
        // The archive compares its checksum only when a read meets the end.
        if self.reader.read(&mut [0]).map_err(damaged(&self.name))? != 0 {
            return Err(damaged(&self.name)("it is longer than its header says"));
        }
        Ok(())
    }

    fn row_major<T: Copy>(&self, values: &[T], indices: Range<usize>) -> Vec<T> {
        indices.map(|index| values[fortran_index(index, &self.layout.shape)]).collect()
    }
}

pub(super) fn is_pickled(name: &str, mut reader: impl Read) -> Result<bool, ReadProblem> {
    Ok(read_header(name, &mut reader)?.uses_pickled_array())
}

fn item_of(dtype: &DType) -> Option<Item> {
    let DType::Plain(item) = dtype else {
        return None;
    };
    let kind = match item.type_char() {
        TypeChar::Bool | TypeChar::Uint => Kind::Unsigned,
        TypeChar::Int => Kind::Signed,
        TypeChar::Float => Kind::Float,
        _ => return None,
    };
    match item.endianness() {
        Endianness::Big => Item::big_endian(kind, item.size_field() as usize),
        _ => Item::little_endian(kind, item.size_field() as usize),
    }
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

/// Reads the whole header, and returns it with the offset of its text.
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

/// Returns where a column-major array keeps the item that row-major order puts at `index`.
fn fortran_index(mut index: usize, shape: &[usize]) -> usize {
    shape.iter().rev().fold(0, |position, &length| {
        let coordinate = index % length;
        index /= length;
        position * length + coordinate
    })
}
