//! `score` rates how much each episode of a file looks like a run's demonstrations.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::LearnedReward;
use crate::arguments::{Common, PolicyFlags};

pub(super) fn score(policy: &PolicyFlags, path: &Path, common: Common) -> Result<()> {
    let which = policy.which.or(LearnedReward::USUAL);
    let reward = LearnedReward::load(&policy.run, which, policy.device)?;
    let spec = reward.spec();
    let run = policy.run.display();
    let file = understudy_demos::read(path)?;
    ensure!(
        file.summary().has_actions || !reward.reads_actions(),
        "{} has no actions, which the reward of {run} depends on; train with \
         --set imitation.discriminator=state-only and no halved actions",
        path.display()
    );
    let mut spaces = spec.spaces.clone();
    // The policy uses only a part of the environment's range, which other players need not keep to.
    if !spec.settings.network.action_low.is_empty() {
        spaces = spaces.with_unbounded_controls();
    }
    let mut rewards = Vec::new();
    let mut lines = vec!["EPISODE     STEPS  MEAN REWARD".to_owned()];
    for (index, episode) in file.fit_each(&spaces)?.iter().enumerate() {
        let steps = episode.iter().flat_map(|episode| reward.score_valid(episode)).map(f64::from);
        let count = episode.as_ref().map_or(0, |episode| episode.len());
        let mean = Some(steps.sum::<f64>() / count as f64).filter(|mean| mean.is_finite());
        let shown = mean.map_or("-".to_owned(), |mean| format!("{mean:.4}"));
        lines.push(format!("{index:7}{count:10}{shown:>13}"));
        rewards.push(mean);
    }
    common.report(&json!({ "episode_rewards": rewards }), lines.join("\n"))
}
