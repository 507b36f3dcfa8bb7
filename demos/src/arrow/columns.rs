//! The columns of one table. Those left in their files are read a few rows at a time.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};

use super::files::{Batches, Stored};
use super::numbers;
use crate::array::{Layout, PIECE_VALUES, Sink, Source, Values};
use crate::error::ReadProblem;
use crate::limits;
use crate::load::joined;
use crate::names::Role;

/// RLDS keeps the steps of an episode under this name.
pub(super) const STEPS: &str = "steps";
/// A batch has at most this many rows of images, whose encoded size is not known beforehand.
const FRAMES_AT_ONCE: usize = 16;

/// The columns that are not structs, by paths such as `obs/arm`.
#[derive(Default)]
pub(super) struct Columns {
    columns: BTreeMap<String, Column>,
    file: Option<Box<dyn Stored>>,
}

#[derive(Default)]
struct Column {
    /// These hold all the rows, or only the first few if the table is left in its file.
    batches: Vec<ArrayRef>,
    /// The position in that file of the column that this one is part of.
    root: usize,
    /// Whether its one value describes a whole episode.
    is_scalar: bool,
}

impl Columns {
    pub(super) fn stored(file: impl Stored + 'static, first_rows: &RecordBatch) -> Self {
        let mut columns = Self { file: Some(Box::new(file)), ..Self::default() };
        columns.add_batch(first_rows, |_, column| column.clone());
        columns
    }

    pub(super) fn loaded(
        batches: impl Iterator<Item = Result<RecordBatch, ReadProblem>>,
    ) -> Result<Self, ReadProblem> {
        let mut columns = Self::default();
        for batch in within_limit(batches)? {
            columns.add_batch(&batch, |_, column| column.clone());
        }
        Ok(columns)
    }

    /// Loads a Minari episode, whose steps are padded with a row to match the last observation.
    pub(super) fn padded(batches: Batches) -> Result<Self, ReadProblem> {
        let batches = within_limit(batches)?;
        let mut columns = Self::default();
        for (index, batch) in batches.iter().enumerate() {
            columns.add_batch(batch, |name, column| {
                let is_padded = Role::of(name).is_some_and(|(role, _)| role != Role::Observations);
                column.slice(0, column.len() - usize::from(is_padded && index + 1 == batches.len()))
            });
        }
        Ok(columns)
    }

    /// Takes the episode in one row, whose lists have an item for each step.
    pub(super) fn in_row(batch: &RecordBatch, row: usize) -> Self {
        let mut columns = Self::default();
        for (field, column) in batch.schema().fields().iter().zip(batch.columns()) {
            let name = field.name().strip_prefix(STEPS).filter(|rest| rest.is_empty());
            for (name, column) in leaves(name.unwrap_or(field.name()), column) {
                let steps = numbers::list_at(&column, row);
                let is_scalar = steps.is_none();
                for (name, part) in leaves(&name, &steps.unwrap_or_else(|| column.slice(row, 1))) {
                    columns
                        .columns
                        .insert(name, Column { batches: vec![part], root: 0, is_scalar });
                }
            }
        }
        columns
    }

    fn add_batch(&mut self, batch: &RecordBatch, rows: impl Fn(&str, &ArrayRef) -> ArrayRef) {
        let schema = batch.schema();
        for (root, (field, column)) in schema.fields().iter().zip(batch.columns()).enumerate() {
            for (name, part) in leaves(field.name(), &rows(field.name(), column)) {
                let column = self.columns.entry(name).or_default();
                column.root = root;
                column.batches.push(part);
            }
        }
    }

    fn for_each_batch(
        &self,
        name: &str,
        rows_at_once: usize,
        mut receive: impl FnMut(&ArrayRef) -> Result<(), ReadProblem>,
    ) -> Result<(), ReadProblem> {
        let column = &self.columns[name];
        let mut receive_pieces = |batch: &ArrayRef| {
            let piece = |start| batch.slice(start, rows_at_once.min(batch.len() - start));
            (0..batch.len()).step_by(rows_at_once).try_for_each(|start| receive(&piece(start)))
        };
        let Some(file) = &self.file else {
            return column.batches.iter().try_for_each(receive_pieces);
        };
        for batch in file.batches(Some(column.root), rows_at_once)? {
            let batch = batch?;
            let parts = leaves(batch.schema().field(0).name(), batch.column(0));
            parts
                .iter()
                .filter(|(path, _)| path == name)
                .try_for_each(|(_, part)| receive_pieces(part))?;
        }
        Ok(())
    }
}

impl Source for Columns {
    fn names(&self) -> Vec<String> {
        self.columns.keys().cloned().collect()
    }

    fn describe(&mut self, name: &str) -> Result<Layout, ReadProblem> {
        let column = &self.columns[name];
        let loaded = || column.batches.iter().map(|batch| batch.len()).sum();
        let rows = self.file.as_ref().map_or_else(loaded, |file| file.rows());
        let mut layout = numbers::layout(name, &column.batches[0], rows)?;
        if column.is_scalar {
            layout.shape.clear();
        }
        Ok(layout)
    }

    fn stream(&mut self, name: &str, sink: &mut Sink) -> Result<(), ReadProblem> {
        let layout = self.describe(name)?;
        let rows_at_once = match numbers::frames(&self.columns[name].batches[0]) {
            Some(_) => FRAMES_AT_ONCE,
            None => PIECE_VALUES.div_ceil(layout.width().max(1)),
        };
        self.for_each_batch(name, rows_at_once, |batch| numbers::stream(name, &layout, batch, sink))
    }

    fn is_element(&self, name: &str) -> bool {
        let stored = self.columns[name].batches[0].data_type();
        stored.is_primitive() && !name.contains('/') || *stored == arrow_schema::DataType::Boolean
    }

    fn labels(&mut self, name: &str) -> Result<Option<Values>, ReadProblem> {
        if numbers::labels(&self.columns[name].batches[0]).is_none() {
            return Ok(None);
        }
        let mut labels = Vec::new();
        self.for_each_batch(name, PIECE_VALUES, |batch| {
            labels.extend(numbers::labels(batch).unwrap_or_default());
            limits::STEPS.check(labels.len() as u64)
        })?;
        Ok(Some(Values::numbering(labels)))
    }
}

/// Returns the columns inside a struct, by their paths.
fn leaves(name: &str, column: &ArrayRef) -> Vec<(String, ArrayRef)> {
    let Some(parts) = column.as_struct_opt() else {
        return vec![(name.to_owned(), column.clone())];
    };
    // Hugging Face stores an image as its bytes and the path that it came from.
    if let Some(bytes) =
        parts.column_by_name("bytes").filter(|_| parts.column_by_name("path").is_some())
    {
        return vec![(name.to_owned(), bytes.clone())];
    }
    let named = parts.fields().iter().zip(parts.columns());
    named.flat_map(|(field, part)| leaves(&joined(name, field.name()), part)).collect()
}

fn within_limit(
    batches: impl Iterator<Item = Result<RecordBatch, ReadProblem>>,
) -> Result<Vec<RecordBatch>, ReadProblem> {
    let mut rows = 0;
    let counted = batches.map(|batch| {
        let batch = batch?;
        rows += batch.num_rows() as u64;
        limits::STEPS.check(rows).map(|()| batch)
    });
    let batches = counted.collect::<Result<Vec<_>, _>>()?;
    if batches.is_empty() { Err(ReadProblem::NoRows) } else { Ok(batches) }
}
