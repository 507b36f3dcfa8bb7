//! Checks tables against an environment's spaces and turns their episodes into histories.

mod part;

use std::ops::Range;

use understudy_common::{Argument, Column, Done, History, Space, Spaces};

use crate::array::Array;
use crate::episodes::{End, Episode};
use crate::error::Mismatch;
use crate::roles::Role;
use crate::table::{LastObservation, Table};
use part::{ExpectedPart, Part};

pub(crate) fn histories(
    tables: &[Table],
    spaces: &Spaces,
) -> Result<Vec<Option<History>>, Mismatch> {
    let expected = Expected::new(spaces);
    let mut histories = Vec::new();
    let mut violations = Violations::default();
    let mut episodes_before = 0;
    for table in tables {
        let matched = MatchedTable::new(table, &expected)?;
        for (index, episode) in table.episodes.iter().enumerate() {
            let span = EpisodeRows::of(table, index, episode, episodes_before + index);
            matched.check(&span, &mut violations);
            if span.steps == 0 {
                histories.push(None);
            } else if violations.count == 0 {
                let history = matched.history(&span);
                history.validate(spaces).map_err(|error| Mismatch::Invalid(span.number, error))?;
                histories.push(Some(history));
            }
        }
        episodes_before += table.episodes.len();
    }
    if violations.count > 0 {
        return Err(violations.into_mismatch());
    }
    if histories.iter().all(Option::is_none) { Err(Mismatch::NoTransitions) } else { Ok(histories) }
}

/// What the spaces ask for, worked out once for all tables.
struct Expected<'a> {
    spaces: &'a Spaces,
    blank: History,
    observations: Vec<ExpectedPart<'a>>,
    actions: Vec<ExpectedPart<'a>>,
    /// The part of the action that masks apply to.
    masked_part: Option<usize>,
}

impl<'a> Expected<'a> {
    fn new(spaces: &'a Spaces) -> Self {
        let is_masked =
            |(_, part): &(_, &Space)| spaces.masked && matches!(part, Space::Discrete(_));
        Self {
            spaces,
            blank: History::new(spaces),
            observations: ExpectedPart::observations(&spaces.observation),
            actions: ExpectedPart::actions(&spaces.action),
            masked_part: spaces.action.parts().iter().position(is_masked),
        }
    }
}

/// The rows of one episode.
struct EpisodeRows {
    /// The episode's number among all episodes.
    number: usize,
    /// The episode's index within its table.
    index: usize,
    rows: Range<usize>,
    /// The steps that its history keeps.
    steps: usize,
    end: Done,
}

impl EpisodeRows {
    fn of(table: &Table, index: usize, Episode { rows, end }: &Episode, number: usize) -> Self {
        let end = if *end == End::Terminated { Done::Terminated } else { Done::Truncated };
        // A time limit bootstraps from the last observation, so without it the step must go.
        // Nothing is learned from what follows a termination, so any observation can stand there.
        let dropped =
            table.last_observation() == LastObservation::Missing && end == Done::Truncated;
        Self { number, index, rows: rows.clone(), steps: rows.len() - usize::from(dropped), end }
    }

    /// Returns the episode's rows in an array that may have an extra one after each episode.
    fn rows_in(&self, table: &Table, array: Option<&Array>) -> Range<usize> {
        if array.is_some_and(|array| array.rows() > table.steps) {
            self.rows.start + self.index..self.rows.end + self.index + 1
        } else {
            self.rows.clone()
        }
    }

    fn last_row(&self) -> usize {
        self.rows.end - 1
    }
}

/// A table whose shapes suit the spaces.
struct MatchedTable<'a> {
    table: &'a Table,
    expected: &'a Expected<'a>,
    observations: Vec<Part<'a>>,
    /// The next observations and the actions are empty if the table lacks them.
    next_observations: Vec<Part<'a>>,
    actions: Vec<Part<'a>>,
    masks: Option<&'a Array>,
    next_masks: Option<&'a Array>,
}

impl<'a> MatchedTable<'a> {
    fn new(table: &'a Table, expected: &'a Expected<'a>) -> Result<Self, Mismatch> {
        let mut problems = Vec::new();
        let seen = &expected.observations;
        let observations =
            part::find(table, Role::Observations, "observations", seen, &mut problems);
        let actions = part::find(table, Role::Actions, "actions", &expected.actions, &mut problems);
        // Next observations have the shapes of the observations, so their problems would only be
        // repeats.
        let next_observations =
            part::find(table, Role::NextObservations, "", seen, &mut Vec::new());

        let choices = expected.blank.masks.width();
        let [masks, next_masks] =
            [Role::Masks, Role::NextMasks].map(|role| table.get(role).filter(|_| choices > 0));
        for Array { name, width, .. } in masks.into_iter().chain(next_masks) {
            if *width != choices {
                problems
                    .push(format!("`{name}` has {width} flags in a row, for {choices} actions"));
            }
        }
        if !problems.is_empty() {
            return Err(Mismatch::Listed(problems));
        }
        Ok(Self { table, expected, observations, next_observations, actions, masks, next_masks })
    }

    fn observed_rows(&self, span: &EpisodeRows) -> Range<usize> {
        span.rows_in(self.table, self.table.get(Role::Observations))
    }

    fn check(&self, span: &EpisodeRows, violations: &mut Violations) {
        let mask_rows = span.rows_in(self.table, self.masks);
        for (step, observed_row) in self.observed_rows(span).enumerate() {
            let row = span.rows.start + step;
            let location = |row| Location { table: self.table, episode: span.number, step, row };
            for part in &self.observations {
                violations.add(location(observed_row), part.violation(observed_row));
            }
            if row == span.last_row() {
                self.next_observations
                    .iter()
                    .for_each(|part| violations.add(location(row), part.violation(row)));
            }
            if row <= span.last_row() {
                let filled =
                    self.actions.iter().enumerate().filter(|&(part, _)| self.fills(row, part));
                filled.for_each(|(_, part)| violations.add(location(row), part.violation(row)));
                violations.add(location(row), self.masked_action(row, mask_rows.start + step));
            }
        }
    }

    /// An argument that a step's function does not take may hold anything.
    fn fills(&self, row: usize, part: usize) -> bool {
        let takes =
            self.actions[0].choice(row).and_then(|id| self.expected.spaces.functions.get(id));
        takes.is_none_or(|takes| takes.fills(part))
    }

    fn masked_action(&self, row: usize, mask_row: usize) -> Option<impl FnOnce() -> String> {
        let masks = self.masks?;
        let action = self.actions.get(self.expected.masked_part?)?.choice(row)?;
        let forbidden = masks.number(mask_row * masks.width + action) == 0.0;
        forbidden.then_some(move || format!("action {action} is not allowed by `{}`", masks.name))
    }

    fn history(&self, span: &EpisodeRows) -> History {
        let mut history = self.expected.blank.clone();
        let observed = self.observed_rows(span);
        for (index, column) in history.observations.iter_mut().enumerate() {
            let now = &self.observations[index];
            now.append(observed.clone(), column);
            if column.rows() == span.steps {
                let last = self.next_observations.get(index).unwrap_or(now);
                last.append(span.last_row()..span.rows.end, column);
            }
        }
        self.append_masks(span, &mut history.masks);
        if let Some(units) = self.expected.spaces.unit_list() {
            let takes = &self.expected.spaces.functions;
            for (row, mask) in history.masks.values_mut().chunks_exact_mut(takes.len()).enumerate()
            {
                units.restrict(mask, takes, &history.observations, row);
            }
        }

        let rows = span.rows.start..span.rows.start + span.steps;
        for (index, column) in history.actions.iter_mut().enumerate() {
            if let Some(part) = self.actions.get(index) {
                part.append(rows.clone(), column);
            } else if self.expected.masked_part == Some(index) {
                *column = first_flags(&history.masks, span.steps);
            } else if let Some(units) =
                self.expected.spaces.unit_list().filter(|_| Argument::Unit.fills(index))
            {
                *column = first_flags(&history.observations[units.mask], span.steps);
            } else {
                self.expected.actions[index].append_constant(span.steps, column);
            }
        }
        self.expected.spaces.clear_unused_arguments(&mut history.actions);
        let rewards = self.table.get(Role::Rewards);
        let reward = |row| rewards.map_or(0.0, |rewards| rewards.number(row));
        history.rewards = Column::new(1, rows.clone().map(reward).collect());
        let done = |row| if row + 1 == rows.end { span.end } else { Done::No } as u8;
        history.dones = Column::new(1, rows.clone().map(done).collect());
        history
    }

    /// Where no mask is known, every action is legal.
    fn append_masks(&self, span: &EpisodeRows, column: &mut Column) {
        let known = self.masks.into_iter().flat_map(|masks| {
            let rows = span.rows_in(self.table, Some(masks)).flat_map(|row| masks.row(row));
            rows.chain(self.next_masks.into_iter().flat_map(|next| next.row(span.last_row())))
        });
        let flags = known.map(|flag| flag as u8).chain(std::iter::repeat(1));
        column.push(&flags.take((span.steps + 1) * column.width()).collect::<Vec<_>>());
    }
}

/// Returns, for each step, the index of the first flag that is set.
fn first_flags(flags: &Column, steps: usize) -> Column {
    let first = |step| flags.row::<u8>(step).iter().position(|&flag| flag != 0).unwrap_or(0) as i32;
    Column::new(1, (0..steps).map(first).collect())
}

/// Where in the files a value lies, for an error message.
struct Location<'a> {
    table: &'a Table,
    episode: usize,
    step: usize,
    row: usize,
}

/// The first few values that do not fit, and the number of all.
#[derive(Default)]
struct Violations {
    listed: Vec<String>,
    count: usize,
}

const MAX_LISTED: usize = 20;

impl Violations {
    fn add(&mut self, location: Location, violation: Option<impl FnOnce() -> String>) {
        let Some(describe) = violation else {
            return;
        };
        self.count += 1;
        if self.listed.len() < MAX_LISTED {
            let Location { table: Table { origin, .. }, episode, step, row } = location;
            let of = if origin.is_empty() { "" } else { " of " };
            let violation = describe();
            self.listed.push(format!(
                "episode {episode}, step {step} (row {row}{of}{origin}): {violation}"
            ));
        }
    }

    fn into_mismatch(mut self) -> Mismatch {
        if self.count > MAX_LISTED {
            self.listed.push(format!("and {} more", self.count - MAX_LISTED));
        }
        Mismatch::Listed(self.listed)
    }
}
