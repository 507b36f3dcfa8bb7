//! Which algorithms and settings suit an environment and its demonstrations.

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use understudy_common::settings::{DiscriminatorKind, Opponent, Sampler, Settings};
use understudy_common::{Algorithm, RunSpec, Space, Spaces};
use understudy_demos::Summary;
use understudy_envs::Recipe;
use understudy_learner::{RunFolder, Which};
use understudy_model::Archive;

use super::keys::Keys;

const IMITATION_STEPS: u64 = 200_000;
const REWARD_STEPS: u64 = 400_000;
const MANY_CONTROLS_STEPS: u64 = 500_000;
const VTRACE_STEPS: u64 = 3_000_000;
const MUZERO_STEPS: u64 = 1_000_000;
const CLONING_EPOCHS: u64 = 100;

pub(super) struct Ingredients<'a> {
    pub(super) env: &'a str,
    pub(super) spaces: &'a Spaces,
    pub(super) demos: Option<&'a Summary>,
}

impl Ingredients<'_> {
    /// The one named, or the default.
    pub(super) fn algorithm(&self, name: Option<&str>) -> Result<Algorithm> {
        let (env, action) = (self.env, &self.spaces.action);
        let fitting = Algorithm::acting_in(action);
        let first = *fitting.first().ok_or_else(|| anyhow!("no algorithm can act in {env}"))?;
        let default = match self.spaces {
            Spaces { two_players: true, .. } if self.demos.is_some() => Algorithm::Bc,
            Spaces { two_players: true, .. } => Algorithm::Muzero,
            // Replayed experience is of partners that have since changed.
            Spaces { seats: 2.., .. } => Algorithm::Vtrace,
            _ => first,
        };
        let algo = name.map_or(Ok(default), str::parse).map_err(anyhow::Error::msg)?;
        let others =
            fitting.iter().filter(|algo| algo.needs_experience()).map(Algorithm::to_string);
        let others = others.collect::<Vec<_>>().join(" or ");
        ensure!(
            fitting.contains(&algo),
            "{algo} cannot act in {env}, whose actions are {action}; use --algo {others}"
        );
        match self.demos {
            None if !algo.needs_experience() => {
                bail!("{algo} copies demonstrations; add --demos PATH, or use --algo {others}")
            }
            Some(demos) if !algo.needs_experience() && !demos.has_actions => {
                bail!(
                    "{algo} copies actions, and the demonstrations have none; use --algo {others}"
                )
            }
            _ => Ok(algo),
        }
    }

    /// Keeps demonstrated actions out of the defaults if there are none, or none are to be judged,
    /// and clones fewer windows at once where each is a sequence.
    pub(super) fn adapt(&self, settings: &mut Settings, algo: Algorithm, given: &Keys) {
        if algo == Algorithm::Bc
            && given.get("network.lstm_width").is_some_and(|width| *width != 0.into())
        {
            settings.learner.batch_size = 8;
        }
        if self.spaces.two_players && Recipe::named(self.env).scripted().is_ok() {
            settings.evaluation.opponent = Opponent::Scripted;
        }
        let discriminator = given.text("imitation.discriminator");
        let state_only = self.lacks_actions() || discriminator == Some("state-only");
        if let Some(imitation) = settings.imitation.as_mut().filter(|_| state_only) {
            (imitation.discriminator, imitation.demo_fraction) =
                (DiscriminatorKind::StateOnly, 0.0);
        }
    }

    pub(super) fn default_steps(&self, algo: Algorithm) -> u64 {
        match self.demos {
            _ if algo == Algorithm::Vtrace => VTRACE_STEPS,
            _ if algo == Algorithm::Muzero => MUZERO_STEPS,
            _ if algo.needs_experience() && self.spaces.has_many_controls() => MANY_CONTROLS_STEPS,
            None => REWARD_STEPS,
            Some(_) if algo.needs_experience() => IMITATION_STEPS,
            Some(demos) => REWARD_STEPS.max(CLONING_EPOCHS * demos.steps as u64),
        }
    }

    /// The settings and the latest policy of a run to start from.
    pub(super) fn source(&self, run: &str, algo: Algorithm) -> Result<(Settings, Archive)> {
        let (spec, policy) = RunFolder::new(run)
            .policy(Which::Latest)
            .map_err(|error| anyhow!("cannot start from {run}: {error}"))?;
        ensure!(
            (&spec.spaces.observation, &spec.spaces.action)
                == (&self.spaces.observation, &self.spaces.action),
            "cannot start from {run}: it was trained on {}, whose spaces are not those of {}",
            spec.env,
            self.env
        );
        ensure!(
            (spec.algo == Algorithm::Muzero) == (algo == Algorithm::Muzero),
            "cannot start {algo} from {run}, a run of {}: muzero's networks suit no other algorithm",
            spec.algo
        );
        Ok((spec.settings, policy))
    }

    pub(super) fn partner(&self, run: &str, which: Which) -> Result<Archive> {
        ensure!(
            !self.spaces.two_players,
            "{} is learned by self-play; leave the partner out",
            self.env
        );
        let (spec, policy) = RunFolder::new(run)
            .policy(which)
            .map_err(|error| anyhow!("cannot use the partner: {error}"))?;
        check_partner(run.as_ref(), &spec, (self.env, self.spaces)).map(|()| policy)
    }

    pub(super) fn check(&self, algo: Algorithm, settings: &Settings) -> Result<()> {
        ensure!(
            algo.can_remember() || settings.network.lstm_width == 0,
            "{algo} has no memory; use --algo vtrace or bc, or set network.lstm_width to 0"
        );
        ensure!(
            (settings.replay.sampler == Sampler::Fifo) == (algo == Algorithm::Vtrace),
            "replay.sampler must be fifo for vtrace, and for no other algorithm; leave the key out"
        );
        let observation = &self.spaces.observation;
        let is_part =
            |name: &&String| matches!(observation, Space::Dict(parts) if parts.contains_key(*name));
        if let Some(name) = settings.network.inputs.iter().find(|name| !is_part(name)) {
            bail!(
                "network.inputs has `{name}`, which is no part of {}'s observation, {observation}",
                self.env
            );
        }
        let Some(imitation) = &settings.imitation else { return Ok(()) };
        let has_demo_rows = imitation.demo_fraction > 0.0;
        ensure!(
            !self.lacks_actions() || !(imitation.reward_reads_actions() || has_demo_rows),
            "the demonstrations have no actions, so imitation.discriminator must be state-only, \
             imitation.demo_fraction 0 and imitation.halved_actions empty; leave those keys out"
        );
        let lacks_rewards = self.demos.is_some_and(|demos| demos.mean_return.is_none());
        ensure!(
            !(lacks_rewards && has_demo_rows && imitation.env_reward_weight > 0.0),
            "the demonstrations have no rewards for imitation.env_reward_weight to mix in; keep \
             their rows out of the policy's batches with --set imitation.demo_fraction=0"
        );
        let action = &self.spaces.action;
        let choices = action.parts()[0].1.choices().first().copied().unwrap_or(0);
        if let Some(id) = imitation.halved_actions.iter().find(|&&id| id >= choices) {
            bail!(
                "imitation.halved_actions has {id}, which is no action id of {}: its actions are {action}",
                self.env
            );
        }
        Ok(())
    }

    fn lacks_actions(&self) -> bool {
        self.demos.is_some_and(|demos| !demos.has_actions)
    }
}

/// Whether the policy of the run `name` can take a seat in an environment.
pub(crate) fn check_partner(
    name: &Path,
    partner: &RunSpec,
    (env, spaces): (&str, &Spaces),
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
