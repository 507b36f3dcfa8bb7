//! MuZero (Schrittwieser et al., 2020), with Gumbel search (Danihelka et al., 2022) or pUCT.

mod acting;
mod learning;
mod targets;

use understudy_common::ExtraColumn::{ChildVisits, RootValues, Steps, ToPlay};
use understudy_common::settings::{MuzeroNetwork, Sampler, Settings};
use understudy_common::{Random, RunSpec, Space, TableSpec};
use understudy_model::{Archive, ArchiveError, MuzeroModel, Support};

use self::acting::SearchPolicy;
use self::learning::MuzeroLearner;
use crate::{Abilities, Builder, Learner, LearnerSetup, Policy, PolicySetup, Task};

pub(crate) struct Muzero;

impl Builder for Muzero {
    fn name(&self) -> &'static str {
        "muzero"
    }

    fn acts_in(&self, action: &Space) -> bool {
        matches!(action, Space::Discrete(_))
    }

    fn abilities(&self) -> Abilities {
        Abilities { turns: true, ..Abilities::default() }
    }

    fn defaults(&self, task: &Task, _: &Settings, settings: &mut Settings) {
        settings.learner.n_step = 30;
        settings.learner.steps_per_update = 64.0;
        settings.learner.publish_every = 10;
        settings.actor.envs = 64;
        settings.replay.alpha = 0.5;
        settings.replay.beta = 1.0;
        settings.replay.capacity_steps = 100_000;
        settings.replay.slack_steps = 2_048;
        settings.evaluation.every = 200;
        if let Some(imitation) = &mut settings.imitation {
            imitation.cloning_weight = 1.0;
            // The learned reward is a logit, whose sum can be several times a task's return.
            settings.muzero.support = 30.0;
        }
        if task.spaces.two_players {
            use_board_game_defaults(task.largest_return, settings);
        }
    }

    fn default_steps(&self, _: &Task, _: &Settings) -> u64 {
        1_000_000
    }

    fn check(&self, spec: &RunSpec) -> Result<(), String> {
        let convolves = spec.settings.muzero.network == MuzeroNetwork::Convolutional;
        if convolves && !MuzeroModel::can_convolve(spec) {
            return Err(format!(
                "convolutional networks need one array of two or three axes, not {}; use \
                 muzero.network=dense",
                spec.spaces.observation
            ));
        }
        Ok(())
    }

    fn table(&self, spec: &RunSpec) -> TableSpec {
        // The last unrolled step bootstraps from the search's value n steps on.
        let steps = spec.settings.muzero.unroll_steps + spec.settings.learner.n_step + 1;
        let table = TableSpec::overlapping(spec, steps);
        // Only reanalysis and a learned reward read the observations within a window.
        let ends_only = spec.settings.muzero.reanalyse == 0.0 && spec.settings.imitation.is_none();
        TableSpec { ends_only, ..table.with_columns(&[ChildVisits, RootValues, Steps, ToPlay]) }
    }

    fn shape_keys(&self) -> &'static [&'static str] {
        &[
            "muzero.network",
            "muzero.state_width",
            "muzero.channels",
            "muzero.support",
            "muzero.support_bins",
        ]
    }

    fn multiply_adds(&self, spec: &RunSpec) -> usize {
        MuzeroModel::config(spec).multiply_adds()
    }

    fn policy(&self, setup: PolicySetup) -> Result<Box<dyn Policy>, ArchiveError> {
        Ok(Box::new(SearchPolicy::load(setup)?))
    }

    fn learner(
        &self,
        setup: LearnerSetup,
        random: &mut Random,
    ) -> Result<Box<dyn Learner>, ArchiveError> {
        Ok(Box::new(MuzeroLearner::new(setup, random)?))
    }

    fn export(&self, _: &RunSpec, _: &Archive) -> Result<Vec<u8>, String> {
        Err("a muzero policy is a search, which ONNX cannot hold; serve it with `understudy act`, \
             or `record` it and clone that with --algo bc"
            .to_owned())
    }
}

fn use_board_game_defaults(largest_return: f64, settings: &mut Settings) {
    settings.network.hidden = vec![128, 128];
    settings.learner.learning_rate = 2e-3;
    settings.learner.discount = 1.0;
    settings.learner.n_step = 2;
    settings.replay.sampler = Sampler::Uniform;
    settings.replay.capacity_steps = 300_000;
    settings.evaluation.episodes = 100;
    settings.evaluation.every = 500;
    settings.muzero.state_width = 96;
    settings.muzero.unroll_steps = 3;
    settings.muzero.evaluation_simulations = 64;
    settings.muzero.random_moves = 0.2;
    if largest_return > 1.0 {
        // A game of points needs a finer scale than a win, a draw and a loss.
        settings.muzero.support = Support::limit_for(largest_return as f32);
        return;
    }
    // A result is from -1 to 1, which the value transform takes to just under a half.
    settings.muzero.q_bound = 1.0;
    settings.muzero.support = 0.5;
    settings.muzero.support_bins = 3;
}
