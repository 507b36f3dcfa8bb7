//! `act`: a policy behind a pipe, one JSON line each way.

use std::io::{self, BufRead, Read};

use anyhow::{Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tracing::warn;
use understudy_actor::Player;
use understudy_common::{BoxSpace, Column, DType, Done, Space, Spaces};
use understudy_envs::Timestep;

use crate::output::print;

const MAX_LINE_BYTES: usize = 16 << 20;

/// A bad line gets an error for its answer, so that the caller stays in step, and fails the command
/// at the end.
pub(super) fn serve(mut player: Player, spaces: &Spaces) -> Result<()> {
    let (mut input, mut line, mut refused) = (io::stdin().lock(), Vec::new(), 0);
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
        match answer(&line, spaces, &mut player) {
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Question {
    observation: Value,
    mask: Option<Vec<Value>>,
    peek: Option<bool>,
    seat: Option<usize>,
    reset: Option<bool>,
}

#[derive(Serialize)]
struct Answer {
    action: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    action_probs: Vec<f32>,
    log_prob: f32,
}

fn answer(line: &[u8], spaces: &Spaces, player: &mut Player) -> Result<Answer> {
    let expected =
        |cause: &dyn std::fmt::Display| anyhow!("expected {{\"observation\": [...]}}, but {cause}");
    let object = serde_json::from_slice(line)
        .map(Value::Object)
        .map_err(|error| expected(&format_args!("this is not one JSON object ({error})")))?;
    let question =
        Question::deserialize(object).map_err(|error| expected(&format_args!("found {error}")))?;
    let seat = question.seat.unwrap_or(0);
    ensure!(seat < spaces.seats, "`seat` is {seat}, but must be below {}", spaces.seats);
    let observations = read(&question.observation, &spaces.observation, "observation")?;
    let masks = question
        .mask
        .map(|flags| read_mask(&flags, &spaces.action))
        .transpose()?
        .unwrap_or_default();

    let timestep = Timestep { observations, masks, rewards: vec![0.0], dones: vec![Done::No] };
    let ask = |player: &mut Player| {
        if question.reset == Some(true) {
            player.begin_episode();
        }
        player.decide(&timestep)
    };
    let decision = if question.peek == Some(true) { player.peek(ask) } else { ask(player) }?;
    let numbers = decision.actions.iter().filter(|part| part.dtype() == DType::F32);
    let log_prob = decision.log_probs[0];
    ensure!(
        log_prob.is_finite()
            && !numbers.flat_map(Column::values::<f32>).any(|value| value.is_nan()),
        "the observation is too far from anything that the policy has seen"
    );
    let masks = Some(&timestep.masks).filter(|masks| !masks.is_absent());
    let mask = masks.into_iter().flat_map(Column::values::<u8>);
    ensure!(
        mask.zip(decision.probabilities.values::<f32>())
            .all(|(&flag, &chance)| flag == 1 || chance == 0.0),
        "`mask` forbids the only action that this policy knows here"
    );
    let action = write(&mut decision.actions.iter(), &spaces.action);
    Ok(Answer { action, action_probs: decision.probabilities.values().to_vec(), log_prob })
}

/// A column of one row for each part of `space`.
fn read(value: &Value, space: &Space, name: &str) -> Result<Vec<Column>> {
    match space {
        Space::Box(array) => Ok(vec![read_array(value, array).ok_or_else(|| {
            anyhow!(
                "`{name}` must be {} numbers of shape {:?} and type {}, but is {:.200}",
                array.low.len(),
                array.shape,
                array.dtype,
                value.to_string()
            )
        })?]),
        Space::Discrete(choices) => match value.as_u64().filter(|&choice| choice < *choices as u64)
        {
            Some(choice) => Ok(vec![Column::new(1, vec![choice as i32])]),
            None => bail!("`{name}` must be a whole number below {choices}"),
        },
        Space::MultiDiscrete(choices) => {
            let values = leaves(value);
            ensure!(
                values.len() == choices.len(),
                "`{name}` must be {} whole numbers",
                choices.len()
            );
            let mut column = Column::empty(DType::I32, choices.len());
            for (place, (value, &count)) in values.into_iter().zip(choices).enumerate() {
                let read = read(value, &Space::Discrete(count), &format!("{name}[{place}]"))?;
                column.push(read[0].values::<i32>());
            }
            Ok(vec![column])
        }
        Space::Dict(entries) => {
            // A tuple's parts are named by their positions, and may come as a list.
            let entry = |key: &str| match key.parse::<usize>() {
                Ok(place) if value.is_array() => &value[place],
                _ => &value[key],
            };
            let parts =
                entries.iter().map(|(key, part)| read(entry(key), part, &format!("{name}.{key}")));
            Ok(parts.collect::<Result<Vec<_>>>()?.concat())
        }
    }
}

fn leaves(value: &Value) -> Vec<&Value> {
    value.as_array().map_or(vec![value], |items| items.iter().flat_map(leaves).collect())
}

/// Takes the numbers flat or nested by the space's shape.
fn read_array(value: &Value, array: &BoxSpace) -> Option<Column> {
    let width = array.low.len();
    let numbers = numbers(value, &array.shape).or_else(|| numbers(value, &[width]))?.into_iter();
    let whole = |number: f64| (number.fract() == 0.0).then_some(number as i64);
    Some(match array.dtype {
        DType::F32 => Column::new(
            width,
            numbers
                .map(|number| Some(number as f32).filter(|number| number.is_finite()))
                .collect::<Option<_>>()?,
        ),
        DType::U8 => Column::new::<u8>(
            width,
            numbers.map(|number| whole(number)?.try_into().ok()).collect::<Option<_>>()?,
        ),
        DType::I32 => Column::new::<i32>(
            width,
            numbers.map(|number| whole(number)?.try_into().ok()).collect::<Option<_>>()?,
        ),
    })
}

fn numbers(value: &Value, shape: &[usize]) -> Option<Vec<f64>> {
    let Some((&length, inner)) = shape.split_first() else {
        return Some(vec![value.as_f64().or(value.as_bool().map(f64::from))?]);
    };
    let items = value.as_array().filter(|items| items.len() == length)?;
    Some(items.iter().map(|item| numbers(item, inner)).collect::<Option<Vec<_>>>()?.concat())
}

/// Takes 0 and 1 too, which is how Gymnasium writes masks.
fn read_mask(flags: &[Value], action: &Space) -> Result<Column> {
    let &Space::Discrete(choices) = action else {
        bail!("`mask` applies only to discrete actions")
    };
    let flag = |value: &Value| {
        value.as_bool().or(value.as_u64().filter(|&flag| flag <= 1).map(|flag| flag == 1))
    };
    let flags: Option<Vec<u8>> = flags.iter().map(|value| flag(value).map(u8::from)).collect();
    let flags = flags
        .filter(|flags| flags.len() == choices)
        .ok_or_else(|| anyhow!("`mask` must be {choices} booleans"))?;
    ensure!(flags.contains(&1), "`mask` allows no action");
    Ok(Column::new(choices, flags))
}

fn write<'a>(columns: &mut impl Iterator<Item = &'a Column>, space: &Space) -> Value {
    match space {
        Space::Box(array) => {
            columns.next().map_or(Value::Null, |column| nest(column.values(), &array.shape))
        }
        Space::Discrete(_) => json!(columns.next().map(|column| column.values::<i32>()[0])),
        Space::MultiDiscrete(_) => json!(columns.next().map(Column::values::<i32>)),
        Space::Dict(entries) => {
            entries.iter().map(|(key, part)| (key.clone(), write(columns, part))).collect()
        }
    }
}

fn nest(values: &[f32], shape: &[usize]) -> Value {
    match shape.split_first() {
        Some((length, inner)) => {
            values.chunks(values.len() / length).map(|item| nest(item, inner)).collect()
        }
        None => values[0].into(),
    }
}
