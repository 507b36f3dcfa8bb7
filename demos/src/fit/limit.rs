//! The values that each number of an observation or an action may take.

use understudy_common::{DType, Space};

/// How far rounding may carry an action past a bound without being counted as clipped, as a share
/// of its range. It is enough for float16.
const ACTION_SLACK: f32 = 1e-3;

/// The values that one number of a row may take.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub(super) low: f32,
    pub(super) high: f32,
    pub(super) whole: bool,
}

impl Limit {
    pub(super) fn nearest(self, value: f32) -> f32 {
        value.max(self.low).min(self.high)
    }

    /// A continuous number is always admitted, because it can be clipped.
    pub(super) fn admits(self, value: f32) -> bool {
        !self.whole || (value.fract() == 0.0 && (self.low..=self.high).contains(&value))
    }

    /// Returns how far a value lies beyond the bounds, as a multiple of their range, unless
    /// rounding explains it.
    pub(super) fn excess(self, value: f32) -> Option<f32> {
        let range = self.high - self.low;
        let nearest = self.nearest(value);
        let scale = if range.is_finite() && range > 0.0 { range } else { nearest.abs().max(1.0) };
        Some((value - nearest).abs() / scale).filter(|&excess| excess > ACTION_SLACK)
    }
}

pub(super) fn of_action(part: &Space) -> Vec<Limit> {
    let Space::Box(part) = part else {
        let limit = |&choices: &usize| Limit { low: 0.0, high: choices as f32 - 1.0, whole: true };
        return part.choices().iter().map(limit).collect();
    };
    let whole = part.dtype != DType::F32;
    part.low.iter().zip(&part.high).map(|(&low, &high)| Limit { low, high, whole }).collect()
}

/// Real environments stray outside the bounds that they declare, so only the type limits a box.
pub(super) fn of_observation(part: &Space) -> Vec<Limit> {
    let Space::Box(part) = part else {
        return of_action(part);
    };
    let limit = match part.dtype {
        DType::F32 => Limit { low: f32::NEG_INFINITY, high: f32::INFINITY, whole: false },
        DType::U8 => Limit { low: 0.0, high: u8::MAX.into(), whole: true },
        DType::I32 => Limit { low: i32::MIN as f32, high: i32::MAX as f32, whole: true },
    };
    vec![limit; part.low.len()]
}
