//! Converts columns to and from bytes, and describes spaces so that Python can read those bytes.

use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes};
use serde_json::{Value, json};
use understudy_common::{Column, DType, Space, Spaces};

use crate::failure;

pub(crate) type Parts<'py> = Vec<Bound<'py, PyBytes>>;

/// Reads a column for each part of `space`.
pub(crate) fn columns(space: &Space, parts: &Parts<'_>) -> PyResult<Vec<Column>> {
    let layouts = space.columns();
    layouts.iter().zip(parts).map(|(layout, bytes)| column(layout, bytes.as_bytes())).collect()
}

/// Reads whole rows of the type and width of `layout`.
pub(crate) fn column(layout: &Column, bytes: &[u8]) -> PyResult<Column> {
    let width = layout.width();
    if layout.is_absent() {
        return Ok(Column::default());
    }
    let size = if layout.dtype() == DType::U8 { 1 } else { 4 };
    if !bytes.len().is_multiple_of(size * width) {
        return Err(failure(format!("expected rows of {width} numbers")));
    }
    Ok(match layout.dtype() {
        DType::F32 => Column::new::<f32>(width, bytemuck::pod_collect_to_vec(bytes)),
        DType::I32 => Column::new::<i32>(width, bytemuck::pod_collect_to_vec(bytes)),
        DType::U8 => Column::new(width, bytes.to_vec()),
    })
}

/// The bytes are mutable, so that the array over them is too.
pub(crate) fn to_bytes<'py>(py: Python<'py>, column: &Column) -> Bound<'py, PyByteArray> {
    let bytes = match column.dtype() {
        DType::F32 => bytemuck::cast_slice(column.values::<f32>()),
        DType::I32 => bytemuck::cast_slice(column.values::<i32>()),
        DType::U8 => column.values(),
    };
    PyByteArray::new(py, bytes)
}

/// Describes the spaces as `_spaces.py` reads them.
pub(crate) fn describe(spaces: &Spaces) -> Value {
    json!({
        "observation": describe_space(&spaces.observation),
        "action": describe_space(&spaces.action),
        "has_functions": !spaces.functions.is_empty(),
    })
}

fn describe_space(space: &Space) -> Value {
    match space {
        Space::Box(array) => {
            json!({ "dtype": array.dtype, "shape": array.shape, "is_choice": false })
        }
        Space::Discrete(_) => json!({ "dtype": DType::I32, "shape": [], "is_choice": true }),
        Space::MultiDiscrete(choices) => {
            json!({ "dtype": DType::I32, "shape": [choices.len()], "is_choice": true })
        }
        Space::Dict(parts) => {
            let parts = parts.iter().map(|(key, part)| json!([key, describe_space(part)]));
            json!({ "parts": Vec::from_iter(parts), "is_tuple": space.is_tuple() })
        }
    }
}
