//! Behaviour cloning (Pomerleau, 1991): supervised learning of the demonstrated actions.

pub(crate) mod candidates;
mod learning;
#[cfg(test)]
mod tests;

use understudy_common::settings::{ContinuousHead, Settings};
use understudy_common::{Random, RunSpec, Space, TableSpec};
use understudy_model::{ArchiveError, GaussianNoise};

use self::candidates::MOST_PLAIN_FEATURES;
use self::learning::CloningLearner;
use crate::acting::HeadPolicy;
use crate::{Abilities, Builder, Learner, LearnerSetup, Policy, PolicySetup, Task};

/// From this many demonstrated steps on, there is enough to train a wide flow.
const STEPS_FOR_A_WIDE_FLOW: usize = 5_000;
/// Demonstrations cover so few dimensions densely, and smoothing would only blur a switch between
/// two ways of acting.
const MOST_DENSE_FEATURES: usize = 8;
/// Clipping keeps a number that hardly varies in the demonstrations from swamping the others.
const INPUT_LIMIT: f64 = 5.0;

pub(crate) struct Cloning;

impl Builder for Cloning {
    fn name(&self) -> &'static str {
        "bc"
    }

    fn acts_in(&self, _: &Space) -> bool {
        true
    }

    fn abilities(&self) -> Abilities {
        Abilities { memory: true, turns: true, flow_head: true, ..Abilities::default() }
    }

    fn needs_experience(&self) -> bool {
        false
    }

    fn defaults(&self, task: &Task, requested: &Settings, settings: &mut Settings) {
        // With a memory, each window is a whole sequence.
        let has_memory = requested.network.lstm_width > 0 || !task.spaces.functions.is_empty();
        settings.learner.batch_size = if has_memory { 8 } else { 64 };
        settings.learner.n_step = 1;
        let is_continuous = task.spaces.action.is_continuous();
        let features = task.spaces.observation.features();
        let is_plain = is_continuous && features <= MOST_PLAIN_FEATURES;
        if requested.network.head == ContinuousHead::Flow || requested.network.chunk_steps > 1 {
            let width = if demo_steps(task) < STEPS_FOR_A_WIDE_FLOW { 128 } else { 256 };
            settings.network.head = ContinuousHead::Flow;
            settings.network.hidden = vec![width; 3];
            settings.learner.batch_size = 256;
            settings.learner.learning_rate = 2e-3;
            settings.bc.cosine_decay = true;
            // A flow gains from every episode, and its held-out loss says little of how it plays.
            settings.bc.held_out = 0.02;
        } else if is_plain && !has_memory && features > MOST_DENSE_FEATURES {
            settings.network.input_limit = INPUT_LIMIT;
            settings.bc.mixing = 0.5;
            settings.bc.l1_weight = 1e-4;
        } else if task.reads_camera() {
            settings.network.hidden = vec![256];
            settings.bc.cosine_decay = true;
        }
        if task.reads_camera() {
            // Without shifts, a network soon knows each frame by heart.
            settings.learner.image_shift = 2;
        }
    }

    fn default_steps(&self, task: &Task, settings: &Settings) -> u64 {
        let passes = |count: u64| count * demo_steps(task) as u64;
        match settings.network.head {
            // The penalty takes a while to drop the inputs that explain nothing.
            ContinuousHead::Gaussian if settings.bc.l1_weight > 0.0 => passes(100).max(800_000),
            ContinuousHead::Gaussian if task.reads_camera() => passes(70).max(400_000),
            ContinuousHead::Gaussian => passes(100).max(400_000),
            // A flow sees each step with new noise, so it gains from more passes over a small set.
            ContinuousHead::Flow => passes(100).max(passes(200).clamp(1_000_000, 8_000_000)),
        }
    }

    fn table(&self, spec: &RunSpec) -> TableSpec {
        match spec.settings.network.chunk_steps {
            _ if spec.memory_width() > 0 => TableSpec::sequences(spec).with_burn_in(),
            1 => TableSpec::overlapping(spec, spec.settings.learner.n_step),
            chunk_steps => TableSpec::overlapping(spec, chunk_steps),
        }
    }

    fn held_out(&self, settings: &Settings) -> f64 {
        settings.bc.held_out
    }

    fn policy(&self, setup: PolicySetup) -> Result<Box<dyn Policy>, ArchiveError> {
        Ok(Box::new(HeadPolicy::load(setup, GaussianNoise::AfterTanh)?))
    }

    fn learner(
        &self,
        setup: LearnerSetup,
        random: &mut Random,
    ) -> Result<Box<dyn Learner>, ArchiveError> {
        Ok(Box::new(CloningLearner::new(setup, random)?))
    }
}

fn demo_steps(task: &Task) -> usize {
    task.demos.map_or(0, |demos| demos.steps)
}
