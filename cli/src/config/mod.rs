//! A run's config: defaults, under what its folder stores, under a file, under flags.

mod combination;
mod game;
mod keys;

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};
use understudy_common::settings::{Settings, within};
use understudy_common::{Algorithm, Spaces};
use understudy_demos::{Demonstrations, Summary};
use understudy_envs::Recipe;
use understudy_learner::{RunFolder, Which};
use understudy_model::{Archive, DeviceChoice};

use self::combination::Ingredients;
pub(crate) use self::combination::check_partner;
use self::game::check_game;
use self::keys::{KWARGS, Keys};
use crate::arguments::RunFlags;

const VERSION: u32 = 1;
const MAX_ACTORS: usize = 1_024;
const LIMITS: [&str; 3] = ["steps", "time", "stop_at_return"];
/// The keys that shape a policy's networks.
const SHAPES: [&str; 11] = [
    "network.hidden",
    "network.filters",
    "network.inputs",
    "network.lstm_width",
    "network.unit_width",
    "network.attention_heads",
    "muzero.network",
    "muzero.state_width",
    "muzero.channels",
    "muzero.support",
    "muzero.support_bins",
];
/// The other keys that a checkpoint or stored slices depend on.
const FIXED: [&str; 7] = [
    "env",
    "algo",
    "game.env_states",
    "imitation.hidden",
    "imitation.discriminator",
    "imitation.trajectory_steps",
    "imitation.lstm_width",
];
/// These also change what a stored state of the environment holds.
const STICKY: [&str; 2] = ["game.sticky_actions", "game.sticky_prob"];

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Config {
    version: u32,
    pub(crate) env: String,
    pub(crate) demos: Option<PathBuf>,
    start_from: Option<PathBuf>,
    partner: Option<PathBuf>,
    pub(crate) algo: Algorithm,
    pub(crate) out: PathBuf,
    pub(crate) device: String,
    pub(crate) seed: u64,
    pub(crate) actors: usize,
    pub(crate) steps: Option<u64>,
    pub(crate) time: Option<f64>,
    pub(crate) stop_at_return: Option<f64>,
    #[serde(default, skip_serializing_if = "Table::is_empty")]
    env_kwargs: Table,
    #[serde(flatten)]
    pub(crate) settings: Settings,
}

/// A checked config, and what had to be opened to check it.
pub(crate) struct Resolved {
    pub(crate) config: Config,
    pub(crate) spaces: Spaces,
    pub(crate) demos: Option<(Demonstrations, Summary)>,
    /// The policy to begin with, unless the run has begun.
    pub(crate) start_from: Option<Archive>,
    pub(crate) partner: Option<Archive>,
}

/// What to do if the output folder holds a run and `--resume` was not given.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfOccupied {
    Refuse,
    Continue,
}

impl Config {
    pub(crate) fn resolve(flags: &RunFlags, if_occupied: IfOccupied) -> Result<Resolved> {
        let template = Self::template()?;
        let mut given = Keys::default();
        if let Some(path) = &flags.config {
            given = Keys::from_file(path, &template)?;
        }
        given.extend(Keys::from_flags(flags, &template)?);

        let out = given
            .text("out")
            .ok_or_else(|| anyhow!("no output folder is given; add --out DIR"))?
            .to_owned();
        let folder = RunFolder::new(&out);
        ensure!(
            folder.holds_run() || !flags.resume,
            "{out} holds no run to resume; check --out, or leave out --resume"
        );
        ensure!(
            !folder.holds_run() || flags.resume || if_occupied == IfOccupied::Continue,
            "{out} already holds a run; add --resume to continue it, or choose another --out"
        );
        let Some(path) = folder.config() else { return Self::from_keys(&given) };

        let stored = Keys::from_file(&path, &template)?;
        let mut keys = stored.clone();
        if LIMITS.iter().any(|limit| given.get(limit).is_some()) {
            LIMITS.iter().for_each(|limit| keys.remove(limit));
        }
        keys.extend(given);
        let another_run =
            |what: String| anyhow!("{out} holds a run {what}; choose another --out for a new run");
        if keys.get("demos").is_some() && stored.get("demos").is_none() {
            return Err(another_run("without demonstrations".to_owned()));
        }
        // The other run may be gone by now.
        let locate =
            |path: String| std::fs::canonicalize(&path).or_else(|_| std::path::absolute(&path));
        for key in ["start_from", "partner"] {
            let [ours, theirs] =
                [&keys, &stored].map(|keys| keys.text(key).map(str::to_owned).map(locate));
            if folder.has_checkpoint() && ours.transpose()? != theirs.transpose()? {
                return Err(another_run(format!("that has begun without this {key}")));
            }
        }
        if let Some(env) = keys.text("env") {
            keys.insert("env", understudy_envs::canonical_id(env)?);
        }
        let sticky =
            STICKY.into_iter().filter(|_| stored.get("game.env_states") == Some(&true.into()));
        if let Some((key, value)) =
            changed(&stored, &keys, FIXED.into_iter().chain(SHAPES).chain(sticky))
        {
            return Err(another_run(format!("with {key} = {value}, which cannot change")));
        }
        Self::from_keys(&keys)
    }

    pub(crate) fn device(&self) -> Result<DeviceChoice> {
        self.device.parse().map_err(anyhow::Error::msg)
    }

    pub(crate) fn recipe(&self) -> Result<Recipe> {
        Ok(Recipe { game: self.settings.game.clone(), ..recipe(&self.env, &self.keys()?)? })
    }

    /// The text kept in the run's folder. It holds wherever that folder is moved to.
    pub(crate) fn to_stored(&self) -> Result<String> {
        let absolute =
            |path: &Option<PathBuf>| path.as_deref().map(std::path::absolute).transpose();
        let (demos, start_from) = (absolute(&self.demos)?, absolute(&self.start_from)?);
        let partner = absolute(&self.partner)?;
        Ok(toml::to_string(&Self { demos, start_from, partner, out: ".".into(), ..self.clone() })?)
    }

    /// Flags that give another process this very config.
    pub(crate) fn to_flags(&self) -> Result<Vec<String>> {
        Ok(self.keys()?.iter().map(|(key, value)| format!("--set={key}={value}")).collect())
    }

    fn from_keys(given: &Keys) -> Result<Resolved> {
        let env = given.text("env").ok_or_else(|| {
            anyhow!("no environment is given; add --env ID, from `understudy envs`")
        })?;
        let env = understudy_envs::canonical_id(env)?;
        let spaces = recipe(&env, given)?.open(1)?.spaces().clone();
        let demos =
            given.text("demos").map(|path| understudy_demos::read(path.as_ref())).transpose()?;
        let summary = demos.as_ref().map(Demonstrations::summary);
        let ingredients = Ingredients { env: &env, spaces: &spaces, demos: summary.as_ref() };
        let algo = ingredients.algorithm(given.text("algo"))?;
        let mut config = Self::new(algo, Settings::suited_to(&spaces, algo, demos.is_some()));
        ingredients.adapt(&mut config.settings, algo, given);

        let begun = given.text("out").filter(|out| RunFolder::new(out).has_checkpoint());
        let partner = given.text("partner").map(|run| match begun {
            Some(out) => ingredients.partner(out, Which::Partner),
            None => ingredients.partner(run, Which::Latest),
        });
        let partner = partner.transpose()?;
        let source = given.text("start_from").filter(|_| begun.is_none());
        let source = source.map(|run| ingredients.source(run, algo)).transpose()?;
        if let Some((theirs, _)) = &source {
            (config.settings.network, config.settings.muzero) =
                (theirs.network.clone(), theirs.muzero.clone());
        }
        let inherited = config.keys()?;
        for (key, value) in given.iter() {
            if key.starts_with("imitation.") && config.settings.imitation.is_none() {
                let remedy =
                    if demos.is_some() { "use another --algo" } else { "add --demos PATH" };
                bail!(
                    "`{key}` applies only to imitation with a discriminator; {remedy}, or leave the key out"
                );
            }
            // One key at a time, so that an error can name it.
            let mut keys = config.keys()?;
            keys.insert(key, value.clone());
            config = keys.to_table().try_into().map_err(|error: toml::de::Error| {
                anyhow!("`{key}` cannot be {value}: {}", error.message())
            })?;
        }
        if config.steps.is_none() && config.time.is_none() {
            config.steps = Some(ingredients.default_steps(algo));
        }
        config.env.clone_from(&env);
        config.validate()?;
        ingredients.check(algo, &config.settings)?;
        check_game(&config.recipe()?, algo, &config.settings, &spaces)?;
        if source.is_some()
            && let Some((key, value)) = changed(&inherited, &config.keys()?, SHAPES)
        {
            bail!("the policy in start_from has {key} = {value}; leave that key out");
        }
        Ok(Resolved {
            config,
            spaces,
            demos: demos.zip(summary),
            start_from: source.map(|(_, policy)| policy),
            partner,
        })
    }

    fn validate(&self) -> Result<()> {
        within("version", self.version, 1..=VERSION)?;
        within("actors", self.actors, 1..=MAX_ACTORS)?;
        within("steps", self.steps.unwrap_or(1), 1..=1_000_000_000_000_000)?;
        within("time", self.time.unwrap_or(1.0), 0.001..=1e9)?;
        ensure!(
            self.stop_at_return.is_none_or(f64::is_finite),
            "`stop_at_return` must be a finite number"
        );
        ensure!(self.out != Path::new(""), "`out` is empty; give it a folder");
        self.device()?;
        Ok(self.settings.validate()?)
    }

    fn new(algo: Algorithm, settings: Settings) -> Self {
        Self {
            version: VERSION,
            env: String::new(),
            demos: None,
            start_from: None,
            partner: None,
            algo,
            out: PathBuf::new(),
            device: DeviceChoice::default().to_string(),
            seed: 0,
            actors: 2,
            steps: None,
            time: None,
            stop_at_return: None,
            env_kwargs: Table::new(),
            settings,
        }
    }

    /// Every key, each with a value of its type.
    fn template() -> Result<Keys> {
        let defaults = Self::new(Algorithm::Dqn, Settings::defaults(Algorithm::Dqn, true));
        Self {
            demos: Some(PathBuf::new()),
            start_from: Some(PathBuf::new()),
            partner: Some(PathBuf::new()),
            steps: Some(0),
            time: Some(0.0),
            stop_at_return: Some(0.0),
            ..defaults
        }
        .keys()
    }

    fn keys(&self) -> Result<Keys> {
        Ok(keys::flatten(Table::try_from(self)?).into_iter().collect::<Keys>())
    }
}

/// The first of these keys whose value is no longer the one `before`, and that value.
fn changed<'a>(
    before: &'a Keys,
    now: &Keys,
    keys: impl IntoIterator<Item = &'static str>,
) -> Option<(&'static str, &'a Value)> {
    keys.into_iter()
        .find_map(|key| Some((key, before.get(key).filter(|&value| Some(value) != now.get(key))?)))
}

/// The environment that `--env` and `--set` describe, for a command that is no run.
pub(crate) fn recipe_from_flags(env: &str, set: Vec<String>) -> Result<Recipe> {
    let mut all = Config::template()?;
    let given = Keys::from_flags(&RunFlags { set, ..RunFlags::default() }, &all)?;
    if let Some((key, _)) =
        given.iter().find(|(key, _)| !key.starts_with(KWARGS) && !STICKY.contains(key))
    {
        bail!(
            "`{key}` applies only to training; here --set takes {KWARGS}.NAME, {}",
            STICKY.join(" and ")
        );
    }
    all.extend(given);
    let config: Config = all
        .to_table()
        .try_into()
        .map_err(|error: toml::de::Error| anyhow!("{}", error.message()))?;
    config.settings.validate()?;
    Config { env: understudy_envs::canonical_id(env)?, ..config }.recipe()
}

fn recipe(env: &str, keys: &Keys) -> Result<Recipe> {
    let kwargs = keys.to_table().remove(KWARGS).unwrap_or_else(|| Table::new().into());
    ensure!(suits_json(&kwargs), "{KWARGS} cannot hold dates, NaN or infinity; give them as text");
    Ok(Recipe { kwargs: serde_json::to_string(&kwargs)?, ..Recipe::named(env) })
}

fn suits_json(value: &Value) -> bool {
    match value {
        Value::Float(number) => number.is_finite(),
        Value::Datetime(_) => false,
        Value::Array(items) => items.iter().all(suits_json),
        Value::Table(entries) => entries.values().all(suits_json),
        Value::String(_) | Value::Integer(_) | Value::Boolean(_) => true,
    }
}

/// Later releases may know keys that this one does not, so the version is looked at before them.
fn check_version(table: &Table) -> Result<()> {
    match table.get("version").and_then(Value::as_integer) {
        Some(version) if version > VERSION.into() => {
            bail!("version {version} is from a later release; upgrade understudy")
        }
        _ => Ok(()),
    }
}
