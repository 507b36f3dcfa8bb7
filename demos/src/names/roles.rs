//! What an array or column is for, told from the names that tools and people give it.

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
    /// RLDS sets this flag on the row that holds only an episode's last observation.
    LastRows,
    EpisodeStarts,
    EpisodeIds,
    /// This list has the length of each episode, or the row after its end.
    Lengths,
    Weights,
    Successes,
    /// These three flags are clear where a merged file has only filler.
    HasActions,
    HasRewards,
    HasNextObservations,
}

/// A spelling matches in any letter case, with any separators between the letters, and as a plural.
const SPELLINGS: &[(Role, &[&str])] = &[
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
    (Role::Dones, &["done"]),
    (Role::LastRows, &["islast"]),
    (Role::EpisodeStarts, &["episodestart", "isfirst"]),
    (Role::EpisodeIds, &["episode", "episodeid", "episodeindex", "ep", "trajectory", "trajid"]),
    (Role::Lengths, &["episodelength"]),
    (Role::Weights, &["weight", "sampleweight", "episodeweight"]),
    (Role::Successes, &["success", "successe", "issuccess"]),
    (Role::HasActions, &["hasaction"]),
    (Role::HasRewards, &["hasreward"]),
    (Role::HasNextObservations, &["hasnextobservation"]),
];

/// These spellings count only in a file that has none of the above for the role.
const FALLBACKS: &[(Role, &[&str])] = &[
    (Role::Rewards, &["nextreward"]),
    (Role::Terminations, &["nextterminated"]),
    (Role::Truncations, &["nexttruncated", "infostimelimittruncated", "timelimittruncated"]),
    (Role::Dones, &["nextdone", "episodeterminal", "isdone"]),
    (Role::EpisodeIds, &["epsid", "episodeidx", "episodenumber", "trajectoryid"]),
    (Role::Lengths, &["episodeend", "metaepisodeend", "trajlength", "eplen"]),
    (Role::Successes, &["nextsuccess", "nextissuccess"]),
    (Role::Successes, &["infossuccess", "infosissuccess", "infosuccess", "infoissuccess"]),
];

pub(super) const SEPARATORS: [char; 6] = ['_', ' ', '-', '.', '/', '['];

impl Role {
    /// Returns the role that a name starts with, and the rest of the name.
    pub(crate) fn of(name: &str) -> Option<(Self, &str)> {
        Self::among(SPELLINGS, name)
    }

    pub(super) fn of_fallback(name: &str) -> Option<(Self, &str)> {
        Self::among(FALLBACKS, name)
    }

    fn among<'a>(spellings: &[(Self, &[&str])], name: &'a str) -> Option<(Self, &'a str)> {
        let matches = spellings.iter().flat_map(|(role, spellings)| {
            spellings.iter().filter_map(|spelling| Some((*role, after(spelling, name)?)))
        });
        let (role, rest) = matches.min_by_key(|(_, rest)| rest.len())?;
        (rest.is_empty() || role.is_vector()).then_some((role, rest))
    }

    /// Whether a step can have several numbers in this role.
    pub(crate) fn is_vector(self) -> bool {
        self.has_parts() || matches!(self, Self::Masks | Self::NextMasks)
    }

    pub(crate) fn has_parts(self) -> bool {
        matches!(self, Self::Observations | Self::NextObservations | Self::Actions)
    }

    pub(crate) fn is_end_flag(self) -> bool {
        use Role::{Dones, LastRows, Terminals, Terminations, Truncations};
        matches!(self, Terminations | Truncations | Terminals | Dones | LastRows)
    }

    /// Whether the role shows where episodes end.
    pub(crate) fn marks_episodes(self) -> bool {
        self.is_end_flag() || matches!(self, Self::EpisodeStarts | Self::EpisodeIds | Self::Lengths)
    }

    /// Whether an array in this role may have a row for each episode instead of each step.
    pub(crate) fn may_be_per_episode(self) -> bool {
        matches!(self, Self::Lengths | Self::Weights | Self::Successes)
    }
}

/// Returns what follows `spelling` in `name`, if `name` starts with that whole word.
fn after<'a>(spelling: &str, name: &'a str) -> Option<&'a str> {
    // What follows a slash is the key of a dictionary, as in `obs/next_piece`.
    let crosses_slashes =
        ["info", "next", "meta", "episode"].iter().any(|group| spelling.starts_with(group));
    let is_separator = |letter| SEPARATORS.contains(&letter) && (crosses_slashes || letter != '/');
    let mut rest = name.trim_start_matches(SEPARATORS);
    for letter in spelling.chars() {
        let trimmed = rest.trim_start_matches(is_separator);
        rest = trimmed.strip_prefix([letter, letter.to_ascii_uppercase()])?;
    }
    let rest = rest.strip_prefix(['s', 'S']).unwrap_or(rest);
    (!rest.starts_with(char::is_alphabetic)).then_some(rest)
}

/// Reads a name as a part of the observation whose key starts with `next`, as `obs.next_piece` may
/// be. It returns the rest of the name.
pub(super) fn as_observation(name: &str) -> Option<&str> {
    after("observation", name).or_else(|| after("obs", name))
}

/// After these words a name means something else, as `goal_state` and `prev_action` do.
const QUALIFIERS: [&str; 16] = [
    "prev", "previous", "last", "first", "init", "initial", "final", "goal", "target", "hidden",
    "random", "rng", "num", "n", "mean", "total",
];

/// Returns the shortest start of a name after which it has a role, such as `expert_`, and that
/// role.
pub(super) fn prefix_of(name: &str) -> Option<(&str, Role)> {
    let (prefix, role) = name.match_indices(SEPARATORS).find_map(|(index, _)| {
        let (prefix, rest) = name.split_at(index + 1);
        Some((prefix, Role::of(rest)?.0))
    })?;
    let qualifies = |word: &str| QUALIFIERS.iter().any(|known| word.eq_ignore_ascii_case(known));
    (!prefix.split(SEPARATORS).any(qualifies)).then_some((prefix, role))
}

/// Splits the position in a vector off the end of a name, as in `obs_2`, `obs2` and `arm[2]`.
pub(super) fn split_position(name: &str) -> Option<(&str, usize)> {
    let unclosed = name.trim_end_matches(']');
    let stem = unclosed.trim_end_matches(|digit: char| digit.is_ascii_digit());
    Some((stem, unclosed[stem.len()..].parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_whole_word_decides() {
        assert_eq!(Role::of("Next Obs 3"), Some((Role::NextObservations, " 3")));
        assert_eq!(Role::of("action_mask_0"), Some((Role::Masks, "_0")));
        assert_eq!(Role::of("episodeStarts"), Some((Role::EpisodeStarts, "")));
        assert_eq!(Role::of("obs/next_piece"), Some((Role::Observations, "/next_piece")));
        for name in ["episode_returns", "reward_total", "obstacle", "actor", "epoch"] {
            assert_eq!(Role::of(name), None, "{name}");
        }
    }
}
