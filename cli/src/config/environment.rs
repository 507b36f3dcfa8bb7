//! Describes an environment from a config's keys, or from the flags of a command that is no run.

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::Map;
use toml::{Table, Value};
use understudy_common::RunSpec;
use understudy_demos::{Environment, ReadOptions};
use understudy_envs::EnvSpec;

use super::data::{DATA, DataSettings};
use super::keys::KWARGS;
use super::stored::STICKY;
use super::{Config, Keys};
use crate::arguments::RunFlags;

/// The keys beside `env_kwargs` that say how an environment is opened.
const OPENING: [&str; 4] = [WRAPPERS, STICKY[0], STICKY[1], "actor.envs"];
pub(super) const WRAPPERS: &str = "game.wrappers";

/// Returns a config with the environment that `--env` and `--set` describe.
pub(crate) fn env_config_from_flags(env: &str, set: Vec<String>) -> Result<Config> {
    with_keys(Config::template()?, env, given_keys(set)?)
}

/// Returns how demonstrations are to be read, and any environment that they should fit.
pub(crate) fn data_and_env_from_flags(
    env: Option<&str>,
    set: Vec<String>,
) -> Result<(ReadOptions, Option<EnvSpec>)> {
    let given = given_keys(set)?;
    let others = given.iter().filter(|(key, _)| key.split('.').next() != Some(DATA));
    let others = Keys::from_iter(others.map(|(key, value)| (key.to_owned(), value.clone())));
    let env = match (env, others.iter().next()) {
        (Some(env), _) => Some(with_keys(Config::template()?, env, others.clone())?.env_spec()?),
        (None, Some((key, _))) => bail!("without --env, --set takes only {DATA} keys, not `{key}`"),
        (None, None) => None,
    };
    Ok((DataSettings::read_options(&given)?, env))
}

/// Returns a run's environment as `--env` and `--set` change it. Another environment takes none of
/// the run's keyword arguments.
pub(crate) fn changed_env_spec(
    run: &RunSpec,
    env: Option<&str>,
    set: Vec<String>,
) -> Result<EnvSpec> {
    if env.is_none() && set.is_empty() {
        return Ok(EnvSpec::of(run));
    }
    let env = understudy_envs::canonical_id(env.unwrap_or(&run.env))?;
    let mut config = Config::new(run.algo, run.settings.clone());
    if env == run.env {
        config.env_kwargs = serde_json::from_str(&run.env_kwargs)?;
    }
    let changed = with_keys(config.keys()?, &env, given_keys(set)?)?.env_spec()?;
    Ok(EnvSpec { patience: EnvSpec::of(run).patience, ..changed })
}

fn given_keys(set: Vec<String>) -> Result<Keys> {
    Keys::from_flags(&RunFlags { set, ..RunFlags::default() }, &Config::template()?)
}

fn with_keys(mut all: Keys, env: &str, given: Keys) -> Result<Config> {
    if let Some((key, _)) =
        given.iter().find(|(key, _)| !key.starts_with(KWARGS) && !OPENING.contains(key))
    {
        let keys = OPENING.join(", ");
        bail!("`{key}` applies only to training; here --set takes {KWARGS}.NAME, {keys}");
    }
    all.extend(given);
    let config: Config = all
        .to_table()
        .try_into()
        .map_err(|error: toml::de::Error| anyhow!("{}", error.message()))?;
    config.settings.validate()?;
    Ok(Config { env: understudy_envs::canonical_id(env)?, ..config })
}

pub(super) fn env_spec(env: &str, keys: &Keys) -> Result<EnvSpec> {
    let kwargs = keys.to_table().remove(KWARGS).unwrap_or_else(|| Table::new().into());
    ensure!(suits_json(&kwargs), "{KWARGS} cannot hold dates, NaN or infinity; give them as text");
    let mut spec = EnvSpec { kwargs: serde_json::to_string(&kwargs)?, ..EnvSpec::named(env) };
    if let Some(wrappers) = keys.get(WRAPPERS) {
        let texts = wrappers.clone().try_into();
        spec.game.wrappers = texts.map_err(|_| anyhow!("`{WRAPPERS}` must be a list of texts"))?;
    }
    Ok(spec)
}

/// Adds the keys for the environment that a Minari dataset names. A file is no reason to import a
/// module, so the user must have `allowed` each one.
pub(super) fn adopt(named: Environment, allowed: &[String], given: &mut Keys) -> Result<()> {
    let module = named.module.map_or(String::new(), |module| format!("{module}:"));
    let env = understudy_envs::canonical_id(&format!("gym:{module}{}", named.id))?;
    given.insert("env", env.as_str());
    let kwargs: Map<_, _> = serde_json::from_str(&named.kwargs)?;
    for (name, value) in kwargs.iter().filter(|(name, _)| *name != "render_mode") {
        // TOML has no null, and an argument that was None has usually kept its default.
        if let Ok(value) = Value::try_from(value) {
            given.insert_if_absent(&format!("{KWARGS}.{name}"), &value);
        }
    }
    let is_users_own = given.get(WRAPPERS).is_some();
    let wrappers = named.wrappers.iter().map(|call| {
        let name = call.split('(').next().unwrap_or_default();
        let start = name.rfind('.').filter(|_| name.starts_with("gymnasium.wrappers."));
        &call[start.map_or(0, |dot| dot + 1)..]
    });
    given.insert_if_absent(WRAPPERS, &Vec::from_iter(wrappers).into());

    let spec = env_spec(&env, given)?;
    let modules = if is_users_own { Vec::from_iter(spec.module()) } else { spec.modules() };
    if let Some(module) = modules.into_iter().find(|module| !allowed.iter().any(|a| a == module)) {
        bail!(
            "the dataset's environment, {env}, would import the Python module `{module}`; if you \
             trust it, add --allow-module {module}, or else give --env"
        );
    }
    Ok(())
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
