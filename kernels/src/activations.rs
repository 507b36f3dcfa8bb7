//! Activation functions with no branch or call, so that the compiler vectorises loops around them.

use std::f32::consts::{LN_2, LOG2_E};

#[inline(always)]
pub(crate) fn tanh(x: f32) -> f32 {
    2.0 * sigmoid(2.0 * x) - 1.0
}

/// Returns the logistic function to within 2e-7.
#[inline(always)]
pub(crate) fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// Returns eˣ, held flat beyond ±30 so that nothing overflows or becomes denormal.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    /// Adding this rounds a small number, and leaves the integer in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    // The result is a power of two times the exponential of a remainder, whose series is short.
    let exponent = x.clamp(-30.0, 30.0);
    let rounded = exponent * LOG2_E + ROUNDER;
    let remainder = exponent - (rounded - ROUNDER) * LN_2;
    let terms = [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let series = terms.into_iter().fold(1.0 / 720.0, |sum, term| sum * remainder + term);
    f32::from_bits(rounded.to_bits().wrapping_add(127) << 23) * series
}

/// Returns the maximum in one instruction, where `f32::max` takes several to pass over a NaN.
#[inline(always)]
pub fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sigmoid_is_exact_to_rounding() {
        for x in (-4_000..4_000).map(|step| step as f32 / 100.0).chain([-1e30, 1e30]) {
            assert!(
                (f64::from(sigmoid(x)) - 1.0 / (1.0 + f64::from(-x).exp())).abs() < 2e-7,
                "{x}"
            );
        }
        assert!(sigmoid(f32::NAN).is_nan());
    }
}
