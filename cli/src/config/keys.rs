//! Reads config values by dotted key, from a file or from flags.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use toml::{Table, Value};
use understudy_demos::locate;

use crate::arguments::RunFlags;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// This key holds a path or a list of paths.
pub(super) const DEMOS: &str = "demos";
const NAMES: &str = "data.names";
/// This key holds a list of paths.
pub(super) const CORRECTIONS: &str = "corrections";
const PATHS: [&str; 5] = [DEMOS, CORRECTIONS, "start_from", "partner", "out"];
/// The keys in this section belong to the environment, so they are not checked or normalised.
pub(super) const KWARGS: &str = "env_kwargs";
/// Below this Jaro-Winkler similarity, a suggestion would mislead.
const LIKELY_TYPO: f64 = 0.8;

/// A flat map of config values, by dotted key such as `learner.discount`.
#[derive(Clone, Default)]
pub(crate) struct Keys(BTreeMap<String, Value>);

impl Keys {
    /// Reads the keys of any config file, and those of the flags over them.
    pub(super) fn given(flags: &RunFlags, template: &Self) -> Result<Self> {
        let file = flags.config.as_ref().map(|path| Self::from_file(path, template));
        let mut keys = file.transpose()?.unwrap_or_default();
        keys.extend(Self::from_flags(flags, template)?);
        Ok(keys)
    }

    pub(super) fn out(&self) -> Result<&str> {
        self.text("out").ok_or_else(|| anyhow!("no output folder is given; add --out DIR"))
    }

    /// Reads a TOML file, whose keys and types must be those of `template`. Relative paths start at
    /// the file's own folder.
    pub(super) fn from_file(path: &Path, template: &Self) -> Result<Self> {
        let read = || {
            let file = File::open(path)?;
            let text = io::read_to_string(file.take(MAX_FILE_BYTES + 1))?;
            ensure!(
                text.len() as u64 <= MAX_FILE_BYTES,
                "it is larger than {MAX_FILE_BYTES} bytes"
            );
            let table: Table = text.parse()?;
            super::check_version(&table)?;
            let mut keys = Self::default();
            for (spelling, value) in flatten(table) {
                let (key, value) = match kwarg_key(&spelling)? {
                    Some(key) => (key, value),
                    None => {
                        let (key, example) = template.look_up(&spelling)?;
                        (key.to_owned(), conform(key, value, example)?)
                    }
                };
                ensure!(keys.get(&key).is_none(), "`{key}` is given twice");
                keys.insert(&key, value);
            }
            keys.map_paths(|key, relative| {
                let joined = path.with_file_name("").join(relative);
                // Demonstrations may instead be named by the id of a Minari dataset.
                let is_id = key == DEMOS && !joined.exists() && locate(relative) != relative;
                Ok(if is_id { relative.to_owned() } else { joined })
            })?;
            Ok(keys)
        };
        read().map_err(|error| {
            anyhow!("cannot read the config {}: {}", path.display(), error.to_string().trim_end())
        })
    }

    pub(super) fn from_flags(flags: &RunFlags, template: &Self) -> Result<Self> {
        let mut keys = Self::default();
        for pair in &flags.set {
            let (key, text) = pair
                .split_once('=')
                .ok_or_else(|| anyhow!("--set takes KEY=VALUE, not `{pair}`"))?;
            if let Some(key) = kwarg_key(key)? {
                keys.insert(&key, parse_kwarg(text.trim()));
                continue;
            }
            let (key, example) = template.look_up(key)?;
            let mut value = parse(key, text.trim(), example)?;
            // Messages suggest names one at a time, so each flag adds to those before it.
            if let (NAMES, Some(Value::Array(before)), Value::Array(added)) =
                (key, keys.get(key), &value)
            {
                value = [before.as_slice(), added].concat().into();
            }
            keys.insert(key, value);
        }
        let named = [
            ("algo", &flags.algo),
            ("device", &flags.device),
            ("seed", &flags.seed),
            ("steps", &flags.steps),
            ("time", &flags.time),
            ("stop_at_return", &flags.stop_at_return),
        ];
        for (key, text) in named.into_iter().filter_map(|(key, text)| Some((key, text.as_ref()?))) {
            keys.insert(key, parse(key, text, template.look_up(key)?.1)?);
        }
        for (key, text) in [
            ("env", &flags.env),
            ("start_from", &flags.start_from),
            ("partner", &flags.partner),
            ("out", &flags.out),
        ] {
            text.iter().for_each(|text| keys.insert(key, text.as_str()));
        }
        match &flags.demos[..] {
            [] => {}
            [path] => keys.insert(DEMOS, path.as_str()),
            paths => keys.insert(DEMOS, paths.to_vec()),
        }
        if !flags.corrections.is_empty() {
            keys.insert(CORRECTIONS, flags.corrections.clone());
        }
        Ok(keys)
    }

    pub(super) fn paths(&self, key: &str) -> Vec<PathBuf> {
        let Some(value) = self.get(key) else { return Vec::new() };
        let each = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        each.iter().filter_map(Value::as_str).map(PathBuf::from).collect()
    }

    /// Replaces each path that is not empty. `change` also gets its key.
    fn map_paths(&mut self, change: impl Fn(&str, &Path) -> io::Result<PathBuf>) -> Result<()> {
        for (key, value) in self.0.iter_mut().filter(|(key, _)| PATHS.contains(&key.as_str())) {
            let each = match value {
                Value::Array(paths) => paths.as_mut_slice(),
                path => std::slice::from_mut(path),
            };
            for path in each {
                if let Some(text) = path.as_str().filter(|text| !text.is_empty()) {
                    *path = Value::try_from(change(key, text.as_ref())?)?;
                }
            }
        }
        Ok(())
    }

    /// Returns these keys with paths that hold wherever a run's folder is moved.
    pub(super) fn with_portable_paths(&self) -> Result<Self> {
        let out = std::path::absolute(self.out()?)?;
        let mut keys = self.clone();
        keys.map_paths(|key, path| {
            let path =
                std::path::absolute(if key == DEMOS { locate(path) } else { path.to_owned() })?;
            // A file within the folder moves with it.
            let within = path.strip_prefix(&out).ok().filter(|rest| *rest != Path::new(""));
            Ok(within.unwrap_or(&path).to_owned())
        })?;
        keys.insert("out", ".");
        Ok(keys)
    }

    pub(super) fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key)
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    pub(super) fn insert(&mut self, key: &str, value: impl Into<Value>) {
        self.0.insert(key.to_owned(), value.into());
    }

    pub(super) fn insert_if_absent(&mut self, key: &str, value: &Value) {
        self.0.entry(key.to_owned()).or_insert_with(|| value.clone());
    }

    /// Replaces the names of the environment and the algorithm by the ones that runs store.
    pub(super) fn canonicalize_names(&mut self) -> Result<()> {
        if let Some(env) = self.text("env") {
            self.insert("env", understudy_envs::canonical_id(env)?);
        }
        if let Some(algo) = self.text("algo") {
            self.insert("algo", understudy_agents::find(algo).map_err(anyhow::Error::msg)?.name());
        }
        Ok(())
    }

    /// Returns the flags that give another process these keys.
    pub(crate) fn to_flags(&self) -> Vec<String> {
        self.iter().map(|(key, value)| format!("--set={key}={value}")).collect()
    }

    /// Returns these keys as the text of a run's config, which holds wherever its folder is moved.
    pub(crate) fn to_stored(&self) -> Result<String> {
        Ok(toml::to_string(&self.with_portable_paths()?.to_table())?)
    }

    pub(super) fn remove(&mut self, key: &str) {
        self.0.remove(key);
    }

    pub(super) fn extend(&mut self, overrides: Self) {
        self.0.extend(overrides.0);
    }

    pub(super) fn to_table(&self) -> Table {
        let mut table = Table::new();
        let mut sections = BTreeMap::<&str, Table>::new();
        for (key, value) in self.iter() {
            match key.split_once('.') {
                Some((section, name)) => {
                    sections.entry(section).or_default().insert(name.to_owned(), value.clone())
                }
                None => table.insert(key.to_owned(), value.clone()),
            };
        }
        table.extend(sections.into_iter().map(|(name, section)| (name.to_owned(), section.into())));
        table
    }

    /// Returns the key that a user's spelling stands for, and its value. An error suggests the
    /// nearest key.
    fn look_up(&self, spelling: &str) -> Result<(&str, &Value)> {
        let wanted = normalize(spelling);
        if let Some((key, value)) = self.0.get_key_value(&wanted) {
            return Ok((key, value));
        }
        // Comparing the last parts too finds a key that was put in the wrong section.
        let name = |key: &str| key.rsplit('.').next().unwrap_or(key).to_owned();
        let similarity = |key: &str| {
            (strsim::jaro_winkler(&name(key), &name(&wanted)), strsim::jaro_winkler(key, &wanted))
        };
        let rated = self
            .0
            .keys()
            .map(|key| (similarity(key), key))
            .filter(|((name, _), _)| *name >= LIKELY_TYPO);
        match rated.max_by(|((a, b), _), ((c, d), _)| a.total_cmp(c).then(b.total_cmp(d))) {
            Some((_, nearest)) => {
                bail!("there is no config key `{spelling}`. Did you mean `{nearest}`?")
            }
            None => bail!("there is no config key `{spelling}`; docs/config.md lists them all"),
        }
    }
}

impl FromIterator<(String, Value)> for Keys {
    fn from_iter<I: IntoIterator<Item = (String, Value)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}

pub(crate) fn flatten(table: Table) -> Vec<(String, Value)> {
    let entries = table.into_iter().flat_map(|(key, value)| match value {
        Value::Table(section) if normalize(&key) == KWARGS => {
            section.into_iter().map(|(name, value)| (format!("{key}.{name}"), value)).collect()
        }
        Value::Table(section) => flatten(section)
            .into_iter()
            .map(|(name, value)| (format!("{key}.{name}"), value))
            .collect(),
        value => vec![(key, value)],
    });
    entries.collect()
}

fn normalize(spelling: &str) -> String {
    spelling.trim().to_lowercase().replace('-', "_")
}

/// Returns the normalised key if `spelling` names one of the environment's keyword arguments.
fn kwarg_key(spelling: &str) -> Result<Option<String>> {
    let found = spelling.trim().split_once('.').filter(|(section, _)| normalize(section) == KWARGS);
    let Some((_, name)) = found else { return Ok(None) };
    let is_name =
        !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    ensure!(is_name, "`{name}` in {KWARGS} is not the name of a Python argument");
    Ok(Some(format!("{KWARGS}.{name}")))
}

/// Parses a keyword argument. Python's `False` and `.5` keep their meaning, because as text both
/// would be true.
fn parse_kwarg(text: &str) -> Value {
    let boolean = || text.to_lowercase().parse().ok().map(Value::Boolean);
    let number = || text.parse().ok().map(Value::Float);
    text.parse().ok().or_else(boolean).or_else(number).unwrap_or_else(|| text.into())
}

/// Parses a value from the command line, where text needs no quotes and a list no brackets.
fn parse(key: &str, text: &str, example: &Value) -> Result<Value> {
    let value = match (text.parse::<Value>(), example) {
        (Ok(value @ Value::String(_)), _) | (Ok(value @ Value::Array(_)), Value::Array(_)) => {
            Some(value)
        }
        (Ok(value @ Value::Array(_)), _) if key == DEMOS => Some(value),
        (_, Value::Array(_)) => {
            let names = || split_list(text).into();
            Some(format!("[{text}]").parse().unwrap_or_else(|_| names()))
        }
        (_, Value::String(_)) => None,
        (Ok(value), _) => Some(value),
        (Err(_), _) => text.parse().ok().map(Value::Float),
    };
    conform(key, value.unwrap_or_else(|| text.into()), example)
}

/// Splits at the commas that are outside round brackets, which hold a wrapper's arguments.
fn split_list(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let items = text.split(|letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == ',' && depth == 0
    });
    items.map(str::trim).collect()
}

/// Gives a value the type of `example` where that changes no meaning, as for `1e6` steps.
fn conform(key: &str, value: Value, example: &Value) -> Result<Value> {
    /// Past this, a float no longer holds every whole number.
    const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    let is_name = !PATHS.contains(&key) && key != "env";
    Ok(match (value, example) {
        (Value::Float(number), Value::Integer(_))
            if number.fract() == 0.0 && number.abs() < EXACT =>
        {
            Value::Integer(number as i64)
        }
        (Value::Integer(number), Value::Float(_)) => Value::Float(number as f64),
        (Value::String(name), Value::String(_)) if is_name => {
            Value::String(name.trim().to_lowercase().replace('_', "-"))
        }
        (Value::Array(paths), _)
            if key == DEMOS && !paths.is_empty() && paths.iter().all(Value::is_str) =>
        {
            Value::Array(paths)
        }
        (value, _) if value.same_type(example) => value,
        (value, Value::Integer(_)) => bail!("`{key}` is {value}, but must be a whole number"),
        (value, Value::Float(_)) => bail!("`{key}` is {value}, but must be a number"),
        (value, Value::Array(_)) => {
            bail!("`{key}` is {value}, but must be a list, such as {example}")
        }
        (value, _) => bail!("`{key}` is {value}, but must be a {}", example.type_str()),
    })
}
