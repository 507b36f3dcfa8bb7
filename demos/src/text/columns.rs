//! Gathers the fields of lines into arrays. Only the fields that have a role are parsed.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem;

use crate::array::{Layout, PIECE_VALUES, Sink, Source, Values};
use crate::error::ReadProblem;
use crate::limits::Usage;
use crate::names::{self, Mapping, Role};

/// One line of a text file. An error describes the field, as in "is empty".
pub(super) trait Record {
    /// Appends the numbers of a field and returns their shape.
    fn numbers(&mut self, field: usize, values: &mut Values) -> Result<Vec<usize>, String>;
    fn text(&self, field: usize) -> Result<Cow<'_, str>, String>;
    /// Whether a field is empty, null or NaN.
    fn is_blank(&self, field: usize) -> bool;
    /// Whether a field holds words, where others hold numbers.
    fn is_prose(&self, field: usize) -> bool;
}

/// The arrays gathered from the lines read so far.
pub(super) struct Columns {
    /// The names of all fields. A field without a name is never used.
    names: Vec<String>,
    /// The names of the fields that may be one number of a vector.
    elements: HashSet<String>,
    columns: Vec<Column>,
    positions: BTreeMap<String, usize>,
    marks_episodes: bool,
    rows: usize,
    bytes: usize,
    /// Episodes may be named by any text, so each gets a number.
    episode_ids: HashMap<String, f32>,
}

/// The values of one field.
struct Column {
    field: usize,
    role: Role,
    /// Whether the field is one named part of the observation, and so may be text.
    is_part: bool,
    /// Whether a step may have a list here.
    takes_lists: bool,
    is_prose: bool,
    row_shape: Vec<usize>,
    /// The values are in pieces, so that each can be freed as soon as it is handed over.
    pieces: Vec<Values>,
    /// The number of arrays that have yet to take the values.
    uses: usize,
}

impl Columns {
    pub(super) fn new(
        names: Vec<String>,
        is_element: fn(&str) -> bool,
        mapping: &Mapping,
    ) -> Result<Self, ReadProblem> {
        let named = Vec::from_iter(names.iter().filter(|name| !name.is_empty()).cloned());
        let fields: HashMap<_, _> = names.iter().zip(0..).collect();
        let mut columns: Vec<Column> = Vec::new();
        let mut positions = BTreeMap::new();
        for ((role, suffix), member) in names::pick(&named, &is_element, mapping)?.members {
            for column in &member.columns {
                let is_alone = member.columns.len() == 1;
                let position = *positions.entry(column.name.clone()).or_insert(columns.len());
                if position == columns.len() {
                    let is_observed = matches!(role, Role::Observations | Role::NextObservations);
                    columns.push(Column {
                        field: fields[&column.name],
                        role,
                        is_part: is_observed && is_alone && !suffix.is_empty(),
                        takes_lists: role.is_vector() || column.slice.is_some(),
                        is_prose: false,
                        row_shape: Vec::new(),
                        pieces: Vec::new(),
                        uses: 0,
                    });
                }
                columns[position].uses += 1;
            }
        }
        Ok(Self {
            elements: named.into_iter().filter(|name| is_element(name)).collect(),
            marks_episodes: columns.iter().any(|column| column.role.marks_episodes()),
            names,
            columns,
            positions,
            rows: 0,
            bytes: 0,
            episode_ids: HashMap::new(),
        })
    }

    pub(super) fn push(&mut self, record: &mut impl Record) -> Result<(), String> {
        // A line without an action holds only an episode's last observation.
        let mut actions = self.columns.iter().filter(|one| one.role == Role::Actions).peekable();
        let is_final = self.rows > 0
            && self.marks_episodes
            && actions.peek().is_some()
            && actions.all(|column| record.is_blank(column.field));
        for column in &mut self.columns {
            let name = &self.names[column.field];
            let named = |problem: String| format!("`{}` {problem}", name.escape_debug());
            column.is_prose |= self.rows == 0 && column.is_part && record.is_prose(column.field);
            if column.is_prose {
                continue;
            }
            if column.pieces.last().is_none_or(|piece| piece.len() >= PIECE_VALUES) {
                column.pieces.push(Values::default());
            }
            let values = column.pieces.last_mut().expect("a piece was just added");
            let bytes_before = values.bytes();
            if column.role == Role::EpisodeIds {
                let label = record.text(column.field).map_err(named)?;
                values.push(episode_id(&mut self.episode_ids, &label));
            } else if column.role == Role::Lengths && record.is_blank(column.field) {
                // A log may give an episode's length only on its last line.
                values.push(f32::NAN);
            } else if is_final && column.role != Role::Observations && record.is_blank(column.field)
            {
                (0..column.row_shape.iter().product()).for_each(|_| values.push(f32::NAN));
            } else {
                let shape = record.numbers(column.field, values).map_err(named)?;
                if !column.takes_lists && shape.iter().any(|&length| length != 1) {
                    let problem = "is a list, but must be one number. A line holds one step";
                    return Err(named(problem.to_owned()));
                }
                if self.rows == 0 {
                    column.row_shape = shape;
                } else if shape != column.row_shape {
                    let first = &column.row_shape;
                    return Err(named(format!(
                        "has shape {shape:?}, but had {first:?} until here"
                    )));
                }
            }
            self.bytes += values.bytes() - bytes_before;
        }
        self.rows += 1;
        Ok(())
    }

    /// Text declares no size, so the limits are checked as it grows.
    pub(super) fn check_limits(&self, usage: Usage) -> Result<(), ReadProblem> {
        usage.plus(self.rows as u64, self.bytes as u64).map(drop)
    }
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
        self.names.iter().filter(|name| !name.is_empty()).cloned().collect()
    }

    fn describe(&mut self, name: &str) -> Result<Layout, ReadProblem> {
        let Column { row_shape, pieces, is_prose, .. } = &self.columns[self.positions[name]];
        if *is_prose {
            return Err(ReadProblem::NotNumbers {
                name: name.to_owned(),
                found: "text".to_owned(),
            });
        }
        let value_bytes = pieces.iter().map(Values::value_bytes).max().unwrap_or(1);
        Ok(Layout::new([&[self.rows], row_shape.as_slice()].concat(), value_bytes))
    }

    fn stream(&mut self, name: &str, sink: &mut Sink) -> Result<(), ReadProblem> {
        let column = &mut self.columns[self.positions[name]];
        column.uses -= 1;
        let pieces =
            if column.uses == 0 { mem::take(&mut column.pieces) } else { column.pieces.clone() };
        pieces.into_iter().try_for_each(sink)
    }

    fn is_element(&self, name: &str) -> bool {
        self.elements.contains(name)
    }
}
