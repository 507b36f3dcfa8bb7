//! The names that the user gives to roles, as `ROLE=NAME`.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::roles::{self, Role, SEPARATORS};
use super::{Column, Key, Member, in_order};
use crate::error::{ReadProblem, list};

/// The user's names. Those of a role apply to each file that has them, so files of several kinds
/// can be read together.
pub(crate) struct Mapping {
    entries: Vec<Entry>,
    /// These roles are left unfilled, whatever the files have.
    unwanted: BTreeSet<Role>,
}

struct Entry {
    key: Key,
    name: String,
    /// Whether some file had the name.
    used: Cell<bool>,
}

type Members = BTreeMap<Key, Member>;

impl Mapping {
    pub(crate) fn parse(names: &[String]) -> Result<Self, ReadProblem> {
        let mut mapping = Self { entries: Vec::new(), unwanted: BTreeSet::new() };
        for text in names {
            let parsed = text.split_once('=').and_then(|(role, name)| {
                let (role, suffix) = Role::of(role.trim())?;
                let is_part = role.has_parts() && suffix.starts_with('/');
                (suffix.is_empty() || is_part).then(|| ((role, suffix.to_owned()), name.trim()))
            });
            match parsed.ok_or_else(|| ReadProblem::BadMapping(text.clone()))? {
                ((role, suffix), "") if suffix.is_empty() => mapping.leave_unfilled(role),
                (_, "") => return Err(ReadProblem::BadMapping(text.clone())),
                (key, name) => {
                    mapping.entries.push(Entry { key, name: name.to_owned(), used: false.into() });
                }
            }
        }
        Ok(mapping)
    }

    pub(crate) fn leave_unfilled(&mut self, role: Role) {
        self.unwanted.insert(role);
    }

    /// Refuses a name that no file had, as it is probably misspelt.
    pub(crate) fn check_used(&self, ignored: &[&String]) -> Result<(), ReadProblem> {
        let wanted = self.entries.iter().filter(|entry| !self.unwanted.contains(&entry.key.0));
        match wanted.into_iter().find(|entry| !entry.used.get()) {
            Some(entry) => Err(unknown(entry, ignored)),
            None => Ok(()),
        }
    }

    pub(crate) fn mentions(&self, name: &str) -> bool {
        self.entries.iter().any(|entry| {
            let given = split_slice(&entry.name).map_or(&*entry.name, |(array, _)| array);
            entry.name == name || given == name || position_in(given, name).is_some()
        })
    }

    /// Returns the members that the mapping finds, and the roles that it settles.
    pub(super) fn apply(
        &self,
        present: &[String],
        is_element: &dyn Fn(&str) -> bool,
    ) -> Result<(Members, BTreeSet<Role>), ReadProblem> {
        let mut members = Members::new();
        let mut settled = self.unwanted.clone();
        let mut absent = Vec::new();
        for entry in self.entries.iter().filter(|entry| !self.unwanted.contains(&entry.key.0)) {
            let found = entry.find(present, is_element)?;
            if found.is_empty() {
                absent.push(entry);
                continue;
            }
            entry.used.set(true);
            settled.insert(entry.key.0);
            for (key, more) in found {
                if let Some(member) = members.get_mut(&key) {
                    member.name = format!("{} + {}", member.name, more.name);
                    member.columns.extend(more.columns);
                } else {
                    members.insert(key, more);
                }
            }
        }
        if let Some(entry) = absent.iter().find(|entry| settled.contains(&entry.key.0)) {
            return Err(unknown(entry, present));
        }
        if settled.contains(&Role::Observations) && settled.insert(Role::NextObservations) {
            members.extend(next_observations(&members, present).unwrap_or_default());
        }
        Ok((members, settled))
    }
}

impl Entry {
    /// Finds what the name stands for: an array, a slice of one, numbered columns or a group.
    fn find(
        &self,
        present: &[String],
        is_element: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<(Key, Member)>, ReadProblem> {
        let one = |columns| vec![(self.key.clone(), Member { name: self.name.clone(), columns })];
        if present.contains(&self.name) {
            return Ok(one(vec![Column::whole(&self.name)]));
        }
        if let Some((array, slice)) = split_slice(&self.name)
            && present.iter().any(|name| name == array)
        {
            return Ok(one(vec![Column { name: array.to_owned(), slice: Some(slice) }]));
        }
        let numbered = |array: &str| {
            let elements = present.iter().filter(|name| is_element(name));
            let found = elements.filter_map(|name| Some((position_in(array, name)?, &**name)));
            in_order(array, found.collect())
        };
        let columns = match split_slice(&self.name) {
            Some((array, slice)) => numbered(array)?.get(slice).unwrap_or_default().to_vec(),
            None => Vec::new(),
        };
        let columns = if columns.is_empty() { numbered(&self.name)? } else { columns };
        if !columns.is_empty() {
            return Ok(one(columns));
        }
        let (role, suffix) = &self.key;
        let parts = present.iter().filter(|_| role.has_parts()).filter_map(|name| {
            let part = name.strip_prefix(&self.name)?.strip_prefix(['/', '.'])?;
            let member = Member { name: name.clone(), columns: vec![Column::whole(name)] };
            Some(((*role, format!("{suffix}/{part}")), member))
        });
        Ok(parts.collect())
    }
}

fn unknown(entry: &Entry, present: &[impl AsRef<str>]) -> ReadProblem {
    ReadProblem::UnknownName { name: entry.name.clone(), present: list(present) }
}

/// Returns the position of the column `name` in the vector `array`.
fn position_in(array: &str, name: &str) -> Option<usize> {
    let (stem, position) = roles::split_position(name.strip_prefix(array)?)?;
    stem.trim_matches(SEPARATORS).is_empty().then_some(position)
}

/// Splits `action[0:2]` or `action[2]` into the array's name and the numbers of each row.
fn split_slice(name: &str) -> Option<(&str, Range<usize>)> {
    let (array, slice) = name.strip_suffix(']')?.rsplit_once('[')?;
    let (start, end) =
        slice.split_once(':').map_or((slice, None), |(start, end)| (start, Some(end)));
    let start: usize = start.parse().ok()?;
    let end = end.map_or(start.checked_add(1), |end| end.parse().ok())?;
    (start < end).then_some((array, start..end))
}

/// Finds the twin of every mapped observation, as `next_obs/arm` is of `obs/arm` and `next_q` of
/// `q`.
fn next_observations(members: &Members, present: &[String]) -> Option<Members> {
    let mut twins = BTreeMap::new();
    let mut prefixed = BTreeMap::new();
    for name in present {
        if let Some((Role::NextObservations, rest)) = Role::of(name) {
            twins.insert(twin_key(name, rest), name);
        } else if let Some(rest) = name.strip_prefix("next") {
            prefixed.insert(rest.trim_start_matches(SEPARATORS), name);
        }
    }
    let twin = |column: &Column| {
        let name = match Role::of(&column.name) {
            Some((Role::Observations, rest)) => twins.get(&twin_key(&column.name, rest)),
            _ => prefixed.get(&*column.name),
        };
        Some(Column { name: (*name?).clone(), slice: column.slice.clone() })
    };
    let observed = members.iter().filter(|((role, _), _)| *role == Role::Observations);
    let next = observed.map(|((_, suffix), member)| {
        let columns: Vec<_> = member.columns.iter().map(twin).collect::<Option<_>>()?;
        let name = columns[0].name.clone();
        Some(((Role::NextObservations, suffix.clone()), Member { name, columns }))
    });
    next.collect()
}

/// A file may have both observations and states, and `next_state` follows only the latter. `rest` is
/// what comes after that word in the name.
fn twin_key<'a>(name: &str, rest: &'a str) -> (bool, &'a str) {
    (name[..name.len() - rest.len()].to_ascii_lowercase().contains("state"), rest)
}
