//! Finds the numbers of a table that fill each part of a space.

use std::borrow::Cow;
use std::mem;
use std::ops::Range;

use understudy_common::{Column, DType, Space};

use super::limit::Limit;
use crate::array::{Values, same_shape};
use crate::error::list;
use crate::table::{Format, Part};

/// One part of a space, with the values that it allows.
pub(super) struct Expected<'a> {
    pub(super) suffix: String,
    pub(super) space: &'a Space,
    pub(super) dtype: DType,
    /// There is a limit for each number in a row.
    pub(super) limits: Vec<Limit>,
}

impl<'a> Expected<'a> {
    pub(super) fn parts(space: &'a Space, limits_of: fn(&Space) -> Vec<Limit>) -> Vec<Self> {
        let part = |(suffix, space): (String, &'a Space)| Self {
            suffix,
            space,
            dtype: space.columns()[0].dtype(),
            limits: limits_of(space),
        };
        space.parts().into_iter().map(part).collect()
    }

    /// Converts values that the limits admit. Those of the right type are not copied.
    pub(super) fn column(&self, values: Values) -> Column {
        let width = self.limits.len();
        match self.dtype {
            DType::F32 => Column::new(width, values.into_floats()),
            DType::U8 => Column::new(width, values.into_bytes()),
            DType::I32 => Column::new(width, values.numbers().map(|value| value as i32).collect()),
        }
    }

    fn check_shape(&self, part: &Part) -> Result<(), String> {
        let found = &part.row_shape;
        let width = self.limits.len();
        let (fits, expected) = match self.space {
            // Text and Arrow store any shape flat.
            Space::Box(space) => (
                same_shape(found, &space.shape) || same_shape(found, &[width]),
                format!("shape {:?}", space.shape),
            ),
            Space::Discrete(_) => {
                (part.width == 1, format!("one whole number, for {}", self.space))
            }
            space => (part.width == width, format!("{width} whole numbers, for {space}")),
        };
        if fits {
            return Ok(());
        }
        let name = &part.name;
        let is_stacked = found.len() > 1 && found[1..].iter().product::<usize>() == width;
        let advice = if is_stacked {
            "; if each row is an episode, add `rewards` or `dones` of shape [episodes, steps]"
        } else {
            ""
        };
        Err(format!(
            "each row of `{name}` has shape {found:?}, but the environment expects {expected}{advice}"
        ))
    }
}

/// The runs of numbers, from the rows of a table's parts, that make a row of one part of a space.
pub(super) struct Route(Vec<Run>);

/// Some numbers in each row of one part of a table.
struct Run {
    part: usize,
    width: usize,
    numbers: Range<usize>,
}

impl Route {
    fn whole(part: usize, width: usize) -> Self {
        Self(vec![Run { part, width, numbers: 0..width }])
    }

    /// Returns the table's part, if the route is all of one.
    pub(super) fn whole_part(&self) -> Option<usize> {
        matches!(&self.0[..], [run] if run.numbers.len() == run.width).then(|| self.0[0].part)
    }

    pub(super) fn view<'a>(&self, parts: &'a [Values]) -> Cow<'a, Values> {
        if let Some(part) = self.whole_part() {
            return Cow::Borrowed(&parts[part]);
        }
        let mut values = Values::default();
        for row in 0..self.0.first().map_or(0, |run| parts[run.part].len() / run.width) {
            for Run { part, width, numbers } in &self.0 {
                values.extend_from(
                    &parts[*part],
                    row * width + numbers.start..row * width + numbers.end,
                );
            }
        }
        Cow::Owned(values)
    }

    pub(super) fn take(&self, parts: &mut [Values]) -> Values {
        match self.whole_part() {
            Some(part) => mem::take(&mut parts[part]),
            None => self.view(parts).into_owned(),
        }
    }

    /// Returns the table's part that holds a number of the routed row, and its index there.
    pub(super) fn origin(&self, mut index: usize) -> (usize, usize) {
        for run in &self.0 {
            if index < run.numbers.len() {
                return (run.part, run.numbers.start + index);
            }
            index -= run.numbers.len();
        }
        unreachable!("a route has as many numbers as its part of the space")
    }

    pub(super) fn uses(&self, part: usize) -> bool {
        self.0.iter().any(|run| run.part == part)
    }
}

/// Finds a route for each wanted part, or says what does not fit. `group` is the role's name in
/// those messages.
pub(super) fn routes(
    present: &[Part],
    wanted: &[Expected],
    group: &str,
    format: Format,
) -> Result<Vec<Route>, Vec<String>> {
    let mut routes = Vec::new();
    let mut problems = Vec::new();
    let mut taken = vec![false; present.len()];
    for (position, expected) in wanted.iter().enumerate() {
        let route = match find(present, wanted, position, format).filter(|&index| !taken[index]) {
            Some(index) => {
                taken[index] = true;
                expected
                    .check_shape(&present[index])
                    .map(|()| Route::whole(index, present[index].width))
            }
            None => {
                let Expected { suffix, space, .. } = expected;
                let names = list(&Vec::from_iter(present.iter().map(|part| &part.name)));
                Err(format!(
                    "it expects `{group}{suffix}` to hold {space}, but the file has {names}; `--set \
                     data.names={group}{suffix}=NAME` names it, repeats join several, and \
                     `NAME[0:2]` takes some numbers of one"
                ))
            }
        };
        match route {
            Ok(route) => routes.push(route),
            Err(problem) => problems.push(problem),
        }
    }
    if problems.is_empty() {
        Ok(routes)
    } else {
        by_position(present, wanted, format).ok_or(problems)
    }
}

/// Finds the part of the table that has the name of `wanted[position]`, or can only be meant for it.
fn find(present: &[Part], wanted: &[Expected], position: usize, format: Format) -> Option<usize> {
    let suffix = &wanted[position].suffix;
    let plain = |suffix: &str| suffix.to_lowercase().replace('.', "/");
    let exact = present.iter().position(|part| part.suffix == *suffix);
    let named =
        exact.or_else(|| present.iter().position(|part| plain(&part.suffix) == plain(suffix)));
    named.or_else(|| match present {
        _ if present.len() != wanted.len() => None,
        [only] if only.suffix.is_empty() || suffix.is_empty() => Some(0),
        // ML-Agents orders sensors by name, and continuous actions before discrete ones.
        _ if format == Format::MlAgents => {
            present.iter().position(|part| part.suffix == format!("/{position}"))
        }
        _ => None,
    })
}

/// A flat row can hold a tuple's parts in turn, and the reverse. A dictionary's would have no
/// certain order.
fn by_position(present: &[Part], wanted: &[Expected], format: Format) -> Option<Vec<Route>> {
    let mut sources = in_order(present.iter().map(|part| &part.suffix))?;
    let targets = match wanted {
        [_] => vec![0],
        _ => in_order(wanted.iter().map(|part| &part.suffix))?,
    };
    let is_ml_agents = format == Format::MlAgents && present.len() > 1;
    if is_ml_agents {
        // The Gym wrapper of ML-Agents gives the cameras, and then all vectors joined.
        sources.sort_by_key(|&index| present[index].row_shape.len() < 3);
    }
    let is_flat = |part: &Part| same_shape(&part.row_shape, &[part.width]);
    let splits = present.len() == 1 && wanted.len() > 1;
    let joins = wanted.len() == 1 && present.len() > 1 && present.iter().all(is_flat);
    let width: usize = present.iter().map(|part| part.width).sum();
    if !(splits || joins || is_ml_agents)
        || width != wanted.iter().map(|part| part.limits.len()).sum::<usize>()
    {
        return None;
    }
    let mut routes: Vec<_> = wanted.iter().map(|_| Route(Vec::new())).collect();
    let mut sources = sources.into_iter().peekable();
    let mut start = 0;
    for target in targets {
        let mut lacking = wanted[target].limits.len();
        while lacking > 0 {
            let part = *sources.peek()?;
            let width = present[part].width;
            let end = width.min(start + lacking);
            routes[target].0.push(Run { part, width, numbers: start..end });
            lacking -= end - start;
            start = end % width;
            sources.next_if(|_| start == 0);
        }
        let runs = &routes[target].0;
        if is_ml_agents && runs.iter().any(|run| run.numbers.len() < run.width) {
            return None;
        }
        if let Some(part) = routes[target].whole_part() {
            wanted[target].check_shape(&present[part]).ok()?;
        }
    }
    Some(routes)
}

/// Orders parts by their positions in nested tuples, if they lie in nothing else.
fn in_order<'a>(suffixes: impl Iterator<Item = &'a String>) -> Option<Vec<usize>> {
    let suffixes = Vec::from_iter(suffixes);
    if suffixes.len() == 1 {
        return Some(vec![0]);
    }
    let positions =
        |suffix: &&String| suffix.split('/').skip(1).map(|key| key.parse().ok()).collect();
    let positions: Vec<Vec<usize>> = suffixes.iter().map(positions).collect::<Option<_>>()?;
    let mut order = Vec::from_iter(0..positions.len());
    order.sort_by_key(|&index| &positions[index]);
    Some(order)
}
