//! `eval`, `record` and `export`: a policy put to use in this process.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, anyhow};
use serde_json::json;
use understudy_actor::{Agent, Player, parallel_episodes};
use understudy_common::RunSpec;
use understudy_envs::{Controller, Recipe};
use understudy_learner::{RunFolder, Which};
use understudy_model::{Compute, DeviceChoice, to_onnx};

use super::film::film;
use crate::arguments::{BuiltInPolicy, Common, PolicyFlags, RecordFlags};
use crate::output::{prepare_file, write_file};

pub(super) fn eval(
    policy: &PolicyFlags,
    episodes: Option<usize>,
    seed: Option<u64>,
    gif: Option<&Path>,
    common: Common,
) -> Result<()> {
    let (spec, agent) = load(policy)?;
    let defaults = &spec.settings.evaluation;
    let (episodes, seed) = (episodes.unwrap_or(defaults.episodes), seed.unwrap_or(defaults.seed));
    let mut player = Player::new(Some(agent), &spec.spaces.action, seed);
    let recipe = Recipe::of(&spec);
    if let Some(path) = gif {
        write_file(path, "gif", |file| film(&recipe, &mut player, seed, file))?;
    }
    let mut envs = recipe.open(parallel_episodes(episodes))?;
    let score = understudy_actor::evaluate(&mut *envs, &mut player, episodes, seed)?;
    let text = format!(
        "{}, {episodes} episodes from seed {seed}: mean return {:.1} (deviation {:.1}), mean length {:.1}",
        spec.env, score.mean_return, score.std_return, score.mean_length
    );
    common.report(&score, text)
}

pub(super) fn record(flags: RecordFlags, common: Common) -> Result<()> {
    let RecordFlags { run, best, env, policy, episodes, seed, out } = flags;
    prepare_file(&out, "npz")?;
    let trained =
        run.map(|run| load(&PolicyFlags { run, best, device: DeviceChoice::Auto })).transpose()?;
    let (spec, agent) = trained.unzip();
    let recipe =
        spec.map_or_else(|| Recipe::named(&env.unwrap_or_default()), |spec| Recipe::of(&spec));
    let mut envs = recipe.open(parallel_episodes(episodes))?;
    let mut controller: Box<dyn Controller> = match (agent, policy) {
        (None, BuiltInPolicy::Scripted) => understudy_envs::scripted(&recipe.id)?,
        (agent, _) => Box::new(Player::new(agent, &envs.spaces().action, seed)),
    };
    let played = understudy_actor::record(&mut *envs, &mut *controller, episodes, seed)?;
    understudy_demos::write(&out, envs.spaces(), &played)?;
    super::demos::describe(&out, None, common)
}

pub(super) fn export(run: &Path, best: bool, onnx: &Path, common: Common) -> Result<()> {
    let (spec, archive) = RunFolder::new(run).policy(which(best))?;
    let bytes = to_onnx(&spec, &archive)
        .map_err(|error| anyhow!("cannot use the policy in {}: {error}", run.display()))?;
    write_file(onnx, "onnx", |file| Ok(file.write_all(&bytes)?))?;
    let (observation, action) = (&spec.spaces.observation, &spec.spaces.action);
    let text = format!("Wrote {}: from {observation} to {action}", onnx.display());
    common.report(&json!({ "onnx": onnx.to_string_lossy(), "bytes": bytes.len() }), text)
}

fn which(best: bool) -> Which {
    if best { Which::Best } else { Which::Latest }
}

pub(super) fn load(flags: &PolicyFlags) -> Result<(RunSpec, Agent)> {
    let (spec, archive) = RunFolder::new(&flags.run).policy(which(flags.best))?;
    let agent = Agent::load(&spec, &archive, &Compute::open(flags.device, &spec, 1)?);
    Ok((
        spec,
        agent.map_err(|error| {
            anyhow!("cannot use the policy in {}: {error}", flags.run.display())
        })?,
    ))
}
