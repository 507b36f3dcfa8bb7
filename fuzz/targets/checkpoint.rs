//! Reads the input as a policy, and resumes a learner from it as a checkpoint.

#![no_main]

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use libfuzzer_sys::fuzz_target;
use tokio_util::sync::CancellationToken;
use understudy_actor::TrainedPolicy;
use understudy_common::access::Servers;
use understudy_common::{History, RunSpec};
use understudy_learner::{Limits, Options, RunFolder, Which};
use understudy_model::{Archive, Compute, DeviceChoice};

const FIXTURES: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../cli/tests/fixtures/released/5cfe955");
const CHECKSUM_KEY: &[u8] = b"\"crc32c\"";

/// A learner takes its settings from its config, and not from its checkpoint. These are the runs
/// that the seeds come from, with their demonstrations.
static RUNS: LazyLock<Vec<(RunSpec, Arc<[History]>)>> = LazyLock::new(|| {
    let folders =
        fs::read_dir(FIXTURES).unwrap().map(|entry| RunFolder::new(entry.unwrap().path()));
    let run = |folder: RunFolder| {
        let (spec, _) = folder.policy(Which::Latest).unwrap();
        let config = fs::read_to_string(folder.config().unwrap()).unwrap();
        let demos = config.contains("\ndemos = ").then(|| {
            let path = Path::new(FIXTURES).join(format!("{}.npz", spec.env));
            understudy_demos::read(&path).unwrap().fit(&spec.spaces).unwrap()
        });
        (spec, demos.unwrap_or_default().into())
    };
    folders.filter(RunFolder::holds_run).map(run).collect()
});

/// This socket stands in for replay, and never answers.
static REPLAY: LazyLock<TcpListener> = LazyLock::new(|| TcpListener::bind("127.0.0.1:0").unwrap());

fuzz_target!(|bytes: &[u8]| {
    let bytes = without_checksum(bytes);
    let Ok(archive) = Archive::from_bytes(&bytes) else { return };
    let Ok(spec) = archive.spec() else { return };
    if let Some((spec, demos)) = RUNS.iter().find(|(known, _)| known.id == spec.id) {
        resume(spec, demos, &bytes);
    }
    _ = TrainedPolicy::load(Arc::new(spec), &archive, &Compute::cpu());
});

/// Renames the checksum's key. A file may have no checksum, so damage then reaches the parsers.
fn without_checksum(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    if let Some(start) = bytes.windows(CHECKSUM_KEY.len()).position(|key| key == CHECKSUM_KEY) {
        bytes[start + 1] = b'_';
    }
    bytes
}

/// Starts a learner that has already been told to stop, so that it only loads its checkpoint.
fn resume(spec: &RunSpec, demos: &Arc<[History]>, checkpoint: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let claim = RunFolder::new(folder.path()).claim(&spec.id).unwrap();
    fs::write(folder.path().join("checkpoint.safetensors"), checkpoint).unwrap();
    let options = Options {
        spec: spec.clone(),
        demos: demos.clone(),
        demo_return: None,
        start_from: None,
        partner: None,
        config: String::new(),
        limits: Limits { steps: Some(1), ..Limits::default() },
        device: DeviceChoice::Cpu,
        replay: Servers::at(REPLAY.local_addr().unwrap()),
    };
    let stop = CancellationToken::new();
    stop.cancel();
    _ = understudy_learner::run(claim, options, &stop, |_| ());
}
