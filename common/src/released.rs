//! What the first release knew of its algorithms, frozen. Programs written against it still call
//! these functions, and its learners and snapshots describe no table. The `agents` crate has the
//! current rules.

#![allow(deprecated)]

use std::str::FromStr;

use crate::ExtraColumn::{ChildVisits, LogProbs, RootValues, Steps, ToPlay};
use crate::settings::{ImitationSettings, Sampler, Settings};
use crate::{Algorithm, History, RunSpec, Space, Spaces, TableSpec, Window};

impl RunSpec {
    #[deprecated(note = "use `understudy_agents::default_spec` or `RunSpec::with_settings`")]
    pub fn new(env: &str, spaces: Spaces, algo: Algorithm, imitating: bool) -> Self {
        let settings = Settings::suited_to(&spaces, algo, imitating);
        Self::with_settings(env, spaces, algo, settings)
    }

    #[deprecated(note = "use `TableSpec::window`")]
    pub fn window(&self) -> Window {
        self.replay_table().window
    }

    #[deprecated(note = "use `TableSpec::stride`")]
    pub fn stride(&self) -> usize {
        self.replay_table().stride
    }

    #[deprecated(note = "use `TableSpec::blank_history`")]
    pub fn blank_history(&self) -> History {
        self.replay_table().blank_history(&self.spaces)
    }

    pub(crate) fn table_of_first_release(&self) -> TableSpec {
        let settings = &self.settings;
        let clones = self.algo == Algorithm::Bc || settings.demo_windows() > 0;
        let table = if clones && self.memory_width() > 0 {
            TableSpec::sequences(self).with_burn_in()
        } else if settings.replay.sampler == Sampler::Fifo {
            TableSpec::sequences(self)
        } else if self.algo == Algorithm::Muzero {
            TableSpec::overlapping(self, settings.muzero.unroll_steps + settings.learner.n_step + 1)
        } else {
            TableSpec::overlapping(self, settings.learner.n_step)
        };
        table.with_columns(match self.algo {
            Algorithm::Vtrace => &[LogProbs],
            Algorithm::Muzero => &[ChildVisits, RootValues, Steps, ToPlay],
            _ => &[],
        })
    }
}

impl Algorithm {
    #[deprecated(note = "use `understudy_agents::Builder::acts_in`")]
    pub fn acting_in(action: &Space) -> Vec<Self> {
        let fits = |algo: &Self| match algo {
            Self::Dqn | Self::SoftQ | Self::Muzero => matches!(action, Space::Discrete(_)),
            Self::Sac | Self::Ddpg => matches!(action, Space::Box(_)),
            _ => !matches!(action, Space::MultiDiscrete(_)),
        };
        Self::VARIANTS.into_iter().filter(fits).collect()
    }

    #[deprecated(note = "use `understudy_agents::Builder::abilities`")]
    pub fn can_remember(self) -> bool {
        matches!(self, Self::Vtrace | Self::Bc)
    }

    #[deprecated(note = "use `understudy_agents::Builder::needs_experience`")]
    pub fn needs_experience(self) -> bool {
        self != Self::Bc
    }
}

/// Parses only the first release's names. `understudy_agents::find` knows all of them.
impl FromStr for Algorithm {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let wanted = name.to_lowercase().replace('_', "-");
        let found = Self::VARIANTS.into_iter().find(|algo| algo.name() == wanted);
        let known = Self::VARIANTS.map(String::from).join(", ");
        found.ok_or_else(|| format!("there is no algorithm `{name}`; use one of {known}"))
    }
}

impl Settings {
    #[deprecated(note = "use `understudy_agents::default_settings`")]
    pub fn suited_to(spaces: &Spaces, algo: Algorithm, imitating: bool) -> Self {
        let mut settings = Self::defaults(algo, imitating);
        let Self { network, learner, actor, replay, evaluation, sac, vtrace, muzero, .. } =
            &mut settings;
        if !spaces.functions.is_empty() {
            network.filters = vec![4, 8];
            network.lstm_width = 64;
            actor.slice_steps = 16;
            learner.discount = 0.95;
            learner.batch_size = match algo {
                Algorithm::Vtrace if imitating => 16,
                Algorithm::Vtrace => 64,
                _ => 8,
            };
            vtrace.entropy_weight = 0.003;
            vtrace.lambda = 0.8;
        }
        if spaces.two_players {
            network.filters.clear();
        }
        if spaces.two_players && algo == Algorithm::Muzero {
            network.hidden = vec![128, 128];
            learner.discount = 1.0;
            learner.n_step = 2;
            learner.learning_rate = 2e-3;
            replay.sampler = Sampler::Uniform;
            replay.capacity_steps = 300_000;
            muzero.state_width = 96;
            muzero.unroll_steps = 3;
            muzero.support = 0.5;
            muzero.support_bins = 3;
            muzero.q_bound = 1.0;
            muzero.evaluation_simulations = 64;
            muzero.random_moves = 0.2;
            evaluation.episodes = 100;
            evaluation.every = 500;
        }
        if spaces.has_many_controls() {
            network.hidden = vec![128, 128];
            if !imitating && matches!(algo, Algorithm::Sac | Algorithm::Ddpg) {
                learner.steps_per_update = 4.0;
                learner.n_step = 1;
                replay.sampler = Sampler::Uniform;
                sac.temperature = 1.0;
                sac.learn_temperature = true;
            }
        }
        if spaces.seats > 1 {
            vtrace.entropy_weight = 0.05;
        }
        evaluation.stochastic = spaces.seats > 1 || !spaces.functions.is_empty();
        settings
    }

    #[deprecated(note = "use `understudy_agents::default_settings` or `Settings::default`")]
    pub fn defaults(algo: Algorithm, imitating: bool) -> Self {
        let mut settings = Self::default();
        let Self { learner, actor, replay, evaluation, muzero, imitation, .. } = &mut settings;
        if imitating && algo.needs_experience() {
            *imitation = Some(ImitationSettings::default());
            learner.target_mix = 0.02;
            learner.steps_per_update = 16.0;
        }
        match algo {
            Algorithm::Bc => {
                learner.batch_size = 64;
                learner.n_step = 1;
            }
            Algorithm::Muzero => {
                learner.n_step = 30;
                learner.steps_per_update = 64.0;
                learner.publish_every = 10;
                actor.envs = 64;
                replay.capacity_steps = 100_000;
                replay.slack_steps = 2_048;
                replay.alpha = 0.5;
                replay.beta = 1.0;
                evaluation.every = 200;
                if let Some(imitation) = imitation {
                    muzero.support = 30.0;
                    imitation.cloning_weight = 1.0;
                }
            }
            Algorithm::Vtrace => {
                learner.batch_size = 32;
                learner.publish_every = 1;
                learner.average_mix = 0.05;
                actor.envs = 32;
                evaluation.every = 50;
                replay.sampler = Sampler::Fifo;
                replay.capacity_steps = 20_000;
                if let Some(imitation) = imitation {
                    imitation.update_every = 1;
                }
            }
            _ => {}
        }
        settings
    }
}
