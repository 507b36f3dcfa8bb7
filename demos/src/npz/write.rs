//! Flattens episodes into an archive with a row per step.

use std::io::{self, BufWriter};
use std::iter;
use std::ops::Range;
use std::path::Path;

use atomic_write_file::AtomicWriteFile;
use npyz::{AutoSerialize, WriteOptions, WriterBuilder};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::FORMAT_VERSION;
use crate::error::WriteProblem;

/// All that an archive is to hold.
pub(crate) struct Contents<'a> {
    pub(crate) observations: Vec<ArraySpec>,
    pub(crate) actions: Vec<ArraySpec>,
    /// The width is 0 if there are no masks.
    pub(crate) mask_width: usize,
    pub(crate) episodes: Vec<Saved<'a>>,
}

/// How one part of the observations or actions is stored.
pub(crate) struct ArraySpec {
    pub(crate) suffix: String,
    pub(crate) row_shape: Vec<usize>,
    pub(crate) stored: Stored,
}

/// The number type of an array in the archive.
#[derive(Clone, Copy)]
pub(crate) enum Stored {
    F32,
    U8,
    I32,
    I64,
}

/// An episode of at least one step. One that is unfinished counts as truncated, or other readers
/// would run on into the next.
pub(crate) struct Saved<'a> {
    pub(crate) steps: usize,
    pub(crate) terminated: bool,
    pub(crate) observations: Vec<Numbers<'a>>,
    pub(crate) has_last_observation: bool,
    pub(crate) actions: Option<Vec<Numbers<'a>>>,
    pub(crate) rewards: Option<&'a [f32]>,
    /// The masks have a row for the last observation too.
    pub(crate) masks: Option<&'a [u8]>,
    pub(crate) weights: Option<&'a [f32]>,
}

/// The values of one part in one episode.
#[derive(Clone, Copy)]
pub(crate) enum Numbers<'a> {
    Bytes(&'a [u8]),
    Floats(&'a [f32]),
    Integers(&'a [i32]),
    /// Zeros fill the rows of an episode that lacks the part.
    Zeros,
}

impl Numbers<'_> {
    fn get(self, index: usize) -> f64 {
        match self {
            Self::Bytes(values) => values[index].into(),
            Self::Floats(values) => values[index].into(),
            Self::Integers(values) => values[index].into(),
            Self::Zeros => 0.0,
        }
    }

    fn byte(self, index: usize) -> u8 {
        if let Self::Bytes(values) = self { values[index] } else { self.get(index) as u8 }
    }
}

pub(crate) fn write(path: &Path, contents: &Contents) -> Result<(), WriteProblem> {
    if contents.episodes.is_empty() {
        return Err(WriteProblem::NoSteps);
    }
    // Replacing is a rename, which would put a file in the place of a device such as /dev/null.
    if path.exists() && !path.is_file() {
        return Err(WriteProblem::NotAFile);
    }
    let zip = ZipWriter::new(AtomicWriteFile::open(path)?);
    let steps = contents.episodes.iter().map(|episode| episode.steps as u64).sum();
    let mut writer = Writer { zip, episodes: &contents.episodes, steps };
    writer.all_arrays(contents)?;
    let file = writer.zip.finish().map_err(io::Error::from)?;
    Ok(file.commit()?)
}

/// Writes the arrays of some episodes into a zip archive.
struct Writer<'a> {
    zip: ZipWriter<AtomicWriteFile>,
    episodes: &'a [Saved<'a>],
    steps: u64,
}

/// A test for something that an episode may lack.
type Has = fn(&Saved) -> bool;

impl<'a> Writer<'a> {
    fn all_arrays(&mut self, contents: &Contents) -> io::Result<()> {
        let episodes = self.episodes;
        let optional: [(&str, Has); 3] = [
            ("has_next_observations", |episode| episode.has_last_observation),
            ("has_actions", |episode| episode.actions.is_some()),
            ("has_rewards", |episode| episode.rewards.is_some()),
        ];
        let [any_next, any_actions, any_rewards] =
            optional.map(|(_, has)| episodes.iter().any(has));
        let is_mixed = |(_, has): &(_, Has)| episodes.iter().any(has) && !episodes.iter().all(has);
        let mixed: Vec<_> = optional.into_iter().filter(is_mixed).collect();
        // A reader of version 1 would take the filler for data.
        let version = if mixed.is_empty() { 1 } else { FORMAT_VERSION };
        self.array("format_version", &[], [i64::from(version)])?;

        for (index, spec) in contents.observations.iter().enumerate() {
            self.part("observations", spec, |episode| {
                [(episode.observations[index], 0..episode.steps)]
            })?;
            if any_next {
                self.part("next_observations", spec, |episode| {
                    let values = episode.observations[index];
                    let last = if episode.has_last_observation { values } else { Numbers::Zeros };
                    [(values, 1..episode.steps), (last, episode.steps..episode.steps + 1)]
                })?;
            }
        }
        for (index, spec) in contents.actions.iter().enumerate().filter(|_| any_actions) {
            self.part("actions", spec, |episode| {
                [(
                    episode.actions.as_ref().map_or(Numbers::Zeros, |parts| parts[index]),
                    0..episode.steps,
                )]
            })?;
        }
        if contents.mask_width > 0 {
            self.masks(contents.mask_width)?;
        }
        if any_rewards {
            self.per_step("rewards", |episode, step| {
                episode.rewards.map_or(0.0, |rewards| rewards[step])
            })?;
        }
        for (name, terminated) in [("terminations", true), ("truncations", false)] {
            self.per_step(name, |episode, step| {
                step + 1 == episode.steps && episode.terminated == terminated
            })?;
        }
        if episodes.iter().any(|episode| episode.weights.is_some()) {
            self.per_step("weights", |episode, step| {
                episode.weights.map_or(1.0, |weights| weights[step])
            })?;
        }
        mixed.into_iter().try_for_each(|(name, has)| self.per_step(name, |episode, _| has(episode)))
    }

    /// Writes the runs of rows that `runs` gives for each episode.
    fn part<const RUNS: usize>(
        &mut self,
        group: &str,
        spec: &ArraySpec,
        runs: impl Fn(&Saved<'a>) -> [(Numbers<'a>, Range<usize>); RUNS],
    ) -> io::Result<()> {
        let name = &format!("{group}{}", spec.suffix);
        let axes = spec.row_shape.iter().map(|&length| length as u64);
        let shape = &Vec::from_iter(iter::once(self.steps).chain(axes));
        let width: usize = spec.row_shape.iter().product();
        let cells = self.episodes.iter().flat_map(runs).flat_map(|(numbers, rows)| {
            (rows.start * width..rows.end * width).map(move |index| (numbers, index))
        });
        match spec.stored {
            Stored::U8 => self.array(name, shape, cells.map(|(numbers, at)| numbers.byte(at))),
            Stored::F32 => {
                self.array(name, shape, cells.map(|(numbers, at)| numbers.get(at) as f32))
            }
            Stored::I32 => {
                self.array(name, shape, cells.map(|(numbers, at)| numbers.get(at) as i32))
            }
            Stored::I64 => {
                self.array(name, shape, cells.map(|(numbers, at)| numbers.get(at) as i64))
            }
        }
    }

    fn masks(&mut self, width: usize) -> io::Result<()> {
        for (name, first_row) in [("action_masks", 0), ("next_action_masks", 1)] {
            let legal = self.episodes.iter().flat_map(|episode| {
                let cells = first_row * width..(first_row + episode.steps) * width;
                cells.map(|cell| episode.masks.is_none_or(|masks| masks[cell] != 0))
            });
            self.array(name, &[self.steps, width as u64], legal)?;
        }
        Ok(())
    }

    fn per_step<T: AutoSerialize>(
        &mut self,
        name: &str,
        value: impl Fn(&Saved, usize) -> T,
    ) -> io::Result<()> {
        let value = &value;
        let values = self
            .episodes
            .iter()
            .flat_map(|episode| (0..episode.steps).map(move |step| value(episode, step)));
        self.array(name, &[self.steps], values)
    }

    fn array<T: AutoSerialize>(
        &mut self,
        name: &str,
        shape: &[u64],
        values: impl IntoIterator<Item = T>,
    ) -> io::Result<()> {
        self.zip
            .start_file(format!("{name}.npy"), SimpleFileOptions::default().large_file(true))?;
        let entry = BufWriter::new(&mut self.zip);
        let mut npy = WriteOptions::new().default_dtype().shape(shape).writer(entry).begin_nd()?;
        npy.extend(values)?;
        npy.finish()
    }
}
