//! Streams observations straight into their episodes. Of the next observations only those are kept
//! that no other row repeats, so images are held once.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::Range;

use super::checks;
use super::ends::Span;
use super::steps::Steps;
use super::view::View;
use crate::array::Values;
use crate::error::ReadProblem;
use crate::names::{Key, Role};
use crate::table::End;

/// Returns each episode with the values of each part of its observations. An episode is cut at a
/// gap, because a history holds each observation once and linking would invent a transition.
pub(super) fn load(
    view: &mut View,
    steps: &Steps,
    spans: Vec<Span>,
) -> Result<Vec<(Span, Vec<Values>)>, ReadProblem> {
    let mut parts = Vec::new();
    for key in Vec::from_iter(view.parts(Role::Observations).map(|(key, _)| key.clone())) {
        let mut part = Part::load(view, &key, steps, &spans)?;
        let next = (Role::NextObservations, key.1);
        if view.entries.contains_key(&next) {
            part.link(view, &next, steps, &spans)?;
        }
        parts.push(part);
    }
    let gaps: BTreeSet<_> = parts.iter().flat_map(|part| part.gaps.keys().copied()).collect();
    let mut episodes = Vec::new();
    for (index, span) in spans.into_iter().enumerate() {
        let whole: Vec<_> =
            parts.iter_mut().map(|part| mem::take(&mut part.episodes[index])).collect();
        let first = span.rows.start;
        let mut start = first;
        for &row in gaps.range(span.rows.clone()) {
            let cut = parts.iter_mut().zip(&whole).map(|(part, whole)| {
                let end = (row + 1 - first) * part.width;
                let mut values = whole.copy((start - first) * part.width..end);
                let last =
                    part.gaps.remove(&row).unwrap_or_else(|| whole.copy(end..end + part.width));
                values.extend_from(&last, 0..part.width);
                values
            });
            episodes.push((Span { rows: start..row + 1, end: End::Gap, ..span }, cut.collect()));
            start = row + 1;
        }
        let rest = parts.iter().zip(whole).map(|(part, whole)| {
            if start == first {
                whole
            } else {
                whole.copy((start - first) * part.width..whole.len())
            }
        });
        episodes.push((Span { rows: start..span.rows.end, ..span }, rest.collect()));
    }
    Ok(episodes)
}

/// One part of the observations.
struct Part {
    width: usize,
    episodes: Vec<Values>,
    /// The next observations that differ from the following row's observation, by row.
    gaps: BTreeMap<usize, Values>,
}

impl Part {
    fn load(
        view: &mut View,
        key: &Key,
        steps: &Steps,
        spans: &[Span],
    ) -> Result<Self, ReadProblem> {
        let layout = view.entries[key].layout.clone();
        let name = view.entries[key].member.name.clone();
        let width = layout.width();
        let room = |span: &Span| layout.allocate(&name, (span.rows.len() + 1) * width);
        let mut episodes = spans.iter().map(room).collect::<Result<Vec<_>, _>>()?;
        let rows = spans.iter().map(|span| steps.observed_rows(span, layout.rows()));
        distribute(view, key, &Vec::from_iter(rows), |episode, piece, range| {
            episodes[episode].extend_from(piece, range);
        })?;
        Ok(Self { width, episodes, gaps: BTreeMap::new() })
    }

    /// Appends each episode's last observation, and finds the gaps.
    fn link(
        &mut self,
        view: &mut View,
        key: &Key,
        steps: &Steps,
        spans: &[Span],
    ) -> Result<(), ReadProblem> {
        let width = self.width;
        let mut next = Values::default();
        let mut steps_done = vec![0; spans.len()];
        let rows = spans.iter().map(|span| span.rows.clone());
        distribute(view, key, &Vec::from_iter(rows), |episode, piece, mut range| {
            let span = &spans[episode];
            while !range.is_empty() {
                let end = range.end.min(range.start + width - next.len());
                next.extend_from(piece, range.start..end);
                range.start = end;
                if next.len() < width {
                    break;
                }
                steps_done[episode] += 1;
                let step = steps_done[episode];
                let values = &mut self.episodes[episode];
                if step == span.rows.len() {
                    if steps.has(Role::HasNextObservations, span) {
                        values.extend_from(&next, 0..width);
                    }
                } else if !values.equals(step * width..(step + 1) * width, &next, 0..width) {
                    self.gaps.insert(span.rows.start + step - 1, next.clone());
                }
                next.clear();
            }
        })
    }
}

/// Streams an array, checks the values in each episode's `rows`, and hands them to `receive` with
/// that episode's index.
fn distribute(
    view: &mut View,
    key: &Key,
    rows: &[Range<usize>],
    mut receive: impl FnMut(usize, &Values, Range<usize>),
) -> Result<(), ReadProblem> {
    let width = view.entries[key].layout.width();
    let name = view.entries[key].member.name.clone();
    let mut offset = 0;
    let mut episode = 0;
    view.stream(key, &mut |piece| {
        let end = offset + piece.len();
        while let Some(rows) = rows.get(episode).filter(|rows| rows.start * width < end) {
            let range =
                (rows.start * width).saturating_sub(offset)..(rows.end * width).min(end) - offset;
            if let Some(index) = piece.not_finite(range.clone()) {
                return Err(checks::not_finite(
                    &name,
                    (offset + index) / width,
                    piece.number(index),
                ));
            }
            receive(episode, &piece, range);
            if rows.end * width > end {
                break;
            }
            episode += 1;
        }
        offset = end;
        Ok(())
    })
}
