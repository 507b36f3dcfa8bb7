//! The centre and spread of each number of an observation's part, from samples of it.

use understudy_common::{BoxSpace, Column, DType, Space, UnitList};

use crate::layers::convolution::Image;

/// A feature that varies less than this is constant, and is left unscaled.
const SMALLEST_DEVIATION: f64 = 1e-6;
/// Bounds up to this far apart tell how large a count can get.
const WIDEST_COUNT: f32 = 255.0;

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
    for source in sources {
        let weight = 1.0 / source.iter().map(|columns| columns[0].rows()).sum::<usize>() as f64;
        for (columns, row) in
            source.iter().flat_map(|run| (0..run[0].rows()).map(move |row| (run, row)))
        {
            for (slot, values) in numbers(&columns[column], row).chunks_exact(period).enumerate() {
                if units.is_none_or(|units| units.flags(columns, row)[slot] != 0) {
                    moments
                        .iter_mut()
                        .zip(values)
                        .for_each(|(each, &value)| each.add(value, weight));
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
