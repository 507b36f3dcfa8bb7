//! A learned reward for `_reward.py`.

use std::path::PathBuf;

use pyo3::prelude::*;
use understudy::DeviceChoice;
use understudy_common::{Column, History};

use crate::arrays::{self, Parts};
use crate::{failure, which};

#[pyclass(frozen, module = "understudy._native")]
pub(crate) struct LearnedReward(understudy::LearnedReward);

#[pymethods]
impl LearnedReward {
    #[new]
    fn new(run: PathBuf, policy: &str) -> PyResult<Self> {
        understudy::LearnedReward::load(&run, which(policy)?, DeviceChoice::Cpu)
            .map(Self)
            .map_err(failure)
    }

    fn describe(&self) -> String {
        let spec = self.0.spec();
        let imitation = spec.settings.imitation.clone().unwrap_or_default();
        let mut description = arrays::describe(&spec.spaces);
        description["unread"] = self.0.unread_parts().into();
        description["reads_actions"] = self.0.reads_actions().into();
        description["reads_next"] = (imitation.discriminator.observations() > 1).into();
        description["context"] = imitation.context().into();
        description["mask_width"] = spec.spaces.mask_column().width().into();
        description["absorbing_reward"] = self.0.absorbing_reward().into();
        description["env_reward_weight"] = imitation.env_reward_weight.into();
        description["discount"] = spec.settings.learner.discount.into();
        description.to_string()
    }

    /// Scores consecutive steps, which have one more observation and mask than actions.
    fn score(
        &self,
        observations: Parts<'_>,
        actions: Option<Parts<'_>>,
        masks: &[u8],
    ) -> PyResult<Vec<f32>> {
        let spaces = &self.0.spec().spaces;
        let mut steps = History::new(spaces);
        steps.observations = arrays::columns(&spaces.observation, &observations)?;
        let count = steps.observations.first().map_or(0, Column::rows).saturating_sub(1);
        steps.rewards = steps.rewards.zeros_like(count);
        steps.dones = steps.dones.zeros_like(count);
        steps.masks = arrays::column(&steps.masks, masks)?;
        steps.actions =
            actions.map_or(Ok(Vec::new()), |parts| arrays::columns(&spaces.action, &parts))?;
        self.0.score(steps).map_err(failure)
    }

    fn is_success(&self, observation: Parts<'_>) -> PyResult<bool> {
        let observation = arrays::columns(&self.0.spec().spaces.observation, &observation)?;
        self.0.is_success(&observation).map_err(failure)
    }

    fn failure_penalty(&self, observation: Parts<'_>) -> PyResult<f64> {
        let observation = arrays::columns(&self.0.spec().spaces.observation, &observation)?;
        self.0.failure_penalty(&observation).map_err(failure)
    }
}
