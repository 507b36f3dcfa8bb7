//! Finds where episodes end in a flat table of steps, and why.

use std::collections::HashSet;
use std::ops::Range;

use crate::array::Array;
use crate::error::ReadProblem;
use crate::roles::Role;
use crate::table::Table;

#[derive(Debug)]
pub(crate) struct Episode {
    /// Never empty.
    pub(crate) rows: Range<usize>,
    pub(crate) end: End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Terminated,
    Truncated,
    /// The next row does not start from this one's next observation. Counts as truncated.
    Gap,
    /// A termination or a time limit, until [`settle_unstated_ends`] decides.
    Unstated,
}

/// Every row lands in exactly one episode.
pub(crate) fn split(table: &Table) -> Result<Vec<Episode>, ReadProblem> {
    let marks = Marks::of(table);
    let mut episodes = Vec::new();
    let mut unfinished = HashSet::new();
    let mut start = 0;
    // Minari stores each episode apart, and some of its datasets play on after a termination.
    let first_end = if table.format.is_minari() { table.steps - 1 } else { 0 };
    for row in first_end..table.steps {
        let flagged = marks.flagged_end(row);
        let Some(end) = flagged.or_else(|| marks.unflagged_end(row)) else {
            continue;
        };
        if let Some(ids) = marks.ids {
            let id = ids.number(row).to_bits();
            if unfinished.contains(&id) {
                return Err(ReadProblem::Interleaved { name: ids.name.clone(), row: start });
            }
            if flagged.is_none() && marks.id_changes(row) {
                unfinished.insert(id);
            }
        }
        episodes.push(Episode { rows: start..row + 1, end });
        start = row + 1;
    }
    Ok(episodes)
}

struct Marks<'a> {
    steps: usize,
    terminations: Option<&'a Array>,
    truncations: Option<&'a Array>,
    dones: Option<&'a Array>,
    starts: Option<&'a Array>,
    ids: Option<&'a Array>,
    /// Each part's next observations and observations.
    links: Vec<(&'a Array, &'a Array)>,
}

impl<'a> Marks<'a> {
    fn of(table: &'a Table) -> Self {
        let mut terminations = table.get(Role::Terminations);
        let mut dones = table.get(Role::Dones);
        let truncations = table.get(Role::Truncations);
        // A file that tells time limits apart means terminations by its terminals.
        let meant = if truncations.or(dones).is_some() { &mut terminations } else { &mut dones };
        *meant = meant.or(table.get(Role::Terminals));
        let links = table.parts(Role::NextObservations).zip(table.parts(Role::Observations));
        Self {
            steps: table.steps,
            terminations,
            truncations,
            dones,
            starts: table.get(Role::EpisodeStarts),
            ids: table.get(Role::EpisodeIds),
            links: links.map(|((_, next), (_, now))| (next, now)).collect(),
        }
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
pub(crate) fn settle_unstated_ends(tables: &mut [Table]) -> Option<String> {
    let lengths = || tables.iter().flat_map(|table| &table.episodes).map(|one| one.rows.len());
    let longest = lengths().max()?;
    let is_limit = longest.is_multiple_of(ROUND_LENGTH)
        || lengths().filter(|&length| length == longest).count() > 1
        || lengths().count() == 1;
    let (mut terminated, mut truncated) = (0, 0);
    let episodes = tables.iter_mut().flat_map(|table| &mut table.episodes);
    for episode in episodes.filter(|episode| episode.end == End::Unstated) {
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
