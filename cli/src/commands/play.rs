//! `eval` and `record`: whole episodes played in this process.

use std::fs;

use anyhow::{Result, anyhow, ensure};
use understudy_actor::{Agent, Player};
use understudy_common::RunSpec;
use understudy_envs::Controller;
use understudy_learner::{RunFolder, Which};
use understudy_model::{Compute, DeviceChoice};

use crate::arguments::{BuiltInPolicy, Common, PolicyFlags, RecordFlags};

pub(super) fn eval(
    policy: &PolicyFlags,
    episodes: Option<usize>,
    seed: Option<u64>,
    common: Common,
) -> Result<()> {
    let (spec, agent) = load(policy)?;
    let defaults = &spec.settings.evaluation;
    let (episodes, seed) = (episodes.unwrap_or(defaults.episodes), seed.unwrap_or(defaults.seed));
    let mut player = Player::new(Some(agent), &spec.spaces.action, seed);
    let score = understudy_actor::evaluate(&spec.env, &mut player, episodes, seed)?;
    let text = format!(
        "{}, {episodes} episodes from seed {seed}: mean return {:.1} (deviation {:.1}), mean length {:.1}",
        spec.env, score.mean_return, score.std_return, score.mean_length
    );
    common.report(&score, text)
}

pub(super) fn record(flags: RecordFlags, common: Common) -> Result<()> {
    let RecordFlags { run, best, env, policy, episodes, seed, out } = flags;
    ensure!(
        out.extension().is_none_or(|extension| extension.eq_ignore_ascii_case("npz")),
        "recordings are NPZ archives, so {} would be misnamed; end it in .npz",
        out.display()
    );
    let trained =
        run.map(|run| load(&PolicyFlags { run, best, device: DeviceChoice::Auto })).transpose()?;
    let (spec, agent) = trained.unzip();
    let env = spec.map(|spec| spec.env).or(env).unwrap_or_default();
    let spaces = understudy_envs::open(&env, 1)?.spaces().clone();
    let mut controller: Box<dyn Controller> = match (agent, policy) {
        (None, BuiltInPolicy::Scripted) => understudy_envs::scripted(&env)?,
        (agent, _) => Box::new(Player::new(agent, &spaces.action, seed)),
    };
    if let Some(folder) = out.parent() {
        fs::create_dir_all(folder)
            .map_err(|error| anyhow!("cannot create {}: {error}", folder.display()))?;
    }
    understudy_demos::write(
        &out,
        &spaces,
        &understudy_actor::record(&env, &mut *controller, episodes, seed)?,
    )?;
    super::demos::describe(&out, None, common)
}

pub(super) fn load(flags: &PolicyFlags) -> Result<(RunSpec, Agent)> {
    let (spec, archive) =
        RunFolder::new(&flags.run).policy(if flags.best { Which::Best } else { Which::Latest })?;
    let agent = Agent::load(&spec, &archive, &Compute::open(flags.device, &spec, 1)?);
    Ok((
        spec,
        agent.map_err(|error| {
            anyhow!("cannot use the policy in {}: {error}", flags.run.display())
        })?,
    ))
}
