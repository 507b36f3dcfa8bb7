//! Values and rewards as distributions over evenly spaced bins of their squashed size.

use std::sync::Once;

use tracing::warn;
use understudy_common::settings::MuzeroSettings;

/// This is the ε of the transform h(x) = sign(x) (√(|x| + 1) - 1) + εx, which keeps it invertible.
const EPSILON: f64 = 0.001;

/// The bins, from `-limit` to `limit`, over which a value or a reward is predicted.
#[derive(Clone, Copy, Debug)]
pub struct Support {
    limit: f32,
    bins: usize,
}

impl Support {
    pub fn of(settings: &MuzeroSettings) -> Self {
        Self { limit: settings.support as f32, bins: settings.support_bins }
    }

    /// Shares `mass` between the two bins around the value.
    pub fn encode(self, value: f32, mass: f32, bins: &mut [f32]) {
        static WARNING: Once = Once::new();
        let position = squash(value);
        if position.abs() > 1.001 * self.limit {
            WARNING.call_once(|| {
                warn!(
                    "a return of {value} counts as only {:.3} in size, which is all that the \
                     networks can predict; start a new run with --set muzero.support={:.1}",
                    unsquash(self.limit),
                    Self::limit_for(value.abs())
                );
            });
        }
        self.spread(position, mass, bins);
    }

    /// The limit that leaves room for values of twice this size.
    pub fn limit_for(size: f32) -> f64 {
        squash(2.0 * size).into()
    }

    /// Returns each bin's position. A value is [`unsquash`] of the expected position.
    pub(crate) fn positions(self) -> Vec<f32> {
        (0..self.bins).map(|bin| bin as f32 * self.spacing() - self.limit).collect()
    }

    fn spread(self, position: f32, mass: f32, bins: &mut [f32]) {
        let bin = (position.clamp(-self.limit, self.limit) + self.limit) / self.spacing();
        let below = (bin as usize).min(self.bins - 2);
        bins[below + 1] = mass * (bin - below as f32);
        bins[below] = mass - bins[below + 1];
    }

    fn spacing(self) -> f32 {
        2.0 * self.limit / (self.bins - 1) as f32
    }
}

fn squash(value: f32) -> f32 {
    value.signum() * ((value.abs() + 1.0).sqrt() - 1.0) + EPSILON as f32 * value
}

/// Inverts [`squash`]. It needs double precision, as it takes the difference of two close numbers.
pub(crate) fn unsquash(position: f32) -> f32 {
    let root = ((1.0 + 4.0 * EPSILON * (f64::from(position.abs()) + 1.0 + EPSILON)).sqrt() - 1.0)
        / (2.0 * EPSILON);
    position.signum() * (root * root - 1.0) as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transform_has_its_known_values_and_an_inverse() {
        assert!((squash(10.0) - 2.326_624_8).abs() < 1e-6 && (squash(-3.0) + 1.003).abs() < 1e-6);
        for value in [-247.0, -3.0, 0.0, 0.01, 1.0, 10_000.0] {
            assert!(
                (unsquash(squash(value)) - value).abs() <= 1e-5 * value.abs().max(1.0),
                "{value}"
            );
        }
    }

    #[test]
    fn bins_may_be_any_distance_apart() {
        let cases = [
            (15.0, 31, 2.3, [(17, 0.7), (18, 0.3)], 2.3),
            (2.0, 9, 0.6, [(5, 0.8), (6, 0.2)], 0.6),
            (2.0, 9, 9.0, [(7, 0.0), (8, 1.0)], 2.0),
        ];
        for (limit, count, position, shares, decoded) in cases {
            let support = Support { limit, bins: count };
            let mut bins = vec![0.0; count];
            support.spread(position, 1.0, &mut bins);
            assert!(
                shares.iter().all(|&(bin, share)| (bins[bin] - share).abs() < 1e-5),
                "{bins:?}"
            );
            let mean: f32 =
                bins.iter().zip(support.positions()).map(|(share, at)| share * at).sum();
            assert!((mean - decoded).abs() < 1e-5);
        }
    }
}
