//! Everything that a run needs, read and checked before it writes or starts anything.

use std::sync::Arc;

use anyhow::Result;
use understudy_common::{History, RunSpec};
use understudy_learner::{Claim, RunFolder};
use understudy_model::Archive;

use crate::arguments::RunFlags;
use crate::config::{Config, IfOccupied, Keys, Resolved, Trial};

/// A resolved config, with the demonstrations and the policies that it names.
pub struct Plan {
    pub(crate) config: Config,
    /// The keys that the user and any stored config gave. All others are defaults.
    pub(crate) given: Keys,
    /// The candidates to choose among before training, or none if the config stands as it is.
    pub(crate) trials: Vec<Trial>,
    pub(crate) spec: RunSpec,
    pub(crate) demos: Arc<[History]>,
    /// This is `None` without demonstrations, or if they have no rewards.
    pub(crate) demo_return: Option<f64>,
    /// What was assumed or left out in reading the demonstrations.
    pub(crate) demo_notes: Vec<String>,
    pub(crate) start_from: Option<Archive>,
    pub(crate) partner: Option<Archive>,
}

impl Plan {
    /// Resolves a config as `train` does, and opens the environment and the files that it names.
    pub fn resolve(flags: &RunFlags) -> Result<Self> {
        Self::new(flags, IfOccupied::Refuse)
    }

    /// Describes the run. Trials may still change its network.
    pub fn spec(&self) -> &RunSpec {
        &self.spec
    }

    pub(crate) fn new(flags: &RunFlags, if_occupied: IfOccupied) -> Result<Self> {
        let Resolved { config, given, trials, inputs } = Config::resolve(flags, if_occupied)?;
        let (file, summary) = inputs.demos.unzip();
        let demos = file.map(|file| file.fit(&inputs.spaces)).transpose()?.unwrap_or_default();
        config.device()?.check()?;
        Ok(Self {
            spec: config.spec(inputs.spaces)?,
            config,
            given,
            trials,
            demos: demos.into(),
            demo_return: summary.as_ref().and_then(|summary| summary.mean_return),
            demo_notes: summary.map(|summary| summary.notes).unwrap_or_default(),
            start_from: inputs.source.map(|(_, policy)| policy),
            partner: inputs.partner,
        })
    }

    pub(crate) fn claim_folder(&self) -> Result<Claim> {
        Ok(RunFolder::new(&self.config.out).claim(&self.spec.id)?)
    }
}
