//! One episode of a Minari dataset in Arrow form.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom};
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_ipc::reader::StreamReader;
use arrow_schema::DataType;

use crate::array::{Layout, Source, Values};
use crate::error::{ReadProblem, damaged_file};
use crate::item::{Item, Kind};
use crate::roles::Role;
use crate::{jpeg, limits};

/// The batches of each column that is not a struct, by its path.
pub(crate) struct Arrow(BTreeMap<String, Vec<ArrayRef>>);

/// The stream starts after the file's signature and its padding.
const STREAM_START: u64 = 8;

impl Arrow {
    pub(crate) fn open(path: &Path) -> Result<Self, ReadProblem> {
        let mut file = File::open(path)?;
        limits::FILE_BYTES.check(file.metadata()?.len())?;
        // The file is read as a stream, because the file reader trusts the lengths in the footer.
        file.seek(SeekFrom::Start(STREAM_START))?;
        let reader = StreamReader::try_new(BufReader::new(file), None).map_err(damaged_file)?;
        let mut batches = reader.collect::<Result<Vec<_>, _>>().map_err(damaged_file)?;
        batches.retain(|batch| batch.num_rows() > 0);
        let mut arrow = Self(BTreeMap::new());
        for (index, batch) in batches.iter().enumerate() {
            for (field, column) in batch.schema().fields().iter().zip(batch.columns()) {
                // Steps are padded with a row, to match the last observation.
                let role = Role::of(field.name()).map(|(role, _)| role);
                let padded = role.is_some_and(|role| role != Role::Observations);
                let rows = column.len() - usize::from(padded && index + 1 == batches.len());
                arrow.add(field.name().clone(), column.slice(0, rows));
            }
        }
        if batches.is_empty() { Err(ReadProblem::NoRows) } else { Ok(arrow) }
    }

    fn add(&mut self, name: String, column: ArrayRef) {
        let Some(parts) = column.as_struct_opt() else {
            return self.0.entry(name).or_default().push(column);
        };
        for (field, part) in parts.fields().iter().zip(parts.columns()) {
            self.add(format!("{name}/{}", field.name()), part.clone());
        }
    }
}

impl Source for Arrow {
    fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    fn describe(&mut self, name: &str) -> Result<Layout, ReadProblem> {
        let batches = &self.0[name];
        let rows = batches.iter().map(|batch| batch.len()).sum();
        if let Some(frames) = batches[0].as_binary_opt::<i32>() {
            return jpeg::layout(name, frames.iter().flatten().next().unwrap_or_default(), rows);
        }
        let (numbers, row_shape) = flatten(&batches[0]);
        Ok(item_of(name, numbers.data_type())?.layout([vec![rows], row_shape].concat()))
    }

    fn load(&mut self, name: &str) -> Result<Values, ReadProblem> {
        let layout = self.describe(name)?;
        let batches = &self.0[name];
        if batches[0].data_type() == &DataType::Binary {
            let frames = batches.iter().flat_map(|batch| batch.as_binary::<i32>());
            return jpeg::decode(name, &layout, frames.flatten().map(Ok));
        }
        let item = item_of(name, flatten(&batches[0]).0.data_type())?;
        let mut values = item.allocate(name, layout.len())?;
        for batch in batches {
            let (numbers, _) = flatten(batch);
            if batch.null_count() + numbers.null_count() > 0 {
                return Err(ReadProblem::damaged(name, "some values are null"));
            }
            if let Some(flags) = numbers.as_boolean_opt() {
                flags.values().iter().for_each(|flag| values.push(flag.into()));
            } else {
                let data = numbers.to_data();
                let stored = &data.buffers()[0][data.offset() * item.bytes..];
                item.append(&stored[..data.len() * item.bytes], &mut values);
            }
        }
        Ok(values)
    }
}

/// Returns the numbers inside lists of a fixed size, and those sizes.
fn flatten(mut column: &ArrayRef) -> (&ArrayRef, Vec<usize>) {
    let mut row_shape = Vec::new();
    while let Some(lists) = column.as_fixed_size_list_opt() {
        row_shape.push(lists.value_length() as usize);
        column = lists.values();
    }
    (column, row_shape)
}

fn item_of(name: &str, stored: &DataType) -> Result<Item, ReadProblem> {
    let kind = match stored {
        DataType::Boolean => Some(Kind::Unsigned),
        _ if stored.is_unsigned_integer() => Some(Kind::Unsigned),
        _ if stored.is_signed_integer() => Some(Kind::Signed),
        _ => stored.is_floating().then_some(Kind::Float),
    };
    let item =
        kind.and_then(|kind| Item::little_endian(kind, stored.primitive_width().unwrap_or(1)));
    item.ok_or_else(|| ReadProblem::NotNumbers {
        name: name.to_owned(),
        found: format!("type {stored}"),
    })
}
