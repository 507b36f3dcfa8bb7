//! Picks and checks the arrays that make a row per step, whatever format they came in.

use std::collections::BTreeMap;

use crate::array::{Array, Source, same_shape, split_name};
use crate::error::{ReadProblem, list};

/// Arrays of one length, not zero, that hold only finite numbers.
#[derive(Debug)]
pub(crate) struct Table {
    /// An array for each part of the space, in the order of their names.
    pub(crate) observations: Vec<Array>,
    /// The same parts, with the same widths.
    pub(crate) next_observations: Vec<Array>,
    pub(crate) actions: Vec<Array>,
    pub(crate) rewards: Option<Array>,
    pub(crate) terminations: Array,
    pub(crate) truncations: Array,
}

/// A file that does not state its version has this one.
pub(crate) const FORMAT_VERSION: u8 = 1;
const MAX_STEPS: u64 = 50_000_000;
/// For all the loaded arrays together: 1 for each byte or boolean, and 4 for any other number.
const MAX_BYTES: u64 = 8 << 30;

impl Table {
    pub(crate) fn read(source: &mut impl Source) -> Result<Self, ReadProblem> {
        let present = source.names();
        if let Some(name) = group(&present, "format_version")?.remove("") {
            check_version(source, name)?;
        }
        let names = Names::pick(&present)?;
        check_layouts(source, &names)?;
        Ok(Self {
            observations: load_parts(source, &names.observations)?,
            next_observations: load_parts(source, &names.next_observations)?,
            actions: load_parts(source, &names.actions)?,
            rewards: names.rewards.map(|name| load_finite(source, name)).transpose()?,
            terminations: load_flags(source, names.terminations)?,
            truncations: load_flags(source, names.truncations)?,
        })
    }

    pub(crate) fn rows(&self) -> usize {
        self.terminations.shape[0]
    }
}

/// The file's own spelling of each array in a table.
struct Names<'a> {
    observations: Vec<&'a str>,
    next_observations: Vec<&'a str>,
    actions: Vec<&'a str>,
    rewards: Option<&'a str>,
    terminations: &'a str,
    truncations: &'a str,
}

impl<'a> Names<'a> {
    fn pick(present: &'a [String]) -> Result<Self, ReadProblem> {
        let mut missing = Vec::new();
        let mut require = |name: &str, suffixes: &[&str]| {
            let members = group(present, name)?;
            let member = |suffix: &&str| {
                members.get(suffix).copied().unwrap_or_else(|| {
                    missing.push(format!("{name}{suffix}"));
                    ""
                })
            };
            Ok(suffixes.iter().map(member).collect::<Vec<_>>())
        };
        let observed = suffixes(present, "observations")?;
        let names = Self {
            observations: require("observations", &observed)?,
            actions: require("actions", &suffixes(present, "actions")?)?,
            next_observations: require("next_observations", &observed)?,
            rewards: group(present, "rewards")?.remove(""),
            terminations: require("terminations", &[""])?[0],
            truncations: require("truncations", &[""])?[0],
        };
        if missing.is_empty() {
            Ok(names)
        } else {
            Err(ReadProblem::Missing { missing: list(&missing), present: list(present) })
        }
    }
}

/// The arrays of a group in any letter case, by the suffixes of their parts.
fn group<'a>(present: &'a [String], name: &str) -> Result<BTreeMap<&'a str, &'a str>, ReadProblem> {
    let mut members = BTreeMap::new();
    for member in present {
        let (head, suffix) = split_name(member);
        if head.eq_ignore_ascii_case(name)
            && let Some(twin) = members.insert(suffix, member.as_str())
        {
            return Err(ReadProblem::Ambiguous(twin.to_owned(), member.clone()));
        }
    }
    Ok(members)
}

/// The parts that a group should have. Beside a lone array, anything else is an extra.
fn suffixes<'a>(present: &'a [String], name: &str) -> Result<Vec<&'a str>, ReadProblem> {
    let members = group(present, name)?;
    let lone = members.is_empty() || members.contains_key("");
    Ok(if lone { vec![""] } else { members.into_keys().collect() })
}

fn check_version(source: &mut impl Source, name: &str) -> Result<(), ReadProblem> {
    let bad_version = || ReadProblem::BadVersion { name: name.to_owned() };
    if !same_shape(&source.describe(name)?.shape, &[]) {
        return Err(bad_version());
    }
    let found = source.load(name)?.number(0);
    if found < 1.0 || found.fract() != 0.0 {
        return Err(bad_version());
    }
    if found > f32::from(FORMAT_VERSION) {
        return Err(ReadProblem::NewerVersion { found, known: FORMAT_VERSION });
    }
    Ok(())
}

/// Checks shapes, lengths and limits before any value is loaded.
fn check_layouts(source: &mut impl Source, names: &Names) -> Result<(), ReadProblem> {
    let columns = [names.terminations, names.truncations].into_iter().chain(names.rewards);
    let parts = names.observations.iter().chain(&names.actions).chain(&names.next_observations);
    let first = names.observations[0];
    let mut shapes: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    let mut bytes = 0u64;
    for name in parts.copied().chain(columns.clone()) {
        let layout = source.describe(name)?;
        if layout.shape.is_empty() || layout.shape[1..].contains(&0) {
            return Err(wrong_shape(name, &layout.shape, "a row of numbers per step"));
        }
        bytes = bytes.saturating_add(layout.bytes);
        shapes.insert(name, layout.shape);
        let (rows, first_rows) = (shapes[name][0], shapes[first][0]);
        if rows != first_rows {
            let (name, first) = (name.to_owned(), first.to_owned());
            return Err(ReadProblem::UnequalLengths { name, rows, first, first_rows });
        }
    }
    let rows = shapes[first][0];
    if rows == 0 {
        return Err(ReadProblem::NoRows);
    }
    for name in columns {
        if !same_shape(&shapes[name], &[rows]) {
            return Err(wrong_shape(name, &shapes[name], "one number per step"));
        }
    }
    for (now, next) in names.observations.iter().zip(&names.next_observations) {
        if !same_shape(&shapes[now], &shapes[next]) {
            let expected = format!("that of `{now}`, {:?}", shapes[now]);
            return Err(wrong_shape(next, &shapes[next], &expected));
        }
    }
    for (found, limit, unit) in [(rows as u64, MAX_STEPS, "steps"), (bytes, MAX_BYTES, "bytes")] {
        if found > limit {
            return Err(ReadProblem::TooLarge { found, limit, unit });
        }
    }
    Ok(())
}

fn wrong_shape(name: &str, shape: &[usize], expected: &str) -> ReadProblem {
    let (name, shape, expected) = (name.to_owned(), shape.to_vec(), expected.to_owned());
    ReadProblem::Shape { name, shape, expected }
}

fn load_parts(source: &mut impl Source, names: &[&str]) -> Result<Vec<Array>, ReadProblem> {
    names.iter().map(|name| load_finite(source, name)).collect()
}

fn load_finite(source: &mut impl Source, name: &str) -> Result<Array, ReadProblem> {
    let array = source.load(name)?;
    let Some((row, value)) = array.find(|value| !value.is_finite()) else {
        return Ok(array);
    };
    let found = if value.is_nan() { "NaN" } else { "infinite (or too large for float32)" };
    Err(ReadProblem::NotFinite { name: array.name, row, found })
}

fn load_flags(source: &mut impl Source, name: &str) -> Result<Array, ReadProblem> {
    let array = source.load(name)?;
    match array.find(|value| value != 0.0 && value != 1.0) {
        None => Ok(array),
        Some((row, found)) => Err(ReadProblem::NotAFlag { name: array.name, row, found }),
    }
}
