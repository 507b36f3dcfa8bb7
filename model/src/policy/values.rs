//! Action values for discrete actions, read back to the host and masked.

use burn::tensor::Tensor;
use understudy_common::Column;

use crate::{argmax, to_vec};

/// A row of values for each observation, with minus infinity for the illegal actions.
pub struct LegalValues(Column);

/// One row of [`LegalValues`].
#[derive(Clone, Copy)]
pub struct Choices<'a>(&'a [f32]);

impl LegalValues {
    /// Reads `[rows, actions]` back. Only the mask after an episode's last step can allow nothing, and it
    /// counts as allowing everything.
    pub fn new(values: Tensor<2>, masks: &Column) -> Self {
        let choices = values.dims()[1];
        let mut values = to_vec(values);
        if !masks.is_absent() {
            let rows =
                values.chunks_exact_mut(choices).zip(masks.values::<u8>().chunks_exact(choices));
            for (values, mask) in rows.filter(|(_, mask)| mask.iter().any(|&flag| flag != 0)) {
                let illegal = values.iter_mut().zip(mask).filter(|(_, flag)| **flag == 0);
                illegal.for_each(|(value, _)| *value = f32::NEG_INFINITY);
            }
        }
        Self(Column::new(choices, values))
    }

    pub fn rows(&self) -> impl Iterator<Item = Choices<'_>> {
        self.0.values().chunks_exact(self.0.width()).map(Choices)
    }
}

impl Choices<'_> {
    /// The first action with the highest value.
    pub fn best(self) -> usize {
        argmax(self.0)
    }

    pub fn value(self, action: usize) -> f32 {
        self.0[action]
    }

    /// The soft value α ln Σ exp(Q / α).
    pub fn soft_value(self, temperature: f32) -> f32 {
        self.value(self.best()) + temperature * self.exponentials(temperature).sum::<f32>().ln()
    }

    /// The probabilities softmax(Q / α).
    pub fn softmax(self, temperature: f32) -> Vec<f32> {
        let exponentials: Vec<f32> = self.exponentials(temperature).collect();
        let total: f32 = exponentials.iter().sum();
        exponentials.into_iter().map(|exponential| exponential / total).collect()
    }

    /// The probabilities when a share ε of the choices is uniform and the rest are the best.
    pub fn epsilon_greedy(self, epsilon: f32) -> Vec<f32> {
        let legal = self.0.iter().map(|&value| f32::from(value != f32::NEG_INFINITY));
        let share = epsilon / legal.clone().sum::<f32>();
        let mut probabilities: Vec<f32> = legal.map(|flag| flag * share).collect();
        probabilities[self.best()] += 1.0 - epsilon;
        probabilities
    }

    /// Each exp(Q / α) is taken relative to the best action, so that none overflows.
    fn exponentials(self, temperature: f32) -> impl Iterator<Item = f32> {
        let highest = self.value(self.best());
        self.0.iter().map(move |value| ((value - highest) / temperature).exp())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Compute;

    #[test]
    fn softmax_has_its_known_values() {
        let cases = [
            ([0.1, 0.1, 0.1], [0.33333333, 0.33333333, 0.33333333]),
            ([-0.1, 0.0, 0.1], [0.30060961, 0.33222499, 0.36716540]),
            ([0.5, -1.2, 3.2], [0.06225714, 0.01137335, 0.92636951]),
            ([-1.6, -2.0, -1.5], [0.36029662, 0.24151404, 0.39818934]),
            ([1e30, 0.0, -1e30], [1.0, 0.0, 0.0]),
        ];
        for (logits, expected) in cases {
            let mut pairs = Choices(&logits).softmax(1.0).into_iter().zip(expected);
            assert!(pairs.all(|(found, expected)| (f64::from(found) - expected).abs() < 1e-6));
        }
    }

    #[test]
    fn the_soft_value_is_stable_and_gives_the_same_probabilities() {
        let choices = Choices(&[500.0, 500.0, 0.0]);
        assert!((choices.soft_value(0.1) - 500.069_3).abs() < 1e-4);
        let choices = Choices(&[0.3, 0.1]);
        let probability = ((0.3 - choices.soft_value(0.1)) / 0.1).exp();
        assert!(
            (probability - choices.softmax(0.1)[0]).abs() < 1e-6
                && (probability - 0.880_797).abs() < 1e-6
        );
    }

    #[test]
    fn a_masked_action_has_no_probability_and_no_say() {
        let values = Compute::cpu().tensor(vec![9.0, 0.0, 9.0, 3f32.ln()], [1, 4]);
        let values = LegalValues::new(values, &Column::new(4, vec![0u8, 1, 0, 1]));
        let choices = values.rows().next().unwrap();
        assert_eq!(choices.best(), 3);
        assert_eq!(choices.epsilon_greedy(0.5), [0.0, 0.25, 0.0, 0.75]);
        let probabilities = choices.softmax(1.0);
        assert!(
            probabilities[0] == 0.0
                && probabilities[2] == 0.0
                && (probabilities[1] - 0.25).abs() < 1e-6
        );
        assert!((choices.soft_value(1.0) - 4f32.ln()).abs() < 1e-6);
    }
}
