//! Reads byte sequences of varying length from HDF5's global heap, which `hdf5-pure` offers only
//! for text.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

/// A reference is a sequence's length in 4 bytes, its collection's address in 8, and its index
/// there in 4.
pub(super) const REFERENCE_BYTES: usize = 16;
/// A collection and each object in it have a header of this size, which ends with a size in 8
/// bytes.
const HEADER_BYTES: usize = 16;

/// A reader of the global heap, which caches one collection.
pub(super) struct Heap {
    file: File,
    /// The address of the collection read last, which is cached because neighbouring rows share
    /// one.
    address: Option<u64>,
    objects: HashMap<u64, Vec<u8>>,
}

impl Heap {
    pub(super) fn new(file: File) -> Self {
        Self { file, address: None, objects: HashMap::new() }
    }

    pub(super) fn sequence(&mut self, reference: &[u8]) -> io::Result<Vec<u8>> {
        if reference.len() != REFERENCE_BYTES {
            return Err(invalid());
        }
        let address = number(&reference[4..12]);
        if self.address != Some(address) {
            self.objects = self.collection(address)?;
            self.address = Some(address);
        }
        self.objects.get(&number(&reference[12..])).cloned().ok_or_else(invalid)
    }

    fn collection(&mut self, address: u64) -> io::Result<HashMap<u64, Vec<u8>>> {
        let mut header = [0; HEADER_BYTES];
        self.file.seek(SeekFrom::Start(address))?;
        self.file.read_exact(&mut header)?;
        let size = number(&header[8..]);
        if !header.starts_with(b"GCOL") || size > self.file.metadata()?.len() {
            return Err(invalid());
        }
        let mut body = vec![0; (size as usize).saturating_sub(HEADER_BYTES)];
        self.file.read_exact(&mut body)?;

        let mut objects = HashMap::new();
        let mut rest = body.as_slice();
        while let Some((header, tail)) = rest.split_at_checked(HEADER_BYTES) {
            let index = number(&header[..2]);
            let size = number(&header[8..]) as usize;
            // Index 0 is the free space at the end.
            if index == 0 {
                break;
            }
            objects.insert(index, tail.get(..size).ok_or_else(invalid)?.to_vec());
            rest = tail.get(size.next_multiple_of(8)..).unwrap_or_default();
        }
        Ok(objects)
    }
}

fn number(little_endian: &[u8]) -> u64 {
    little_endian.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn invalid() -> io::Error {
    io::Error::other("it points to no sequence in the heap")
}
