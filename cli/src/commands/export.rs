//! `export` writes a run's policy or its learned reward as ONNX.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, anyhow};
use serde_json::json;
use understudy_learner::{RunFolder, Which};
use understudy_model::DeviceChoice;

use crate::LearnedReward;
use crate::arguments::{Common, WhichFlags};
use crate::output::write_file;

pub(super) fn policy(run: &Path, which: WhichFlags, onnx: &Path, common: Common) -> Result<()> {
    let (spec, archive) = RunFolder::new(run).policy(which.or(Which::Kept))?;
    let bytes = understudy_agents::builder(spec.algo)
        .and_then(|builder| builder.export(&spec, &archive))
        .map_err(|cause| anyhow!("cannot export the policy in {}: {cause}", run.display()))?;
    if spec.settings.evaluation.stochastic {
        tracing::warn!(
            "this run was evaluated on drawn actions, and the file gives the best ones; `eval --deterministic` shows what they score"
        );
    }
    let chunk_steps = spec.settings.network.chunk_steps;
    if chunk_steps > 1 {
        tracing::warn!(
            "this policy was evaluated in chunks: play all {chunk_steps} actions of the output `action_chunk` before running the file again"
        );
    }
    let what = format!("from {} to {}", spec.spaces.observation, spec.spaces.action);
    write(onnx, &bytes, &what, common)
}

pub(super) fn reward(run: &Path, which: WhichFlags, onnx: &Path, common: Common) -> Result<()> {
    let reward = LearnedReward::load(run, which.or(LearnedReward::USUAL), DeviceChoice::Cpu)?;
    write(onnx, &reward.to_onnx(), "the learned reward of each step", common)
}

fn write(onnx: &Path, bytes: &[u8], what: &str, common: Common) -> Result<()> {
    write_file(onnx, "onnx", |file| Ok(file.write_all(bytes)?))?;
    let text = format!("Wrote {}: {what}", onnx.display());
    common.report(&json!({ "onnx": onnx.to_string_lossy(), "bytes": bytes.len() }), text)
}
