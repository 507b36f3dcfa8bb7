//! Finds where episodes end in a flat table of steps, and why.

use std::collections::HashSet;
use std::ops::Range;

use crate::array::Array;
use crate::error::ReadProblem;

/// The rows of a table that make one episode, and how it ended.
#[derive(Debug)]
pub(crate) struct Episode {
    /// An episode has at least one row.
    pub(crate) rows: Range<usize>,
    pub(crate) end: End,
}

/// Why an episode ended, as far as the file shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Terminated,
    Truncated,
    /// The next row does not start from this one's next observation. A gap counts as a truncation.
    Gap,
    /// The end is a termination or a time limit, and [`infer_unstated_ends`] decides which.
    Unstated,
}

/// Splits a table's rows into episodes. Every row lands in exactly one.
pub(crate) fn split(markers: &EndMarkers) -> Result<Vec<Episode>, ReadProblem> {
    let mut episodes = Vec::new();
    let mut unfinished = HashSet::new();
    let mut start = 0;
    let first_end = if markers.single_episode { markers.steps - 1 } else { 0 };
    for row in first_end..markers.steps {
        let flagged = markers.flagged_end(row);
        let Some(end) = flagged.or_else(|| markers.unflagged_end(row)) else {
            continue;
        };
        if let Some(ids) = markers.ids {
            let id = ids.number(row).to_bits();
            if unfinished.contains(&id) {
                return Err(ReadProblem::Interleaved { name: ids.name.clone(), row: start });
            }
            if flagged.is_none() && markers.id_changes(row) {
                unfinished.insert(id);
            }
        }
        episodes.push(Episode { rows: start..row + 1, end });
        start = row + 1;
    }
    Ok(episodes)
}

/// The arrays of a table that can show where its episodes end.
pub(crate) struct EndMarkers<'a> {
    pub(crate) steps: usize,
    /// Whether the table is known to hold one episode, so that only its last row can end one.
    pub(crate) single_episode: bool,
    pub(crate) terminations: Option<&'a Array>,
    pub(crate) truncations: Option<&'a Array>,
    pub(crate) dones: Option<&'a Array>,
    pub(crate) starts: Option<&'a Array>,
    pub(crate) ids: Option<&'a Array>,
    /// Each part's next observations, paired with its observations.
    pub(crate) links: Vec<(&'a Array, &'a Array)>,
}

impl EndMarkers<'_> {
    fn flagged_end(&self, row: usize) -> Option<End> {
        if is_set(self.terminations, row) {
            Some(End::Terminated)
        } else if is_set(self.truncations, row) {
            Some(End::Truncated)
        } else if !is_set(self.dones, row) {
            None
        } else if self.terminations.is_some() {
            Some(End::Truncated)
        } else if self.truncations.is_some() {
            Some(End::Terminated)
        } else {
            Some(End::Unstated)
        }
    }

    fn unflagged_end(&self, row: usize) -> Option<End> {
        if row + 1 == self.steps || is_set(self.starts, row + 1) || self.id_changes(row) {
            let termination_would_show = self.terminations.or(self.dones).is_some();
            return Some(if termination_would_show { End::Truncated } else { End::Unstated });
        }
        // A history holds each observation once, so linking across a gap would invent a transition.
        let linked = self.links.iter().all(|(next, now)| next.row(row).eq(now.row(row + 1)));
        (!linked).then_some(End::Gap)
    }

    fn id_changes(&self, row: usize) -> bool {
        row + 1 < self.steps && self.ids.is_some_and(|ids| ids.number(row) != ids.number(row + 1))
    }
}

fn is_set(flags: Option<&Array>, row: usize) -> bool {
    flags.is_some_and(|flags| flags.number(row) != 0.0)
}

/// Time limits are nearly always multiples of this.
const ROUND_LENGTH: usize = 50;

/// Tells time limits from terminations by length, where the files do not, and says what it assumed.
///
/// No episode outlasts the limit, so only the longest can have met it. In doubt they did: a false
/// termination would teach that the expert fails there.
pub(crate) fn infer_unstated_ends(episodes: &mut [&mut Episode]) -> Option<String> {
    let lengths = || episodes.iter().map(|episode| episode.rows.len());
    let longest = lengths().max()?;
    let is_limit = longest.is_multiple_of(ROUND_LENGTH)
        || lengths().filter(|&length| length == longest).count() > 1
        || lengths().count() == 1;
    let mut terminated = 0;
    let mut truncated = 0;
    for episode in episodes.iter_mut().filter(|episode| episode.end == End::Unstated) {
        if is_limit && episode.rows.len() == longest {
            episode.end = End::Truncated;
            truncated += 1;
        } else {
            episode.end = End::Terminated;
            terminated += 1;
        }
    }
    let assumed = match (truncated, terminated) {
        (0, 0) => return None,
        (0, _) => format!("{terminated} terminated, as their lengths show no time limit"),
        (_, 0) => format!("{truncated} met a time limit of {longest} steps"),
        _ => format!("{truncated} met a time limit of {longest} steps and {terminated} terminated"),
    };
    Some(format!(
        "why episodes ended is not stated, so it is assumed that {assumed}; `terminations` and \
         `truncations` would state it"
    ))
}
