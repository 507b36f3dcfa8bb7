//! Resolves cloning's candidates into the configs that trials compare.

use anyhow::Result;
use understudy_agents::{Candidate, candidates};

use understudy_learner::STEPS_PER_CLONE_UPDATE;

use super::{Config, Inputs, Keys};
use crate::arguments::RunFlags;

/// A run that is limited to less time than this has none to spare for trials.
const FEWEST_SECONDS: f64 = 60.0;

/// One config to try, and the updates that it gets for that.
pub(crate) struct Trial {
    pub(crate) config: Config,
    pub(crate) updates: u64,
}

/// Lists the trials of a new run. There are none unless two candidates are left that agree with the
/// `given` keys and fit the run's limits.
pub(super) fn trials(config: &Config, given: &Keys, inputs: &Inputs) -> Result<Vec<Trial>> {
    let is_settled = inputs.has_begun || inputs.source.is_some();
    let is_short = config.time.is_some_and(|time| time < FEWEST_SECONDS);
    let builder = config.builder()?;
    let clones = !builder.needs_experience()
        || config.settings.imitation.as_ref().is_some_and(|each| each.clone_updates > 0);
    if is_settled || is_short || !clones || config.settings.bc.trial_episodes == 0 {
        return Ok(Vec::new());
    }
    let template = Config::template()?;
    let mut trials: Vec<Trial> = Vec::new();
    for Candidate { keys, updates } in candidates(&inputs.task(), builder.needs_experience()) {
        let set = keys.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let mut keys = Keys::from_flags(&RunFlags { set, ..RunFlags::default() }, &template)?;
        if keys.iter().any(|(key, value)| given.get(key).is_some_and(|given| given != value)) {
            continue;
        }
        keys.extend(given.clone());
        // A candidate that the user's other keys rule out is no error.
        let Ok(config) = Config::from_keys(&keys, inputs) else { continue };
        let (usual, steps_per_update) = match &config.settings.imitation {
            Some(imitation) => (imitation.clone_updates, STEPS_PER_CLONE_UPDATE),
            None => {
                let batch_size = config.settings.learner.batch_size as u64;
                (builder.default_steps(&inputs.task(), &config.settings) / batch_size, batch_size)
            }
        };
        let updates = updates.min(usual);
        let allowed = config.steps.map_or(updates, |steps| steps.div_ceil(steps_per_update));
        // The first candidate stands unless it is beaten, so it is shortened and never left out.
        if trials.is_empty() || allowed >= updates {
            trials.push(Trial { config, updates: updates.min(allowed) });
        }
    }
    if trials.len() < 2 {
        return Ok(Vec::new());
    }
    let chosen = differing_keys(&trials)?;
    trials.iter_mut().for_each(|trial| trial.config.chosen_by_trials = Some(chosen.clone()));
    Ok(trials)
}

fn differing_keys(trials: &[Trial]) -> Result<Vec<String>> {
    let all = trials.iter().map(|trial| trial.config.keys()).collect::<Result<Vec<_>>>()?;
    let differing =
        all[0].iter().filter(|&(key, value)| all.iter().any(|keys| keys.get(key) != Some(value)));
    Ok(differing.map(|(key, _)| key.to_owned()).collect())
}
