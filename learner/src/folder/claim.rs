//! Locks a run's folder, and replaces its files so that a crash never leaves half of one.

use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use tracing::warn;
use understudy_common::RunSpec;
use understudy_model::{Archive, ArchiveError};

use super::{
    BEST_POLICY, CHECKPOINT, CONFIG, CURVE, DAMAGED_CHECKPOINT, DEMONSTRATED, EVENTS,
    FORMAT_VERSION, FolderError, GAUSSIAN_POLICY, IDENTITY, Identity, KEPT_POLICY, LATEST_POLICY,
    LOCK, METRICS, PARTNER, PREVIOUS_CHECKPOINT, RunFolder, Which, read_archive, reading,
};

/// The sole right to write to a run folder, held for as long as this lives.
pub struct Claim {
    folder: RunFolder,
    identity: Identity,
    _lock: File,
}

impl RunFolder {
    /// Locks the folder for the run that it holds or, if none, for a new one with `fresh_id`.
    pub fn claim(self, fresh_id: &str) -> Result<Claim, FolderError> {
        let ours = [
            CONFIG,
            METRICS,
            CURVE,
            CHECKPOINT,
            PREVIOUS_CHECKPOINT,
            LATEST_POLICY,
            BEST_POLICY,
            KEPT_POLICY,
            DEMONSTRATED,
            GAUSSIAN_POLICY,
            PARTNER,
            IDENTITY,
        ];
        if !self.holds_run()
            && let Some(path) = ours.iter().map(|name| self.0.join(name)).find(|path| path.exists())
        {
            return Err(FolderError::Foreign(path));
        }
        fs::create_dir_all(&self.0).map_err(writing(&self.0))?;
        let lock = File::create(self.0.join(LOCK)).map_err(writing(&self.0))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => FolderError::InUse(self.0.clone()),
            TryLockError::Error(error) => writing(&self.0)(error),
        })?;
        // A kill during a save leaves its temporary file, `.NAME.RANDOM`, behind.
        for entry in fs::read_dir(&self.0).map_err(reading(&self.0))?.flatten() {
            let name = entry.file_name();
            let stem = name.to_str().and_then(|name| name.strip_prefix('.')?.rsplit_once('.'));
            if stem.is_some_and(|(stem, random)| ours.contains(&stem) && random.len() == 6) {
                fs::remove_file(entry.path()).map_err(writing(&entry.path()))?;
            }
        }
        let fresh = Identity { format_version: FORMAT_VERSION, id: fresh_id.to_owned(), epoch: 0 };
        let identity = if self.holds_run() { self.identity()? } else { fresh };
        Ok(Claim { folder: self, identity, _lock: lock })
    }
}

impl Claim {
    pub(crate) fn id(&self) -> &str {
        &self.identity.id
    }

    /// Records a new start of the learner, and returns its epoch.
    pub(crate) fn next_epoch(&mut self) -> Result<u64, FolderError> {
        self.identity.epoch += 1;
        self.save_identity()?;
        Ok(self.identity.epoch)
    }

    /// Makes the folder a run with this config, so that it can be resumed before it has trained.
    pub fn begin(&self, config: &str) -> Result<(), FolderError> {
        self.save_identity()?;
        self.save_config(config)
    }

    fn save_identity(&self) -> Result<(), FolderError> {
        let text = serde_json::to_vec(&self.identity).map_err(writing(&self.path(IDENTITY)))?;
        self.replace(IDENTITY, &text)
    }

    pub(crate) fn save_config(&self, config: &str) -> Result<(), FolderError> {
        self.replace(CONFIG, config.as_bytes())
    }

    pub(crate) fn save_curve(&self, svg: Result<String, impl Display>) -> Result<(), FolderError> {
        self.replace(CURVE, svg.map_err(writing(&self.path(CURVE)))?.as_bytes())
    }

    /// Ends any line that a crash has torn, so that it does not spoil the next.
    pub(crate) fn open_metrics(&self) -> Result<File, FolderError> {
        let path = self.path(METRICS);
        let file = open_to_append(&path)?;
        let mut last = [b'\n'];
        if let Some(place) = file.metadata().map_err(reading(&path))?.len().checked_sub(1) {
            file.read_exact_at(&mut last, place).map_err(reading(&path))?;
        }
        if last != [b'\n'] {
            // The file is opened again so that the caller reads from its start.
            open_to_append(&path)?.write_all(b"\n").map_err(writing(&path))?;
        }
        Ok(file)
    }

    /// Opens this epoch's event file. TensorBoard reads the files in the order of their names.
    pub(crate) fn open_events(&self) -> Result<File, FolderError> {
        let folder = self.path(EVENTS);
        fs::create_dir_all(&folder).map_err(writing(&folder))?;
        open_to_append(&folder.join(format!("events.out.tfevents.{:010}", self.identity.epoch)))
    }

    /// Passes the newest readable checkpoint to `restore`. Returns `None` for a run that has saved
    /// nothing.
    pub(crate) fn load_checkpoint<T, E: Display>(
        &self,
        restore: impl FnOnce(&Archive) -> Result<T, E>,
    ) -> Result<Option<T>, FolderError> {
        let newest = self.path(CHECKPOINT);
        let previous = self.path(PREVIOUS_CHECKPOINT);
        let (path, (_, archive)) =
            match (newest.exists().then(|| read_archive(&newest)), previous.exists()) {
                (None, false) if self.path(LATEST_POLICY).exists() => {
                    return Err(FolderError::NoCheckpoint(self.folder.0.clone()));
                }
                (None, false) => return Ok(None),
                (None, true) => (&previous, read_archive(&previous).map_err(no_whole_checkpoint)?),
                (Some(Err(error @ FolderError::Read { .. })), true) => {
                    warn!("{error}; using the checkpoint before it");
                    let older = read_archive(&previous).map_err(no_whole_checkpoint)?;
                    // Otherwise the next save would keep the damaged file in place of the good one.
                    fs::rename(&newest, self.path(DAMAGED_CHECKPOINT)).map_err(writing(&newest))?;
                    (&previous, older)
                }
                (Some(read), _) => (&newest, read.map_err(no_whole_checkpoint)?),
            };
        restore(&archive).map(Some).map_err(reading(path))
    }

    pub(crate) fn has_checkpoint(&self) -> bool {
        self.folder.has_checkpoint()
    }

    /// Renames the policy files that cannot be read, and returns whether the latest one is whole.
    pub(crate) fn set_aside_damaged_policies(&self) -> Result<bool, FolderError> {
        for which in [Which::Latest, Which::Best, Which::Kept] {
            let path = self.path(which.file());
            if let Some(Err(error @ FolderError::Read { .. })) =
                path.exists().then(|| read_archive(&path))
            {
                let aside = path.with_extension("damaged.safetensors");
                warn!("{error}; moved it to {}, and going by the checkpoint", aside.display());
                fs::rename(&path, aside).map_err(writing(&path))?;
            }
        }
        Ok(self.path(LATEST_POLICY).exists())
    }

    pub(crate) fn save_checkpoint(
        &self,
        spec: &RunSpec,
        archive: Archive,
    ) -> Result<(), FolderError> {
        let path = self.path(CHECKPOINT);
        let bytes = encode(spec, archive).map_err(writing(&path))?;
        let rotate = || {
            let file = stage(&path, &bytes)?;
            // A full disk may show only now, and must show before the last checkpoint is moved.
            file.sync_all()?;
            if path.exists() {
                fs::rename(&path, self.path(PREVIOUS_CHECKPOINT))?;
            }
            file.commit()
        };
        rotate().map_err(writing(&path))
    }

    pub(crate) fn save_policy(
        &self,
        which: Which,
        spec: &RunSpec,
        archive: Archive,
    ) -> Result<(), FolderError> {
        self.replace(
            which.file(),
            &encode(spec, archive).map_err(writing(&self.path(which.file())))?,
        )
    }

    pub(crate) fn kept_policy(&self) -> Result<Option<Archive>, FolderError> {
        self.folder.optional_archive(KEPT_POLICY)
    }

    pub(crate) fn save_demonstrated(
        &self,
        spec: &RunSpec,
        states: Archive,
    ) -> Result<(), FolderError> {
        self.replace(
            DEMONSTRATED,
            &encode(spec, states).map_err(writing(&self.path(DEMONSTRATED)))?,
        )
    }

    pub fn save_gaussian_policy(&self, spec: &RunSpec, policy: Archive) -> Result<(), FolderError> {
        let bytes = encode(spec, policy).map_err(writing(&self.path(GAUSSIAN_POLICY)))?;
        self.replace(GAUSSIAN_POLICY, &bytes)
    }

    /// Copies the partner in, so that the run outlives the partner's folder. Returns the file's
    /// bytes.
    pub(crate) fn save_partner(&self, partner: &Archive) -> Result<Vec<u8>, FolderError> {
        let bytes = partner.to_bytes().map_err(writing(&self.path(PARTNER)))?;
        self.replace(PARTNER, &bytes).map(|()| bytes)
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> Result<(), FolderError> {
        let path = self.path(name);
        stage(&path, bytes).and_then(AtomicWriteFile::commit).map_err(writing(&path))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.0.join(name)
    }
}

fn open_to_append(path: &Path) -> Result<File, FolderError> {
    File::options().create(true).read(true).append(true).open(path).map_err(writing(path))
}

/// Writes a temporary file, which replaces `path` only when it is committed.
fn stage(path: &Path, bytes: &[u8]) -> io::Result<AtomicWriteFile> {
    let mut file = AtomicWriteFile::open(path)?;
    file.write_all(bytes)?;
    Ok(file)
}

fn encode(spec: &RunSpec, mut archive: Archive) -> Result<Vec<u8>, ArchiveError> {
    archive.set_note("format_version", FORMAT_VERSION);
    archive.set_spec(spec)?;
    archive.to_bytes()
}

fn no_whole_checkpoint(error: FolderError) -> FolderError {
    let FolderError::Read { path, cause } = error else { return error };
    let remedy =
        "no checkpoint is whole, so begin a new run in another --out, with --start-from this one";
    FolderError::Read { path, cause: format!("{cause}; {remedy}") }
}

fn writing<E: Display>(path: &Path) -> impl FnOnce(E) -> FolderError {
    move |cause| FolderError::Write { path: path.to_owned(), cause: cause.to_string() }
}
