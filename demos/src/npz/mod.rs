//! NumPy's NPZ format, and the ways in which tools lay episodes out in it.

mod archive;
mod npy;
pub(crate) mod write;

use std::collections::BTreeMap;
use std::path::Path;

use crate::array::{Array, Layout, Sink, Source, Values, same_shape};
use crate::error::{ReadProblem, list};
use crate::load::EXACT_INTEGERS;
use crate::names::{self, Mapping, Role};
use crate::table::Format;
use crate::{conversion_scripts, limits};
use archive::Archive;

/// This is the newest version, which added the flags that mark filler in merged files.
const FORMAT_VERSION: u8 = 2;

/// The names of the arrays that have a role.
type Picked = Vec<(Role, String)>;

/// An archive seen with a row per step, whichever tool wrote it.
pub(crate) struct Npz {
    archive: Archive,
    pub(crate) format: Format,
    /// The archive's own arrays that are still on offer.
    names: Vec<String>,
    /// Flags for each step, worked out from arrays that have another form.
    derived: BTreeMap<&'static str, Vec<u8>>,
}

impl Npz {
    pub(crate) fn open(path: &Path, mapping: &Mapping) -> Result<Self, ReadProblem> {
        let archive = Archive::open(path)?;
        let names = archive.names();
        let mut npz = Self { archive, format: Format::Npz, names, derived: BTreeMap::new() };
        npz.check_version()?;
        let picked = npz.skip_pickles(path, mapping)?;
        if npz.has("acts") && npz.has("indices") && npz.has("terminal") {
            npz.read_as_imitation()?;
        } else if npz.is_baselines(&picked)? {
            npz.take("ep_rets");
            npz.format = Format::Baselines;
        } else if npz.has("episode_starts") && npz.take("episode_returns") {
            npz.format = Format::StableBaselines;
        }
        Ok(npz)
    }

    fn has(&self, name: &str) -> bool {
        self.names.iter().any(|present| present == name)
    }

    /// Stops offering an array, and tells whether it was there.
    fn take(&mut self, name: &str) -> bool {
        let present = self.has(name);
        self.names.retain(|present| present != name);
        present
    }

    /// Loads a list with at most a number for each step.
    fn load_list(&mut self, name: &str) -> Result<Array, ReadProblem> {
        let layout = self.archive.describe(name)?;
        limits::STEPS.check(layout.len() as u64)?;
        Array::load(&mut self.archive, name, &layout)
    }

    fn check_version(&mut self) -> Result<(), ReadProblem> {
        let name = "format_version";
        if !self.take(name) {
            return Ok(());
        }
        let bad_version = || ReadProblem::BadVersion { name: name.to_owned() };
        if !same_shape(&self.archive.describe(name)?.shape, &[]) {
            return Err(bad_version());
        }
        let found = self.load_list(name)?.number(0);
        if found < 1.0 || found.fract() != 0.0 {
            return Err(bad_version());
        }
        if found > f32::from(FORMAT_VERSION) {
            return Err(ReadProblem::NewerVersion { found, known: FORMAT_VERSION });
        }
        self.format = Format::Recording;
        Ok(())
    }

    /// Sets pickled rewards aside, as they are only reported, and refuses other pickles that have
    /// a role. Returns the names that remain.
    fn skip_pickles(&mut self, path: &Path, mapping: &Mapping) -> Result<Picked, ReadProblem> {
        let members = names::pick(&self.names, &|_| false, mapping)?.members.into_iter();
        let columns = members.flat_map(|((role, _), member)| {
            member.columns.into_iter().map(move |column| (role, column.name))
        });
        let mut picked: Picked = columns.collect();
        let mut pickled = Vec::new();
        for (role, name) in &picked {
            if self.archive.is_pickled(name)? {
                pickled.push((*role, name.clone()));
            }
        }
        match pickled.as_slice() {
            [] => Ok(picked),
            [(Role::Rewards, name)] => {
                self.take(name);
                // Under a name with no role, the array is reported as ignored.
                self.names.push(format!("pickled {name}"));
                picked.retain(|(role, _)| *role != Role::Rewards);
                Ok(picked)
            }
            _ => {
                let mut names: Vec<_> = picked.iter().map(|(_, name)| name.as_str()).collect();
                // Lists of steps would have made plain arrays of at least the rewards or flags.
                let script = if pickled.len() == picked.len() {
                    conversion_scripts::lists_of_episodes(path, &names, per_step(&picked))
                } else {
                    names.extend(self.has("indices").then_some("indices"));
                    conversion_scripts::lists_of_steps(path, &names)
                };
                let names: Vec<_> = pickled.iter().map(|(_, name)| name).collect();
                let verb = if names.len() == 1 { "holds" } else { "hold" };
                Err(ReadProblem::Pickled { what: format!("{} {verb}", list(&names)), script })
            }
        }
    }

    /// `indices` has the first step of each later episode, and `terminal` a flag for each episode.
    /// That is true at a time limit too, so it only tells that the episode was played out.
    fn read_as_imitation(&mut self) -> Result<(), ReadProblem> {
        let steps = self.archive.describe("acts")?.shape.first().copied().unwrap_or(0);
        limits::STEPS.check(steps as u64)?;
        let indices = self.load_list("indices")?;
        let terminal = self.load_list("terminal")?;
        if let Some((row, found)) = indices.find(|index| index >= EXACT_INTEGERS) {
            let expected = "below 16777216. Save the episodes in several files";
            let name = indices.name;
            let found = found.to_string();
            return Err(ReadProblem::Value { name, row, found, expected });
        }
        let ends: Vec<_> =
            indices.values.numbers().map(|index| index as usize).chain([steps]).collect();
        let rising = ends[0] > 0 && ends.is_sorted_by(|end, later| end < later);
        if !rising || terminal.values.len() != ends.len() {
            let cause = "it must rise within `acts` and be one shorter than `terminal`";
            return Err(ReadProblem::damaged("indices", cause));
        }
        let mut dones = vec![0; steps];
        let mut starts = vec![0; steps];
        for (end, played_out) in ends.into_iter().zip(terminal.values.numbers()) {
            dones[end - 1] = u8::from(played_out != 0.0);
            starts[end % steps] = 1;
        }
        self.take("indices");
        self.take("terminal");
        self.derived.extend([("terminal", dones), ("episode_starts", starts)]);
        self.format = Format::Imitation;
        Ok(())
    }

    /// Whether the first two axes of the arrays are episodes and steps, as in OpenAI Baselines.
    fn is_baselines(&mut self, picked: &Picked) -> Result<bool, ReadProblem> {
        let &[episodes, _, ..] = &self.archive.describe(per_step(picked))?.shape[..] else {
            return Ok(false);
        };
        let mut shape = |name| {
            let layout = self.has(name).then(|| self.archive.describe(name).ok()).flatten();
            layout.map_or_else(Vec::new, |layout| layout.shape)
        };
        let observed = shape("obs");
        Ok(shape("ep_rets").first() == Some(&episodes)
            || (observed.len() > 2 && shape("acs").starts_with(&observed[..2])))
    }
}

/// Names an array with no extra row for an episode's last observation, if there is one.
fn per_step(picked: &Picked) -> &str {
    let order = |role| !matches!(role, Role::Actions | Role::Rewards);
    picked.iter().min_by_key(|(role, _)| order(*role)).map_or("", |(_, name)| name)
}

impl Source for Npz {
    fn names(&self) -> Vec<String> {
        let derived = self.derived.keys().map(|&name| name.to_owned());
        self.names.iter().cloned().chain(derived).collect()
    }

    fn describe(&mut self, name: &str) -> Result<Layout, ReadProblem> {
        match self.derived.get(name) {
            Some(flags) => Ok(Layout::new(vec![flags.len()], 1)),
            None => self.archive.describe(name),
        }
    }

    fn stream(&mut self, name: &str, sink: &mut Sink) -> Result<(), ReadProblem> {
        match self.derived.get(name) {
            Some(flags) => sink(Values::Bytes(flags.clone())),
            None => self.archive.stream(name, sink),
        }
    }
}
