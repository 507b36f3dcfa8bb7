//! The sizes in bytes that follow from a run's spaces, and the defaults that keep them small.

use understudy_common::settings::Settings;
use understudy_common::{Algorithm, RunSpec, Spaces, TableSpec};
use understudy_model::{GaussianNoise, PolicyModel};

use crate::Builder;

/// By default, a batch takes about this much at most, as it arrives and once it is encoded.
const BATCH_BYTES: usize = 128 << 20;
const FEWEST_WINDOWS: usize = 4;
/// By default, the slices that one actor is still writing take about this much at most.
const UNSENT_BYTES: usize = 256 << 20;
/// A learner holds its weights, their gradient, Adam's two moments, their average, and copies to
/// publish and to save.
const LEARNER_COPIES: usize = 10;
/// An actor holds the weights that it acts with, those that it evaluates, and a message of each.
const ACTOR_COPIES: usize = 4;

/// The least memory, in bytes, that each part of a run will take.
pub struct MemoryNeeds {
    /// One copy of the policy's weights.
    pub policy: usize,
    pub learner_weights: usize,
    pub batch: usize,
    /// One window of a batch, which cannot be sent in pieces.
    pub window: usize,
    pub actor_weights: usize,
    pub actor_slices: usize,
    /// One slice, which cannot be sent in pieces.
    pub slice: usize,
    /// The replay table when the run ends, if its pictures do not compress. A queue, which is drained, counts as empty.
    pub table: usize,
}

impl MemoryNeeds {
    /// `steps` is the run's limit, if it has one.
    pub fn of(builder: &dyn Builder, spec: &RunSpec, steps: Option<u64>) -> Self {
        let table = builder.table(spec);
        let policy = size_of::<f32>()
            * PolicyModel::config(spec, GaussianNoise::BeforeTanh).parameter_count();
        let spaces = &spec.spaces;
        let collected = usize::from(builder.needs_experience()) * spaces.observation.row_bytes();
        let slice = collected * slice_rows(&spec.settings, &table);
        let stored = (steps.unwrap_or(u64::MAX) as usize).saturating_mul(spaces.seats);
        let stored = if table.is_queue() { 0 } else { stored.min(table.storage.capacity_steps) };
        Self {
            policy,
            learner_weights: LEARNER_COPIES * policy,
            batch: spec.settings.learner.batch_size * training_bytes(spaces, &table),
            window: collected * (table.window.span() + 1),
            actor_weights: ACTOR_COPIES * policy,
            actor_slices: spec.settings.actor.envs * spaces.seats * slice,
            slice,
            table: (stored * collected).min(table.storage.capacity_bytes),
        }
    }
}

/// Lowers the defaults that count steps, so that pictures do not multiply them into gigabytes.
pub(crate) fn shrink_for_large_observations(
    builder: &dyn Builder,
    spaces: &Spaces,
    settings: &mut Settings,
) {
    // A table does not depend on the names of the environment and the algorithm.
    let spec = RunSpec::with_settings("", spaces.clone(), Algorithm::Bc, settings.clone());
    let table = builder.table(&spec);
    let row_bytes = spaces.observation.row_bytes();
    let lower = |count: &mut usize, budget: usize, each: usize, fewest: usize| {
        *count = (budget / each.max(1)).max(fewest).min(*count);
    };
    let per_env = spaces.seats * slice_rows(settings, &table) * row_bytes;
    lower(&mut settings.actor.envs, UNSENT_BYTES, per_env, 1);
    let per_window = training_bytes(spaces, &table);
    lower(&mut settings.learner.batch_size, BATCH_BYTES, per_window, FEWEST_WINDOWS);
    lower(&mut settings.replay.warmup_steps, settings.replay.capacity_bytes / 4, row_bytes, 1);
    if let Some(imitation) = &mut settings.imitation {
        let both_sides = 2 * size_of::<f32>() * spaces.observation.features();
        lower(&mut imitation.batch_size, BATCH_BYTES, both_sides, FEWEST_WINDOWS);
    }
}

fn slice_rows(settings: &Settings, table: &TableSpec) -> usize {
    settings.actor.slice_steps + table.window.span() - table.stride + 1
}

/// The larger of a window as it is stored, and of the observations that a learner encodes of it.
fn training_bytes(spaces: &Spaces, table: &TableSpec) -> usize {
    let rows = table.window.span() + 1;
    let encoded_rows = if table.stride > 1 { rows } else { 2 };
    let encoded = encoded_rows * size_of::<f32>() * spaces.observation.features();
    encoded.max(rows * spaces.observation.row_bytes())
}

#[cfg(test)]
mod tests {
    use understudy_common::Space;

    use super::*;
    use crate::{ALGORITHMS, default_spec};

    #[test]
    fn the_largest_observation_gets_defaults_that_can_run_and_a_small_one_keeps_them() {
        for &builder in ALGORITHMS {
            let spec = |shape: &[usize]| {
                let spaces = Spaces::new(Space::bytes(shape, 255), Space::Discrete(2));
                default_spec("test", spaces, builder, true)
            };
            let large = spec(&[512, 512, 4]);
            let needs = MemoryNeeds::of(builder, &large, None);
            assert!(needs.actor_slices <= UNSENT_BYTES, "{}", builder.name());
            assert!(needs.batch <= 5 * BATCH_BYTES, "{}", builder.name());
            assert_eq!(large.settings.replay.warmup_steps, 512);
            assert_eq!(spec(&[32, 32]).settings.learner, spec(&[4]).settings.learner);
        }
    }
}
