//! Reads the input as the bytes of a connection, once for each kind of peer.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use serde::de::DeserializeOwned;
use tokio::runtime::{Builder, Runtime};
use understudy_common::frame::{self, FrameReader};
use understudy_common::message::{Hello, PROTOCOL_VERSION, Push, Reply, Request, Role, Weights};
use understudy_common::{Algorithm, Batch, History, HistorySlice, RunSpec, Space, Spaces, Window};

const MAX_BYTES: usize = 1 << 20;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

fuzz_target!(init: write_seeds(), |bytes: &[u8]| {
    read_all::<Hello>(bytes);
    for request in read_all(bytes) {
        match request {
            Request::Announce { spec, .. } => _ = spec.settings.validate(),
            Request::Push(push) => push.slices.iter().for_each(|slice| check(&slice.history)),
            _ => {}
        }
    }
    for reply in read_all(bytes) {
        if let Reply::Run(spec) = reply {
            _ = spec.settings.validate();
        }
    }
});

fn read_all<T: DeserializeOwned>(bytes: &[u8]) -> Vec<T> {
    let mut reader = FrameReader::new(bytes);
    std::iter::from_fn(|| RUNTIME.block_on(reader.read(MAX_BYTES)).ok()).collect()
}

/// Asserts that a history which passes validation is safe to read.
fn check(history: &History) {
    if history.validate(&spaces()).is_ok() {
        assert!(history.total_reward().is_finite());
        assert_eq!(history.observations[0].rows(), history.len() + 1);
    }
}

fn spaces() -> Spaces {
    Spaces::new(Space::vector(&[-1.0], &[1.0]), Space::Discrete(2))
}

/// Writes a valid frame of each of the main messages into the folder that `FUZZ_SEEDS` names.
fn write_seeds() {
    let Some(folder) = std::env::var_os("FUZZ_SEEDS").map(PathBuf::from) else { return };
    let spec =
        Box::new(RunSpec::with_settings("fuzz", spaces(), Algorithm::Dqn, Default::default()));
    let mut history = History::new(&spaces());
    history.observations[0].push(&[0.0_f32, 0.5, 1.0]);
    history.actions[0].push(&[0, 1]);
    history.rewards.push(&[1.0_f32, 1.0]);
    history.dones.push(&[0_u8, 1]);
    let batch = Batch::gather(&history, Window { context: 0, steps: 1 }, &[(&history, 0)]);
    let slice = HistorySlice {
        history,
        episode_id: 1,
        seat: 0,
        collect_from: 0,
        sampleable: 0..2,
        weights_version: 0,
        memory: Vec::new(),
    };
    let frames = [
        frame::encode(&Hello { protocol: PROTOCOL_VERSION, token: None, role: Role::Learner }),
        frame::encode(&Request::Announce { spec: spec.clone(), epoch: 1, closing: false }),
        frame::encode(&Request::Push(Push { slices: vec![slice], ..Push::default() })),
        frame::encode(&Reply::Run(spec)),
        frame::encode(&Reply::Weights(Weights::warm_up())),
        frame::encode(&Reply::Batches { tag: 0, batches: vec![batch] }),
        frame::encode(&Reply::Status(Box::default())),
    ];
    for (index, frame) in frames.into_iter().enumerate() {
        std::fs::write(folder.join(format!("seed-{index}")), frame.unwrap()).unwrap();
    }
}
