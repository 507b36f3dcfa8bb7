//! An LSTM over padded sequences. Its gates are a network of one layer.

use burn::tensor::Tensor;
use burn::tensor::activation::sigmoid;
use understudy_common::Column;
use understudy_kernels::LstmCell;

use crate::device::apply;
use crate::{Compute, Mlp, MlpConfig};

/// Sequences that end together, so the shorter ones are padded in front.
#[derive(Clone, Debug, Default)]
pub(crate) struct PaddedSequences {
    /// Each time step has a row for each sequence.
    pub(crate) steps: Vec<Column>,
    pub(crate) lengths: Vec<usize>,
}

/// Describes the layer that maps an input and the previous output to the input, forget, output and
/// candidate gates.
pub(crate) fn gates_network(inputs: usize, width: usize) -> MlpConfig {
    MlpConfig::new(inputs + width, &[], 4 * width)
}

/// Returns the output after each sequence's last step, `[sequences, width]`. An empty sequence
/// gives zeros.
pub(crate) fn last_outputs(gates: &Mlp, sequences: &PaddedSequences) -> Tensor<2> {
    let compute = gates.compute();
    let width = gates.outputs() / 4;
    let zeros = Tensor::<2>::zeros([sequences.lengths.len(), width], &compute.device);
    let mut output = zeros.clone();
    let mut cell = zeros;
    for (time, inputs) in sequences.steps.iter().enumerate() {
        let left = sequences.steps.len() - time;
        let real = sequences.lengths.iter().map(|&length| f32::from(length >= left));
        let sums = gates.forward(Tensor::cat(vec![compute.matrix(inputs.clone()), output], 1));
        let state = step(sums, cell, compute) * compute.column(real.collect());
        output = state.clone().narrow(1, 0, width);
        cell = state.narrow(1, width, width);
    }
    output
}

/// Runs from `state`, each sequence's output and cell, over `inputs` in order of time. `counts`
/// says how many sequences, always the first, go on at each time. Gives every output, and the last
/// state.
pub(crate) fn unroll(
    gates: &Mlp,
    inputs: Tensor<2>,
    mut state: Tensor<2>,
    counts: &[usize],
) -> [Tensor<2>; 2] {
    let compute = gates.compute();
    let width = gates.outputs() / 4;
    let mut output = state.clone().narrow(1, 0, width);
    let mut outputs = Vec::with_capacity(counts.len());
    for (inputs, &count) in split_rows(inputs, counts).into_iter().zip(counts) {
        let sums = gates.forward(Tensor::cat(vec![inputs, output.narrow(0, 0, count)], 1));
        state = step(sums, state.slice([0..count, width..2 * width]), compute);
        output = state.clone().narrow(1, 0, width);
        outputs.push(output.clone());
    }
    [Tensor::cat(outputs, 0), state]
}

/// Cuts a tensor into runs of rows. The gradient of each cut is as large as the tensor that was cut,
/// so halving keeps the backward pass from growing with the square of the number of runs.
fn split_rows(rows: Tensor<2>, counts: &[usize]) -> Vec<Tensor<2>> {
    if counts.len() < 2 {
        return vec![rows];
    }
    let (early, late) = counts.split_at(counts.len() / 2);
    let [before, after] = [early, late].map(|counts| counts.iter().sum());
    let mut runs = split_rows(rows.clone().narrow(0, 0, before), early);
    runs.extend(split_rows(rows.narrow(0, before, after), late));
    runs
}

/// Returns the new output and the new cell side by side, given the gates' pre-activations.
pub(crate) fn step(sums: Tensor<2>, cell: Tensor<2>, compute: &Compute) -> Tensor<2> {
    let width = cell.dims()[1];
    if let Some(arch) = compute.kernels {
        return apply(LstmCell { arch, width }, sums, cell);
    }
    let [input, forget, output, candidate] =
        [0, 1, 2, 3].map(|gate| sums.clone().narrow(1, gate * width, width));
    let cell = sigmoid(forget) * cell + sigmoid(input) * candidate.tanh();
    Tensor::cat(vec![sigmoid(output) * cell.clone().tanh(), cell], 1)
}

#[cfg(test)]
mod tests {
    use understudy_common::random_stream;

    use super::*;
    use crate::to_vec;

    #[test]
    fn a_step_has_its_known_values() {
        let compute = Compute::cpu();
        let sums = compute.tensor(vec![0.0, 3f32.ln(), -3f32.ln(), 0.5f32.atanh()], [1, 4]);
        let state = to_vec(step(sums, compute.column(vec![1.0]), &compute));
        assert!((state[0] - 0.25 * 1f32.tanh()).abs() < 1e-6 && (state[1] - 1.0).abs() < 1e-6);
    }

    #[test]
    fn padding_changes_no_output_whatever_it_holds() {
        let gates = gates_network(1, 5).init(&mut random_stream(&[1]), &Compute::cpu());
        let outputs = |values: &[f32], length| {
            let steps = values.iter().map(|&value| Column::new(1, vec![value])).collect();
            to_vec(last_outputs(&gates, &PaddedSequences { steps, lengths: vec![length] }))
        };
        assert_eq!(outputs(&[7.0, -90.0, 0.0, 2.0], 2), outputs(&[0.0, 2.0], 2));
        assert_ne!(outputs(&[0.0, 2.0], 2), outputs(&[0.0, 2.0], 1));
        assert_eq!(outputs(&[3.0], 0), [0.0; 5]);
    }
}
