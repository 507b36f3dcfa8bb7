//! Finds where episodes end in a flat table of steps.

use std::ops::Range;

use understudy_common::Done;

use crate::table::Table;

#[derive(Debug)]
pub(crate) struct Episode {
    /// Never empty.
    pub(crate) rows: Range<usize>,
    pub(crate) end: Done,
}

/// Every row lands in exactly one episode.
pub(crate) fn split(table: &Table) -> Vec<Episode> {
    let mut episodes = Vec::new();
    let mut start = 0;
    for row in 0..table.rows() {
        let end = end_at(table, row);
        if end != Done::No {
            episodes.push(Episode { rows: start..row + 1, end });
            start = row + 1;
        }
    }
    episodes
}

fn end_at(table: &Table, row: usize) -> Done {
    if table.terminations.number(row) != 0.0 {
        Done::Terminated
    } else if table.truncations.number(row) != 0.0 || !leads_on(table, row) {
        Done::Truncated
    } else {
        Done::No
    }
}

/// A history holds each observation once, so linking rows across a gap would invent a transition.
fn leads_on(table: &Table, row: usize) -> bool {
    let mut parts = table.next_observations.iter().zip(&table.observations);
    row + 1 < table.rows() && parts.all(|(next, now)| next.row(row).eq(now.row(row + 1)))
}
