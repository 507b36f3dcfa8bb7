//! Bounds what one wild step can do to an update, and finds it when it has done harm.

use understudy_common::settings::Settings;
use understudy_common::{Batch, DType};

/// No error below this is cut, because a rare termination or prize can honestly cause it.
pub(super) const LEAST_ERROR_LIMIT: f32 = 100.0;
/// An error is cut to this many times the size that nine in ten stay below.
const ERROR_LIMIT_FACTOR: f32 = 20.0;
/// The square of a number this large is near the end of what a sum of `f32` can hold.
const WILD: f32 = 1e9;

/// Returns the limit for the next update, from the latest errors, if there are any.
pub(super) fn error_limit(errors: &[f32]) -> Option<f32> {
    let mut sizes = Vec::from_iter(errors.iter().map(|error| error.abs()));
    let last = sizes.len().checked_sub(1)?;
    let usual = *sizes.select_nth_unstable_by(last * 9 / 10, f32::total_cmp).1;
    Some((ERROR_LIMIT_FACTOR * usual).max(LEAST_ERROR_LIMIT))
}

/// Returns a reward or an unclipped observation that is large enough to overflow a loss.
pub(super) fn wild_value(batch: &Batch, settings: &Settings) -> Option<f32> {
    let is_unclipped = settings.network.input_limit == 0.0;
    let observations = batch.rows.observations.iter().filter(|_| is_unclipped);
    let columns =
        observations.chain([&batch.rows.rewards]).filter(|part| part.dtype() == DType::F32);
    columns.flat_map(|column| column.values::<f32>()).copied().find(|value| value.abs() >= WILD)
}
