//! Finds where episodes end in a flat table of steps, and why.

use std::collections::HashSet;
use std::mem;
use std::ops::Range;

use crate::array::Array;
use crate::error::ReadProblem;
use crate::table::{End, Episode};

/// The rows of a table that make one episode, and how it ended.
#[derive(Clone)]
pub(super) struct Span {
    /// There is a row for each of at least one step.
    pub(super) rows: Range<usize>,
    pub(super) end: End,
    /// The position among the table's episodes, which finds its rows in arrays that have an extra
    /// one after each.
    pub(super) index: usize,
    /// Whether the row after `rows` holds only the episode's last observation.
    pub(super) has_final_row: bool,
}

/// The arrays of a table that can show where its episodes end.
pub(super) struct EndMarkers<'a> {
    pub(super) rows: usize,
    pub(super) terminations: Option<&'a Array>,
    pub(super) truncations: Option<&'a Array>,
    pub(super) dones: Option<&'a Array>,
    pub(super) starts: Option<&'a Array>,
    pub(super) ids: Option<&'a Array>,
    /// These flags mark the rows that hold only an episode's last observation.
    pub(super) final_rows: Option<&'a Array>,
    /// Whether terminations and dones end episodes, or only tell why one ended.
    pub(super) flags_cut: bool,
}

impl EndMarkers<'_> {
    /// Splits the rows into episodes.
    pub(super) fn split(&self) -> Result<Vec<Span>, ReadProblem> {
        let mut spans = Vec::new();
        let mut unfinished = HashSet::new();
        let mut start = 0;
        for row in 0..self.rows {
            let has_final_row = is_set(self.final_rows, row);
            let mut flagged = self.flagged_end(row);
            if has_final_row && row > start && flagged != Some(End::Terminated) {
                let before = self.flagged_end(row - 1);
                flagged = before.filter(|&end| end == End::Terminated).or(flagged).or(before);
            }
            let awaits_final_row = row + 1 < self.rows && is_set(self.final_rows, row + 1);
            let is_cut = self.flags_cut && flagged.is_some() && !awaits_final_row;
            if !(has_final_row || is_cut || self.is_boundary(row)) {
                continue;
            }
            if let Some(ids) = self.ids {
                let id = ids.number(row).to_bits();
                if unfinished.contains(&id) {
                    return Err(ReadProblem::Interleaved { name: ids.name.clone(), row: start });
                }
                if flagged.is_none() && !has_final_row && self.id_changes(row) {
                    unfinished.insert(id);
                }
            }
            let rows = start..row + 1 - usize::from(has_final_row);
            if !rows.is_empty() {
                let end = flagged.unwrap_or_else(|| self.unflagged_end());
                spans.push(Span { rows, end, index: spans.len(), has_final_row });
            }
            start = row + 1;
        }
        if spans.is_empty() { Err(ReadProblem::NoRows) } else { Ok(spans) }
    }

    /// Returns the flags that mark something other than ends, such as being near a goal. They come
    /// in runs within episodes that other arrays delimit.
    pub(super) fn flags_in_runs(&self) -> Option<&Array> {
        let inner = || 0..self.rows - 1;
        let is_end = |row| self.is_boundary(row) || is_set(self.truncations, row);
        [self.terminations, self.dones].into_iter().flatten().find(|&flags| {
            let other_dones = self.dones.filter(|dones| dones.name != flags.name);
            let is_end = |row| is_end(row) || is_set(other_dones, row);
            let is_flagged = |row| is_set(Some(flags), row);
            let flagged = (0..self.rows).filter(|&row| is_flagged(row)).count();
            let repeats =
                inner().filter(|&row| is_flagged(row) && is_flagged(row + 1) && !is_end(row));
            let is_in_runs = flagged > 0 && 2 * repeats.count() >= flagged;
            is_in_runs && inner().any(is_end) && !self.flags_restart_the_clock()
        })
    }

    /// Whether every truncation comes a whole time limit after the end before it. The flags then
    /// did end episodes, however short those are.
    fn flags_restart_the_clock(&self) -> bool {
        let is_end = |&row: &usize| self.is_boundary(row) || self.flagged_end(row).is_some();
        let lengths = (0..self.rows)
            .filter(is_end)
            .scan(0, |start, row| Some((row, row + 1 - mem::replace(start, row + 1))));
        let longest = lengths.clone().map(|(_, length)| length).max();
        let at_limit =
            lengths.filter(|&(row, _)| row + 1 < self.rows && is_set(self.truncations, row));
        let mut at_limit = at_limit.map(|(_, length)| length).peekable();
        at_limit.peek().is_some() && at_limit.all(|length| Some(length) == longest)
    }

    /// Returns the rows that are flagged as ends although more steps follow.
    pub(super) fn early_ends(&self) -> Vec<usize> {
        let is_followed = |&row: &usize| !is_set(self.final_rows, row + 1);
        (0..self.rows - 1)
            .filter(is_followed)
            .filter(|&row| self.flagged_end(row).is_some())
            .collect()
    }

    /// Whether the other markers agree that an episode ends with the final observation in `row`.
    pub(super) fn closes_episode(&self, row: usize) -> bool {
        row > 0
            && !self.is_boundary(row - 1)
            && !is_set(self.final_rows, row - 1)
            && (self.is_boundary(row)
                || self.flagged_end(row).or(self.flagged_end(row - 1)).is_some())
    }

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

    fn unflagged_end(&self) -> End {
        let termination_would_show = self.terminations.or(self.dones).is_some();
        if termination_would_show { End::Truncated } else { End::Unstated }
    }

    fn is_boundary(&self, row: usize) -> bool {
        row + 1 == self.rows || is_set(self.starts, row + 1) || self.id_changes(row)
    }

    fn id_changes(&self, row: usize) -> bool {
        row + 1 < self.rows && self.ids.is_some_and(|ids| ids.number(row) != ids.number(row + 1))
    }
}

pub(super) fn is_set(flags: Option<&Array>, row: usize) -> bool {
    flags.is_some_and(|flags| flags.number(row) != 0.0)
}

/// Time limits are nearly always multiples of this.
const ROUND_LENGTH: usize = 50;

/// Tells time limits from terminations by length, where the files do not, and says what it assumed.
///
/// No episode outlasts the limit, so only the longest can have met it. In doubt they did: a false
/// termination would teach that the expert fails there.
pub(crate) fn infer_unstated_ends(episodes: &mut [&mut Episode]) -> Option<String> {
    let lengths = || episodes.iter().map(|episode| episode.steps);
    let longest = lengths().max()?;
    let is_limit = longest.is_multiple_of(ROUND_LENGTH)
        || lengths().filter(|&length| length == longest).count() > 1
        || lengths().count() == 1;
    let mut terminated = 0;
    let mut truncated = 0;
    for episode in episodes.iter_mut().filter(|episode| episode.end == End::Unstated) {
        if is_limit && episode.steps == longest {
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
