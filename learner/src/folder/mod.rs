//! Names and reads the files of a run. `docs/formats.md` describes each.

mod claim;

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use understudy_common::RunSpec;
use understudy_model::Archive;

pub use self::claim::Claim;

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

fn read_archive(path: &Path) -> Result<(RunSpec, Archive), FolderError> {
    let archive =
        Archive::from_bytes(&fs::read(path).map_err(reading(path))?).map_err(reading(path))?;
    check_version(path, archive.note("format_version").map_err(reading(path))?)?;
    Ok((archive.spec().map_err(reading(path))?, archive))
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
