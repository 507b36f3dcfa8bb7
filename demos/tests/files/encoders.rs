//! Saves episodes in other tools' layouts, for the property tests.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow_array::types::Float32Type;
use arrow_array::{ArrayRef, BooleanArray, Float32Array, Int64Array, ListArray, RecordBatch};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use prost::encoding::{bool as flag, bytes, encode_varint, float, int32};
use rust_hdf5::H5File;
use serde_json::json;

/// An episode that terminates, with an observation after its last step.
pub(crate) struct Episode {
    pub(crate) observations: Vec<Vec<f32>>,
    pub(crate) actions: Vec<Vec<f32>>,
    pub(crate) rewards: Vec<f32>,
}

type Encoder = fn(&Path, &[Episode]);

pub(crate) const ENCODERS: [(&str, Encoder); 9] = [
    ("lerobot", lerobot),
    ("arrow", arrow_steps),
    ("imitation", imitation),
    ("robomimic", robomimic),
    ("d3rlpy", d3rlpy),
    ("json", json_records),
    ("godot", godot),
    ("ml-agents", |path, episodes| ml_agents(path, episodes, 1)),
    ("ml-agents", |path, episodes| ml_agents(path, episodes, 0)),
];

fn steps(episodes: &[Episode]) -> impl Iterator<Item = (i64, &Episode, usize)> {
    let numbered = (0..).zip(episodes);
    numbered.flat_map(|(number, one)| (0..one.rewards.len()).map(move |step| (number, one, step)))
}

fn lists<'a>(rows: impl Iterator<Item = &'a Vec<f32>>) -> ArrayRef {
    let rows = rows.map(|row| Some(row.iter().copied().map(Some)));
    Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>(rows))
}

fn step_table(episodes: &[Episode], [observed, rewarded, ended]: [&str; 3]) -> RecordBatch {
    let all = || steps(episodes);
    let ends = all().map(|(_, one, step)| Some(step + 1 == one.rewards.len()));
    let rewards = all().map(|(_, one, step)| one.rewards[step]);
    let columns: [(_, ArrayRef); 5] = [
        (observed, lists(all().map(|(_, one, step)| &one.observations[step]))),
        ("action", lists(all().map(|(_, one, step)| &one.actions[step]))),
        ("episode_index", Arc::new(Int64Array::from_iter_values(all().map(|step| step.0)))),
        (rewarded, Arc::new(Float32Array::from_iter_values(rewards))),
        (ended, Arc::new(BooleanArray::from_iter(ends))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn lerobot(path: &Path, episodes: &[Episode]) {
    let table = step_table(episodes, ["observation.state", "next.reward", "next.done"]);
    let small_groups = WriterProperties::builder().set_max_row_group_row_count(Some(7)).build();
    let file = File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, table.schema(), Some(small_groups)).unwrap();
    writer.write(&table).unwrap();
    writer.close().unwrap();
}

fn small_batches(table: &RecordBatch) -> impl Iterator<Item = RecordBatch> {
    let rows = table.num_rows();
    (0..rows).step_by(3).map(move |start| table.slice(start, 3.min(rows - start)))
}

fn save_stream(path: &Path, table: &RecordBatch) {
    let mut writer = StreamWriter::try_new(File::create(path).unwrap(), &table.schema()).unwrap();
    small_batches(table).for_each(|batch| writer.write(&batch).unwrap());
    writer.finish().unwrap();
}

fn arrow_steps(path: &Path, episodes: &[Episode]) {
    let table = step_table(episodes, ["obs", "reward", "terminated"]);
    let mut writer = FileWriter::try_new(File::create(path).unwrap(), &table.schema()).unwrap();
    small_batches(&table).for_each(|batch| writer.write(&batch).unwrap());
    writer.finish().unwrap();
}

fn imitation(path: &Path, episodes: &[Episode]) {
    let nested = |rows: fn(&Episode) -> &Vec<Vec<f32>>| -> ArrayRef {
        let items = lists(episodes.iter().flat_map(rows));
        let field = arrow_schema::Field::new("item", items.data_type().clone(), true);
        let sized = Vec::from_iter(episodes.iter().map(|one| vec![0.0; rows(one).len()]));
        let outer = lists(sized.iter());
        let offsets = outer.as_any().downcast_ref::<ListArray>().unwrap().offsets().clone();
        Arc::new(ListArray::new(field.into(), offsets, items, None))
    };
    let rewards = || lists(episodes.iter().map(|one| &one.rewards));
    let columns = [
        ("obs", nested(|one| &one.observations)),
        ("acts", nested(|one| &one.actions)),
        ("rews", rewards()),
        ("infos", rewards()),
        ("terminal", Arc::new(BooleanArray::from(vec![true; episodes.len()]))),
    ];
    save_stream(path, &RecordBatch::try_from_iter(columns).unwrap());
}

fn add_rows(file: &H5File, name: &str, rows: &[Vec<f32>]) {
    let shape = [rows.len() as u64, rows[0].len() as u64];
    file.new_dataset::<f32>().shape(shape).create(name).unwrap().write_raw(&rows.concat()).unwrap();
}

fn add_steps(file: &H5File, one: &Episode, [observed, acted, rewarded]: [String; 3]) {
    add_rows(file, &observed, &one.observations[..one.rewards.len()]);
    add_rows(file, &acted, &one.actions);
    add_rows(file, &rewarded, &Vec::from_iter(one.rewards.iter().map(|&reward| vec![reward])));
}

fn robomimic(path: &Path, episodes: &[Episode]) {
    let file = H5File::create(path).unwrap();
    let data = file.create_group("data").unwrap();
    for (number, one) in episodes.iter().enumerate() {
        let demo = data.create_group(&format!("demo_{number}")).unwrap();
        demo.create_group("obs").unwrap();
        demo.create_group("next_obs").unwrap();
        let name = |name| format!("data/demo_{number}/{name}");
        add_steps(&file, one, ["obs/arm", "actions", "rewards"].map(name));
        add_rows(&file, &name("next_obs/arm"), &one.observations[1..]);
    }
    file.close().unwrap();
}

fn d3rlpy(path: &Path, episodes: &[Episode]) {
    let file = H5File::create(path).unwrap();
    for (number, one) in episodes.iter().enumerate() {
        let name = |name| format!("{name}_{number}");
        add_steps(&file, one, ["observations", "actions", "rewards"].map(name));
        let flag = file.new_dataset::<u8>().scalar().create(&name("terminated")).unwrap();
        flag.write_raw(&[1u8]).unwrap();
    }
    file.close().unwrap();
}

fn json_records(path: &Path, episodes: &[Episode]) {
    let records = steps(episodes).map(|(_, one, step)| {
        json!({
            "obs": one.observations[step],
            "action": one.actions[step],
            "reward": one.rewards[step],
            "terminated": step + 1 == one.rewards.len(),
        })
    });
    fs::write(path, serde_json::to_vec(&Vec::from_iter(records)).unwrap()).unwrap();
}

fn godot(path: &Path, episodes: &[Episode]) {
    let pairs = Vec::from_iter(episodes.iter().map(|one| [&one.observations, &one.actions]));
    fs::write(path, serde_json::to_vec(&pairs).unwrap()).unwrap();
}

/// Unity stores each action one record late, and files made in Python do not.
fn ml_agents(path: &Path, episodes: &[Episode], lag: usize) {
    let mut records = Vec::new();
    for one in episodes {
        for (index, observation) in one.observations.iter().enumerate() {
            let mut floats = Vec::new();
            float::encode_packed(1, observation, &mut floats);
            let mut sensor = Vec::new();
            int32::encode_packed(1, &[observation.len() as i32], &mut sensor);
            bytes::encode(4, &floats, &mut sensor);
            let reward = index.checked_sub(1).map_or(0.0, |step| one.rewards[step]);
            let action = index.checked_sub(lag).and_then(|step| one.actions.get(step));
            let zeros = vec![0.0; one.actions[0].len()];
            records.push(ml_agents_record(
                &sensor,
                reward,
                index == one.rewards.len(),
                action.unwrap_or(&zeros),
            ));
        }
    }
    save_ml_agents(path, &records);
}

pub(crate) fn ml_agents_record(sensor: &[u8], reward: f32, done: bool, action: &[f32]) -> Vec<u8> {
    let mut agent = Vec::new();
    float::encode(7, &reward, &mut agent);
    flag::encode(8, &done, &mut agent);
    bytes::encode(13, &sensor.to_vec(), &mut agent);
    let mut acted = Vec::new();
    float::encode_packed(6, action, &mut acted);
    let mut record = Vec::new();
    bytes::encode(1, &agent, &mut record);
    bytes::encode(2, &acted, &mut record);
    record
}

pub(crate) fn save_ml_agents(path: &Path, records: &[Vec<u8>]) {
    let mut header = Vec::new();
    int32::encode(1, &1, &mut header);
    int32::encode(3, &(records.len() as i32), &mut header);
    let mut file = [&[header.len() as u8], &header[..]].concat();
    // An empty description of the behaviour follows the header's 33 bytes.
    file.resize(34, 0);
    for record in records {
        encode_varint(record.len() as u64, &mut file);
        file.extend(record);
    }
    fs::write(path, file).unwrap();
}
