//! The `.demo` files that Unity ML-Agents records, with a record for each observation.

mod camera;
mod records;

use std::path::Path;

use prost::Message;

use crate::array::{Decoded, Layout, Values};
use crate::error::ReadProblem;
use crate::load::Loader;
use crate::table::Format;
use records::{Action, HEADER_BYTES, Header, Record, Sensor};

/// Whether a file starts with a header that is padded with zeros. A name takes up to 16 bytes.
pub(crate) fn is_recording(start: &[u8]) -> bool {
    matches!(start, [length, 0x08 | 0x12 | 0x18, ..] if usize::from(*length) < HEADER_BYTES)
        && Header::decode_length_delimited(start).is_ok()
}

pub(crate) fn read(path: &Path, origin: &str, loader: &mut Loader) -> Result<(), ReadProblem> {
    let actions_lag = do_actions_lag(path)?;
    if actions_lag {
        loader.note(
            "Unity stores an action with the observation after it, so each is moved back".into(),
        );
    }
    let mut episodes = 0;
    let mut pending = Vec::new();
    let mut records = records::read(path)?.peekable();
    while let Some(record) = records.next().transpose()? {
        let is_last = record.agent.done || records.peek().is_none();
        pending.push(record);
        if is_last && pending.len() > 1 {
            let name = format!("episode {episodes}");
            let source = episode(&pending, actions_lag, loader);
            let mut source = source.map_err(|problem| problem.within(&name))?;
            loader.add_episode(&mut source, Format::MlAgents, origin, &name)?;
            episodes += 1;
        }
        if is_last {
            pending.clear();
        }
    }
    if episodes == 0 { Err(ReadProblem::NoRows) } else { Ok(()) }
}

/// Unity's recorder writes the action that led to an observation, and so zeros at an episode's
/// start. A file made in Python has the action that follows, as ML-Agents' trainer assumes.
fn do_actions_lag(path: &Path) -> Result<bool, ReadProblem> {
    let mut starts_are_zero = Vec::new();
    let mut is_start = true;
    for record in records::read(path)? {
        let record = record?;
        if is_start {
            starts_are_zero.push(parts(&record.action).concat().iter().all(|&value| value == 0.0));
        }
        is_start = record.agent.done;
    }
    // Recording may have begun within the first episode.
    let skipped = usize::from(starts_are_zero.len() > 1);
    Ok(starts_are_zero[skipped..].iter().all(|&is_zero| is_zero))
}

/// Turns at least two records into arrays.
fn episode(records: &[Record], actions_lag: bool, loader: &Loader) -> Result<Decoded, ReadProblem> {
    let mut arrays = Decoded::default();
    let steps = records.len() - 1;
    let first = &records[0].agent;
    let last = &records[steps].agent;

    let mut usage = loader.usage;
    for (index, sensor) in first.sensors.iter().enumerate() {
        let name = part_name("observations", index, first.sensors.len());
        let row_shape =
            Vec::from_iter(sensor.shape.iter().map(|&axis| axis.unsigned_abs() as usize));
        let value_bytes = if sensor.floats.is_some() { size_of::<f32>() } else { 1 };
        let layout = Layout::new([&[records.len()], &row_shape[..]].concat(), value_bytes);
        usage = usage.plus(0, layout.bytes())?;
        let rows = records.iter().map(|record| match record.agent.sensors.get(index) {
            Some(Sensor { floats: Some(floats), .. }) => Ok(Values::Floats(floats.values.clone())),
            Some(camera) => camera::pixels(&name, camera, &row_shape).map(Values::Bytes),
            None => Err(ReadProblem::Ragged { name: name.clone() }),
        });
        arrays.insert(&name, layout.shape.clone(), stacked(&name, &layout, rows)?);
    }

    let acting = &records[usize::from(actions_lag)..][..steps];
    let widths = Vec::from_iter(parts(&acting[0].action).iter().map(Vec::len));
    for (index, &width) in widths.iter().enumerate() {
        let name = part_name("actions", index, widths.len());
        let layout = Layout::new(vec![steps, width], size_of::<f32>());
        let row =
            |record: &Record| parts(&record.action).into_iter().nth(index).unwrap_or_default();
        let rows = acting.iter().map(|record| Ok(Values::Floats(row(record))));
        arrays.insert(&name, layout.shape.clone(), stacked(&name, &layout, rows)?);
    }

    let width = first.forbidden.len();
    if records[..steps].iter().all(|record| width > 0 && record.agent.forbidden.len() == width) {
        let flags = records[..steps].iter().flat_map(|record| &record.agent.forbidden);
        let legal = flags.map(|forbidden| u8::from(!forbidden));
        arrays.insert("action_masks", vec![steps, width], Values::Bytes(legal.collect()));
    }

    let mut rewards = Vec::from_iter(records[1..].iter().map(|record| record.agent.reward));
    // Unity counts what was earned before the first decision in the episode's return.
    rewards[0] += first.reward;
    arrays.insert("rewards", vec![steps], Values::Floats(rewards));
    let terminated = last.done && !last.max_step_reached;
    arrays.insert("terminated", Vec::new(), Values::Bytes(vec![terminated.into()]));
    Ok(arrays)
}

/// Returns the continuous and then the discrete numbers of an action, whichever it has.
fn parts(action: &Action) -> Vec<Vec<f32>> {
    let discrete = action.discrete.iter().map(|&choice| choice as f32).collect();
    let mut parts = vec![action.continuous.clone(), discrete];
    if parts.iter().all(Vec::is_empty) {
        parts.push(action.either.clone());
    }
    parts.retain(|part| !part.is_empty());
    parts
}

fn part_name(role: &str, index: usize, parts: usize) -> String {
    if parts == 1 { role.to_owned() } else { format!("{role}/{index}") }
}

fn stacked(
    name: &str,
    layout: &Layout,
    rows: impl Iterator<Item = Result<Values, ReadProblem>>,
) -> Result<Values, ReadProblem> {
    let mut values = layout.allocate(name, layout.len())?;
    for row in rows {
        let row = row?;
        if row.len() != layout.width() {
            return Err(ReadProblem::Ragged { name: name.to_owned() });
        }
        values.extend_from(&row, 0..row.len());
    }
    Ok(values)
}
