//! What Minari keeps beside its episodes: where datasets lie, their sizes and their environments.

use std::env;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::ReadProblem;
use crate::limits;

pub(crate) const METADATA: &str = "metadata.json";
/// A dataset's metadata has some of these keys, and an episode's has a numeric `id`.
const DATASET_KEYS: [&str; 3] = ["data_format", "env_spec", "minari_version"];

/// The Gymnasium environment that a dataset was recorded in.
#[derive(Clone, Debug, PartialEq)]
pub struct Environment {
    pub id: String,
    /// The package that registers the id, unless Gymnasium does.
    pub module: Option<String>,
    /// The keyword arguments of `gymnasium.make`, as a JSON object.
    pub kwargs: String,
    /// Each wrapper is spelled `module.Name(arguments)`, and the first is innermost.
    pub wrappers: Vec<String>,
}

/// Returns the folder of the Minari dataset that has this id, unless the path itself exists.
pub fn locate(path: &Path) -> PathBuf {
    let dataset = datasets_root().join(path);
    if !path.exists() && is_id(path) && dataset.is_dir() { dataset } else { path.to_owned() }
}

/// Says that nothing is at a path, which may have been meant as an id.
pub(crate) fn absence(path: &Path) -> ReadProblem {
    if !is_id(path) {
        return ReadProblem::NotFound;
    }
    ReadProblem::NotDownloaded { id: path.display().to_string(), root: datasets_root() }
}

fn is_id(path: &Path) -> bool {
    let text = path.to_string_lossy();
    let version = text.rsplit_once("-v").map(|(_, version)| version);
    path.is_relative() && version.is_some_and(|version| version.parse::<u32>().is_ok())
}

fn datasets_root() -> PathBuf {
    let usual = || env::home_dir().unwrap_or_default().join(".minari/datasets");
    env::var_os("MINARI_DATASETS_PATH").map_or_else(usual, PathBuf::from)
}

/// The metadata of a folder, which is a dataset or one episode.
#[derive(Deserialize)]
pub(crate) struct Metadata {
    pub(crate) total_steps: u64,
    #[serde(default)]
    env_spec: Value,
}

#[derive(Deserialize)]
struct Spec {
    id: String,
    entry_point: Option<String>,
    max_episode_steps: Option<u64>,
    #[serde(default)]
    kwargs: Map<String, Value>,
    #[serde(default)]
    additional_wrappers: Vec<WrapperSpec>,
}

#[derive(Deserialize)]
struct WrapperSpec {
    entry_point: String,
    kwargs: Option<Map<String, Value>>,
}

impl Metadata {
    pub(crate) fn of(folder: &Path) -> Option<Self> {
        let file: Map<String, Value> = small_json(&folder.join(METADATA))?;
        // Other programs write files of this name too.
        let is_minari = file.get("id").is_some_and(Value::is_u64)
            || DATASET_KEYS.iter().any(|key| file.contains_key(*key));
        is_minari.then(|| serde_json::from_value(file.into()).ok())?
    }

    pub(crate) fn environment(&self) -> Option<Environment> {
        let mut spec: Spec = serde_json::from_str(self.env_spec.as_str()?).ok()?;
        let package = spec.entry_point.as_deref().and_then(|entry| entry.split(['.', ':']).next());
        let module = package.filter(|&package| package != "gymnasium").map(str::to_owned);
        let limit = spec.max_episode_steps.map(|steps| ("max_episode_steps".into(), steps.into()));
        spec.kwargs.extend(limit);
        let call = |wrapper: &WrapperSpec| {
            let kwargs = wrapper.kwargs.iter().flatten();
            let arguments = kwargs.map(|(name, value)| format!("{name}={}", python_literal(value)));
            format!("{}({})", wrapper.entry_point.replace(':', "."), comma_separated(arguments))
        };
        // Minari's own wrapper only recorded the episodes.
        let wrappers = spec.additional_wrappers.iter().map(call);
        let wrappers = wrappers.filter(|call| !call.starts_with("minari.")).collect();
        let kwargs = Value::Object(spec.kwargs).to_string();
        Some(Environment { id: spec.id, module, kwargs, wrappers })
    }
}

/// Reads a file of metadata, if it is there and has this form.
pub(crate) fn small_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let file = path.is_file().then(|| File::open(path).ok())??;
    serde_json::from_reader(BufReader::new(file.take(limits::ITEM_BYTES.most))).ok()
}

fn python_literal(value: &Value) -> String {
    match value {
        Value::Null => "None".to_owned(),
        Value::Bool(flag) => if *flag { "True" } else { "False" }.to_owned(),
        Value::Array(items) => format!("[{}]", comma_separated(items.iter().map(python_literal))),
        Value::Object(entries) => {
            let entry = |(key, value): (&String, _)| {
                format!("{}: {}", Value::from(key.as_str()), python_literal(value))
            };
            format!("{{{}}}", comma_separated(entries.iter().map(entry)))
        }
        Value::Number(_) | Value::String(_) => value.to_string(),
    }
}

fn comma_separated(items: impl Iterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}
