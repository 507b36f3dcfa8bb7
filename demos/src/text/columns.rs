//! Gathers the fields of lines into arrays: `obs_0` and `obs_1` become rows of `obs`.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::mem;

use crate::array::{Layout, Source, Values};
use crate::error::ReadProblem;
use crate::limits::Usage;
use crate::roles::{self, Role, SEPARATORS};

/// One line of a text file. An error describes the field, as in "is empty".
pub(super) trait Record {
    /// Appends the numbers of a field and returns their shape.
    fn numbers(&mut self, field: usize, values: &mut Values) -> Result<Vec<usize>, String>;
    fn text(&self, field: usize) -> Result<Cow<'_, str>, String>;
}

/// A CSV column or a JSON key, and the array that it belongs to.
pub(super) struct Field {
    /// The field's name, as the file spells it.
    name: String,
    array: String,
    position: Option<usize>,
}

impl Field {
    pub(super) fn whole(name: &str) -> Self {
        Self { name: name.to_owned(), array: name.to_owned(), position: None }
    }

    /// Makes a field whose name may end in its position in a vector, as `obs_2`, `obs2` and
    /// `obs/arm[2]` do.
    pub(super) fn numbered(name: &str) -> Self {
        let split = Role::of(name).and_then(|(_, rest)| {
            let unclosed = rest.trim_end_matches(']');
            let stem = unclosed.trim_end_matches(|digit: char| digit.is_ascii_digit());
            let position = unclosed[stem.len()..].parse().ok()?;
            let part = stem.trim_end_matches(SEPARATORS);
            let array = &name[..name.len() - rest.len() + part.len()];
            (part.is_empty() || part != stem).then(|| (array.to_owned(), Some(position)))
        });
        let (array, position) = split.unwrap_or_else(|| (name.to_owned(), None));
        Self { name: name.to_owned(), array, position }
    }
}

/// The arrays gathered from the lines read so far.
pub(crate) struct Columns {
    fields: Vec<Field>,
    /// The names of all arrays, though only those with a role have a column.
    names: Vec<String>,
    columns: BTreeMap<String, Column>,
    rows: usize,
    /// Episodes may be named by any text, so each gets a number.
    episode_ids: HashMap<String, f32>,
}

/// One array, and the fields that fill each of its rows.
struct Column {
    role: Role,
    fields: Vec<usize>,
    row_shape: Vec<usize>,
    values: Values,
}

impl Columns {
    pub(super) fn new(fields: Vec<Field>) -> Result<Self, ReadProblem> {
        let mut by_array: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (index, field) in fields.iter().enumerate().filter(|(_, field)| !field.name.is_empty())
        {
            by_array.entry(field.array.to_lowercase()).or_default().push(index);
        }
        let name_of = |members: &Vec<usize>| fields[members[0]].array.clone();
        let names: Vec<_> = by_array.values().map(name_of).collect();
        let mut columns = BTreeMap::new();
        for ((role, _), name) in roles::pick(&names)? {
            let mut members = by_array.remove(&name.to_lowercase()).unwrap_or_default();
            members.sort_by_key(|&index| fields[index].position);
            check_positions(&members.iter().map(|&index| &fields[index]).collect::<Vec<_>>())?;
            let row_shape = Vec::new();
            let values = Values::default();
            columns.insert(name, Column { role, fields: members, row_shape, values });
        }
        Ok(Self { fields, names, columns, rows: 0, episode_ids: HashMap::new() })
    }

    pub(super) fn push(&mut self, record: &mut impl Record) -> Result<(), String> {
        for (name, column) in &mut self.columns {
            let mut shape = Vec::new();
            for &index in &column.fields {
                let field = &self.fields[index];
                let named = |problem: String| format!("`{}` {problem}", field.name.escape_debug());
                if column.role == Role::EpisodeIds {
                    let label = record.text(index).map_err(named)?;
                    column.values.push(episode_id(&mut self.episode_ids, &label));
                    continue;
                }
                shape = record.numbers(index, &mut column.values).map_err(named)?;
                let is_one = shape.iter().all(|&length| length == 1);
                if !is_one && (field.position.is_some() || !column.role.is_vector()) {
                    let problem = "is a list, but must be one number. A line holds one step";
                    return Err(named(problem.to_owned()));
                }
            }
            if column.fields.len() > 1 {
                shape = vec![column.fields.len()];
            }
            if self.rows == 0 {
                column.row_shape = shape;
            } else if shape != column.row_shape {
                let first = &column.row_shape;
                return Err(format!("`{name}` has shape {shape:?}, but had {first:?} until here"));
            }
        }
        self.rows += 1;
        Ok(())
    }

    /// Text declares no size, so the limits are checked as it grows.
    pub(super) fn check_limits(&self, usage: Usage) -> Result<(), ReadProblem> {
        let values = self.columns.values().map(|column| &column.values);
        let bytes: usize = values.map(|values| values.len() * values.value_bytes()).sum();
        usage.plus(self.rows as u64, bytes as u64).map(drop)
    }
}

/// Checks that an array has one field, or fields whose positions count up without a gap.
fn check_positions(sorted: &[&Field]) -> Result<(), ReadProblem> {
    for pair in sorted.windows(2) {
        match (pair[0].position, pair[1].position) {
            (Some(a), Some(b)) if b - a == 1 => {}
            (Some(a), Some(b)) if b > a => {
                let name = pair[0].array.clone();
                return Err(ReadProblem::SkippedColumn { name, missing: a + 1 });
            }
            _ => return Err(ReadProblem::Ambiguous(pair[0].name.clone(), pair[1].name.clone())),
        }
    }
    Ok(())
}

fn episode_id(known: &mut HashMap<String, f32>, label: &str) -> f32 {
    // `3`, `3.0` and `3e0` are one episode, but long integers must stay apart.
    let number = label.parse::<f64>().ok().filter(|number| number.abs() < 1e15);
    let label = number.map_or_else(|| label.to_owned(), |number| number.to_string());
    let fresh = known.len() as f32;
    *known.entry(label).or_insert(fresh)
}

impl Source for Columns {
    fn names(&self) -> Vec<String> {
        self.names.clone()
    }

    fn describe(&mut self, name: &str) -> Result<Layout, ReadProblem> {
        let Column { row_shape, values, .. } = &self.columns[name];
        let shape = [&[self.rows], row_shape.as_slice()].concat();
        Ok(Layout { shape, value_bytes: values.value_bytes() })
    }

    fn load(&mut self, name: &str) -> Result<Values, ReadProblem> {
        let column = self.columns.get_mut(name);
        Ok(column.map(|column| mem::take(&mut column.values)).unwrap_or_default())
    }
}
