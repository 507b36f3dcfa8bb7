//! The centre and spread of each number of an observation's part, from samples of it.

use std::ops::RangeInclusive;
use std::sync::Once;

use tracing::warn;
use understudy_common::{BoxSpace, Column, DType, Space, UnitList};

use crate::layers::convolution::Image;

/// A feature that varies less than this is constant, and is left unscaled.
const SMALLEST_DEVIATION: f64 = 1e-6;
/// Bounds up to this far apart tell how large a count can get.
const WIDEST_COUNT: f32 = 255.0;
/// Quantiles are taken of an even spread of about this many rows, or fewer if they are wide.
const QUANTILE_ROWS: usize = 4_096;
const QUANTILE_NUMBERS: usize = 1 << 22;
/// A value is an outlier if it lies this many times the range of the middle 96% beyond that range.
const OUTLIER_RANGES: f64 = 100.0;

/// The weighted running sums of one feature.
#[derive(Clone, Copy, Default)]
struct Moments {
    weight: f64,
    sum: f64,
    squares: f64,
    has_fraction: bool,
}

/// Returns the centre and the spread of each feature of the part in `column`.
///
/// An image has one scale for all its pixels, and `units` one for each number of a unit's vector.
/// Flags and counts are scaled by their bounds at least, since a rare one would be blown up.
pub(crate) fn standardize(
    space: &Space,
    column: usize,
    units: Option<UnitList>,
    sources: &[Vec<&[Column]>],
) -> (Vec<f32>, Vec<f32>) {
    let is_image = Image::of(space).is_some();
    let period = units.map_or(if is_image { 1 } else { space.features() }, |units| units.width);
    let mut moments = vec![Moments::default(); period];
    let ordinary = ordinary_ranges(column, period, sources);
    for source in sources {
        let weight = 1.0 / source.iter().map(|columns| columns[0].rows()).sum::<usize>() as f64;
        for (columns, row) in
            source.iter().flat_map(|run| (0..run[0].rows()).map(move |row| (run, row)))
        {
            for (slot, values) in numbers(&columns[column], row).chunks_exact(period).enumerate() {
                if units.is_none_or(|units| units.flags(columns, row)[slot] != 0) {
                    for ((each, ordinary), value) in moments.iter_mut().zip(&ordinary).zip(values) {
                        if ordinary.contains(value) {
                            each.add(*value, weight);
                        } else {
                            warn_of_outlier(*value);
                        }
                    }
                }
            }
        }
    }
    let scales = moments.into_iter().enumerate().map(|(index, moments)| {
        let (mean, deviation) = moments.mean_and_deviation();
        let least = if moments.has_fraction || is_image { 0.0 } else { half_range(space, index) };
        let varies = deviation.max(least) > SMALLEST_DEVIATION * mean.abs().max(1.0);
        (mean as f32, if varies { deviation.max(least) as f32 } else { 1.0 })
    });
    scales.collect::<Vec<_>>().into_iter().cycle().take(space.features()).unzip()
}

/// Returns the values that count towards the moments of each of `period` features.
fn ordinary_ranges(
    column: usize,
    period: usize,
    sources: &[Vec<&[Column]>],
) -> Vec<RangeInclusive<f64>> {
    let runs = sources.iter().flatten().map(|run| &run[column]);
    let Some(first) = runs.clone().next().filter(|first| first.dtype() == DType::F32) else {
        return vec![f64::MIN..=f64::MAX; period];
    };
    let most = QUANTILE_ROWS.min(QUANTILE_NUMBERS / first.width()).max(1);
    let stride = runs.clone().map(Column::rows).sum::<usize>().div_ceil(most).max(1);
    let rows = runs.flat_map(|run| run.values::<f32>().chunks_exact(run.width()));
    let sample: Vec<f32> = rows.step_by(stride).flatten().copied().collect();
    let range = |feature: usize| {
        let mut values = Vec::from_iter(sample.iter().skip(feature).step_by(period).copied());
        let Some(last) = values.len().checked_sub(1) else { return f64::MIN..=f64::MAX };
        let tail = last / 50;
        let [low, high] = [tail, last - tail]
            .map(|rank| f64::from(*values.select_nth_unstable_by(rank, f32::total_cmp).1));
        // A number that is nearly always the same, such as a rare force, has no range to go by.
        let width = if high > low { high - low } else { 10.0 * high.abs().max(1.0) };
        low - OUTLIER_RANGES * width..=high + OUTLIER_RANGES * width
    };
    (0..period).map(range).collect()
}

fn warn_of_outlier(value: f64) {
    static WARNING: Once = Once::new();
    WARNING.call_once(|| {
        warn!(
            "an observation holds {:e}, far from the usual values, so the normaliser leaves it out",
            value as f32
        );
    });
}

/// Random play covers little of where a trained policy goes, so it should not have an unbounded
/// number magnified. One in very small units still is, or no network would notice it.
pub(crate) fn widen_unbounded(bounds: &BoxSpace, spreads: &mut [f32]) {
    const MAX_WIDENING: f32 = 16.0;
    for (spread, (low, high)) in spreads.iter_mut().zip(bounds.low.iter().zip(&bounds.high)) {
        if (high - low).is_infinite() {
            *spread = spread.max((MAX_WIDENING * *spread).min(1.0));
        }
    }
}

fn half_range(space: &Space, index: usize) -> f64 {
    let Space::Box(bounds) = space else { return 1.0 };
    let range = bounds.high[index] - bounds.low[index];
    if range <= WIDEST_COUNT { f64::from(range) / 2.0 } else { 1.0 }
}

fn numbers(column: &Column, row: usize) -> Vec<f64> {
    match column.dtype() {
        DType::F32 => column.row::<f32>(row).iter().map(|&value| value.into()).collect(),
        DType::U8 => column.row::<u8>(row).iter().map(|&value| value.into()).collect(),
        DType::I32 => column.row::<i32>(row).iter().map(|&value| value.into()).collect(),
    }
}

impl Moments {
    fn add(&mut self, value: f64, weight: f64) {
        self.weight += weight;
        self.sum += weight * value;
        self.squares += weight * value * value;
        self.has_fraction |= value as i64 as f64 != value;
    }

    fn mean_and_deviation(self) -> (f64, f64) {
        let weight = self.weight.max(f64::MIN_POSITIVE);
        let mean = self.sum / weight;
        (mean, (self.squares / weight - mean * mean).max(0.0).sqrt())
    }
}
