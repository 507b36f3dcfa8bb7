//! The one path from a [`Source`] to a [`Table`], whatever format the arrays came in.

mod checks;
mod doubts;
mod ends;
mod observations;
mod padding;
mod steps;
mod view;

use std::collections::{BTreeSet, HashSet};

use crate::array::{Source, Values};
use crate::error::{ReadProblem, list};
use crate::limits::Usage;
use crate::names::{self, Key, Mapping, Role};
use crate::table::{self, Episode, Format, LastObservation, Part, Table};
use ends::Span;
use steps::Steps;
use view::{Entry, View};

pub(crate) use checks::EXACT_INTEGERS;
pub(crate) use ends::infer_unstated_ends;
pub(crate) use view::SHORTEST_STACKED_EPISODE;

/// Gathers the tables of all paths, with what counts against the limits.
pub(crate) struct Loader<'a> {
    pub(crate) mapping: &'a Mapping,
    pub(crate) usage: Usage,
    pub(crate) tables: Vec<Table>,
    pub(crate) notes: Vec<String>,
    noted: HashSet<String>,
    /// The names that have no role.
    pub(crate) ignored: BTreeSet<String>,
    /// The position of the path that is being read.
    pub(crate) path: usize,
    episodes: usize,
}

impl<'a> Loader<'a> {
    pub(crate) fn new(mapping: &'a Mapping) -> Self {
        Self {
            mapping,
            usage: Usage::default(),
            tables: Vec::new(),
            notes: Vec::new(),
            noted: HashSet::new(),
            ignored: BTreeSet::new(),
            path: 0,
            episodes: 0,
        }
    }

    /// Adds a note, unless another file or episode gave the same one.
    pub(crate) fn note(&mut self, note: String) {
        if self.noted.insert(note.clone()) {
            self.notes.push(note);
        }
    }

    /// Adds one episode of a file that stores them apart, and names it in any problem.
    pub(crate) fn add_episode(
        &mut self,
        source: &mut dyn Source,
        format: Format,
        file: &str,
        episode: &str,
    ) -> Result<(), ReadProblem> {
        self.add(source, format, &joined(file, episode)).map_err(|problem| problem.within(episode))
    }

    pub(crate) fn add(
        &mut self,
        source: &mut dyn Source,
        format: Format,
        origin: &str,
    ) -> Result<(), ReadProblem> {
        let picked = names::pick(&source.names(), &|name| source.is_element(name), self.mapping)?;
        let mut view = View::new(source, picked.members, format)?;
        let (counted, rows) = checks::layouts(&view, format)?;
        let bytes = view.entries.values().map(Entry::bytes).fold(0, u64::saturating_add);
        self.usage = self.usage.plus(rows as u64, bytes)?;

        let mut steps = Steps::load(&mut view, rows)?;
        let spans = steps.split(format, view.stack)?;
        check_rows(&view, &counted, rows, &spans)?;
        let loaded = observations::load(&mut view, &steps, spans)?;
        let parts = |role| view.parts(role).map(|(key, entry)| part(&view, key, entry));
        let table = Table {
            origin: origin.to_owned(),
            path: self.path,
            format,
            observations: parts(Role::Observations).collect(),
            actions: parts(Role::Actions).collect(),
            masks: parts(Role::Masks).next(),
            episodes: loaded
                .into_iter()
                .map(|(span, values)| self.episode(&view, &steps, &span, values))
                .collect(),
            lossy: view.entries.values().any(|entry| entry.layout.lossy),
        };
        self.check_alike(&table)?;

        let doubts = doubts::of(&table, &view, &picked.ignored);
        picked.notes.into_iter().chain(steps.notes).chain(doubts).for_each(|note| self.note(note));
        if !view.skipped.is_empty() {
            let parts = list(&view.skipped);
            self.note(format!(
                "skipped {parts}: text and other parts without numbers are not used"
            ));
        }
        if let Some(weights) = view.first(Role::Weights) {
            self.note(format!("steps are sampled in proportion to `{}`", weights.member.name));
        }
        self.ignored.extend(picked.ignored);
        self.tables.push(table);
        Ok(())
    }

    fn episode(
        &mut self,
        view: &View,
        steps: &Steps,
        span: &Span,
        observations: Vec<Values>,
    ) -> Episode {
        let layout = &view.first(Role::Observations).expect("a view has observations").layout;
        let last_observation = if observations[0].len() == span.rows.len() * layout.width() {
            LastObservation::Missing
        } else if view.first(Role::NextObservations).is_some() {
            LastObservation::InNextObservations
        } else {
            LastObservation::InExtraRow
        };
        self.episodes += 1;
        Episode {
            number: self.episodes - 1,
            first_row: span.rows.start,
            first_observed_row: steps.observed_rows(span, layout.rows()).start,
            steps: span.rows.len(),
            end: span.end,
            observations,
            last_observation,
            actions: steps.actions(span),
            rewards: steps.rewards(span),
            masks: steps.masks(span),
            weights: steps.weights(span),
            success: steps.success(span),
        }
    }

    /// All tables have the same observations and actions, except that a whole path may lack
    /// actions.
    fn check_alike(&self, table: &Table) -> Result<(), ReadProblem> {
        let previous = self.tables.last().filter(|previous| previous.path == table.path);
        let unlike = |other: &&Table| {
            let lacks_actions = table.actions.is_empty() || other.actions.is_empty();
            let excused = lacks_actions && other.path != table.path;
            !table::alike(&other.observations, &table.observations)
                || !(excused || table::alike(&other.actions, &table.actions))
        };
        let other = match previous {
            Some(_) => previous.filter(unlike),
            None => self.tables.iter().find(unlike),
        };
        other.map_or(Ok(()), |other| {
            let same_path = other.path == table.path;
            let first =
                if same_path { other.origin.clone() } else { format!("path {}", other.path + 1) };
            Err(ReadProblem::UnlikeFiles {
                found: describe(table),
                first,
                expected: describe(other),
            })
        })
    }
}

/// Checks the arrays whose number of rows depends on the number of episodes.
fn check_rows(view: &View, counted: &str, rows: usize, spans: &[Span]) -> Result<(), ReadProblem> {
    let episodes = spans.last().map_or(0, |span| span.index + 1);
    for ((role, _), entry) in &view.entries {
        let found = entry.layout.rows();
        let fits = match role {
            Role::Observations | Role::Masks => found == rows + episodes,
            Role::Successes => found == episodes || found == rows + episodes,
            Role::Weights => found == episodes,
            _ => true,
        };
        if !fits && found != rows {
            return Err(checks::unequal(&entry.member.name, found, counted, rows));
        }
    }
    if let Some((masks, next)) = view.first(Role::Masks).zip(view.first(Role::NextMasks))
        && masks.layout.width() != next.layout.width()
    {
        let expected = format!("rows like those of `{}`", masks.member.name);
        return Err(ReadProblem::shape(&next.member.name, &next.layout.shape, &expected));
    }
    Ok(())
}

fn part(view: &View, (role, suffix): &Key, entry: &Entry) -> Part {
    let next = view.entries.get(&(Role::NextObservations, suffix.clone()));
    Part {
        name: entry.member.name.clone(),
        next_name: next
            .filter(|_| *role == Role::Observations)
            .map(|next| next.member.name.clone()),
        suffix: suffix.clone(),
        row_shape: entry.layout.row_shape().to_vec(),
        width: entry.layout.width(),
    }
}

fn describe(table: &Table) -> String {
    let groups = [("observations", &table.observations), ("actions", &table.actions)];
    let arrays = groups.into_iter().flat_map(|(group, parts)| {
        parts.iter().map(move |part| format!("{group}{} {:?}", part.suffix, part.row_shape))
    });
    list(&Vec::from_iter(arrays))
}

/// Joins two steps of the way to a table, either of which may be empty.
pub(crate) fn joined(origin: &str, name: &str) -> String {
    let between = if origin.is_empty() || name.is_empty() { "" } else { "/" };
    format!("{origin}{between}{name}")
}
