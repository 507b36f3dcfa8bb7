//! Reads and writes the files of a run. `docs/formats.md` describes each.

use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use atomic_write_file::AtomicWriteFile;
use serde::{Deserialize, Serialize};
use tracing::warn;
use understudy_common::RunSpec;
use understudy_model::{Archive, ArchiveError};

const FORMAT_VERSION: u32 = 1;
const IDENTITY: &str = "run.json";
const LOCK: &str = "learner.lock";
const CONFIG: &str = "config.toml";
const METRICS: &str = "metrics.jsonl";
const CURVE: &str = "curve.svg";
const EVENTS: &str = "tensorboard";
const CHECKPOINT: &str = "checkpoint.safetensors";
const PREVIOUS_CHECKPOINT: &str = "checkpoint.previous.safetensors";
const DAMAGED_CHECKPOINT: &str = "checkpoint.damaged.safetensors";
const LATEST_POLICY: &str = "policy.safetensors";
const BEST_POLICY: &str = "best.safetensors";
const KEPT_POLICY: &str = "kept.safetensors";
const DEMONSTRATED: &str = "demonstrated.safetensors";
const GAUSSIAN_POLICY: &str = "gaussian.safetensors";
const PARTNER: &str = "partner.safetensors";

/// Read access to a run's folder. Writing needs a [`Claim`].
#[derive(Clone, Debug)]
pub struct RunFolder(PathBuf);

/// The sole right to write to a run folder, held for as long as this lives.
pub struct Claim {
    folder: RunFolder,
    identity: Identity,
    _lock: File,
}

/// Selects one of the policies that a run folder holds.
#[derive(Clone, Copy, Debug)]
pub enum Which {
    Latest,
    Best,
    /// The copy of the policy that the run was trained beside.
    Partner,
    /// The policy to use: the best that the run kept or, if it keeps none, the latest.
    Kept,
}

/// A failure to read, write or lock a run folder.
#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: String },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: String },
    #[error("{} has format version {version}, which is from a later release; upgrade understudy", path.display())]
    Newer { path: PathBuf, version: u32 },
    #[error("{} holds no run; give the --out folder of one or, after --seeds, a seed-N within it", .0.display())]
    NoRun(PathBuf),
    #[error("{} does not exist yet; train for longer first", .0.display())]
    NoPolicy(PathBuf),
    #[error("{} has a policy but no checkpoint to go on from; choose another --out", .0.display())]
    NoCheckpoint(PathBuf),
    #[error("another learner is using {}; stop it, or choose another --out", .0.display())]
    InUse(PathBuf),
    #[error("{} is not from a run and would be overwritten; choose another --out", .0.display())]
    Foreign(PathBuf),
}

/// The contents of `run.json`.
#[derive(Serialize, Deserialize)]
struct Identity {
    format_version: u32,
    id: String,
    /// The epoch rises with each start of a learner, so that replay can tell the newest.
    epoch: u64,
}

impl RunFolder {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn holds_run(&self) -> bool {
        self.0.join(IDENTITY).exists()
    }

    pub fn has_checkpoint(&self) -> bool {
        [CHECKPOINT, PREVIOUS_CHECKPOINT].iter().any(|name| self.0.join(name).exists())
    }

    /// The id of the run, if the folder holds one that can be read.
    pub fn run_id(&self) -> Option<String> {
        self.identity().ok().map(|identity| identity.id)
    }

    fn identity(&self) -> Result<Identity, FolderError> {
        let path = self.0.join(IDENTITY);
        let text = fs::read(&path).map_err(reading(&path))?;
        let identity: Identity = serde_json::from_slice(&text).map_err(reading(&path))?;
        check_version(&path, identity.format_version).map(|()| identity)
    }

    /// When the newest checkpoint was saved, if there is one.
    pub fn checkpointed_at(&self) -> Option<SystemTime> {
        fs::metadata(self.0.join(CHECKPOINT)).and_then(|file| file.modified()).ok()
    }

    pub fn has_partner(&self) -> bool {
        self.0.join(PARTNER).exists()
    }

    /// Returns the path of the run's resolved config, if there is one.
    pub fn config(&self) -> Option<PathBuf> {
        Some(self.0.join(CONFIG)).filter(|path| self.holds_run() && path.exists())
    }

    /// Returns the path of the run's `metrics.jsonl`, which may not exist yet.
    pub fn metrics(&self) -> PathBuf {
        self.0.join(METRICS)
    }

    pub fn policy(&self, which: Which) -> Result<(RunSpec, Archive), FolderError> {
        let path = self.0.join(which.file());
        match path.exists() {
            true => read_archive(&path),
            false if matches!(which, Which::Kept) => self.policy(Which::Latest),
            false if self.holds_run() => Err(FolderError::NoPolicy(path)),
            false => Err(FolderError::NoRun(self.0.clone())),
        }
    }

    /// The sample of the demonstrations' states that distances are measured from, if there is one.
    pub fn demonstrated(&self) -> Result<Option<Archive>, FolderError> {
        self.optional_archive(DEMONSTRATED)
    }

    fn optional_archive(&self, name: &str) -> Result<Option<Archive>, FolderError> {
        let path = self.0.join(name);
        path.exists().then(|| Ok(read_archive(&path)?.1)).transpose()
    }

    /// The policy with a Gaussian head that the run's trials trained, if it had any.
    pub fn gaussian_policy(&self) -> Result<Option<(RunSpec, Archive)>, FolderError> {
        let path = self.0.join(GAUSSIAN_POLICY);
        path.exists().then(|| read_archive(&path)).transpose()
    }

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

impl Which {
    fn file(self) -> &'static str {
        match self {
            Self::Latest => LATEST_POLICY,
            Self::Best => BEST_POLICY,
            Self::Partner => PARTNER,
            Self::Kept => KEPT_POLICY,
        }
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

fn read_archive(path: &Path) -> Result<(RunSpec, Archive), FolderError> {
    let archive =
        Archive::from_bytes(&fs::read(path).map_err(reading(path))?).map_err(reading(path))?;
    check_version(path, archive.note("format_version").map_err(reading(path))?)?;
    Ok((archive.spec().map_err(reading(path))?, archive))
}

fn no_whole_checkpoint(error: FolderError) -> FolderError {
    let FolderError::Read { path, cause } = error else { return error };
    let remedy =
        "no checkpoint is whole, so begin a new run in another --out, with --start-from this one";
    FolderError::Read { path, cause: format!("{cause}; {remedy}") }
}

fn check_version(path: &Path, version: u32) -> Result<(), FolderError> {
    if version > FORMAT_VERSION {
        Err(FolderError::Newer { path: path.to_owned(), version })
    } else {
        Ok(())
    }
}

fn reading<E: Display>(path: &Path) -> impl FnOnce(E) -> FolderError {
    move |cause| FolderError::Read { path: path.to_owned(), cause: cause.to_string() }
}

fn writing<E: Display>(path: &Path) -> impl FnOnce(E) -> FolderError {
    move |cause| FolderError::Write { path: path.to_owned(), cause: cause.to_string() }
}
