//! What can go wrong. Rows count from 0, as in NumPy, and lines from 1, as in an editor.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;

use understudy_common::HistoryError;

/// Why demonstrations could not be read, fitted or written. Each message gives the file, the cause
/// and what to do.
#[derive(Debug, thiserror::Error)]
pub enum DemoError {
    #[error("cannot read the demonstrations in {path}: {problem}")]
    Read { path: PathBuf, problem: String },
    #[error("the demonstrations in {path} do not fit the environment: {problem}")]
    Mismatch { path: PathBuf, problem: String },
    #[error("cannot write demonstrations to {path}: {problem}")]
    Write { path: PathBuf, problem: String },
}

const FORMATS: &str = "Demonstrations are NPZ, HDF5, Parquet, CSV, JSON or ML-Agents files, or \
                       Minari, LeRobot or Hugging Face folders";
const NAME_THEM: &str = "Name the data `observations`, `actions`, `rewards`, `terminations` and \
                         `truncations`, and number the columns of a vector, as in `obs_0`, \
                         `obs_1`; or map your names, as with `--set data.names=observations=NAME`";
const SAME_ENVIRONMENT: &str = "Check that they were recorded in this environment";

/// Why a file could not be read, whatever the environment.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadProblem {
    #[error("in {origin}: {problem}")]
    Within { origin: String, problem: Box<Self> },
    #[error("there is no such file. Check the path")]
    NotFound,
    #[error("{0}. Check the path and its permissions")]
    Unopenable(#[from] io::Error),
    #[error("the folder has no demonstrations. {FORMATS}")]
    EmptyFolder,
    #[error("it is a pipe or a device. Name a file or a folder")]
    NotAFile,
    #[error("the file is empty. Record or copy it again")]
    Empty,
    #[error("it is neither UTF-8 text nor a known format. {FORMATS}; save text as UTF-8")]
    UnknownFormat,
    #[error("it is a single .npy array. Save named arrays with `numpy.savez`. {NAME_THEM}")]
    LoneArray,
    #[error("the file is truncated or damaged ({0}). Record or copy it again")]
    DamagedFile(String),
    #[error("`{name}` is truncated or damaged ({cause}). Record or copy the file again")]
    DamagedArray { name: String, cause: String },
    #[error(
        "`{name}` is compressed by HDF5 filter {filter}, which is not read. Save it again with \
         `compression=\"gzip\"`"
    )]
    UnknownFilter { name: String, filter: u16 },
    #[error(
        "{what} pickled Python objects, which are never loaded because they can run code. If you \
         trust the file, convert it in Python and use converted.npz:\n\n{script}"
    )]
    Pickled { what: String, script: String },
    #[error("it is {what}, which is not read. {remedy}")]
    Foreign { what: &'static str, remedy: String },
    #[error("no path was given. Name a file or a folder")]
    NoPaths,
    #[error(
        "there is no such file, and no Minari dataset with that id in {root}. Check the path, or \
         run `minari download {id}`"
    )]
    NotDownloaded { id: String, root: PathBuf },
    #[error("`data.{setting}` {problem}")]
    Setting { setting: &'static str, problem: String },
    #[error(
        "`data.names` has `{0}`, but takes ROLE=NAME, where ROLE is `observations`, \
         `next_observations`, `actions`, a part such as `observations/arm`, `rewards`, \
         `terminations`, `truncations`, `terminals`, `dones`, `episode_starts`, `episode`, \
         `episode_lengths`, `action_masks`, `weights` or `success`"
    )]
    BadMapping(String),
    #[error("`data.names` has `{name}`, which is not there. Choose from {present}")]
    UnknownName { name: String, present: String },
    #[error(
        "the weights of the kept steps are all 0, or too large for float32. Change the weights or \
         `data.path_weights`"
    )]
    UselessWeights,
    #[error(
        "`{name}` is blank or NaN at row {row}, which only a row with an episode's last \
         observation may be. Fix or remove that episode"
    )]
    BlankAction { name: String, row: usize },
    #[error(
        "`{name}` is a link to {target}, which is not there or lies outside this file's folder. \
         Put a linked file beside this one, or store the array itself"
    )]
    BrokenLink { name: String, target: String },
    #[error("the rows of `{name}` differ in shape. Pad them, or leave it out with `data.names`")]
    Ragged { name: String },
    #[error("item {index}: {problem}")]
    Item { index: usize, problem: String },
    #[error("it is not valid JSON ({0}). Save it again, without comments, NaN or Infinity")]
    Json(String),
    #[error(
        "`{name}` has {found}, but must hold floats, integers or booleans. Save it again as a \
         plain array of numbers"
    )]
    NotNumbers { name: String, found: String },
    #[error(
        "it has format version {found}, newer than the version {known} that this program reads. \
         Upgrade understudy"
    )]
    NewerVersion { found: f32, known: u8 },
    #[error("`{name}` must be one whole number from 1 up. Leave it out of a file that you make")]
    BadVersion { name: String },
    #[error("it is missing `{missing}`; it has {present}. {NAME_THEM}")]
    Missing { missing: String, present: String },
    #[error("`{0}` and `{1}` name the same thing. Choose one with `--set data.names=ROLE=NAME`")]
    Ambiguous(String, String),
    #[error("`{name}` has shape {shape:?}, but must have {expected}")]
    Shape { name: String, shape: Vec<usize>, expected: String },
    #[error(
        "`{name}` has {rows} rows but `{first}` has {first_rows}. Every array needs a row per \
         step, and observations may have one more for each episode"
    )]
    UnequalLengths { name: String, rows: usize, first: String, first_rows: usize },
    #[error("it has no rows. Record at least one step")]
    NoRows,
    #[error("it is too large, with {found} {unit} where the limit is {limit}. Use a part of it")]
    TooLarge { found: u64, limit: u64, unit: &'static str },
    #[error("there is not enough memory for `{name}`. Use fewer episodes")]
    OutOfMemory { name: String },
    #[error("`{name}` is {found} at row {row}, but must be {expected}")]
    Value { name: String, row: usize, found: String, expected: &'static str },
    #[error(
        "`{name}` returns at row {row} to an episode that was left unfinished. Sort the rows by \
         episode and then by step"
    )]
    Interleaved { name: String, row: usize },
    #[error(
        "it has {found}, but {first} has {expected}. Read only files of one kind together, and \
         give those without actions as a path of their own"
    )]
    UnlikeFiles { found: String, first: String, expected: String },
    #[error(
        "its metadata declares {declared} steps, but the episodes have {found}. Copy or \
         download the dataset again"
    )]
    Incomplete { declared: u64, found: u64 },
    #[error(
        "no header that names observations was found in its first {0} rows. {NAME_THEM}. Separate \
         them by commas, semicolons or tabs"
    )]
    NoHeader(usize),
    #[error("the numbered columns of `{name}` skip number {missing}. Add that column")]
    SkippedColumn { name: String, missing: usize },
    #[error("line {line}: {problem}")]
    Line { line: u64, problem: String },
}

impl ReadProblem {
    pub(crate) fn damaged(name: &str, cause: impl Display) -> Self {
        Self::DamagedArray { name: name.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn shape(name: &str, shape: &[usize], expected: &str) -> Self {
        Self::Shape { name: name.to_owned(), shape: shape.to_vec(), expected: expected.to_owned() }
    }

    /// Names the file or episode that has the problem, unless that is all the user named.
    pub(crate) fn within(self, origin: &str) -> Self {
        if origin.is_empty() {
            return self;
        }
        Self::Within { origin: origin.to_owned(), problem: Box::new(self) }
    }
}

/// Refuses a dataset whose episodes do not have the steps that it declares.
pub(crate) fn check_steps(declared: u64, found: u64) -> Result<(), ReadProblem> {
    if declared == found {
        return Ok(());
    }
    Err(ReadProblem::Incomplete { declared, found })
}

pub(crate) fn damaged<E: Display>(name: &str) -> impl FnOnce(E) -> ReadProblem {
    move |cause| ReadProblem::damaged(name, cause)
}

pub(crate) fn damaged_file(cause: impl Display) -> ReadProblem {
    ReadProblem::DamagedFile(cause.to_string())
}

/// Why readable demonstrations do not fit an environment's spaces.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Mismatch {
    #[error("\n  {}\n{SAME_ENVIRONMENT}, and in its units", .0.join("\n  "))]
    Listed(Vec<String>),
    #[error(
        "every episode is a single step without the observation that followed it. Add \
         `next_observations`, or check the episode numbers and flags"
    )]
    NoTransitions,
    #[error("every step that training keeps has weight 0. Change the weights")]
    NoWeight,
    #[error("episode {0} is not valid: {1}. {SAME_ENVIRONMENT}")]
    Invalid(usize, HistoryError),
}

/// Why episodes could not be saved.
#[derive(Debug, thiserror::Error)]
pub(crate) enum WriteProblem {
    #[error("there are no steps to write. Record at least one episode")]
    NoSteps,
    #[error(
        "some masks have {0} flags and others {1}. Leave them out with `--set \
         data.names=action_masks=`"
    )]
    UnlikeMasks(usize, usize),
    #[error("episode {0} is not valid: {1}")]
    Invalid(usize, HistoryError),
    #[error("it is a folder or a device. Name a file, such as demos.npz")]
    NotAFile,
    #[error("{0}. Check that its folder exists, can be written to and has room")]
    Io(#[from] io::Error),
}

/// Lists names for a message. They come from a file, so they are escaped and their number is
/// capped.
pub(crate) fn list(names: &[impl AsRef<str>]) -> String {
    const MOST: usize = 20;
    let quoted = names.iter().take(MOST).map(|name| format!("`{}`", name.as_ref().escape_debug()));
    let shown = quoted.collect::<Vec<_>>().join(", ");
    match names.len() {
        0 => "nothing".to_owned(),
        1..=MOST => shown,
        count => format!("{shown} and {} more", count - MOST),
    }
}
