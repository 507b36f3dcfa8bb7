//! The tunable parts of a run. Each setting's help line and default stand beside it, and an
//! algorithm may replace that default with its own. `docs/config.md` lists them for users.

mod algorithms;
mod game;
mod imitation;
mod muzero;
mod network;
mod roles;
mod section;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::TableSpec;

pub use algorithms::{
    BcSettings, DdpgSettings, DqnSettings, Exploration, Noise, SacSettings, SoftQSettings,
    VtraceSettings,
};
pub use game::{GameSettings, Opponent};
pub use imitation::{DiscriminatorKind, ImitationSettings, RewardForm};
pub use muzero::{MuzeroNetwork, MuzeroSettings, SearchKind};
pub use network::{ContinuousHead, NetworkSettings};
pub use roles::{
    ActorSettings, EvaluationSettings, LearnerSettings, MAX_ENVS, MAX_EPISODES, ReplaySettings,
    Sampler,
};
pub use section::{Section, SettingError, within};

/// Every section of a run's config.
///
/// Version 1 of the protocol requires the algorithms' sections that are fields here. A later
/// algorithm declares its section in its own folder, and reaches it by [`Self::section`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub network: NetworkSettings,
    pub learner: LearnerSettings,
    pub actor: ActorSettings,
    #[serde(default)]
    pub game: GameSettings,
    pub replay: ReplaySettings,
    pub evaluation: EvaluationSettings,
    pub dqn: DqnSettings,
    pub soft_q: SoftQSettings,
    pub sac: SacSettings,
    pub ddpg: DdpgSettings,
    #[serde(default)]
    pub vtrace: VtraceSettings,
    #[serde(default)]
    pub muzero: MuzeroSettings,
    pub bc: BcSettings,
    /// This section is present when the run learns from a discriminator's reward.
    pub imitation: Option<ImitationSettings>,
    /// The table that the algorithm derives from the other settings, for replay. It is no part of a
    /// user's config, and learners of the first release send none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<TableSpec>,
    /// The other sections, by name. Replay passes them on without knowing them.
    #[serde(flatten)]
    pub sections: BTreeMap<String, toml::Table>,
}

impl Settings {
    /// The values of a section that is declared elsewhere, checked against its ranges.
    pub fn section<S: Section>(&self) -> Result<S, String> {
        let table = self.sections.get(S::NAME).cloned().unwrap_or_default();
        let section: S = table.try_into().map_err(|error: toml::de::Error| {
            format!("the section `{}` is unusable: {}", S::NAME, error.message())
        })?;
        section.check_ranges().map_err(|error| error.to_string())?;
        Ok(section)
    }

    pub fn set_section<S: Section>(&mut self, section: &S) {
        let table = toml::Table::try_from(section).expect("a section holds only plain values");
        self.sections.insert(S::NAME.to_owned(), table);
    }

    /// The number of windows in each training batch that imitation takes from demonstrations.
    pub fn demo_windows(&self) -> usize {
        let fraction = self.imitation.as_ref().map_or(0.0, |imitation| imitation.demo_fraction);
        (self.learner.batch_size as f64 * fraction) as usize
    }

    /// The weight of the cloning loss, which is 0 unless batches have demonstrations to copy.
    pub fn cloning_weight(&self) -> f64 {
        let imitation = self.imitation.as_ref().filter(|_| self.demo_windows() > 0);
        imitation.map_or(0.0, |imitation| imitation.cloning_weight)
    }

    /// The run's `imitation.failure_penalty`, or 0 if it does not imitate.
    pub fn failure_penalty(&self) -> f64 {
        self.imitation.as_ref().map_or(0.0, |imitation| imitation.failure_penalty)
    }

    /// Whether the run imitates, and takes a termination that is a success for a time limit.
    pub fn judges_endings(&self) -> bool {
        self.imitation.as_ref().is_some_and(|imitation| imitation.judge_endings)
    }

    /// Whether training compares terminations with the demonstrations' endings.
    pub fn compares_endings(&self) -> bool {
        self.judges_endings() || self.failure_penalty() > 0.0
    }

    /// Whether the environment's reward takes part in training.
    pub fn reads_env_reward(&self) -> bool {
        self.imitation.as_ref().is_none_or(|imitation| imitation.env_reward_weight > 0.0)
    }

    /// The number of windows in each training batch that come from replay.
    pub fn replay_windows(&self) -> usize {
        self.learner.batch_size - self.demo_windows()
    }

    /// The number of steps before a window's start that training reads.
    pub fn context(&self) -> usize {
        self.imitation.as_ref().map_or(0, ImitationSettings::context)
    }

    pub fn validate(&self) -> Result<(), SettingError> {
        self.network.validate()?;
        // The absorbing state's value is its reward over (1 - discount).
        let max_discount = if self.imitation.is_some() { 0.9999 } else { 1.0 };
        within("learner.discount", self.learner.discount, 0.0..=max_discount)?;
        self.learner.check_ranges()?;
        self.imitation.iter().try_for_each(ImitationSettings::validate)?;
        self.actor.check_ranges()?;
        let slice_steps = self.actor.slice_steps + self.learner.n_step;
        self.replay.validate(self.context().saturating_add(slice_steps))?;
        self.evaluation.check_ranges()?;
        self.game.check_ranges()?;
        self.dqn.check_ranges()?;
        self.soft_q.check_ranges()?;
        self.sac.validate()?;
        self.ddpg.check_ranges()?;
        self.vtrace.check_ranges()?;
        self.muzero.check_ranges()?;
        self.bc.check_ranges()?;
        self.table.iter().try_for_each(TableSpec::validate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame;

    crate::section! {
        /// A section that this crate's `Settings` has no field for.
        struct Novel in "novel" {
            /// Updates between two steps of the policy.
            delay: u64 = 2, within 1..=10;
            /// A deviation.
            noise: f64 = 0.5;
        }
    }

    #[test]
    fn an_unknown_section_survives_the_wire_and_a_file_and_is_checked() {
        let mut settings = Settings::default();
        assert_eq!(settings.section(), Ok(Novel { delay: 2, noise: 0.5 }));
        settings.set_section(&Novel { delay: 3, noise: 1.0 });
        let sent: Settings = frame::decode(&frame::encode(&settings).unwrap()[4..]).unwrap();
        let stored: Settings = toml::from_str(&toml::to_string(&sent).unwrap()).unwrap();
        assert_eq!(stored.section(), Ok(Novel { delay: 3, noise: 1.0 }));

        settings.set_section(&Novel { delay: 0, noise: 1.0 });
        let error = settings.section::<Novel>().unwrap_err();
        assert_eq!(error, "`novel.delay` is 0, but must be from 1 to 10");
    }
}
