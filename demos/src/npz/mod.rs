//! NumPy's NPZ format, and the ways in which tools lay episodes out in it.

mod archive;
mod npy;
mod write;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use crate::array::{Array, Layout, Source, Values, same_shape};
use crate::error::{ReadProblem, list};
use crate::roles::{self, NamesByRole, Role};
use crate::table::{EXACT_INTEGERS, Format};
use crate::{conversion_scripts, limits};
use archive::Archive;

pub(crate) use write::write;

/// A file that does not state its version has this one.
const FORMAT_VERSION: u8 = 1;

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
    pub(crate) fn open(path: &Path) -> Result<Self, ReadProblem> {
        let archive = Archive::open(File::open(path)?)?;
        let names = archive.names();
        let mut npz = Self { archive, format: Format::Npz, names, derived: BTreeMap::new() };
        npz.check_version()?;
        let picked = npz.skip_pickles(path)?;
        if npz.has("acts") && npz.has("indices") && npz.has("terminal") {
            npz.read_as_imitation()?;
        } else if let Some((episodes, length)) = npz.stack(&picked)? {
            npz.read_as_baselines(episodes, length)?;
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
        Array::load(&mut self.archive, name, layout)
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
        Ok(())
    }

    /// Sets pickled rewards aside, as they are only reported, and refuses other pickles that have
    /// a role. Returns the names that remain.
    fn skip_pickles(&mut self, path: &Path) -> Result<NamesByRole, ReadProblem> {
        let mut picked = roles::pick(&self.names)?;
        let mut pickled = Vec::new();
        for (key, name) in &picked {
            if self.archive.is_pickled(name)? {
                pickled.push((key.clone(), name.clone()));
            }
        }
        match pickled.as_slice() {
            [] => Ok(picked),
            [(key @ (Role::Rewards, _), name)] => {
                self.take(name);
                // Under a name with no role, the array is reported as ignored.
                self.names.push(format!("pickled {name}"));
                picked.remove(key);
                Ok(picked)
            }
            _ => {
                let mut names: Vec<_> = picked.values().map(String::as_str).collect();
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
        let ends: Vec<_> = indices.numbers().map(|index| index as usize).chain([steps]).collect();
        let rising = ends[0] > 0 && ends.is_sorted_by(|end, later| end < later);
        if !rising || terminal.numbers().count() != ends.len() {
            let cause = "it must rise within `acts` and be one shorter than `terminal`";
            return Err(ReadProblem::damaged("indices", cause));
        }
        let mut dones = vec![0; steps];
        let mut starts = vec![0; steps];
        for (end, played_out) in ends.into_iter().zip(terminal.numbers()) {
            dones[end - 1] = u8::from(played_out != 0.0);
            starts[end % steps] = 1;
        }
        self.take("indices");
        self.take("terminal");
        self.derived.extend([("terminal", dones), ("episode_starts", starts)]);
        self.format = Format::Imitation;
        Ok(())
    }

    /// Returns the number of episodes and their length, if those are the first two axes of the
    /// arrays, as in OpenAI Baselines.
    fn stack(&mut self, picked: &NamesByRole) -> Result<Option<(usize, usize)>, ReadProblem> {
        let &[episodes, length, ..] = &self.archive.describe(per_step(picked))?.shape[..] else {
            return Ok(None);
        };
        let mut shape = |name| {
            let layout = self.has(name).then(|| self.archive.describe(name).ok()).flatten();
            layout.map_or_else(Vec::new, |layout| layout.shape)
        };
        let observed = shape("obs");
        let stacked = shape("ep_rets").first() == Some(&episodes)
            || (observed.len() > 2 && shape("acs").starts_with(&observed[..2]));
        Ok(stacked.then_some((episodes, length)))
    }

    fn read_as_baselines(&mut self, episodes: usize, length: usize) -> Result<(), ReadProblem> {
        let steps = episodes.saturating_mul(length);
        limits::STEPS.check(steps as u64)?;
        let starts = (0..steps).map(|step| u8::from(step % length == 0));
        self.derived.insert("episode_starts", starts.collect());
        self.take("ep_rets");
        self.format = Format::Baselines;
        Ok(())
    }
}

/// Names an array with no extra row for an episode's last observation, if there is one.
fn per_step(picked: &NamesByRole) -> &str {
    let order = |role| !matches!(role, Role::Actions | Role::Rewards);
    picked.iter().min_by_key(|((role, _), _)| order(*role)).map_or("", |(_, name)| name)
}

impl Source for Npz {
    fn names(&self) -> Vec<String> {
        let derived = self.derived.keys().map(|&name| name.to_owned());
        self.names.iter().cloned().chain(derived).collect()
    }

    fn describe(&mut self, name: &str) -> Result<Layout, ReadProblem> {
        if let Some(flags) = self.derived.get(name) {
            return Ok(Layout { shape: vec![flags.len()], value_bytes: 1 });
        }
        let mut layout = self.archive.describe(name)?;
        if self.format == Format::Baselines && layout.shape.len() > 1 {
            let episodes = layout.shape.remove(0);
            layout.shape[0] *= episodes;
        }
        Ok(layout)
    }

    fn load(&mut self, name: &str) -> Result<Values, ReadProblem> {
        match self.derived.remove(name) {
            Some(flags) => Ok(Values::Bytes(flags)),
            None => self.archive.load(name),
        }
    }
}
