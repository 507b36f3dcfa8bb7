//! Lays the user's keys over those that a resumed run has stored.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use toml::Value;
use understudy_agents::Builder;
use understudy_learner::RunFolder;

use super::data::DATA;
use super::keys::{CORRECTIONS, DEMOS};
use super::{IfOccupied, Keys};

const LIMITS: [&str; 3] = ["steps", "time", "stop_at_return"];
/// The keys that shape the policy of any algorithm.
const SHAPES: [&str; 10] = [
    "network.hidden",
    "network.filters",
    "network.inputs",
    "network.lstm_width",
    "network.unit_width",
    "network.attention_heads",
    "network.head",
    "network.chunk_steps",
    "network.action_low",
    "network.action_high",
];
/// The other keys that a checkpoint or stored slices depend on.
const FIXED: [&str; 11] = [
    "env",
    "algo",
    "game.wrappers",
    "game.env_states",
    "evaluation.keep_best",
    "network.critic_hidden",
    "imitation.inverse_model",
    "imitation.hidden",
    "imitation.discriminator",
    "imitation.trajectory_steps",
    "imitation.lstm_width",
];
/// These keys also change what a stored state of the environment holds.
pub(super) const STICKY: [&str; 2] = ["game.sticky_actions", "game.sticky_prob"];

/// Returns the keys of the run in the output folder, if any, overridden by `given`.
pub(super) fn merge(
    given: Keys,
    template: &Keys,
    resume: bool,
    if_occupied: IfOccupied,
) -> Result<Keys> {
    let out = given.out()?.to_owned();
    let folder = RunFolder::new(&out);
    ensure!(
        folder.holds_run() || !resume,
        "{out} holds no run to resume; check --out, or leave out --resume"
    );
    ensure!(
        !folder.holds_run() || resume || if_occupied == IfOccupied::Continue,
        "{out} already holds a run; add --resume to continue it, or choose another --out"
    );
    let Some(path) = folder.config() else { return Ok(given) };

    let mut stored = Keys::from_file(&path, template)?;
    if folder.has_checkpoint() {
        // A run that predates a key was trained with the value that its section declares.
        let section = |key: &str| key.split_once('.').map(|(section, _)| section.to_owned());
        let mut sections = BTreeSet::from_iter(stored.iter().filter_map(|(key, _)| section(key)));
        // A filter that is left out has no value.
        sections.remove(DATA);
        let declared = template
            .iter()
            .filter(|(key, _)| section(key).is_some_and(|name| sections.contains(&name)));
        declared.for_each(|(key, value)| stored.insert_if_absent(key, value));
    }
    let mut keys = stored.clone();
    let has_limits = LIMITS.iter().any(|limit| given.get(limit).is_some());
    if has_limits {
        LIMITS.iter().for_each(|limit| keys.remove(limit));
    }
    if given.get(DEMOS).is_none()
        && let Some(gone) = stored.paths(DEMOS).into_iter().find(|path| !path.exists())
    {
        bail!(
            "the demonstrations of the run in {out} are no longer at {}; say where they are with --demos PATH",
            gone.display()
        );
    }
    keys.extend(given);
    add_corrections(&stored, &mut keys, !has_limits && folder.has_checkpoint())?;
    let another_run =
        |what: String| anyhow!("{out} holds a run {what}; choose another --out for a new run");
    if keys.get("demos").is_some() && stored.get("demos").is_none() {
        return Err(another_run("without demonstrations".to_owned()));
    }
    for key in ["start_from", "partner"] {
        let [ours, theirs] = [&keys, &stored].map(|keys| keys.text(key).map(Path::new).map(locate));
        if folder.has_checkpoint() && ours.transpose()? != theirs.transpose()? {
            return Err(another_run(format!("that has begun without this {key}")));
        }
    }
    keys.canonicalize_names()?;
    let builder = keys.text("algo").map(understudy_agents::find).and_then(Result::ok);
    let stores_states = stored.get("game.env_states") == Some(&true.into());
    let fixed = FIXED.into_iter().chain(shape_keys(builder));
    match changed(&stored, &keys, fixed.chain(STICKY.into_iter().filter(|_| stores_states))) {
        Some((key, value)) => {
            Err(another_run(format!("with {key} = {value}, which cannot change")))
        }
        None => Ok(keys),
    }
}

/// Makes given corrections add to the stored ones. If it `extends`, each new file lengthens the run
/// by the mean length of its rounds so far, of which the demonstrations were the first.
fn add_corrections(stored: &Keys, keys: &mut Keys, extends: bool) -> Result<()> {
    let mut all = stored.paths(CORRECTIONS);
    let rounds = all.len() + 1;
    for path in keys.paths(CORRECTIONS) {
        if !all.iter().any(|known| locate(known).ok() == locate(&path).ok()) {
            all.push(path);
        }
    }
    // An empty list that is given drops the stored ones, whose files may be gone.
    if keys.paths(CORRECTIONS).is_empty() {
        return Ok(());
    }
    keys.insert(CORRECTIONS, Value::try_from(&all)?);
    if extends && all.len() >= rounds {
        let growth = (all.len() + 1) as f64 / rounds as f64;
        if let Some(&Value::Integer(steps)) = keys.get("steps") {
            keys.insert("steps", (steps as f64 * growth).round() as i64);
        }
        if let Some(&Value::Float(time)) = keys.get("time") {
            keys.insert("time", time * growth);
        }
    }
    Ok(())
}

/// Gives a path one spelling, even if what it names is gone by now.
fn locate(path: &Path) -> io::Result<PathBuf> {
    std::fs::canonicalize(path).or_else(|_| std::path::absolute(path))
}

/// Lists the keys that shape an algorithm's policy.
pub(super) fn shape_keys(
    builder: Option<&dyn Builder>,
) -> impl Iterator<Item = &'static str> + use<> {
    SHAPES.into_iter().chain(builder.map_or(&[][..], Builder::shape_keys).iter().copied())
}

/// Returns the first of these keys whose value is no longer the one `before`, and that value.
pub(super) fn changed<'a>(
    before: &'a Keys,
    now: &Keys,
    mut keys: impl Iterator<Item = &'static str>,
) -> Option<(&'static str, &'a Value)> {
    keys.find_map(|key| Some((key, before.get(key).filter(|&value| Some(value) != now.get(key))?)))
}
