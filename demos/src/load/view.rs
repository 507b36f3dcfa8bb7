//! A source's arrays by role, each with a row for every step: columns are joined, and an axis of
//! episodes is merged with that of steps.

use std::collections::BTreeMap;

use crate::array::{Array, Layout, Sink, Source, Values, same_shape, stream_exactly};
use crate::error::ReadProblem;
use crate::names::{Key, Member, Role};
use crate::table::Format;

/// The arrays of a source that have a role.
pub(super) struct View<'a> {
    source: &'a mut dyn Source,
    pub(super) entries: BTreeMap<Key, Entry>,
    pub(super) stack: Option<Stack>,
    /// The names of the parts of the observation that hold no numbers.
    pub(super) skipped: Vec<String>,
}

/// One array of a view.
pub(super) struct Entry {
    pub(super) member: Member,
    pub(super) layout: Layout,
    /// The layout of each of the member's columns.
    columns: Vec<Layout>,
    /// Episodes that are named by text are numbered as soon as they are described.
    labels: Option<Values>,
}

/// The first two axes of arrays of `[episodes, steps, ...]`.
#[derive(Clone, Copy)]
pub(super) struct Stack {
    pub(super) episodes: usize,
    pub(super) steps: usize,
}

/// Without rewards or flags, a shorter axis that observations and actions share is more likely to
/// be channels or joints than time.
pub(crate) const SHORTEST_STACKED_EPISODE: usize = 8;

impl<'a> View<'a> {
    pub(super) fn new(
        source: &'a mut dyn Source,
        members: BTreeMap<Key, Member>,
        format: Format,
    ) -> Result<Self, ReadProblem> {
        let mut view = Self { source, entries: BTreeMap::new(), stack: None, skipped: Vec::new() };
        let mut unreadable = None;
        for (key, member) in members {
            let observed = (Role::Observations, key.1.clone());
            if key.0 == Role::NextObservations && !view.entries.contains_key(&observed) {
                continue;
            }
            if format.is_episodic() && matches!(key.0, Role::EpisodeIds | Role::Lengths) {
                continue;
            }
            let name = member.name.clone();
            match Entry::describe(view.source, key.0, member) {
                Ok(entry) => drop(view.entries.insert(key, entry)),
                Err(problem @ ReadProblem::NotNumbers { .. }) if key.0 == Role::Observations => {
                    view.skipped.push(name);
                    unreadable.get_or_insert(problem);
                }
                Err(problem) => return Err(problem),
            }
        }
        if let Some(problem) = unreadable.filter(|_| view.first(Role::Observations).is_none()) {
            return Err(problem);
        }
        view.stack = view.find_stack(format).filter(|_| !format.is_episodic());
        for entry in view.entries.values_mut() {
            entry.arrange(view.stack)?;
        }
        Ok(view)
    }

    pub(super) fn parts(&self, role: Role) -> impl Iterator<Item = (&Key, &Entry)> {
        self.entries.iter().filter(move |(key, _)| key.0 == role)
    }

    pub(super) fn first(&self, role: Role) -> Option<&Entry> {
        self.parts(role).next().map(|(_, entry)| entry)
    }

    fn find_stack(&self, format: Format) -> Option<Stack> {
        let observed = &self.first(Role::Observations)?.layout.shape;
        let acted = self.first(Role::Actions).map(|entry| &entry.layout.shape);
        let mut scalars = self.entries.iter().filter(|((role, _), entry)| {
            !role.is_vector() && !role.may_be_per_episode() && entry.columns.len() == 1
        });
        let scalar = scalars.next().map(|(_, entry)| &entry.layout.shape);
        let &[episodes, steps, ..] = &scalar.or(acted).unwrap_or(observed)[..] else {
            return None;
        };
        let stack = Stack { episodes, steps };
        let is_evident = match (scalar, acted) {
            _ if format == Format::Baselines => return Some(stack),
            (Some(_), _) => steps > 1,
            (None, Some(acted)) => {
                steps >= SHORTEST_STACKED_EPISODE || (steps > 1 && acted.len() > 2)
            }
            (None, None) => episodes == 1 && steps > 1,
        };
        let has_rows = observed.len() > 2 || scalar.is_some();
        let all_hold = stack.holds(observed) && acted.is_none_or(|shape| stack.holds(shape));
        (is_evident && has_rows && all_hold).then_some(stack)
    }

    pub(super) fn stream(&mut self, key: &Key, sink: &mut Sink) -> Result<(), ReadProblem> {
        let Entry { member, layout, columns, labels } = &self.entries[key];
        if let Some(labels) = labels {
            return labels.stream(sink);
        }
        if let [only] = &member.columns[..]
            && only.slice.is_none()
        {
            return stream_exactly(self.source, &only.name, layout, sink);
        }
        let mut arrays = Vec::new();
        for (column, layout) in member.columns.iter().zip(columns) {
            let slice = column.slice.clone().unwrap_or(0..layout.width());
            arrays.push((Array::load(self.source, &column.name, layout)?, slice));
        }
        for row in 0..layout.rows() {
            let mut joined = layout.allocate(&member.name, layout.width())?;
            for (array, slice) in &arrays {
                let start = row * array.width;
                joined.extend_from(&array.values, start + slice.start..start + slice.end);
            }
            sink(joined)?;
        }
        Ok(())
    }

    pub(super) fn load(&mut self, key: &Key) -> Result<Array, ReadProblem> {
        let Entry { member, layout, .. } = &self.entries[key];
        let name = member.name.clone();
        let values = layout.allocate(&name, layout.len())?;
        let mut array = Array { name, rows: layout.rows(), width: layout.width(), values };
        self.stream(key, &mut |piece| {
            array.values.extend_from(&piece, 0..piece.len());
            Ok(())
        })?;
        Ok(array)
    }
}

impl Stack {
    /// Whether a shape starts with these axes, perhaps with a last observation after each episode.
    fn holds(self, shape: &[usize]) -> bool {
        matches!(*shape, [episodes, rows, ..]
            if episodes == self.episodes && matches!(rows.checked_sub(self.steps), Some(0 | 1)))
    }
}

impl Entry {
    fn describe(source: &mut dyn Source, role: Role, member: Member) -> Result<Self, ReadProblem> {
        if let ([only], Role::EpisodeIds) = (&member.columns[..], role)
            && let Some(labels) = source.labels(&only.name)?
        {
            let layout = Layout::new(vec![labels.len()], labels.value_bytes());
            return Ok(Self {
                member,
                columns: vec![layout.clone()],
                layout,
                labels: Some(labels),
            });
        }
        let columns = member.columns.iter().map(|column| source.describe(&column.name));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        Ok(Self { member, layout: columns[0].clone(), columns, labels: None })
    }

    /// Merges the axes of a stack, and works out the layout of the joined columns.
    fn arrange(&mut self, stack: Option<Stack>) -> Result<(), ReadProblem> {
        for Layout { shape, .. } in &mut self.columns {
            if stack.is_some_and(|stack| stack.holds(shape)) {
                let episodes = shape.remove(0);
                shape[0] = shape[0].saturating_mul(episodes);
            }
        }
        self.layout = self.columns[0].clone();
        if matches!(&self.member.columns[..], [only] if only.slice.is_none()) {
            return Ok(());
        }
        let rows = self.layout.rows();
        let mut width = 0usize;
        for (column, layout) in self.member.columns.iter().zip(&self.columns) {
            let slice = column.slice.clone().unwrap_or(0..layout.width());
            if layout.rows() != rows || slice.end > layout.width() {
                let expected = format!("{rows} rows of at least {} numbers", slice.end);
                return Err(ReadProblem::shape(&column.name, &layout.shape, &expected));
            }
            width = width.saturating_add(slice.len());
            self.layout.value_bytes = self.layout.value_bytes.max(layout.value_bytes);
            self.layout.lossy |= layout.lossy;
        }
        self.layout.shape = vec![rows, width];
        Ok(())
    }

    /// Returns the memory that loading takes. A column is loaded whole even for a slice of it.
    pub(super) fn bytes(&self) -> u64 {
        let columns = self.columns.iter().map(Layout::bytes).fold(0, u64::saturating_add);
        columns.max(self.layout.bytes())
    }

    pub(super) fn is_scalar_per_row(&self) -> bool {
        same_shape(self.layout.row_shape(), &[])
    }
}
