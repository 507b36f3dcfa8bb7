//! The environment, demonstrations and other runs that a config names, and whether they suit it.

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use tracing::warn;
use understudy_agents::{ALGORITHMS, Builder, DemoStats, Task};
use understudy_common::settings::{ContinuousHead, Settings};
use understudy_common::{RunSpec, Space, Spaces};
use understudy_demos::{Demonstrations, Summary};
use understudy_learner::{RunFolder, Which};
use understudy_model::Archive;

use super::Keys;

/// What had to be opened to resolve a config.
pub(crate) struct Inputs {
    pub(super) env: String,
    pub(crate) spaces: Spaces,
    pub(crate) demos: Option<(Demonstrations, Summary)>,
    /// The run to start from and its policy, unless this run has begun.
    pub(crate) source: Option<(RunSpec, Archive)>,
    pub(crate) partner: Option<Archive>,
    /// Whether the output folder holds a checkpoint.
    pub(super) has_begun: bool,
}

impl Inputs {
    pub(super) fn open(given: &Keys) -> Result<Self> {
        let env = given.text("env").ok_or_else(|| {
            anyhow!("no environment is given; add --env ID, from `understudy envs`")
        })?;
        let env = understudy_envs::canonical_id(env)?;
        let spaces = super::env_spec(&env, given)?.open(1)?.spaces().clone();
        let demos = given.text("demos").map(|path| understudy_demos::read(path.as_ref()));
        let demos = demos.transpose()?.map(|file| {
            let summary = file.summary();
            (file, summary)
        });
        let begun = given.text("out").filter(|out| RunFolder::new(out).has_checkpoint());
        let mut inputs =
            Self { env, spaces, demos, source: None, partner: None, has_begun: begun.is_some() };
        let partner = given.text("partner").map(|run| match begun {
            Some(out) => inputs.open_partner(out, Which::Partner),
            None => inputs.open_partner(run, Which::Kept),
        });
        inputs.partner = partner.transpose()?;
        let source = given.text("start_from").filter(|_| begun.is_none());
        inputs.source =
            source.map(|run| inputs.open_source(run, given.text("algo"))).transpose()?;
        Ok(inputs)
    }

    pub(super) fn task(&self) -> Task<'_> {
        let stats = |demos: &Summary| DemoStats {
            episodes: demos.episodes,
            steps: demos.steps,
            has_actions: demos.has_actions,
            terminates: demos.terminated_episodes > 0,
        };
        Task {
            spaces: &self.spaces,
            demos: self.summary().map(stats),
            has_start: self.source.is_some(),
        }
    }

    /// Returns the algorithm with this name, or the default.
    pub(super) fn algorithm(&self, name: Option<&str>) -> Result<&'static dyn Builder> {
        let env = &self.env;
        let action = &self.spaces.action;
        let builder = match name {
            Some(name) => understudy_agents::find(name).map_err(anyhow::Error::msg)?,
            None => understudy_agents::default_for(&self.task())
                .ok_or_else(|| anyhow!("no algorithm can act in {env}"))?,
        };
        let algo = builder.name();
        let others =
            ALGORITHMS.iter().filter(|other| other.acts_in(action) && other.needs_experience());
        let others = others.map(|other| other.name()).collect::<Vec<_>>().join(" or ");
        ensure!(
            builder.acts_in(action),
            "{algo} cannot act in {env}, whose actions are {action}; use --algo {others}"
        );
        ensure!(
            builder.needs_experience() || self.demos.is_some(),
            "{algo} copies demonstrations; add --demos PATH, or use --algo {others}"
        );
        ensure!(
            builder.needs_experience() || !self.lacks_actions(),
            "{algo} copies actions, and the demonstrations have none; use --algo {others}"
        );
        Ok(builder)
    }

    /// Checks that the settings read only what the observation and the demonstrations have.
    pub(super) fn check(&self, settings: &Settings) -> Result<()> {
        let env = &self.env;
        let observation = &self.spaces.observation;
        let is_part =
            |name: &&String| matches!(observation, Space::Dict(parts) if parts.contains_key(*name));
        if let Some(name) = settings.network.inputs.iter().find(|name| !is_part(name)) {
            bail!(
                "network.inputs has `{name}`, which is no part of {env}'s observation, {observation}"
            );
        }
        let Some(imitation) = &settings.imitation else { return Ok(()) };
        let has_demo_rows = imitation.demo_fraction > 0.0;
        ensure!(
            !self.lacks_actions() || !(imitation.reward_reads_actions() || has_demo_rows),
            "the demonstrations have no actions, so imitation.discriminator must be state-transition or state-only, \
             imitation.demo_fraction 0 and imitation.halved_actions empty; leave those keys out"
        );
        ensure!(
            !self.lacks_actions() || imitation.clone_updates == 0,
            "the demonstrations have no actions to clone; leave imitation.clone_updates out"
        );
        let lacks_rewards = self.summary().is_some_and(|demos| demos.mean_return.is_none());
        ensure!(
            !(lacks_rewards && has_demo_rows && imitation.env_reward_weight > 0.0),
            "the demonstrations have no rewards for imitation.env_reward_weight to mix in; keep \
             their rows out of the policy's batches with --set imitation.demo_fraction=0"
        );
        let action = &self.spaces.action;
        let choices = action.parts()[0].1.choices().first().copied().unwrap_or(0);
        if let Some(id) = imitation.halved_actions.iter().find(|&&id| id >= choices) {
            bail!(
                "imitation.halved_actions has {id}, which is no action id of {env}: its actions are {action}"
            );
        }
        Ok(())
    }

    /// A run that cannot train a flow head starts from the Gaussian one that trials kept.
    fn open_source(&self, run: &str, algo: Option<&str>) -> Result<(RunSpec, Archive)> {
        let folder = RunFolder::new(run);
        let unusable = |error| anyhow!("cannot start from {run}: {error}");
        let (mut spec, mut policy) = folder.policy(Which::Kept).map_err(unusable)?;
        let has_actions = self.summary().is_some_and(|demos| demos.has_actions);
        if spec.settings.network.head == ContinuousHead::Flow
            && !(self.algorithm(algo)?.abilities().flow_head && has_actions)
            && let Some(gaussian) = folder.gaussian_policy().map_err(unusable)?
        {
            warn!(
                "only bc and sac can train the flow head of {run}, and only with demonstrated actions; starting from its Gaussian trial"
            );
            (spec, policy) = gaussian;
        }
        ensure!(
            spec.spaces.observation == self.spaces.observation
                && spec.spaces.action == self.spaces.action,
            "cannot start from {run}: it was trained on {}, whose spaces are not those of {}",
            spec.env,
            self.env
        );
        Ok((spec, policy))
    }

    fn open_partner(&self, run: &str, which: Which) -> Result<Archive> {
        let env = &self.env;
        ensure!(!self.spaces.two_players, "{env} is learned by self-play; leave the partner out");
        let (spec, policy) = RunFolder::new(run)
            .policy(which)
            .map_err(|error| anyhow!("cannot use the partner: {error}"))?;
        check_partner(run.as_ref(), &spec, env, &self.spaces).map(|()| policy)
    }

    fn summary(&self) -> Option<&Summary> {
        self.demos.as_ref().map(|(_, summary)| summary)
    }

    fn lacks_actions(&self) -> bool {
        self.summary().is_some_and(|demos| !demos.has_actions)
    }
}

/// Checks that the policy of the run `name` can take a seat in an environment.
pub(crate) fn check_partner(
    name: &Path,
    partner: &RunSpec,
    env: &str,
    spaces: &Spaces,
) -> Result<()> {
    ensure!(
        spaces.seats > 1 || spaces.two_players,
        "{env} has one seat, and so no room for a partner"
    );
    ensure!(
        &partner.spaces == spaces,
        "{} cannot be a partner: it was trained on {}, whose spaces are not those of {env}",
        name.display(),
        partner.env
    );
    Ok(())
}
