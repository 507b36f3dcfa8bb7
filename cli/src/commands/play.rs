//! `eval`, `record` and `export`: a policy put to use in this process.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, anyhow};
use serde_json::json;
use understudy_actor::{Agent, Player, Strategy, parallel_episodes};
use understudy_common::{RunSpec, Spaces};
use understudy_envs::{Recipe, scripted, solver};
use understudy_learner::{RunFolder, Which};
use understudy_model::{Compute, to_onnx};

use super::film::film;
use crate::arguments::{BuiltInPolicy, Common, PlayerFlags, PolicyFlags, RecordFlags};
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
    let mut player = Player::new(Strategy::Best(agent), &spec.spaces.action, seed);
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
    let RecordFlags { player, episodes, seed, out } = flags;
    prepare_file(&out, "npz")?;
    let (recipe, _, mut player) = open(player, Strategy::Best, seed)?;
    let mut envs = recipe.open(parallel_episodes(episodes))?;
    let played = understudy_actor::record(&mut *envs, &mut player, episodes, seed)?;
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

/// `trained` says how to play a run's policy.
pub(super) fn open(
    PlayerFlags { run, best, env, policy, device }: PlayerFlags,
    trained: fn(Agent) -> Strategy,
    seed: u64,
) -> Result<(Recipe, Spaces, Player)> {
    let (recipe, spaces, strategy) = match run {
        Some(run) => {
            let (spec, agent) = load(&PolicyFlags { run, best, device })?;
            (Recipe::of(&spec), spec.spaces, trained(agent))
        }
        None => {
            let recipe = Recipe::named(&env.unwrap_or_default());
            let strategy = match policy {
                BuiltInPolicy::Scripted => Strategy::BuiltIn(scripted(&recipe.id)?),
                BuiltInPolicy::Solver => Strategy::BuiltIn(solver(&recipe.id)?),
                BuiltInPolicy::Random => Strategy::Random,
            };
            let spaces = recipe.open(1)?.spaces().clone();
            (recipe, spaces, strategy)
        }
    };
    let player = Player::new(strategy, &spaces.action, seed);
    Ok((recipe, spaces, player))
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
