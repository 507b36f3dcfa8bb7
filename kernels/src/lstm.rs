//! One step of an LSTM's cell.

use pulp::Arch;

use crate::Kernel;
use crate::activations::{sigmoid, tanh};

/// An LSTM cell. The operands are the gates' pre-activations (input, forget, output, candidate)
/// and the old cell state. A row of the result is the new output and then the new cell state.
#[derive(Clone, Copy, Debug)]
pub struct LstmCell {
    pub arch: Arch,
    pub width: usize,
}

impl Kernel for LstmCell {
    /// The trace holds the gates, and the tanh of the new cell.
    type Trace = (Vec<f32>, Vec<f32>);

    fn width(&self) -> usize {
        2 * self.width
    }

    fn forward(&self, sums: &[f32], old_cells: &[f32]) -> (Vec<f32>, Self::Trace) {
        let width = self.width;
        let mut gates = sums.to_vec();
        let mut squashed = vec![0.0; old_cells.len()];
        let mut state = vec![0.0; 2 * old_cells.len()];
        let rows = gates.chunks_exact_mut(4 * width).zip(squashed.chunks_exact_mut(width));
        let rows = rows.zip(state.chunks_exact_mut(2 * width)).zip(old_cells.chunks_exact(width));
        self.arch.dispatch(
            #[inline(always)]
            || {
                for (((gates, squashed), state), old_cells) in rows {
                    let (sigmoid_gates, candidates) = gates.split_at_mut(3 * width);
                    for sum in sigmoid_gates {
                        *sum = sigmoid(*sum);
                    }
                    for sum in candidates {
                        *sum = tanh(*sum);
                    }
                    let [input, forget, output, candidate] = split_gates(gates, width);
                    let (outputs, cells) = state.split_at_mut(width);
                    for unit in 0..width {
                        cells[unit] =
                            forget[unit] * old_cells[unit] + input[unit] * candidate[unit];
                    }
                    for (squashed, &cell) in squashed.iter_mut().zip(&*cells) {
                        *squashed = tanh(cell);
                    }
                    for unit in 0..width {
                        outputs[unit] = output[unit] * squashed[unit];
                    }
                }
            },
        );
        (state, (gates, squashed))
    }

    fn gradients(
        &self,
        _: &[f32],
        old_cells: &[f32],
        (mut gates, mut squashed): Self::Trace,
        upstream: &[f32],
        _: [bool; 2],
    ) -> [Option<Vec<f32>>; 2] {
        let width = self.width;
        let rows = gates.chunks_exact_mut(4 * width).zip(squashed.chunks_exact_mut(width));
        let rows = rows.zip(upstream.chunks_exact(2 * width)).zip(old_cells.chunks_exact(width));
        // The gradients have the trace's shapes, so they overwrite it and need no allocation.
        for (((gates, squashed), upstream), old_cells) in rows {
            for unit in 0..width {
                let places = [0, 1, 2, 3].map(|gate| gate * width + unit);
                let [input, forget, output, candidate] = places.map(|place| gates[place]);
                let at_output = upstream[unit];
                let tanh = squashed[unit];
                let at_cell = upstream[width + unit] + at_output * output * (1.0 - tanh * tanh);
                gates[places[0]] = at_cell * candidate * input * (1.0 - input);
                gates[places[1]] = at_cell * old_cells[unit] * forget * (1.0 - forget);
                gates[places[2]] = at_output * tanh * output * (1.0 - output);
                gates[places[3]] = at_cell * input * (1.0 - candidate * candidate);
                squashed[unit] = at_cell * forget;
            }
        }
        [Some(gates), Some(squashed)]
    }
}

#[inline(always)]
fn split_gates(gates: &[f32], width: usize) -> [&[f32]; 4] {
    [0, 1, 2, 3].map(|gate| &gates[gate * width..][..width])
}
