//! Notes on episodes that look implausible, so that a wrong reading is never silent.

use super::view::{Stack, View};
use crate::error::list;
use crate::names::Role;
use crate::table::{Format, Table};

/// An ignored name with one of these in it may mark episodes.
const MARKER_WORDS: [&str; 12] = [
    "done", "end", "term", "trunc", "timeout", "reset", "episode", "traj", "first", "last", "over",
    "trial",
];

pub(super) fn of(table: &Table, view: &View, ignored: &[String]) -> Vec<String> {
    let mut notes = Vec::new();
    if table.format.is_episodic() {
        return notes;
    }
    if let Some(stack) = view.stack {
        notes.extend(stacked(table, stack));
        return notes;
    }
    let shows_time_limits = |role: Role| match role {
        Role::Terminations | Role::Terminals => false,
        _ => role.marks_episodes() || role == Role::NextObservations,
    };
    if !view.entries.keys().any(|(role, _)| shows_time_limits(*role)) {
        notes.push(
            "nothing marks time limits, so an episode that met one runs on into the next in its \
             file; `truncations` or `episode` would mark them"
                .to_owned(),
        );
    }
    if let Some(last) =
        view.first(Role::LastRows).filter(|_| view.first(Role::EpisodeStarts).is_none())
    {
        notes.push(format!(
            "a row where `{}` is set is read as a step; if it holds only the last observation, as in \
             RLDS, add `is_first`",
            last.member.name
        ));
    }
    let may_mark =
        |name: &&String| MARKER_WORDS.iter().any(|word| name.to_lowercase().contains(word));
    let markers: Vec<_> = ignored.iter().filter(may_mark).collect();
    if table.episodes.len() == 1 && !markers.is_empty() {
        notes.push(format!(
            "a file is read as one episode, though {} may mark several; if so, add `--set \
             data.names=dones=NAME` for flags or `episode=NAME` for labels",
            list(&markers)
        ));
    }
    notes
}

fn stacked(table: &Table, stack: Stack) -> Vec<String> {
    let mut notes = Vec::new();
    if table.format != Format::Baselines {
        notes.push(
            "the arrays' first two axes are read as episodes and steps; if the first is steps, add \
             `rewards` or `truncations` with a number for each"
                .to_owned(),
        );
    }
    let width = table.observations[0].width;
    let observed = || table.episodes.iter().map(|episode| &episode.observations[0]);
    let is_padded = observed().any(|values| {
        let tail = values.len().saturating_sub(2 * width);
        (tail..values.len()).all(|index| values.number(index) == 0.0)
    });
    if is_padded {
        notes.push(
            "some episodes end in observations of zeros, which may be padding; `episode_lengths` \
             would cut it off"
                .to_owned(),
        );
    }
    // Observations change less from one step to the next than from one episode to another.
    const SAMPLE: usize = 4096;
    let mut along = 0.0;
    let mut across = 0.0;
    for (ours, theirs) in observed().zip(observed().skip(1)) {
        for index in 0..ours.len().min(theirs.len()).saturating_sub(width).min(SAMPLE) {
            along += f64::from((ours.number(index) - ours.number(index + width)).abs());
            across += f64::from((ours.number(index) - theirs.number(index)).abs());
        }
    }
    if stack.episodes > 1 && 2.0 * across < along {
        notes.push(
            "observations change less along the first axis than the second, so it may be time, as \
             from a vector environment; if so, save each array as `array.swapaxes(0, 1)`"
                .to_owned(),
        );
    }
    notes
}
