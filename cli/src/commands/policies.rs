//! Loads trained and built-in policies, and runs `record` on them.

use std::path::Path;

use anyhow::Result;
use understudy_actor::{AnyPolicy, Mode, PolicyRunner, TrainedPolicy, copies_for};
use understudy_common::Spaces;
use understudy_envs::EnvSpec;
use understudy_learner::{RunFolder, Which};
use understudy_model::DeviceChoice;

use super::playback::play_back;
use crate::arguments::{BuiltInPolicy, Common, PlayerFlags, RecordFlags};
use crate::config::env_config_from_flags;
use crate::load_policy;
use crate::output::prepare_file;
use crate::predictor::unread_parts;

/// A policy that is ready to act, with the spaces that it acts in.
pub(super) struct LoadedPolicy {
    pub(super) spaces: Spaces,
    pub(super) policy: AnyPolicy,
}

pub(super) fn record(flags: RecordFlags, common: Common) -> Result<()> {
    let RecordFlags { player, actions, episodes, seed, out } = flags;
    prepare_file(&out, "npz")?;
    let (spaces, played) = if let Some(actions) = actions {
        let config = env_config_from_flags(&player.env.unwrap_or_default(), player.set)?;
        let mut env = config.env_spec()?.open(1)?;
        (env.spaces().clone(), play_back(&mut *env, &actions, seed)?)
    } else {
        let partner =
            player.run.as_ref().map(|run| own_partner(run, player.device)).transpose()?.flatten();
        let (env_spec, most, policy) = choose(player, AnyPolicy::usual)?;
        let mut envs = env_spec.open(copies_for(&env_spec, episodes, most))?;
        let mut runner = PolicyRunner::new(policy, partner, envs.spaces());
        let played = understudy_actor::record(&mut *envs, &mut runner, episodes, seed)?;
        (envs.spaces().clone(), played)
    };
    understudy_demos::write(&out, &spaces, &played)?;
    drop(played);
    let summary = understudy_demos::read(&out)?.summary();
    super::demos::describe(&[out], &summary, common)
}

impl LoadedPolicy {
    /// Loads the policy that the flags name. `mode` applies only to a trained policy.
    pub(super) fn new(flags: PlayerFlags, mode: Mode) -> Result<Self> {
        let (env_spec, _, policy) =
            choose(flags, |trained| AnyPolicy::Trained(trained.into(), mode))?;
        let spaces = match &policy {
            AnyPolicy::Trained(trained, _) => trained.spec().spaces.clone(),
            _ => env_spec.open(1)?.spaces().clone(),
        };
        Ok(Self { spaces, policy })
    }

    /// Returns the keys of the observation that the policy does not read.
    pub(super) fn unread_parts(&self) -> Vec<String> {
        match &self.policy {
            AnyPolicy::Trained(trained, _) => unread_parts(trained.spec()),
            _ => Vec::new(),
        }
    }
}

/// Returns the environment, its `actor.envs` and the policy that the flags name. `wrap` gives a
/// trained policy its mode.
fn choose(
    flags: PlayerFlags,
    wrap: impl FnOnce(TrainedPolicy) -> AnyPolicy,
) -> Result<(EnvSpec, usize, AnyPolicy)> {
    let PlayerFlags { run, which, env, set, policy, device } = flags;
    if let Some(run) = run {
        let trained = load_policy(&run, which.or(Which::Kept), device)?;
        let spec = trained.spec();
        return Ok((EnvSpec::of(spec), spec.settings.actor.envs, wrap(trained)));
    }
    let config = env_config_from_flags(&env.unwrap_or_default(), set)?;
    let env_spec = config.env_spec()?;
    let built_in = match policy {
        BuiltInPolicy::Scripted => AnyPolicy::BuiltIn(env_spec.scripted()?),
        BuiltInPolicy::Solver => AnyPolicy::BuiltIn(env_spec.solver()?),
        BuiltInPolicy::Random => AnyPolicy::Random,
    };
    Ok((env_spec, config.settings.actor.envs, built_in))
}

/// Loads the partner that the run was trained beside, if it had one.
pub(super) fn own_partner(run: &Path, device: DeviceChoice) -> Result<Option<AnyPolicy>> {
    RunFolder::new(run)
        .has_partner()
        .then(|| load_policy(run, Which::Partner, device).map(AnyPolicy::usual))
        .transpose()
}
