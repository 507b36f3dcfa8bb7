//! Converts observations, actions and masks to and from JSON.

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use understudy_common::{ABSENT, BoxSpace, Column, DType, Space, Spaces};

/// Reads a value as a column of one row for each part of `space`. Errors call the value `name`.
pub(crate) fn read(value: &Value, space: &Space, name: &str) -> Result<Vec<Column>> {
    match space {
        Space::Box(array) => Ok(vec![read_array(value, array).ok_or_else(|| {
            anyhow!(
                "`{name}` must be {} numbers of shape {:?} and type {}, but is {:.200}",
                array.low.len(),
                array.shape,
                array.dtype,
                value.to_string()
            )
        })?]),
        Space::Discrete(choices) => match value.as_u64().filter(|&choice| choice < *choices as u64)
        {
            Some(choice) => Ok(vec![Column::new(1, vec![choice as i32])]),
            None => bail!("`{name}` must be a whole number below {choices}"),
        },
        Space::MultiDiscrete(choices) => {
            let values = leaves(value);
            ensure!(
                values.len() == choices.len(),
                "`{name}` must be {} whole numbers",
                choices.len()
            );
            let mut column = Column::empty(DType::I32, choices.len());
            for (index, (value, &count)) in values.into_iter().zip(choices).enumerate() {
                let read = read(value, &Space::Discrete(count), &format!("{name}[{index}]"))?;
                column.push(read[0].values::<i32>());
            }
            Ok(vec![column])
        }
        Space::Dict(entries) => {
            // A tuple's parts are named by their positions, and may come as a list.
            let entry = |key: &str| match key.parse::<usize>() {
                Ok(index) if value.is_array() => &value[index],
                _ => &value[key],
            };
            let parts =
                entries.iter().map(|(key, part)| read(entry(key), part, &format!("{name}.{key}")));
            Ok(parts.collect::<Result<Vec<_>>>()?.concat())
        }
    }
}

/// Reads an action, which may leave out the arguments that its function does not take.
pub(crate) fn read_action(value: &Value, spaces: &Spaces) -> Result<Vec<Column>> {
    if spaces.functions.is_empty() {
        return read(value, &spaces.action, "action");
    }
    let mut columns = Vec::new();
    for (index, (suffix, part)) in spaces.action.parts().into_iter().enumerate() {
        let key = suffix.trim_start_matches('/');
        columns.extend(match spaces.fills(&columns, 0, index) {
            true => read(&value[key], part, &format!("action.{key}"))?,
            false => vec![Column::new(1, vec![ABSENT])],
        });
    }
    Ok(columns)
}

fn leaves(value: &Value) -> Vec<&Value> {
    value.as_array().map_or(vec![value], |items| items.iter().flat_map(leaves).collect())
}

/// Reads an array whose numbers are flat, or nested by the space's shape.
fn read_array(value: &Value, array: &BoxSpace) -> Option<Column> {
    let width = array.low.len();
    let numbers = numbers(value, &array.shape).or_else(|| numbers(value, &[width]))?.into_iter();
    let whole = |number: f64| (number.fract() == 0.0).then_some(number as i64);
    Some(match array.dtype {
        DType::F32 => Column::new(
            width,
            numbers
                .map(|number| Some(number as f32).filter(|number| number.is_finite()))
                .collect::<Option<_>>()?,
        ),
        DType::U8 => Column::new::<u8>(
            width,
            numbers.map(|number| whole(number)?.try_into().ok()).collect::<Option<_>>()?,
        ),
        DType::I32 => Column::new::<i32>(
            width,
            numbers.map(|number| whole(number)?.try_into().ok()).collect::<Option<_>>()?,
        ),
    })
}

fn numbers(value: &Value, shape: &[usize]) -> Option<Vec<f64>> {
    let Some((&length, inner)) = shape.split_first() else {
        return Some(vec![value.as_f64().or(value.as_bool().map(f64::from))?]);
    };
    let items = value.as_array().filter(|items| items.len() == length)?;
    Some(items.iter().map(|item| numbers(item, inner)).collect::<Option<Vec<_>>>()?.concat())
}

/// Reads an action mask of booleans, or of 0 and 1 as Gymnasium writes them. The flags of several
/// branches may be in one list, or in a list for each.
pub(crate) fn read_mask(mask: &Value, spaces: &Spaces) -> Result<Column> {
    let branches = spaces.maskable_branches();
    let Some(width) = branches.last().map(|last| last.flags().end) else {
        bail!("`mask` applies only to discrete actions")
    };
    let flag = |value: &Value| {
        value.as_bool().or(value.as_u64().filter(|&flag| flag <= 1).map(|flag| flag == 1))
    };
    let flags = leaves(mask).into_iter().map(|value| flag(value).map(u8::from));
    let flags = flags
        .collect::<Option<Vec<u8>>>()
        .filter(|flags| flags.len() == width)
        .ok_or_else(|| anyhow!("`mask` must be {width} booleans"))?;
    Ok(Column::new(width, flags))
}

/// Writes a value of `space` as JSON, and takes a column for each of its parts.
pub(crate) fn write<'a>(columns: &mut impl Iterator<Item = &'a Column>, space: &Space) -> Value {
    match space {
        Space::Box(array) => columns.next().map_or(Value::Null, |column| match column.dtype() {
            DType::F32 => nest(column.values::<f32>(), &array.shape),
            DType::U8 => nest(column.values::<u8>(), &array.shape),
            DType::I32 => nest(column.values::<i32>(), &array.shape),
        }),
        Space::Discrete(_) => {
            let choice = columns.next().map(|column| column.values::<i32>()[0]);
            json!(choice.filter(|&choice| choice != ABSENT))
        }
        Space::MultiDiscrete(_) => json!(columns.next().map(Column::values::<i32>)),
        Space::Dict(entries) => {
            let parts = entries.iter().map(|(key, part)| (key.clone(), write(columns, part)));
            let mut object: Value = parts.filter(|(_, value)| !value.is_null()).collect();
            if !space.is_tuple() {
                return object;
            }
            (0..entries.len()).map(|position| object[position.to_string()].take()).collect()
        }
    }
}

fn nest<T: Copy + Into<Value>>(values: &[T], shape: &[usize]) -> Value {
    match shape.split_first() {
        Some((length, inner)) => {
            values.chunks(values.len() / length).map(|item| nest(item, inner)).collect()
        }
        None => values[0].into(),
    }
}
