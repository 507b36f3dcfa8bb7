//! Everything that a run needs, read and checked before it writes or starts anything.

use std::sync::Arc;

use anyhow::Result;
use understudy_agents::MemoryNeeds;
use understudy_common::{History, RunSpec};
use understudy_learner::{Claim, RunFolder};
use understudy_model::Archive;

use crate::arguments::RunFlags;
use crate::config::{Config, IfOccupied, Keys, Resolved, Trial};
use crate::memory::{self, Roles};

/// A resolved config, with the demonstrations and the policies that it names.
pub struct Plan {
    pub(crate) config: Config,
    /// The keys that the user and any stored config gave. All others are defaults.
    pub(crate) given: Keys,
    /// The candidates to choose among before training, or none if the config stands as it is.
    pub(crate) trials: Vec<Trial>,
    pub(crate) spec: RunSpec,
    pub(crate) demos: Arc<[History]>,
    pub(crate) corrections: Arc<[History]>,
    /// This is `None` without demonstrations, or if they have no rewards.
    pub(crate) demo_return: Option<f64>,
    /// What was assumed or left out in reading the environment and the demonstrations.
    pub(crate) notes: Vec<String>,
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
        config.device()?.check()?;
        let spec = config.spec(inputs.spaces)?;
        let mut notes = inputs.notes;
        if !spec.settings.network.action_low.is_empty() {
            let network = &spec.settings.network;
            notes.push(format!(
                "actions range from {:.4?} to {:.4?}; set network.action_low and \
                 network.action_high to [] for the environment's own bounds",
                network.action_low, network.action_high
            ));
        }
        let demo_return = inputs.demos.as_ref().and_then(|demos| demos.mean_return);
        Ok(Self {
            spec,
            config,
            given,
            trials,
            demos: inputs.demos.map(|demos| demos.episodes).unwrap_or_default().into(),
            corrections: inputs.corrections.into(),
            demo_return,
            notes,
            start_from: inputs.source.map(|(_, policy)| policy),
            partner: inputs.partner,
        })
    }

    pub(crate) fn check_memory(&self, roles: Roles) -> Result<()> {
        let needs = MemoryNeeds::of(self.config.builder()?, &self.spec, self.config.steps);
        let demos = self.demos.iter().chain(&*self.corrections).map(History::bytes).sum();
        memory::check(&self.config, &needs, demos, roles)
    }

    pub(crate) fn claim_folder(&self) -> Result<Claim> {
        Ok(RunFolder::new(&self.config.out).claim(&self.spec.id)?)
    }
}
