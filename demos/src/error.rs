//! Every message of this crate. Rows count from 0, as in NumPy.

use std::io;
use std::path::PathBuf;

use understudy_common::HistoryError;

/// Each message is complete: the file, the cause and what to do.
#[derive(Debug, thiserror::Error)]
pub enum DemoError {
    #[error("cannot read the demonstrations in {path}: {problem}")]
    Read { path: PathBuf, problem: String },
    #[error("the demonstrations in {path} do not fit the environment: {problem}")]
    Mismatch { path: PathBuf, problem: String },
    #[error("cannot write demonstrations to {path}: {problem}")]
    Write { path: PathBuf, problem: String },
}

const SAVE_IT: &str = "Save the arrays with `numpy.savez(path, observations=..., actions=..., \
                       next_observations=..., terminations=..., truncations=...)`";
const SAME_ENVIRONMENT: &str = "Check that they were recorded in this environment";

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadProblem {
    #[error("there is no such file. Check the path")]
    NotFound,
    #[error("{0}. Check the path and its permissions")]
    Unopenable(io::Error),
    #[error("it is a folder. Name an .npz file")]
    Folder,
    #[error("it is a pipe or a device. Name an .npz file")]
    NotAFile,
    #[error("the file is empty. Record or copy it again")]
    Empty,
    #[error("it is not an NPZ archive. {SAVE_IT}")]
    NotNpz,
    #[error("it is a single .npy array, not an NPZ archive. {SAVE_IT}")]
    LoneArray,
    #[error("the archive is truncated or damaged ({0}). Record or copy it again")]
    DamagedArchive(String),
    #[error("`{name}` is truncated or damaged ({cause}). Record or copy the file again")]
    DamagedArray { name: String, cause: String },
    #[error(
        "`{name}` holds pickled Python objects, which are never loaded because they can run code. \
         If you trust the file, open it with `numpy.load(path, allow_pickle=True)` and save that \
         array again as plain numbers with a row per step, using `numpy.stack` on a list of steps \
         or `numpy.concatenate` on a list of episodes"
    )]
    Pickled { name: String },
    #[error(
        "`{name}` has {found}, but must hold floats, integers or booleans. Convert it with \
         `.astype(numpy.float32)`"
    )]
    NotNumbers { name: String, found: String },
    #[error(
        "it has format version {found}, newer than the version {known} that this program reads. \
         Upgrade understudy"
    )]
    NewerVersion { found: f32, known: u8 },
    #[error("`{name}` must be one whole number from 1 up. Leave it out of a file that you make")]
    BadVersion { name: String },
    #[error("it is missing {missing}; it has {present}. {SAVE_IT}")]
    Missing { missing: String, present: String },
    #[error("`{0}` and `{1}` differ only in letter case. Remove one of them")]
    Ambiguous(String, String),
    #[error("`{name}` has shape {shape:?}, but must have {expected}")]
    Shape { name: String, shape: Vec<usize>, expected: String },
    #[error(
        "`{name}` has {rows} rows but `{first}` has {first_rows}. Every array needs the same \
         length, a row per step"
    )]
    UnequalLengths { name: String, rows: usize, first: String, first_rows: usize },
    #[error("its arrays have no rows. Record at least one step")]
    NoRows,
    #[error("it is too large, with {found} {unit} where the limit is {limit}. Use fewer episodes")]
    TooLarge { found: u64, limit: u64, unit: &'static str },
    #[error("there is not enough memory for `{name}`. Use fewer episodes")]
    OutOfMemory { name: String },
    #[error(
        "`{name}` is {found} at row {row}, but must be a finite number. Fix or remove that episode"
    )]
    NotFinite { name: String, row: usize, found: &'static str },
    #[error("`{name}` is {found} at row {row}, but must be a flag: 0 or 1, or a boolean")]
    NotAFlag { name: String, row: usize, found: f32 },
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Mismatch {
    #[error("it expects `{name}` to hold {space}, but the file has {present}. {SAME_ENVIRONMENT}")]
    MissingPart { name: String, space: String, present: String },
    #[error(
        "each row of `{name}` has shape {found:?}, but the environment expects {expected}. \
         {SAME_ENVIRONMENT}"
    )]
    Shape { name: String, found: Vec<usize>, expected: String },
    #[error(
        "`{name}` is {found} at row {row}, but the environment expects {expected}. \
         {SAME_ENVIRONMENT}, and in its units"
    )]
    Value { name: String, row: usize, found: f32, expected: String },
    #[error("episode {0} is not valid: {1}. {SAME_ENVIRONMENT}")]
    Invalid(usize, HistoryError),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum WriteProblem {
    #[error("there are no steps to write. Record at least one episode")]
    NoSteps,
    #[error("episode {0} is not valid: {1}")]
    Invalid(usize, HistoryError),
    #[error("it is a folder or a device. Name a file, such as demos.npz")]
    NotAFile,
    #[error("{0}. Check that its folder exists, can be written to and has room")]
    Io(#[from] io::Error),
}

/// Names for a message. They come from a file, so they are escaped and their number is capped.
pub(crate) fn list(names: &[impl AsRef<str>]) -> String {
    const MOST: usize = 20;
    let quoted = names.iter().take(MOST).map(|name| format!("`{}`", name.as_ref().escape_debug()));
    let shown = quoted.collect::<Vec<_>>().join(", ");
    match names.len() {
        0 => "no arrays".to_owned(),
        1..=MOST => shown,
        count => format!("{shown} and {} more", count - MOST),
    }
}
