//! Picks arrays by the names that tools and people usually give them.

use std::collections::{BTreeMap, BTreeSet};

use super::roles::{self, Role, SEPARATORS};
use super::{Column, Key, Member, in_order};
use crate::error::ReadProblem;

/// These prefixes say only whose data it is, so they are skipped in any file.
const OWNERS: [&str; 4] = ["expert_", "demo_", "human_", "teacher_"];

/// Picks arrays for the roles that are not `settled`, and returns notes on the prefixes it skipped.
pub(super) fn pick(
    present: &[&str],
    is_element: &dyn Fn(&str) -> bool,
    settled: &BTreeSet<Role>,
) -> Result<(BTreeMap<Key, Member>, Vec<String>), ReadProblem> {
    let shared = shared_prefix(present).filter(|_| !settled.contains(&Role::Observations));
    let mut candidates: Vec<_> =
        present.iter().filter_map(|name| Candidate::of(name, shared, is_element)).collect();
    reconsider(&mut candidates);
    candidates.retain(|candidate| {
        !settled.contains(&candidate.role)
            && (candidate.rest.is_empty() || candidate.role.has_parts())
    });

    let mut nearest = BTreeMap::new();
    for candidate in &candidates {
        let least = nearest.entry(candidate.role).or_insert(candidate.distance());
        *least = candidate.distance().min(*least);
    }
    let mut by_key: BTreeMap<Key, Vec<&Candidate>> = BTreeMap::new();
    for candidate in candidates.iter().filter(|one| one.distance() == nearest[&one.role]) {
        by_key.entry((candidate.role, candidate.suffix())).or_default().push(candidate);
    }
    let prefixes: BTreeSet<_> = by_key.values().map(|alike| alike[0].prefix).collect();
    let notes = prefixes.into_iter().filter(|prefix| !prefix.is_empty()).map(|prefix| {
        format!("names that start with `{}` are read without it", prefix.escape_debug())
    });
    let members = by_key.into_iter().map(|(key, alike)| Ok((key, member(&alike)?)));
    Ok((members.collect::<Result<_, ReadProblem>>()?, notes.collect()))
}

/// Returns the one prefix under which observations lie, if they lie nowhere else.
fn shared_prefix<'a>(present: &[&'a str]) -> Option<&'a str> {
    if present.iter().any(|name| matches!(Role::of(name), Some((Role::Observations, _)))) {
        return None;
    }
    let unknown = present.iter().filter(|name| Role::of(name).is_none());
    let prefixed = unknown.filter_map(|name| roles::prefix_of(name));
    let observed = prefixed.filter(|(_, role)| *role == Role::Observations);
    let prefixes: BTreeSet<_> = observed.map(|(prefix, _)| prefix).collect();
    prefixes.first().copied().filter(|_| prefixes.len() == 1)
}

/// A name that could fill a role.
struct Candidate<'a> {
    name: &'a str,
    prefix: &'a str,
    /// The name without its position in a vector.
    array: &'a str,
    role: Role,
    /// What follows the role's word in `array`.
    rest: &'a str,
    position: Option<usize>,
    is_fallback: bool,
}

impl<'a> Candidate<'a> {
    fn of(
        name: &'a str,
        shared: Option<&'a str>,
        is_element: &dyn Fn(&str) -> bool,
    ) -> Option<Self> {
        [""].into_iter().chain(shared).chain(OWNERS).find_map(|prefix| {
            let bare = name.strip_prefix(prefix)?;
            let usual = Role::of(bare);
            let (role, rest) = usual.or_else(|| Role::of_fallback(bare))?;
            let numbered = roles::split_position(rest).filter(|_| is_element(name));
            // A key such as `cam1` ends in a digit that is no position.
            let numbered =
                numbered.filter(|(stem, _)| stem.is_empty() || stem.ends_with(SEPARATORS));
            let part = numbered.map_or(rest, |(stem, _)| stem.trim_end_matches(SEPARATORS));
            let array = &name[..name.len() - rest.len() + part.len()];
            let position = numbered.map(|(_, position)| position);
            Some(Self {
                name,
                prefix,
                array,
                role,
                rest: part,
                position,
                is_fallback: usual.is_none(),
            })
        })
    }

    /// Only the nearest candidates fill a role. Beside `actions`, `actions/raw` is an extra, and
    /// beside `obs/screen` so is `obs_mean`.
    fn distance(&self) -> [bool; 4] {
        [!self.prefix.is_empty(), self.is_fallback, !self.rest.is_empty(), !self.is_path()]
    }

    fn is_path(&self) -> bool {
        self.rest.is_empty() || self.rest.starts_with('/')
    }

    fn suffix(&self) -> String {
        if self.is_path() {
            self.rest.to_owned()
        } else {
            format!("/{}", self.rest.trim_start_matches(SEPARATORS))
        }
    }

    /// Returns what follows `obs` or `observation`, if the name starts with one of those.
    fn after_obs(&self) -> Option<&'a str> {
        roles::as_observation(&self.array[self.prefix.len()..])
    }
}

/// Corrects the readings that only the other names can decide.
fn reconsider(candidates: &mut [Candidate]) {
    let observed = candidates.iter().filter(|candidate| candidate.role == Role::Observations);
    let suffixes: BTreeSet<_> = observed.clone().map(Candidate::suffix).collect();
    let has_dictionary =
        observed.filter_map(Candidate::after_obs).any(|rest| rest.starts_with('/'));
    for candidate in candidates {
        match (candidate.role, candidate.after_obs()) {
            // `obs.next_piece` is a next observation only beside `obs.piece`.
            (Role::NextObservations, Some(rest))
                if !candidate.rest.is_empty() && !suffixes.contains(&candidate.suffix()) =>
            {
                candidate.role = Role::Observations;
                candidate.rest = rest;
            }
            // Beside a dictionary of observations, `states` are the simulator's, as in robomimic.
            (Role::Observations, None) if has_dictionary => candidate.is_fallback = true,
            _ => {}
        }
    }
}

/// Joins the numbered columns of one vector. Any other two names for one part are ambiguous.
fn member(alike: &[&Candidate]) -> Result<Member, ReadProblem> {
    let first = alike[0];
    let is_sibling = |other: &&&Candidate| {
        first.position.and(other.position).is_some()
            && other.array.eq_ignore_ascii_case(first.array)
    };
    if let Some(twin) = alike[1..].iter().find(|other| !is_sibling(other)) {
        return Err(ReadProblem::Ambiguous(first.name.to_owned(), twin.name.to_owned()));
    }
    let numbered: Option<_> = alike.iter().map(|one| Some((one.position?, one.name))).collect();
    let columns = match numbered {
        Some(numbered) => in_order(first.array, numbered)?,
        None => vec![Column::whole(first.name)],
    };
    Ok(Member { name: first.array.to_owned(), columns })
}
