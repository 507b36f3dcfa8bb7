//! The environment, demonstrations and other runs that a config names, and whether they suit it.

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use tracing::warn;
use understudy_actor::{AnyPolicy, PolicyRunner};
use understudy_agents::{ALGORITHMS, Builder, Task};
use understudy_common::settings::{ContinuousHead, Settings};
use understudy_common::{History, RunSpec, Space, Spaces};
use understudy_learner::{RunFolder, Which};
use understudy_model::Archive;

use super::Keys;
use super::data::{DataSettings, Demos, read_corrections};
use super::environment::{adopt, env_spec};
use super::keys::{CORRECTIONS, DEMOS};

/// This many random games show the size of a Python game's returns.
const PROBING_GAMES: usize = 64;

/// What had to be opened to resolve a config.
pub(crate) struct Inputs {
    pub(super) env: String,
    pub(crate) spaces: Spaces,
    pub(crate) demos: Option<Demos>,
    pub(crate) corrections: Vec<History>,
    /// What was assumed or left out in reading the environment and the demonstrations.
    pub(crate) notes: Vec<String>,
    largest_return: f64,
    /// The run to start from and its policy, unless this run has begun.
    pub(crate) source: Option<(RunSpec, Archive)>,
    pub(crate) partner: Option<Archive>,
    /// Whether the output folder holds a checkpoint.
    pub(super) has_begun: bool,
}

impl Inputs {
    /// Without an `env`, `given` gets the keys of the one that the demonstrations name.
    pub(super) fn open(given: &mut Keys, allowed_modules: &[String]) -> Result<Self> {
        let paths = given.paths(DEMOS);
        let options = DataSettings::read_options(given)?;
        let files = (!paths.is_empty()).then(|| understudy_demos::read_all(&paths, &options));
        let files = files.transpose()?;
        if given.get("env").is_none()
            && let Some(named) = files.as_ref().and_then(|files| files.environment())
        {
            adopt(named, allowed_modules, given)?;
        }
        let env = given.text("env").ok_or_else(|| {
            anyhow!("no environment is given; add --env ID, from `understudy envs`")
        })?;
        let env = understudy_envs::canonical_id(env)?;
        let env_spec = env_spec(&env, given)?;
        let mut envs = env_spec.open(1)?;
        let spaces = envs.spaces().clone();
        let mut notes = envs.notes().to_vec();
        let demos = files.map(|files| Demos::fit(files, &spaces, &mut notes)).transpose()?;
        let mut corrections = Vec::new();
        for path in given.paths(CORRECTIONS) {
            corrections.extend(read_corrections(&path, &spaces, &mut notes)?);
        }
        ensure!(
            corrections.is_empty() || demos.as_ref().is_some_and(|demos| demos.stats.has_actions),
            "corrections add to demonstrated actions, and this run has none; give the file as --demos to a new run"
        );
        let mut largest_return = 0.0;
        if spaces.two_players && env_spec.is_python() && demos.is_none() {
            let mut random = PolicyRunner::new(AnyPolicy::Random, None, &spaces);
            let score =
                understudy_actor::evaluate(&mut *envs, &mut random, PROBING_GAMES, 0, || ())?;
            largest_return = score.episode_returns.into_iter().map(f64::abs).fold(0.0, f64::max);
        }
        let begun = given.text("out").filter(|out| RunFolder::new(out).has_checkpoint());
        let mut inputs = Self {
            env,
            spaces,
            demos,
            corrections,
            notes,
            largest_return,
            source: None,
            partner: None,
            has_begun: begun.is_some(),
        };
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
        Task {
            has_start: self.source.is_some(),
            largest_return: self.largest_return,
            ..Task::new(&self.spaces, self.demos.as_ref().map(|demos| demos.stats))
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
        let lacks_rewards = self.demos.as_ref().is_some_and(|demos| demos.mean_return.is_none());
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
        let has_actions = self.demos.as_ref().is_some_and(|demos| demos.stats.has_actions);
        if spec.settings.network.head == ContinuousHead::Flow
            && !(self.algorithm(algo)?.abilities().flow_head && has_actions)
            && let Some(gaussian) = folder.gaussian_policy().map_err(unusable)?
        {
            warn!(
                "only bc and sac can train the flow head of {run}, and only with demonstrated actions; starting from its Gaussian trial"
            );
            (spec, policy) = gaussian;
        }
        let offered = Spaces {
            observation: self.spaces.observation.clone(),
            action: self.spaces.action.clone(),
            ..spec.spaces.clone()
        };
        ensure!(
            spec.spaces.fit_within(&offered),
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

    fn lacks_actions(&self) -> bool {
        self.demos.as_ref().is_some_and(|demos| !demos.stats.has_actions)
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
        partner.spaces.fit_within(spaces),
        "{} cannot be a partner: it was trained on {}, whose spaces are not those of {env}",
        name.display(),
        partner.env
    );
    Ok(())
}
