//! Turns JSON values into arrays, and tells which of them hold many steps.

use std::collections::BTreeMap;
use std::mem;

use serde_json::{Map, Value};

use crate::array::{Layout, Sink, Source, Values};
use crate::error::ReadProblem;
use crate::load::{SHORTEST_STACKED_EPISODE, joined};
use crate::names::{self, Mapping, Role};
use crate::text::number::finite;
use crate::text::quoted;

/// The values that are not objects, by paths such as `obs/screen`.
pub(super) type Leaves = BTreeMap<String, Value>;

pub(super) fn leaves(item: Value) -> Result<Leaves, String> {
    if !item.is_object() {
        let found = quoted(&item.to_string());
        return Err(format!("{found} is not a step. Save an object with `obs` and `action`"));
    }
    let mut leaves = Leaves::new();
    add_leaves(String::new(), item, &mut leaves);
    Ok(leaves)
}

/// A list of objects becomes a list for each key.
fn add_leaves(path: String, value: Value, leaves: &mut Leaves) {
    let object = match value {
        Value::Object(object) => object,
        Value::Array(items) if is_list_of_objects(&items) => {
            let mut lists: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for mut item in items {
                let entries = item.as_object_mut().map(mem::take).unwrap_or_default();
                entries
                    .into_iter()
                    .for_each(|(key, value)| lists.entry(key).or_default().push(value));
            }
            Map::from_iter(lists.into_iter().map(|(key, list)| (key, list.into())))
        }
        value => return drop(leaves.insert(path, value)),
    };
    for (key, value) in object {
        add_leaves(joined(&path, &key), value, leaves);
    }
}

fn is_list_of_objects(items: &[Value]) -> bool {
    !items.is_empty() && items.iter().all(Value::is_object)
}

/// Returns the steps of an episode that is a list of objects, or has one under `steps`.
pub(super) fn into_steps(mut item: Value) -> Result<Vec<Value>, Value> {
    let list = if item.get("steps").is_some() { &mut item["steps"] } else { &mut item };
    match list {
        Value::Array(steps) if is_list_of_objects(steps) => Ok(mem::take(steps)),
        _ => Err(item),
    }
}

/// Takes the one list of steps or episodes out of an object that only wraps it.
pub(super) fn take_items(value: &mut Value) -> Option<Vec<Value>> {
    let object = value.as_object_mut()?;
    if object.keys().any(|key| matches!(Role::of(key), Some((role, _)) if role.has_parts())) {
        return None;
    }
    let holds_items = |items: &&mut Vec<Value>| {
        items.first().is_some_and(|first| first.is_object() || first[0].is_object())
    };
    let mut lists = object.values_mut().filter_map(Value::as_array_mut).filter(holds_items);
    lists.next().filter(|_| lists.next().is_none()).map(mem::take)
}

/// pandas saves each column as an object whose keys are the rows' numbers. This turns such columns
/// into lists, and tells whether it did.
pub(super) fn unindex_data_frame(value: &mut Value) -> bool {
    let Some(columns) = value.as_object_mut() else { return false };
    let is_indexed = |column: &Value| {
        column.as_object().is_some_and(|rows| rows.keys().all(|key| key.parse::<u64>().is_ok()))
    };
    if !columns.values().all(is_indexed) {
        return false;
    }
    for column in columns.values_mut() {
        let mut rows = Vec::from_iter(column.as_object_mut().map(mem::take).unwrap_or_default());
        rows.sort_by_cached_key(|(key, _)| key.parse::<u64>().ok());
        *column = rows.into_iter().map(|(_, row)| row).collect();
    }
    true
}

/// Whether the first axis of the lists is time. Rewards or flags show it. Without them, the
/// observations and actions must be long lists of about one length.
pub(super) fn has_many_steps(leaves: &Leaves, mapping: &Mapping) -> bool {
    let present = Vec::from_iter(leaves.keys().cloned());
    let Ok(picked) = names::pick(&present, &|name| !name.contains('/'), mapping) else {
        return false;
    };
    let first = |wanted: &dyn Fn(Role) -> bool| {
        let mut members = picked.members.iter().filter(|((role, _), _)| wanted(*role));
        members.next().map(|(_, member)| &leaves[&member.columns[0].name])
    };
    let list = |wanted: &dyn Fn(Role) -> bool| first(wanted).and_then(Value::as_array);
    let Some(observed) = list(&|role| role == Role::Observations) else { return false };
    let matches =
        |steps: &Vec<Value>| matches!(observed.len().checked_sub(steps.len()), Some(0 | 1));
    let is_scalar = |role: Role| role == Role::Rewards || role.is_end_flag();
    match first(&is_scalar) {
        Some(Value::Array(steps)) => steps.len() > 1 || (matches(steps) && observed[0].is_array()),
        Some(_) if first(&|role| role == Role::Rewards).is_some() => false,
        _ => list(&|role| role == Role::Actions).is_some_and(|acted| {
            acted.len() >= SHORTEST_STACKED_EPISODE && matches(acted) && observed[0].is_array()
        }),
    }
}

/// Lists that have an item for each step.
pub(super) struct Arrays(Leaves);

impl Arrays {
    pub(super) fn new(leaves: Leaves) -> Self {
        Self(leaves)
    }

    fn decode(&self, name: &str) -> Result<(Layout, Values), ReadProblem> {
        let mut values = Values::default();
        let not_numbers = |problem: String| {
            let found = problem.trim_start_matches("has ").replace(FINITE, "");
            ReadProblem::NotNumbers { name: name.to_owned(), found }
        };
        let shape = match &self.0[name] {
            Value::Array(rows) => {
                let mut row_shape = None;
                for row in rows {
                    let shape = append(row, &mut values).map_err(not_numbers)?;
                    if *row_shape.get_or_insert_with(|| shape.clone()) != shape {
                        return Err(ReadProblem::Ragged { name: name.to_owned() });
                    }
                }
                [vec![rows.len()], row_shape.unwrap_or_default()].concat()
            }
            scalar => append(scalar, &mut values).map_err(not_numbers)?,
        };
        Ok((Layout::new(shape, values.value_bytes()), values))
    }
}

impl Source for Arrays {
    fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    fn describe(&mut self, name: &str) -> Result<Layout, ReadProblem> {
        Ok(self.decode(name)?.0)
    }

    fn stream(&mut self, name: &str, sink: &mut Sink) -> Result<(), ReadProblem> {
        sink(self.decode(name)?.1)
    }

    fn is_element(&self, name: &str) -> bool {
        !name.contains('/')
    }

    fn labels(&mut self, name: &str) -> Result<Option<Values>, ReadProblem> {
        let labels = self.0[name].as_array().filter(|rows| !rows.iter().any(Value::is_array));
        Ok(labels.map(|labels| Values::numbering(labels.iter().map(Value::to_string).collect())))
    }
}

const FINITE: &str = ", where a finite number must be";

/// Appends a value's numbers and returns their shape. A list of unlike items, as a tuple gives,
/// counts as flat.
pub(super) fn append(value: &Value, values: &mut Values) -> Result<Vec<usize>, String> {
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
    values.push(number.ok_or_else(|| format!("has {}{FINITE}", quoted(&value.to_string())))?);
    Ok(Vec::new())
}
