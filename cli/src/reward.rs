//! A run's learned reward, for use outside training.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use understudy_actor::TrainedPolicy;
use understudy_agents::Demonstrated;
use understudy_agents::reward::Reward;
use understudy_common::{Column, History, RunSpec};
use understudy_learner::{RunFolder, Which};
use understudy_model::DeviceChoice;

use crate::predictor::{check_observations, unread_parts};

/// The reward that a run's discriminator gives. It uses only the calling thread.
pub struct LearnedReward {
    policy: TrainedPolicy,
    /// This tells successes from failures, if the run judged its terminations.
    goals: Option<Demonstrated>,
}

impl LearnedReward {
    /// The latest discriminator has learned the most, and a kept clone has none that has learned.
    pub const USUAL: Which = Which::Latest;

    pub fn load(run: &Path, which: Which, device: DeviceChoice) -> Result<Self> {
        let policy = crate::load_policy_with(run, which, device, |compute| compute)?;
        ensure!(
            policy.reward().is_some(),
            "{} has no discriminator; train with --demos, and any algorithm but bc, until it takes steps",
            run.display()
        );
        let spec = policy.spec();
        let compares = spec.settings.compares_endings();
        let states = if compares { RunFolder::new(run).demonstrated()? } else { None };
        let goals = states.map(|states| Demonstrated::load(spec, &states)).transpose()?;
        Ok(Self { policy, goals })
    }

    pub fn spec(&self) -> &RunSpec {
        self.policy.spec()
    }

    pub fn reads_actions(&self) -> bool {
        self.reward().reads_actions()
    }

    /// Returns the keys of the observation that the reward does not read.
    pub fn unread_parts(&self) -> Vec<String> {
        unread_parts(self.spec())
    }

    /// Returns the reward of each of some consecutive steps, of which the first begins an episode.
    /// They need no columns for their actions unless the reward reads those.
    pub fn score(&self, mut steps: History) -> Result<Vec<f32>> {
        let spaces = self.spec().spaces.clone().with_unbounded_controls();
        if steps.actions.is_empty() {
            ensure!(!self.reads_actions(), "this reward depends on the actions; give them too");
            let columns = spaces.action.columns();
            steps.actions = columns.iter().map(|column| column.zeros_like(steps.len())).collect();
            check_observations(&spaces.observation, &steps.observations, steps.len() + 1)?;
            return Ok(self.score_valid(&steps));
        }
        steps.validate(&spaces).map_err(|error| anyhow!("cannot score these steps: {error}"))?;
        Ok(self.score_valid(&steps))
    }

    pub(crate) fn score_valid(&self, steps: &History) -> Vec<f32> {
        self.reward().score(steps)
    }

    /// Returns the reward that training pays at every step after a termination.
    pub fn absorbing_reward(&self) -> f32 {
        self.reward().absorbing_reward(&self.spec().spaces)
    }

    /// Whether training takes a termination at this observation for a success, and so treats it as
    /// a time limit.
    pub fn is_success(&self, observation: &[Column]) -> Result<bool> {
        check_observations(&self.spec().spaces.observation, observation, 1)?;
        let goals = self.goals.as_ref().filter(|_| self.spec().settings.judges_endings());
        Ok(goals.is_some_and(|goals| goals.is_success(observation, 0)))
    }

    /// Returns how much less than [`Self::absorbing_reward`] training pays at every step after a
    /// termination at this observation.
    pub fn failure_penalty(&self, observation: &[Column]) -> Result<f64> {
        check_observations(&self.spec().spaces.observation, observation, 1)?;
        let fails = self.goals.as_ref().is_some_and(|goals| goals.is_failure(observation, 0));
        Ok(if fails { self.spec().settings.failure_penalty() } else { 0.0 })
    }

    pub fn to_onnx(&self) -> Vec<u8> {
        self.reward().to_onnx(self.spec())
    }

    fn reward(&self) -> &dyn Reward {
        self.policy.reward().expect("loading has found a reward")
    }
}
