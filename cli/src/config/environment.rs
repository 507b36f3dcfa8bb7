//! Describes an environment from a config's keys, or from the flags of a command that is no run.

use anyhow::{Result, anyhow, bail, ensure};
use toml::{Table, Value};
use understudy_common::RunSpec;
use understudy_envs::EnvSpec;

use super::keys::KWARGS;
use super::stored::STICKY;
use super::{Config, Keys};
use crate::arguments::RunFlags;

/// Returns the environment that `--env` and `--set` describe.
pub(crate) fn env_spec_from_flags(env: &str, set: Vec<String>) -> Result<EnvSpec> {
    with_flags(Config::template()?, env, set)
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
    let changed = with_flags(config.keys()?, &env, set)?;
    Ok(EnvSpec { patience: EnvSpec::of(run).patience, ..changed })
}

fn with_flags(mut all: Keys, env: &str, set: Vec<String>) -> Result<EnvSpec> {
    let given = Keys::from_flags(&RunFlags { set, ..RunFlags::default() }, &Config::template()?)?;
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
    Config { env: understudy_envs::canonical_id(env)?, ..config }.env_spec()
}

pub(super) fn env_spec(env: &str, keys: &Keys) -> Result<EnvSpec> {
    let kwargs = keys.to_table().remove(KWARGS).unwrap_or_else(|| Table::new().into());
    ensure!(suits_json(&kwargs), "{KWARGS} cannot hold dates, NaN or infinity; give them as text");
    Ok(EnvSpec { kwargs: serde_json::to_string(&kwargs)?, ..EnvSpec::named(env) })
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
