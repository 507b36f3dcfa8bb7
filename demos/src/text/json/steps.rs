//! Gathers JSON objects that each hold one step.

use std::borrow::Cow;

use serde_json::Value;

use super::Place;
use super::arrays::{Leaves, append};
use crate::array::Values;
use crate::error::ReadProblem;
use crate::load::Loader;
use crate::names::Role;
use crate::text::columns::{Columns, Record};
use crate::text::quoted;

const SAME_KEYS: &str = "Give every step the same keys";

/// The first step sets both the names and the columns.
#[derive(Default)]
pub(super) struct Steps {
    names: Vec<String>,
    columns: Option<Columns>,
}

impl Steps {
    pub(super) fn is_empty(&self) -> bool {
        self.columns.is_none()
    }

    pub(super) fn push(
        &mut self,
        leaves: Leaves,
        loader: &Loader,
        place: Place,
    ) -> Result<(), ReadProblem> {
        let columns = match &mut self.columns {
            Some(columns) => columns,
            None => {
                self.names = leaves.keys().cloned().collect();
                // The key of a dictionary space may itself end in a number.
                let is_element = |name: &str| !name.contains('/');
                self.columns.insert(Columns::new(self.names.clone(), is_element, loader.mapping)?)
            }
        };
        let is_new = |name: &&String| {
            self.names.binary_search(name).is_err()
                && Role::of(name).is_some()
                && !leaves[*name].is_null()
        };
        if let Some(name) = leaves.keys().find(is_new) {
            let name = quoted(name);
            return Err(place(format!("it has {name}, which the first step lacks. {SAME_KEYS}")));
        }
        columns.push(&mut Step { names: &self.names, leaves }).map_err(place)?;
        columns.check_limits(loader.usage)
    }

    pub(super) fn finish(self) -> Result<Columns, ReadProblem> {
        self.columns.ok_or(ReadProblem::NoRows)
    }
}

/// One JSON object, read as a [`Record`].
struct Step<'a> {
    names: &'a [String],
    leaves: Leaves,
}

impl Step<'_> {
    fn value(&self, field: usize) -> Result<&Value, String> {
        self.leaves.get(&self.names[field]).ok_or_else(|| format!("is missing. {SAME_KEYS}"))
    }
}

impl Record for Step<'_> {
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

    fn is_blank(&self, field: usize) -> bool {
        self.leaves.get(&self.names[field]).is_none_or(Value::is_null)
    }

    fn is_prose(&self, field: usize) -> bool {
        self.value(field).is_ok_and(Value::is_string)
    }
}
