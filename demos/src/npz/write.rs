//! Flattens episodes into an archive with a row per step.

use std::io::{self, BufWriter};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;
use npyz::{AutoSerialize, WriteOptions, WriterBuilder};
use understudy_common::{Column, DType, Done, Element, History, Space, Spaces};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::FORMAT_VERSION;
use crate::error::WriteProblem;

pub(crate) fn write(
    path: &Path,
    spaces: &Spaces,
    episodes: &[History],
) -> Result<(), WriteProblem> {
    for (index, episode) in episodes.iter().enumerate() {
        episode.validate(spaces).map_err(|error| WriteProblem::Invalid(index, error))?;
    }
    let steps = episodes.iter().map(History::len).sum::<usize>() as u64;
    if steps == 0 {
        return Err(WriteProblem::NoSteps);
    }
    // Replacing is a rename, which would put a file in the place of a device such as /dev/null.
    if path.exists() && !path.is_file() {
        return Err(WriteProblem::NotAFile);
    }
    let zip = ZipWriter::new(AtomicWriteFile::open(path)?);
    let mut writer = Writer { zip, episodes, steps };
    writer.all_arrays(spaces)?;
    let file = writer.zip.finish().map_err(io::Error::from)?;
    Ok(file.commit()?)
}

/// Writes the arrays of some episodes into a zip archive.
struct Writer<'a> {
    zip: ZipWriter<AtomicWriteFile>,
    episodes: &'a [History],
    steps: u64,
}

impl Writer<'_> {
    fn all_arrays(&mut self, spaces: &Spaces) -> io::Result<()> {
        self.array("format_version", &[], [i64::from(FORMAT_VERSION)])?;
        for (index, (suffix, space)) in spaces.observation.parts().into_iter().enumerate() {
            for (group, first_row) in [("observations", 0), ("next_observations", 1)] {
                let name = format!("{group}{suffix}");
                self.part(&name, space, first_row, |episode| &episode.observations[index])?;
            }
        }
        for (index, (suffix, space)) in spaces.action.parts().into_iter().enumerate() {
            self.part(&format!("actions{suffix}"), space, 0, |episode| &episode.actions[index])?;
        }
        let choices = spaces.mask_column().width() as u64;
        if choices > 0 {
            for (name, first_row) in [("action_masks", 0), ("next_action_masks", 1)] {
                let legal = step_rows::<u8>(self.episodes, first_row, |episode| &episode.masks);
                self.array(name, &[self.steps, choices], legal.map(|legal| legal != 0))?;
            }
        }
        let rewards = step_rows::<f32>(self.episodes, 0, |episode| &episode.rewards);
        self.array("rewards", &[self.steps], rewards)?;
        for (name, end) in [("terminations", Done::Terminated), ("truncations", Done::Truncated)] {
            let flags = self.episodes.iter().flat_map(ends).map(|done| done == end);
            self.array(name, &[self.steps], flags)?;
        }
        Ok(())
    }

    fn part(
        &mut self,
        name: &str,
        space: &Space,
        first_row: usize,
        column: impl Fn(&History) -> &Column,
    ) -> io::Result<()> {
        let episodes = self.episodes;
        let mut shape = vec![self.steps];
        let Space::Box(space) = space else {
            if let Space::MultiDiscrete(choices) = space {
                shape.push(choices.len() as u64);
            }
            // Gymnasium's discrete values are int64.
            let choices = step_rows::<i32>(episodes, first_row, column).map(i64::from);
            return self.array(name, &shape, choices);
        };
        shape.extend(space.shape.iter().map(|&length| length as u64));
        match space.dtype {
            DType::F32 => self.array(name, &shape, step_rows::<f32>(episodes, first_row, column)),
            DType::U8 => self.array(name, &shape, step_rows::<u8>(episodes, first_row, column)),
            DType::I32 => self.array(name, &shape, step_rows::<i32>(episodes, first_row, column)),
        }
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

/// Yields a row of one column for every step, counting from `first_row` in each episode.
fn step_rows<T: Element + 'static>(
    episodes: &[History],
    first_row: usize,
    column: impl Fn(&History) -> &Column,
) -> impl Iterator<Item = T> {
    episodes.iter().flat_map(move |episode| {
        let values = column(episode).values();
        let width = column(episode).width();
        values[first_row * width..][..episode.len() * width].iter().copied()
    })
}

/// An unfinished episode is marked truncated, or other readers would run on into the next one.
fn ends(episode: &History) -> impl Iterator<Item = Done> {
    (0..episode.len()).map(|step| match episode.done(step) {
        Done::No if step + 1 == episode.len() => Done::Truncated,
        done => done,
    })
}
