//! Decides which arrays of a file fill which roles, from the user's mapping and the usual names.

mod mapping;
mod roles;
mod usual;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use crate::error::{ReadProblem, list};

pub(crate) use mapping::Mapping;
pub(crate) use roles::Role;

/// A role, and the suffix of a part of its space: empty for a lone array, otherwise like `/screen`.
pub(crate) type Key = (Role, String);

/// The arrays that have a role. Observations are always among them.
pub(crate) struct Picked {
    pub(crate) members: BTreeMap<Key, Member>,
    pub(crate) ignored: Vec<String>,
    pub(crate) notes: Vec<String>,
}

/// The columns that are joined side by side into one array.
#[derive(Clone)]
pub(crate) struct Member {
    /// Messages call the array by this name.
    pub(crate) name: String,
    pub(crate) columns: Vec<Column>,
}

/// An array of the file, or some of the numbers in each of its rows.
#[derive(Clone)]
pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) slice: Option<Range<usize>>,
}

impl Column {
    fn whole(name: &str) -> Self {
        Self { name: name.to_owned(), slice: None }
    }
}

/// Picks among the names that are `present`. `is_element` tells which may be one number of a
/// vector.
pub(crate) fn pick(
    present: &[String],
    is_element: &dyn Fn(&str) -> bool,
    mapping: &Mapping,
) -> Result<Picked, ReadProblem> {
    let (mut members, settled) = mapping.apply(present, is_element)?;
    let taken = column_names(&members);
    let free: Vec<_> =
        present.iter().map(String::as_str).filter(|name| !taken.contains(name)).collect();
    let (usual, notes) = usual::pick(&free, is_element, &settled)?;
    members.extend(usual);
    if let Some(missing) = missing(&members) {
        return Err(ReadProblem::Missing { missing, present: list(present) });
    }
    let taken = column_names(&members);
    let ignored = present.iter().filter(|name| !taken.contains(name.as_str())).cloned().collect();
    Ok(Picked { members, ignored, notes })
}

/// Scores how much a cell looks like the name of a column, which finds the header of a CSV file.
pub(crate) fn familiarity(name: &str, mapping: &Mapping) -> usize {
    if Role::of(name).is_some() || mapping.mentions(name) {
        2
    } else {
        roles::prefix_of(name).is_some().into()
    }
}

fn column_names(members: &BTreeMap<Key, Member>) -> HashSet<&str> {
    members.values().flat_map(|member| &member.columns).map(|column| &*column.name).collect()
}

/// Names a missing array. Observations are required, and next observations need the same parts or
/// none.
fn missing(members: &BTreeMap<Key, Member>) -> Option<String> {
    let suffixes = |wanted| {
        members.keys().filter(move |(role, _)| *role == wanted).map(|(_, suffix)| suffix.clone())
    };
    let lacking = |role, name: &str, other| {
        let absent = suffixes(other).find(|suffix| !members.contains_key(&(role, suffix.clone())));
        absent.map(|suffix| format!("{name}{suffix}"))
    };
    if suffixes(Role::Observations).next().is_none() {
        return Some("observations".to_owned());
    }
    suffixes(Role::NextObservations).next()?;
    lacking(Role::NextObservations, "next_observations", Role::Observations)
        .or_else(|| lacking(Role::Observations, "observations", Role::NextObservations))
}

/// Orders the numbered columns of a vector, whose positions must count up without a gap.
fn in_order(array: &str, mut numbered: Vec<(usize, &str)>) -> Result<Vec<Column>, ReadProblem> {
    numbered.sort_by_key(|&(position, _)| position);
    for (&(before, first), &(after, second)) in numbered.iter().zip(numbered.iter().skip(1)) {
        if after == before {
            return Err(ReadProblem::Ambiguous(first.to_owned(), second.to_owned()));
        }
        if after - before > 1 {
            return Err(ReadProblem::SkippedColumn { name: array.to_owned(), missing: before + 1 });
        }
    }
    Ok(numbered.into_iter().map(|(_, name)| Column::whole(name)).collect())
}
