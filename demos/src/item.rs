//! Decodes the number types that binary formats share.

use crate::array::{Layout, Values};

/// The class of a stored number, whatever its size.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Unsigned,
    Signed,
    Float,
}

/// How one number is stored.
#[derive(Clone, Copy)]
pub(crate) struct Item {
    pub(crate) bytes: usize,
    /// The decoder takes an item's bytes, least significant first.
    decode: fn(&[u8]) -> f32,
    is_byte: bool,
    big_endian: bool,
}

impl Item {
    pub(crate) fn little_endian(kind: Kind, bytes: usize) -> Option<Self> {
        macro_rules! via {
            ($type:ty) => {
                |bytes| <$type>::from_le_bytes(sized(bytes)) as f32
            };
        }
        let decode: fn(&[u8]) -> f32 = match (kind, bytes) {
            (Kind::Unsigned, 1) => via!(u8),
            (Kind::Unsigned, 2) => via!(u16),
            (Kind::Unsigned, 4) => via!(u32),
            (Kind::Unsigned, 8) => via!(u64),
            (Kind::Signed, 1) => via!(i8),
            (Kind::Signed, 2) => via!(i16),
            (Kind::Signed, 4) => via!(i32),
            (Kind::Signed, 8) => via!(i64),
            (Kind::Float, 2) => |bytes| half(u16::from_le_bytes(sized(bytes))),
            (Kind::Float, 4) => |bytes| f32::from_le_bytes(sized(bytes)),
            (Kind::Float, 8) => via!(f64),
            _ => return None,
        };
        let is_byte = matches!((kind, bytes), (Kind::Unsigned, 1));
        Some(Self { bytes, decode, is_byte, big_endian: false })
    }

    pub(crate) fn big_endian(kind: Kind, bytes: usize) -> Option<Self> {
        Some(Self { big_endian: true, ..Self::little_endian(kind, bytes)? })
    }

    pub(crate) fn layout(self, shape: Vec<usize>) -> Layout {
        Layout::new(shape, if self.is_byte { size_of::<u8>() } else { size_of::<f32>() })
    }

    /// Decodes stored items. Bytes that are already owned are not copied.
    pub(crate) fn values(self, stored: impl AsRef<[u8]> + Into<Vec<u8>>) -> Values {
        if self.is_byte {
            return Values::Bytes(stored.into());
        }
        let items = stored.as_ref().chunks_exact(self.bytes);
        if !self.big_endian {
            return Values::Floats(items.map(self.decode).collect());
        }
        let swapped = items.map(|item| {
            let swapped = &mut [0; 8][..item.len()];
            swapped.copy_from_slice(item);
            swapped.reverse();
            (self.decode)(swapped)
        });
        Values::Floats(swapped.collect())
    }
}

fn sized<const N: usize>(bytes: &[u8]) -> [u8; N] {
    bytes.try_into().expect("a decoder is chosen by the size of its items")
}

/// Decodes IEEE 754 half precision, which stable Rust lacks.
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
