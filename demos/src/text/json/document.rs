//! Reads a JSON array one item at a time, so that the whole document is never in memory.

use std::cell::Cell;
use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use serde::Deserializer as _;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserialize, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Deserializer, Value};

use super::Items;
use crate::error::ReadProblem;
use crate::limits;

pub(super) fn read(path: &Path, items: &mut Items) -> Result<(), ReadProblem> {
    let mut file = BufReader::new(File::open(path)?);
    let mark = "\u{feff}".as_bytes();
    if file.fill_buf()?.starts_with(mark) {
        file.consume(mark.len());
    }
    let item_bytes = Cell::new(0);
    let mut problem = None;
    let mut json = Deserializer::from_reader(BufReader::new(Counted { file, bytes: &item_bytes }));
    let visitor = Document { items, item_bytes: &item_bytes, problem: &mut problem };
    let parsed = json.deserialize_any(visitor).and_then(|()| json.end());
    limits::ITEM_BYTES.check(item_bytes.get())?;
    match problem {
        Some(problem) => Err(problem),
        None => parsed.map_err(|error| ReadProblem::Json(error.to_string())),
    }
}

/// A reader that ends once an item has passed the limit.
struct Counted<'a> {
    file: BufReader<File>,
    bytes: &'a Cell<u64>,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.bytes.get() > limits::ITEM_BYTES.most {
            return Ok(0);
        }
        let count = self.file.read(buffer)?;
        self.bytes.set(self.bytes.get() + count as u64);
        Ok(count)
    }
}

struct Document<'a, 'b, 'c> {
    items: &'a mut Items<'b, 'c>,
    item_bytes: &'a Cell<u64>,
    /// Serde's errors hold only text, so a problem with an item leaves by this way.
    problem: &'a mut Option<ReadProblem>,
}

impl<'de> Visitor<'de> for Document<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array or an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        let mut index = 0;
        while let Some(item) = array.next_element()? {
            self.item_bytes.set(0);
            if let Err(problem) =
                self.items.add(item, &|problem| ReadProblem::Item { index, problem })
            {
                *self.problem = Some(problem);
                return Err(A::Error::custom("an item is refused"));
            }
            index += 1;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<(), A::Error> {
        let value = Value::deserialize(MapAccessDeserializer::new(object))?;
        *self.problem =
            self.items.add_whole(value, &|problem| ReadProblem::Item { index: 0, problem }).err();
        Ok(())
    }
}
