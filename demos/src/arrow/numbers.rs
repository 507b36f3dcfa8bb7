//! Turns one batch of an Arrow column into numbers. A null becomes NaN.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use crate::array::{Layout, Sink, Values};
use crate::error::ReadProblem;
use crate::image;
use crate::item::{Item, Kind};

/// Returns the layout of a column of `rows` rows that starts with this batch.
pub(super) fn layout(name: &str, batch: &ArrayRef, rows: usize) -> Result<Layout, ReadProblem> {
    if let Some(frames) = frames(batch) {
        return image::layout(name, frames.first().copied().unwrap_or_default(), rows);
    }
    let (numbers, row_shape) = flatten(name, &batch.slice(0, batch.len().min(1)))?;
    Ok(item_of(name, numbers.data_type())?.layout([vec![rows], row_shape].concat()))
}

pub(super) fn stream(
    name: &str,
    layout: &Layout,
    batch: &ArrayRef,
    sink: &mut Sink,
) -> Result<(), ReadProblem> {
    if let Some(frames) = frames(batch) {
        return frames.into_iter().try_for_each(|frame| image::stream(name, layout, frame, sink));
    }
    if batch.null_count() > 0 && batch.data_type().is_nested() {
        return (0..batch.len()).try_for_each(|row| match batch.is_null(row) {
            true => sink(Values::Floats(vec![f32::NAN; layout.width()])),
            false => stream(name, layout, &batch.slice(row, 1), sink),
        });
    }
    let (numbers, row_shape) = flatten(name, batch)?;
    if !batch.is_empty() && row_shape != layout.row_shape() {
        return Err(ragged(name));
    }
    let item = item_of(name, numbers.data_type())?;
    let values = if let Some(flags) = numbers.as_boolean_opt() {
        Values::Bytes(flags.values().iter().map(u8::from).collect())
    } else {
        let data = numbers.to_data();
        item.values(&data.buffers()[0][data.offset() * item.bytes..][..data.len() * item.bytes])
    };
    let Some(nulls) = numbers.nulls().filter(|nulls| nulls.null_count() > 0) else {
        return sink(values);
    };
    let known =
        values.numbers().zip(nulls).map(|(value, valid)| if valid { value } else { f32::NAN });
    sink(Values::Floats(known.collect()))
}

/// Returns the encoded images of a batch, if it holds bytes.
pub(super) fn frames(batch: &ArrayRef) -> Option<Vec<&[u8]>> {
    let small = batch.as_binary_opt::<i32>().map(Vec::from_iter);
    let frames = small.or_else(|| batch.as_binary_opt::<i64>().map(Vec::from_iter))?;
    Some(frames.into_iter().map(Option::unwrap_or_default).collect())
}

/// Returns each row as text, if the batch holds text or integers that `f32` might merge.
pub(super) fn labels(batch: &ArrayRef) -> Option<Vec<String>> {
    let owned = |label: Option<&str>| label.unwrap_or_default().to_owned();
    Some(match batch.data_type() {
        DataType::Utf8 => batch.as_string::<i32>().iter().map(owned).collect(),
        DataType::LargeUtf8 => batch.as_string::<i64>().iter().map(owned).collect(),
        DataType::Int64 => {
            batch.as_primitive::<Int64Type>().values().iter().map(i64::to_string).collect()
        }
        _ => return None,
    })
}

/// Returns the items of one row, if the column holds lists.
pub(super) fn list_at(column: &ArrayRef, row: usize) -> Option<ArrayRef> {
    match column.data_type() {
        DataType::List(_) => Some(column.as_list::<i32>().value(row)),
        DataType::LargeList(_) => Some(column.as_list::<i64>().value(row)),
        DataType::FixedSizeList(..) => Some(column.as_fixed_size_list().value(row)),
        _ => None,
    }
}

/// Returns the numbers inside nested lists, and the lists' lengths, which must not vary.
fn flatten(name: &str, column: &ArrayRef) -> Result<(ArrayRef, Vec<usize>), ReadProblem> {
    fn regular<T: Copy + Into<i64>>(offsets: &[T], items: &ArrayRef) -> Option<(ArrayRef, usize)> {
        let offset = |index: usize| offsets[index.min(offsets.len() - 1)].into() as usize;
        let length = offset(1) - offset(0);
        let is_regular =
            (0..offsets.len()).all(|index| offset(index) == offset(0) + index * length);
        is_regular.then(|| (items.slice(offset(0), length * (offsets.len() - 1)), length))
    }
    let mut column = column.clone();
    let mut row_shape = Vec::new();
    loop {
        let inner = if let Some(lists) = column.as_list_opt::<i32>() {
            regular(lists.value_offsets(), lists.values())
        } else if let Some(lists) = column.as_list_opt::<i64>() {
            regular(lists.value_offsets(), lists.values())
        } else if let Some(lists) = column.as_fixed_size_list_opt() {
            Some((lists.values().clone(), lists.value_length() as usize))
        } else {
            return Ok((column, row_shape));
        };
        let (items, length) = inner.ok_or_else(|| ragged(name))?;
        column = items;
        row_shape.push(length);
    }
}

fn ragged(name: &str) -> ReadProblem {
    ReadProblem::Ragged { name: name.to_owned() }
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
