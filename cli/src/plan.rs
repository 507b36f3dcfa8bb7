//! Everything that a run needs, read and checked before it writes or starts anything.

use std::sync::Arc;

use anyhow::Result;
use understudy_common::{History, RunSpec};
use understudy_learner::{Claim, RunFolder};
use understudy_model::Archive;

use crate::arguments::RunFlags;
use crate::config::{Config, IfOccupied, Resolved};

pub(crate) struct Plan {
    pub(crate) config: Config,
    pub(crate) spec: RunSpec,
    pub(crate) demos: Arc<[History]>,
    /// `None` without demonstrations, or if they have no rewards.
    pub(crate) demo_return: Option<f64>,
    /// What was assumed or left out in reading them.
    pub(crate) demo_notes: Vec<String>,
    pub(crate) start_from: Option<Archive>,
    pub(crate) partner: Option<Archive>,
}

impl Plan {
    pub(crate) fn new(flags: &RunFlags, if_occupied: IfOccupied) -> Result<Self> {
        let Resolved { config, spaces, demos, start_from, partner } =
            Config::resolve(flags, if_occupied)?;
        let (file, summary) = demos.unzip();
        let demos = file.as_ref().map(|file| file.fit(&spaces)).transpose()?.unwrap_or_default();
        config.device()?.check()?;
        let spec = RunSpec {
            seed: config.seed,
            env_kwargs: config.recipe()?.kwargs,
            settings: config.settings.clone(),
            ..RunSpec::new(&config.env, spaces, config.algo, file.is_some())
        };
        Ok(Self {
            config,
            spec,
            demos: demos.into(),
            demo_return: summary.as_ref().and_then(|summary| summary.mean_return),
            demo_notes: summary.map(|summary| summary.notes).unwrap_or_default(),
            start_from,
            partner,
        })
    }

    pub(crate) fn claim_folder(&self) -> Result<Claim> {
        Ok(RunFolder::new(&self.config.out).claim(&self.spec.id)?)
    }
}
