//! An actor-critic with V-trace's corrections for stale actors (Espeholt et al., 2018), and PPO's
//! clipped objective (Schulman et al., 2017) unless that is turned off.

mod learning;
mod targets;

use understudy_common::settings::{Sampler, Settings};
use understudy_common::{ExtraColumn, Random, RunSpec, Space, TableSpec};
use understudy_model::{ArchiveError, GaussianNoise};

use self::learning::VtraceLearner;
use crate::acting::HeadPolicy;
use crate::{Abilities, Builder, Learner, LearnerSetup, Policy, PolicySetup, Task};

pub(crate) struct Vtrace;

impl Builder for Vtrace {
    fn name(&self) -> &'static str {
        "vtrace"
    }

    fn alias(&self) -> Option<&'static str> {
        Some("ppo")
    }

    fn acts_in(&self, _: &Space) -> bool {
        true
    }

    fn abilities(&self) -> Abilities {
        Abilities { memory: true, on_policy: true, ..Abilities::default() }
    }

    fn defaults(&self, task: &Task, _: &Settings, settings: &mut Settings) {
        settings.learner.batch_size = 32;
        settings.learner.publish_every = 1;
        settings.learner.average_mix = 0.05;
        settings.actor.envs = 32;
        settings.replay.sampler = Sampler::Fifo;
        settings.replay.capacity_steps = 20_000;
        settings.evaluation.every = 50;
        if let Some(imitation) = &mut settings.imitation {
            imitation.update_every = 1;
        }
        if !task.spaces.functions.is_empty() {
            settings.learner.batch_size = if task.demos.is_some() { 16 } else { 64 };
            settings.vtrace.lambda = 0.8;
            // A point's entropy alone is several times that of a plain choice.
            settings.vtrace.entropy_weight = 0.003;
        }
        if task.spaces.seats > 1 {
            // Players that settle on one routine early neither find a better nor suit a stranger.
            settings.vtrace.entropy_weight = 0.05;
        }
    }

    fn default_steps(&self, _: &Task, _: &Settings) -> u64 {
        3_000_000
    }

    fn table(&self, spec: &RunSpec) -> TableSpec {
        let table = TableSpec::sequences(spec).with_columns(&[ExtraColumn::LogProbs]);
        if spec.settings.demo_windows() > 0 { table.with_burn_in() } else { table }
    }

    fn policy(&self, setup: PolicySetup) -> Result<Box<dyn Policy>, ArchiveError> {
        Ok(Box::new(HeadPolicy::load(setup, GaussianNoise::BeforeTanh)?.matching_the_learner()))
    }

    fn learner(
        &self,
        setup: LearnerSetup,
        random: &mut Random,
    ) -> Result<Box<dyn Learner>, ArchiveError> {
        Ok(Box::new(VtraceLearner::new(setup, random)?))
    }
}
