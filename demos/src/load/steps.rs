//! The small arrays of a table, which are loaded whole, and the episodes that they delimit.

use std::collections::BTreeMap;
use std::ops::Range;

use super::checks;
use super::ends::{EndMarkers, Span, is_set};
use super::padding::Padding;
use super::view::{Stack, View};
use crate::array::{Array, Values};
use crate::error::ReadProblem;
use crate::names::{Key, Role};
use crate::table::{End, Format};

/// Every array of a table but its observations.
pub(super) struct Steps {
    arrays: BTreeMap<Key, Array>,
    pub(super) rows: usize,
    observation_rows: usize,
    padding: Option<Padding>,
    /// The flags of the rows that hold only an episode's last observation.
    final_rows: Option<Array>,
    follows_rlds: bool,
    pub(super) notes: Vec<String>,
}

impl Steps {
    pub(super) fn load(view: &mut View, rows: usize) -> Result<Self, ReadProblem> {
        let mut arrays = BTreeMap::new();
        for key in Vec::from_iter(view.entries.keys().cloned()) {
            if matches!(key.0, Role::Observations | Role::NextObservations) {
                continue;
            }
            let mut array = view.load(&key)?;
            // One flag for a whole episode belongs to its last step.
            if key.0.is_end_flag() && array.rows != rows {
                let mut flags = Values::Bytes(vec![0; rows - 1]);
                flags.push(array.number(0));
                array = Array::list(&array.name, flags);
            }
            arrays.insert(key, array);
        }
        let observation_rows =
            view.first(Role::Observations).map_or(0, |entry| entry.layout.rows());
        let padding = view.stack.and_then(|stack| Padding::of(stack, &arrays));
        padding.iter().for_each(|padding| padding.clear(&mut arrays, rows));
        let mut steps = Self {
            arrays,
            rows,
            observation_rows,
            padding,
            final_rows: None,
            follows_rlds: false,
            notes: Vec::new(),
        };
        if view.first(Role::NextObservations).is_none() && observation_rows == rows {
            steps.find_final_rows()?;
        }
        for ((role, _), array) in &steps.arrays {
            checks::values(*role, array)?;
        }
        Ok(steps)
    }

    pub(super) fn parts(&self, role: Role) -> impl Iterator<Item = &Array> {
        self.arrays.iter().filter(move |(key, _)| key.0 == role).map(|(_, array)| array)
    }

    pub(super) fn get(&self, role: Role) -> Option<&Array> {
        self.parts(role).next()
    }

    /// A last observation has a row of its own if RLDS's fields say so, or if that row's action is
    /// blank.
    fn find_final_rows(&mut self) -> Result<(), ReadProblem> {
        let is_blank = |row: usize| {
            self.parts(Role::Actions).all(|array| {
                (row * array.width..(row + 1) * array.width).all(|at| array.number(at).is_nan())
            })
        };
        let last_rows = self.get(Role::EpisodeStarts).and(self.get(Role::LastRows));
        let is_marked = self.arrays.keys().any(|(role, _)| role.marks_episodes());
        let (name, flags): (_, Vec<_>) = match (last_rows, self.get(Role::Actions)) {
            (Some(last), _) => {
                (&last.name, last.values.numbers().map(|flag| flag == 1.0).collect())
            }
            (None, Some(actions)) if is_marked => {
                (&actions.name, (0..self.rows).map(is_blank).collect())
            }
            _ => return Ok(()),
        };
        let rows: Vec<_> = (0..self.rows).filter(|&row| flags[row]).collect();
        if rows.is_empty() {
            return Ok(());
        }
        let name = name.clone();
        self.follows_rlds = last_rows.is_some();
        self.final_rows =
            Some(Array::list(&name, Values::Bytes(flags.into_iter().map(u8::from).collect())));
        for ((role, _), array) in
            self.arrays.iter_mut().filter(|(_, array)| array.rows == self.rows)
        {
            let Values::Floats(values) = &mut array.values else { continue };
            let cells = rows.iter().flat_map(|row| row * array.width..(row + 1) * array.width);
            for cell in cells.filter(|_| *role != Role::EpisodeIds) {
                if values[cell].is_nan() {
                    values[cell] = f32::from(matches!(role, Role::Masks));
                }
            }
        }
        let markers = self.markers();
        if let Some(&row) =
            rows.iter().find(|&&row| !self.follows_rlds && !markers.closes_episode(row))
        {
            return Err(ReadProblem::BlankAction { name, row });
        }
        let cause = if self.follows_rlds { "is set" } else { "is blank" };
        self.notes
            .push(format!("a row where `{name}` {cause} holds only an episode's last observation"));
        if rows.iter().any(|&row| is_set(self.get(Role::Rewards), row)) {
            self.notes.push(format!(
                "rewards where `{name}` {cause} are not counted, though some are not 0; if those \
                 rows are steps, `--set data.names=dones={name}` keeps them"
            ));
        }
        Ok(())
    }

    fn markers(&self) -> EndMarkers<'_> {
        let mut terminations = self.get(Role::Terminations);
        let mut dones = self.get(Role::Dones).or(self.get(Role::LastRows));
        let truncations = self.get(Role::Truncations);
        // A file that tells time limits apart means terminations by its terminals.
        let meant = if truncations.or(dones).is_some() { &mut terminations } else { &mut dones };
        *meant = meant.or(self.get(Role::Terminals));
        EndMarkers {
            rows: self.rows,
            terminations,
            truncations,
            dones,
            starts: self.get(Role::EpisodeStarts),
            ids: self.get(Role::EpisodeIds),
            final_rows: self.final_rows.as_ref(),
            flags_cut: !self.follows_rlds,
        }
    }

    /// Cuts the rows into episodes.
    pub(super) fn split(
        &mut self,
        format: Format,
        stack: Option<Stack>,
    ) -> Result<Vec<Span>, ReadProblem> {
        let lengths = match stack {
            Some(stack) => Some(vec![stack.steps; stack.episodes]),
            None if format.is_episodic() => None,
            None => self.lengths(),
        };
        if let Some(lengths) = lengths {
            self.add_starts(&lengths);
        }
        let holds_several = format.may_group_episodes() && self.holds_several_episodes();
        let mut markers = self.markers();
        // Some datasets play on after a termination, so only the file's structure ends an episode.
        if format.is_episodic() && !holds_several {
            markers = EndMarkers { starts: None, ids: None, flags_cut: false, ..markers };
        }
        markers.flags_cut &= format != Format::LeRobot || markers.ids.is_none();
        let early = |flags: &&Array| (0..self.rows - 1).any(|row| is_set(Some(flags), row));
        let played_on = match markers.flags_cut {
            true if format == Format::Recording => None,
            true => markers.flags_in_runs(),
            false if format == Format::Robomimic => markers.dones.filter(early),
            false => None,
        };
        let Some(name) = played_on.map(|flags| flags.name.clone()) else {
            return Ok(self.without_padding(markers.split()?));
        };
        markers.terminations = markers.terminations.filter(|flags| flags.name != name);
        markers.dones = markers.dones.filter(|flags| flags.name != name);
        let mut spans = self.without_padding(markers.split()?);
        let stated = markers.terminations.is_some();
        spans.iter_mut().filter(|_| !stated).for_each(|span| span.end = End::Truncated);
        self.notes.push(format!("`{name}` stays set while play goes on, so it ends no episode"));
        Ok(spans)
    }

    /// Whether end flags within what the file stores as one episode cut it. They do unless they come
    /// in runs, or the observations have one last row for the whole.
    fn holds_several_episodes(&mut self) -> bool {
        let early = self.markers().early_ends();
        if early.is_empty() {
            return false;
        }
        let ends = [&early[..], &[self.rows - 1]].concat();
        let repeats = ends.windows(2).filter(|pair| pair[0] + 1 == pair[1]).count();
        let cuts = 2 * repeats < early.len() && self.observation_rows != self.rows + 1;
        let meaning = if cuts { "are cut there" } else { "are read whole, as play seems to go on" };
        self.notes.push(format!(
            "some groups or items have end flags before their last step, and {meaning}"
        ));
        cuts
    }

    /// Reads a list of the episodes' lengths, or of the rows after their ends, or flags at their
    /// ends.
    fn lengths(&mut self) -> Option<Vec<usize>> {
        let array = self.get(Role::Lengths)?;
        let whole = array.find(|value| value < 0.0 || value.fract() != 0.0).is_none();
        let listed: Vec<_> = array.values.numbers().map(|value| value as usize).collect();
        let between = |ends: &[usize]| {
            let starts = [0].iter().chain(ends);
            ends.iter().zip(starts).map(|(end, start)| end - start).collect()
        };
        if whole && listed.len() == self.rows && listed.iter().all(|&flag| flag <= 1) {
            return Some(between(&Vec::from_iter(
                (1..=self.rows).filter(|end| listed[end - 1] == 1),
            )));
        }
        if whole
            && listed.iter().fold(0usize, |sum, &length| sum.saturating_add(length)) == self.rows
        {
            return Some(listed);
        }
        if whole && listed.is_sorted() && listed.last() == Some(&self.rows) {
            return Some(between(&listed));
        }
        self.notes.push(format!("ignored `{}`, which does not add up to the rows", array.name));
        None
    }

    fn add_starts(&mut self, lengths: &[usize]) {
        let stated = self.get(Role::EpisodeStarts);
        let mut flags: Vec<_> = (0..self.rows).map(|row| u8::from(is_set(stated, row))).collect();
        let mut start = 0;
        for length in lengths {
            start += length;
            flags[start % self.rows] = 1;
        }
        let starts = Array::list("episode_starts", Values::Bytes(flags));
        self.arrays.insert((Role::EpisodeStarts, String::new()), starts);
    }

    fn without_padding(&self, mut spans: Vec<Span>) -> Vec<Span> {
        self.padding.iter().for_each(|padding| padding.cut_off(&mut spans));
        spans
    }

    /// Returns an episode's rows in an array of `rows` rows that may also describe last
    /// observations.
    pub(super) fn observed_rows(&self, span: &Span, rows: usize) -> Range<usize> {
        if rows > self.rows {
            span.rows.start + span.index..span.rows.end + span.index + 1
        } else {
            span.rows.start..span.rows.end + usize::from(span.has_final_row)
        }
    }

    /// Whether an episode has real values where a merged file may have filler.
    pub(super) fn has(&self, flags: Role, span: &Span) -> bool {
        self.get(flags).is_none_or(|flags| flags.number(span.rows.end - 1) != 0.0)
    }

    pub(super) fn actions(&self, span: &Span) -> Option<Vec<Values>> {
        self.get(Role::Actions).filter(|_| self.has(Role::HasActions, span))?;
        Some(self.parts(Role::Actions).map(|array| array.copy_rows(span.rows.clone())).collect())
    }

    pub(super) fn rewards(&self, span: &Span) -> Option<Vec<f32>> {
        let rewards = self.get(Role::Rewards).filter(|_| self.has(Role::HasRewards, span))?;
        Some(rewards.copy_rows(span.rows.clone()).into_floats())
    }

    /// Where no mask is known, every action is legal.
    pub(super) fn masks(&self, span: &Span) -> Option<Vec<u8>> {
        let masks = self.get(Role::Masks)?;
        let mut flags = masks.copy_rows(self.observed_rows(span, masks.rows)).into_bytes();
        if let Some(next) = self.get(Role::NextMasks) {
            flags.extend(next.copy_rows(span.rows.end - 1..span.rows.end).into_bytes());
        }
        flags.resize((span.rows.len() + 1) * masks.width, 1);
        Some(flags)
    }

    pub(super) fn weights(&self, span: &Span) -> Option<Vec<f32>> {
        let weights = self.get(Role::Weights)?;
        Some(if weights.rows == self.rows {
            weights.copy_rows(span.rows.clone()).into_floats()
        } else {
            vec![weights.number(span.index); span.rows.len()]
        })
    }

    /// An episode is a success if it ends as one.
    pub(super) fn success(&self, span: &Span) -> Option<bool> {
        let flags = self.get(Role::Successes)?;
        if flags.rows < self.rows {
            return Some(is_set(Some(flags), span.index));
        }
        let last = self.observed_rows(span, flags.rows).end - 1;
        Some(is_set(Some(flags), last) || (span.has_final_row && is_set(Some(flags), last - 1)))
    }
}
