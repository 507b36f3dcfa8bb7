//! `act` serves a policy over a pipe, with one JSON line each way.

use std::io::{self, BufRead, Read};

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tracing::warn;
use understudy_actor::PolicyRunner;
use understudy_common::{Column, Space, Spaces};

use super::policies::LoadedPolicy;
use crate::output::print;
use crate::predictor::checked_decision;
use crate::values::{read, read_mask, write};

const MAX_LINE_BYTES: usize = 16 << 20;

/// Answers each line of standard input. A bad line gets an error for its answer, so that the caller
/// stays in step, and fails the command at the end.
pub(super) fn serve(loaded: LoadedPolicy, seed: u64) -> Result<()> {
    let unread = loaded.unread_parts();
    let LoadedPolicy { spaces, policy, .. } = loaded;
    let mut runner = PolicyRunner::new(policy, None, &spaces);
    runner.begin_episode(0, 0, seed);
    let mut input = io::stdin().lock();
    let mut line = Vec::new();
    let mut refused = 0;
    for number in 1u64.. {
        line.clear();
        if input.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        ensure!(
            line.len() <= MAX_LINE_BYTES,
            "line {number} is longer than {MAX_LINE_BYTES} bytes"
        );
        if line.trim_ascii().is_empty() {
            continue;
        }
        match answer(&line, &spaces, &unread, &mut runner) {
            Ok(answer) => print(serde_json::to_string(&answer)?)?,
            Err(error) => {
                refused += 1;
                warn!("line {number}: {error}");
                print(json!({ "error": format!("line {number}: {error}") }))?;
            }
        }
    }
    ensure!(refused == 0, "{refused} of the lines could not be answered");
    Ok(())
}

/// One line of input: an observation, and how to act on it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Query {
    observation: Value,
    mask: Option<Value>,
    peek: Option<bool>,
    seat: Option<usize>,
    reset: Option<bool>,
}

/// One line of output: the action, and how likely the policy was to take it.
#[derive(Serialize)]
struct Answer {
    action: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    action_probs: Vec<f32>,
    log_prob: f32,
    /// The visit count of each action, if the policy searches.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    visits: Vec<u32>,
    /// The value of the search's root, if the policy searches.
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<f32>,
}

fn answer(
    line: &[u8],
    spaces: &Spaces,
    unread: &[String],
    runner: &mut PolicyRunner,
) -> Result<Answer> {
    let expected =
        |cause: &dyn std::fmt::Display| anyhow!("expected {{\"observation\": [...]}}, but {cause}");
    let object = serde_json::from_slice(line)
        .map(Value::Object)
        .map_err(|error| expected(&format_args!("this is not one JSON object ({error})")))?;
    let query =
        Query::deserialize(object).map_err(|error| expected(&format_args!("found {error}")))?;
    let seat = query.seat.unwrap_or(0);
    ensure!(seat < spaces.seats, "`seat` is {seat}, but must be below {}", spaces.seats);
    let observations = read_observation(&query.observation, &spaces.observation, unread)?;
    let masks = query.mask.map(|flags| read_mask(&flags, spaces)).transpose()?.unwrap_or_default();
    let decision = checked_decision(spaces, observations, masks, |timestep| {
        let ask = |runner: &mut PolicyRunner| {
            if query.reset == Some(true) {
                runner.reset(seat);
            }
            runner.decide_for(seat, timestep)
        };
        Ok(if query.peek == Some(true) { runner.peek(ask) } else { ask(runner) }?)
    })?;
    let log_prob = decision.log_probs[0];
    let action = write(&mut decision.actions.iter(), &spaces.action);
    let visits = decision.visits.values::<f32>().iter().map(|&visits| visits as u32).collect();
    let action_probs = decision.probabilities.into_values();
    let value = decision.root_values.first().copied();
    Ok(Answer { action, action_probs, log_prob, visits, value })
}

/// Reads an observation. The `unread` parts of a dictionary may be left out, and become zeros.
fn read_observation(value: &Value, space: &Space, unread: &[String]) -> Result<Vec<Column>> {
    let (Space::Dict(entries), [_, ..]) = (space, unread) else {
        return read(value, space, "observation");
    };
    let parts = entries.iter().map(|(key, part)| match unread.contains(key) {
        true => Ok(part.columns().iter().map(|column| column.zeros_like(1)).collect()),
        false => read(&value[key], part, &format!("observation.{key}")),
    });
    Ok(parts.collect::<Result<Vec<_>>>()?.concat())
}
