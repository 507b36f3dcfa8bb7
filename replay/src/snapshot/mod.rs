//! Snapshots of the table. Slices are written once, to segments that only grow, and a manifest that
//! is replaced atomically says how much of them counts. `docs/formats.md` has the layout.

mod record;
mod restore;
mod save;
mod writer;

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use understudy_common::RunSpec;

#[cfg(test)]
pub(crate) use self::save::Source;
pub(crate) use self::writer::SnapshotWriter;
use crate::ServerError;
use crate::receipts::Receipts;

/// Version 2 has compressed pictures. A snapshot without any is still written as version 1.
const FORMAT_VERSION: u32 = 2;
const MANIFEST: &str = "replay.snapshot";
const LOCK: &str = "replay.lock";
const SEGMENT_SUFFIX: &str = ".slices";
/// An empty file with this ending stands for a listed segment that was given up for its room.
const EVICTED_SUFFIX: &str = ".evicted";

/// A snapshot folder, locked so that no other server uses it.
pub(crate) struct Folder {
    path: PathBuf,
    /// The segments that the manifest on disk lists.
    segments: Vec<Segment>,
    /// The incarnation of the table whose slices those segments hold.
    table: u64,
    /// A test fills the disk by limiting the folder to this many bytes.
    #[cfg(test)]
    pub(crate) quota: u64,
    _lock: File,
}

/// The manifest's first record. Chunks of priorities follow it, and an empty one ends the file.
#[derive(Serialize, Deserialize)]
struct Header {
    format_version: u32,
    spec: RunSpec,
    receipts: Receipts,
    /// The slices that the table held. The first segment may start with earlier ones.
    serials: Range<u64>,
    segments: Vec<Segment>,
}

/// The manifest's entry for one append-only file of slices.
#[derive(Clone, Serialize, Deserialize)]
struct Segment {
    id: u64,
    serials: Range<u64>,
    /// The file's valid length. Anything past it is from a snapshot that was never completed.
    bytes: u64,
}

impl Folder {
    pub(crate) fn lock(path: &Path) -> Result<Self, ServerError> {
        let lock = || {
            fs::create_dir_all(path)?;
            let lock = File::create(path.join(LOCK))?;
            lock.try_lock().map_err(|error| match error {
                TryLockError::Error(error) => error,
                TryLockError::WouldBlock => {
                    io::Error::other("another server is using it; give each its own --dir")
                }
            })?;
            Ok(Self {
                path: path.to_owned(),
                segments: Vec::new(),
                table: 0,
                #[cfg(test)]
                quota: u64::MAX,
                _lock: lock,
            })
        };
        lock().map_err(|cause| ServerError::Folder(path.to_owned(), cause))
    }

    fn segment_path(&self, id: u64) -> PathBuf {
        self.path.join(format!("{id:016x}{SEGMENT_SUFFIX}"))
    }

    fn evicted_path(&self, id: u64) -> PathBuf {
        self.path.join(format!("{id:016x}{EVICTED_SUFFIX}"))
    }

    /// Finds the files of segments that the manifest does not list, and manifests that a kill left
    /// unfinished.
    fn strays(&self) -> io::Result<Vec<PathBuf>> {
        let listed: HashSet<u64> = self.segments.iter().map(|segment| segment.id).collect();
        let is_stray = |name: &str| match name
            .strip_suffix(SEGMENT_SUFFIX)
            .or(name.strip_suffix(EVICTED_SUFFIX))
        {
            Some(id) if id.len() == 16 => {
                u64::from_str_radix(id, 16).is_ok_and(|id| !listed.contains(&id))
            }
            _ => name.starts_with(&format!(".{MANIFEST}.")),
        };
        let entries = fs::read_dir(&self.path)?.collect::<io::Result<Vec<_>>>()?.into_iter();
        let strays = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_stray));
        Ok(strays.map(|entry| entry.path()).collect())
    }

    fn sweep(&self) -> io::Result<()> {
        self.strays()?.into_iter().try_for_each(fs::remove_file)
    }
}

#[cfg(test)]
mod tests;
