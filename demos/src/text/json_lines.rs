//! JSON Lines, with an object for each step.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde_json::{Map, Value};

use super::columns::{Columns, Field, Record};
use super::number::finite;
use super::{content, quoted};
use crate::array::Values;
use crate::error::ReadProblem;
use crate::limits::{self, Usage};
use crate::roles::Role;

pub(super) fn read(path: &Path, usage: Usage) -> Result<Columns, ReadProblem> {
    let mut file = BufReader::new(File::open(path)?);
    let mut bytes = Vec::new();
    // The first step sets both the columns and the names.
    let mut columns = None;
    let mut names = Vec::new();
    for line in 1.. {
        bytes.clear();
        if file.by_ref().take(limits::LINE_BYTES.most + 1).read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
        limits::LINE_BYTES.check(bytes.len() as u64)?;
        let text = String::from_utf8_lossy(&bytes);
        if content(&text).is_empty() {
            continue;
        }
        let at_line = |problem| ReadProblem::Line { line, problem };
        let leaves = leaves(content(&text)).map_err(at_line)?;
        let columns = match &mut columns {
            Some(columns) => columns,
            None => {
                names = leaves.keys().cloned().collect();
                columns.insert(Columns::new(names.iter().map(|name| field(name)).collect())?)
            }
        };
        let is_new =
            |name: &&String| names.binary_search(name).is_err() && Role::of(name).is_some();
        if let Some(name) = leaves.keys().find(is_new) {
            let name = quoted(name);
            return Err(at_line(format!("it has {name}, which the first step lacks. {SAME_KEYS}")));
        }
        columns.push(&mut Line { names: &names, leaves }).map_err(at_line)?;
        columns.check_limits(usage)?;
    }
    columns.ok_or(ReadProblem::NoRows)
}

const SAME_KEYS: &str = "Give every step the same keys";
const ONE_OBJECT: &str =
    "Each line must be one JSON object and end in LF or CRLF, with no comment, NaN or Infinity";

/// The key of a dictionary space may itself end in a number.
fn field(name: &str) -> Field {
    if name.contains('/') { Field::whole(name) } else { Field::numbered(name) }
}

/// The values that are not objects, by paths such as `obs/screen`.
type Leaves = BTreeMap<String, Value>;

fn leaves(text: &str) -> Result<Leaves, String> {
    let object = serde_json::from_str(text).map_err(|error| {
        let cause = error.to_string().replace(" at line 1 column", " at column");
        format!("{} is not a step ({cause}). {ONE_OBJECT}", quoted(text))
    })?;
    let mut leaves = Leaves::new();
    add_leaves("", object, &mut leaves);
    Ok(leaves)
}

fn add_leaves(prefix: &str, object: Map<String, Value>, leaves: &mut Leaves) {
    for (key, value) in object {
        let path = if prefix.is_empty() { key } else { format!("{prefix}/{key}") };
        match value {
            Value::Object(object) => add_leaves(&path, object, leaves),
            value => drop(leaves.insert(path, value)),
        }
    }
}

/// One JSON object, read as a [`Record`].
struct Line<'a> {
    names: &'a [String],
    leaves: Leaves,
}

impl Line<'_> {
    fn value(&self, field: usize) -> Result<&Value, String> {
        self.leaves.get(&self.names[field]).ok_or_else(|| format!("is missing. {SAME_KEYS}"))
    }
}

impl Record for Line<'_> {
    fn numbers(&mut self, field: usize, values: &mut Values) -> Result<Vec<usize>, String> {
        append(self.value(field)?, values)
    }

    fn text(&self, field: usize) -> Result<Cow<'_, str>, String> {
        match self.value(field)? {
            Value::String(text) => Ok(text.into()),
            Value::Number(number) => Ok(number.to_string().into()),
            other => {
                Err(format!("is {}, but must be a number or text", quoted(&other.to_string())))
            }
        }
    }
}

/// Appends a value's numbers and returns their shape. A list of unlike items, as a tuple gives,
/// counts as flat.
fn append(value: &Value, values: &mut Values) -> Result<Vec<usize>, String> {
    let number = match value {
        Value::Array(items) => {
            let before = values.len();
            let mut first = None;
            let mut regular = true;
            for item in items {
                let shape = append(item, values)?;
                regular &= *first.get_or_insert_with(|| shape.clone()) == shape;
            }
            let stacked = [vec![items.len()], first.unwrap_or_default()].concat();
            return Ok(if regular { stacked } else { vec![values.len() - before] });
        }
        Value::Bool(flag) => Some(f32::from(*flag)),
        Value::Number(number) => number.as_f64().and_then(finite),
        _ => None,
    };
    let found = || quoted(&value.to_string());
    values.push(number.ok_or_else(|| format!("has {}, where a finite number must be", found()))?);
    Ok(Vec::new())
}
