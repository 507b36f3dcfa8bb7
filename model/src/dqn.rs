//! DQN's network: a value for each action.

use burn::tensor::Tensor;
use understudy_common::{Column, RunSpec};

use crate::{Compute, MlpConfig, to_vec};

pub fn q_network(spec: &RunSpec) -> MlpConfig {
    MlpConfig::of_run(spec, 0, spec.spaces.action.features())
}

/// The legal action with the highest value in each row of `values`, `[rows, actions]`.
pub fn best_actions(values: Tensor<2>, masks: &Column) -> Vec<usize> {
    let choices = values.dims()[1];
    let best = |(row, values): (usize, &[f32])| {
        let legal =
            (0..choices).filter(|&action| masks.is_absent() || masks.row::<u8>(row)[action] != 0);
        legal
            .reduce(|best, action| if values[action] > values[best] { action } else { best })
            .unwrap_or(0)
    };
    to_vec(values).chunks_exact(choices).enumerate().map(best).collect()
}

/// The value of one action in each row: `[rows, 1]`.
pub fn values_of(values: Tensor<2>, actions: &[usize], compute: &Compute) -> Tensor<2> {
    let choices = values.dims()[1];
    let values = to_vec(values);
    compute.column(
        values.chunks_exact(choices).zip(actions).map(|(row, &action)| row[action]).collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_action_is_a_legal_one() {
        let values = Compute::cpu().tensor(vec![9.0, -2.0, -1.0, 0.0, 3.0, 1.0], [2, 3]);
        assert_eq!(best_actions(values.clone(), &Column::default()), [0, 1]);
        assert_eq!(best_actions(values, &Column::new(3, vec![0u8, 1, 1, 1, 0, 0])), [2, 0]);
    }
}
