//! Converts a discriminator's logit l to a reward, where D = sigmoid(l).

use std::f32::consts::LN_2;

use understudy_common::settings::RewardForm;

/// This floor under 1 - D keeps the classic reward below 18.43.
pub(crate) const CLASSIC_FLOOR: f64 = 1e-8;

pub(crate) fn reward(form: RewardForm, logit: f32) -> f32 {
    match form {
        RewardForm::Logit => logit,
        RewardForm::Classic => {
            (-(1.0 / (1.0 + f64::from(logit).exp()) + CLASSIC_FLOOR).ln()).max(0.0) as f32
        }
        RewardForm::LogD => logit.min(0.0) - (-logit.abs()).exp().ln_1p(),
    }
}

/// Penalises an action by halving its reward. Halving would raise a negative logit, so that is left
/// alone, and the form ln D halves D instead.
pub(crate) fn halved(form: RewardForm, reward: f32) -> f32 {
    match form {
        RewardForm::Logit | RewardForm::Classic => reward.min(reward / 2.0),
        RewardForm::LogD => reward - LN_2,
    }
}

#[cfg(test)]
mod tests {
    use super::RewardForm::{Classic, LogD, Logit};
    use super::*;

    #[test]
    fn each_form_has_its_known_values() {
        let cases = [
            (Logit, -2.0, -2.0, -2.0),
            (Logit, 2.0, 2.0, 1.0),
            (Classic, 0.0, LN_2, LN_2 / 2.0),
            (Classic, 2.0, 2.127, 1.0635),
            (Classic, 1e4, 18.4207, 9.2103),
            (Classic, -1e4, 0.0, 0.0),
            (LogD, 0.0, -LN_2, -2.0 * LN_2),
            (LogD, -100.0, -100.0, -100.0 - LN_2),
            (LogD, 100.0, 0.0, -LN_2),
        ];
        for (form, logit, whole, half) in cases {
            let found = reward(form, logit);
            assert!((found - whole).abs() < 1e-4, "{form:?} of {logit} is {found}");
            assert!((halved(form, found) - half).abs() < 1e-4, "{form:?} of {logit}, halved");
        }
    }
}
