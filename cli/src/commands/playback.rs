//! `record --actions` rebuilds episodes from a log of their actions.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::Value;
use understudy_common::{Column, History, Spaces};
use understudy_envs::{EnvError, Environments};

use crate::values::read_action;

const MAX_FILE_BYTES: u64 = 256 << 20;

/// Replays each line of the file as an episode. Episode i starts from `seed + i`.
pub(super) fn play_back(
    env: &mut dyn Environments,
    path: &Path,
    seed: u64,
) -> Result<Vec<History>> {
    let text = File::open(path).and_then(|file| io::read_to_string(file.take(MAX_FILE_BYTES + 1)));
    let text = text.map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?;
    ensure!(
        text.len() as u64 <= MAX_FILE_BYTES,
        "{} is larger than {MAX_FILE_BYTES} bytes",
        path.display()
    );
    let lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .zip(1..)
        .filter(|(line, _)| !line.trim().is_empty());
    let mut played = Vec::new();
    for (episode, (line, number)) in lines.enumerate() {
        let histories = play_line(env, line, seed.wrapping_add(episode as u64));
        played.extend(
            histories.map_err(|error| anyhow!("line {number} of {}: {error}", path.display()))?,
        );
    }
    ensure!(!played.is_empty(), "{} holds no episode", path.display());
    Ok(played)
}

fn play_line(env: &mut dyn Environments, line: &str, seed: u64) -> Result<Vec<History>> {
    let steps: Vec<Value> = serde_json::from_str(line)
        .map_err(|error| anyhow!("it is not a JSON list of steps ({error})"))?;
    ensure!(!steps.is_empty(), "it has no step");
    let read = |(step, value)| {
        read_step(value, env.spaces()).map_err(|error| anyhow!("step {step}: {error}"))
    };
    let steps = steps.iter().enumerate().map(read).collect::<Result<_>>()?;
    match understudy_actor::play_back(env, seed, steps) {
        Err(EnvError::NeedsReset { .. }) => {
            bail!("the episode ends before its actions do; check the seed and the time limit")
        }
        played => Ok(played?),
    }
}

/// Reads one step: an action or, with several seats, a list that has an action for each.
fn read_step(value: &Value, spaces: &Spaces) -> Result<Vec<Column>> {
    let seats = match value {
        _ if spaces.seats == 1 => std::slice::from_ref(value),
        Value::Array(actions) if actions.len() == spaces.seats => actions,
        _ => bail!("it must be a list of {} actions, one for each seat", spaces.seats),
    };
    let mut columns = spaces.action.columns();
    for action in seats {
        columns
            .iter_mut()
            .zip(read_action(action, spaces)?)
            .for_each(|(all, own)| all.extend_from(&own, 0..1));
    }
    Ok(columns)
}
