//! What an array or column is for, told from the names that tools and people give it.

use std::collections::BTreeMap;

use crate::error::{ReadProblem, list};

/// What an array or column means in a transition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Observations,
    NextObservations,
    Actions,
    Rewards,
    Masks,
    NextMasks,
    Terminations,
    Truncations,
    /// Terminals are terminations, though a file without truncations may set them at a time limit
    /// too.
    Terminals,
    /// A done flag is set at every end, whatever its cause.
    Dones,
    EpisodeStarts,
    EpisodeIds,
}

/// A spelling matches in any letter case, with any separators between the letters, and as a plural.
const SPELLINGS: [(Role, &[&str]); 12] = [
    (Role::Observations, &["observation", "obs", "state"]),
    (
        Role::NextObservations,
        &["nextobservation", "nextobs", "nextstate", "obsnext", "newobs", "observationnext"],
    ),
    (Role::Actions, &["action", "act", "acs"]),
    (Role::Rewards, &["reward", "rew"]),
    (Role::Masks, &["actionmask", "infosactionmask"]),
    (Role::NextMasks, &["nextactionmask"]),
    (Role::Terminations, &["termination", "terminated"]),
    (Role::Truncations, &["truncation", "truncated", "timeout"]),
    (Role::Terminals, &["terminal", "isterminal"]),
    (Role::Dones, &["done", "islast"]),
    (Role::EpisodeStarts, &["episodestart", "isfirst"]),
    (Role::EpisodeIds, &["episode", "episodeid", "episodeindex", "ep", "trajectory", "trajid"]),
];

pub(crate) const SEPARATORS: [char; 6] = ['_', ' ', '-', '.', '/', '['];

impl Role {
    /// Returns the role that a name starts with, and the rest of the name.
    pub(crate) fn of(name: &str) -> Option<(Self, &str)> {
        let matches = SPELLINGS.iter().flat_map(|(role, spellings)| {
            spellings.iter().filter_map(|spelling| Some((*role, after(spelling, name)?)))
        });
        let (role, rest) = matches.min_by_key(|(_, rest)| rest.len())?;
        (rest.is_empty() || role.is_vector()).then_some((role, rest))
    }

    /// Whether a step can have several numbers in this role.
    pub(crate) fn is_vector(self) -> bool {
        self.has_parts() || matches!(self, Self::Masks | Self::NextMasks)
    }

    fn has_parts(self) -> bool {
        matches!(self, Self::Observations | Self::NextObservations | Self::Actions)
    }
}

/// Returns what follows `spelling` in `name`, if `name` starts with that whole word.
fn after<'a>(spelling: &str, name: &'a str) -> Option<&'a str> {
    let mut rest = name;
    for letter in spelling.chars() {
        let trimmed = rest.trim_start_matches(SEPARATORS);
        rest = trimmed.strip_prefix([letter, letter.to_ascii_uppercase()])?;
    }
    let rest = rest.strip_prefix(['s', 'S']).unwrap_or(rest);
    (!rest.starts_with(char::is_alphabetic)).then_some(rest)
}

/// The names that have a role, by role and then by the suffix of their part of a space: empty for
/// a lone array, otherwise like `/screen`. Observations are always there.
pub(crate) type NamesByRole = BTreeMap<(Role, String), String>;

pub(crate) fn pick(present: &[String]) -> Result<NamesByRole, ReadProblem> {
    // Beside `actions`, `actions/raw` is an extra, and beside `obs/screen` so is `obs_mean`.
    let distance = |rest: &str| usize::from(!rest.is_empty()) + usize::from(!is_path(rest));
    let members = present.iter().filter_map(|name| Some((name, Role::of(name)?)));
    let members: Vec<_> =
        members.filter(|(_, (role, rest))| rest.is_empty() || role.has_parts()).collect();
    let mut nearest = BTreeMap::new();
    for &(_, (role, rest)) in &members {
        let least = nearest.entry(role).or_insert(usize::MAX);
        *least = distance(rest).min(*least);
    }
    let mut picked = NamesByRole::new();
    for (name, (role, rest)) in members {
        let suffix = if is_path(rest) {
            rest.to_owned()
        } else {
            format!("/{}", rest.trim_start_matches(SEPARATORS))
        };
        if distance(rest) == nearest[&role]
            && let Some(twin) = picked.insert((role, suffix), name.clone())
        {
            return Err(ReadProblem::Ambiguous(twin, name.clone()));
        }
    }
    match missing(&picked) {
        Some(missing) => Err(ReadProblem::Missing { missing, present: list(present) }),
        None => Ok(picked),
    }
}

fn is_path(rest: &str) -> bool {
    rest.is_empty() || rest.starts_with('/')
}

/// Names a missing array. Observations are required, and next observations need the same parts or
/// none.
fn missing(picked: &NamesByRole) -> Option<String> {
    let suffixes = |wanted| {
        picked.keys().filter(move |(role, _)| *role == wanted).map(|(_, suffix)| suffix.clone())
    };
    let lacking = |role, name: &str, other| {
        let absent = suffixes(other).find(|suffix| !picked.contains_key(&(role, suffix.clone())));
        absent.map(|suffix| format!("{name}{suffix}"))
    };
    if suffixes(Role::Observations).next().is_none() {
        return Some("observations".to_owned());
    }
    suffixes(Role::NextObservations).next()?;
    lacking(Role::NextObservations, "next_observations", Role::Observations)
        .or_else(|| lacking(Role::Observations, "observations", Role::NextObservations))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_whole_word_decides() {
        assert_eq!(Role::of("Next Obs 3"), Some((Role::NextObservations, " 3")));
        assert_eq!(Role::of("action_mask_0"), Some((Role::Masks, "_0")));
        assert_eq!(Role::of("episodeStarts"), Some((Role::EpisodeStarts, "")));
        for name in ["episode_returns", "reward_total", "obstacle", "actor", "epoch"] {
            assert_eq!(Role::of(name), None, "{name}");
        }
    }
}
