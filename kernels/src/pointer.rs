//! The hidden layer of a pointer network, which picks one row of a group.

use std::sync::Arc;

use pulp::Arch;

use crate::Kernel;
use crate::activations::tanh;

/// Computes tanh(query + key). The operands are a query for each group and a key for each row.
#[derive(Clone, Debug)]
pub struct Pointer {
    pub arch: Arch,
    pub width: usize,
    /// Where each group starts, and then where the last ends. Later rows have no query.
    pub bounds: Arc<[usize]>,
}

impl Kernel for Pointer {
    /// The trace is the output, from which the derivative of tanh follows.
    type Trace = Vec<f32>;

    fn width(&self) -> usize {
        self.width
    }

    fn forward(&self, queries: &[f32], keys: &[f32]) -> (Vec<f32>, Vec<f32>) {
        let width = self.width;
        let mut sums = keys.to_vec();
        for (query, ends) in queries.chunks_exact(width).zip(self.bounds.windows(2)) {
            for row in sums[ends[0] * width..ends[1] * width].chunks_exact_mut(width) {
                row.iter_mut().zip(query).for_each(|(sum, query)| *sum += query);
            }
        }
        self.arch.dispatch(
            #[inline(always)]
            || {
                for sum in &mut sums {
                    *sum = tanh(*sum);
                }
            },
        );
        (sums.clone(), sums)
    }

    fn gradients(
        &self,
        queries: &[f32],
        _: &[f32],
        mut at_keys: Vec<f32>,
        upstream: &[f32],
        _: [bool; 2],
    ) -> [Option<Vec<f32>>; 2] {
        at_keys
            .iter_mut()
            .zip(upstream)
            .for_each(|(tanh, upstream)| *tanh = upstream * (1.0 - *tanh * *tanh));
        let width = self.width;
        let mut at_queries = vec![0.0; queries.len()];
        for (query, ends) in at_queries.chunks_exact_mut(width).zip(self.bounds.windows(2)) {
            for row in at_keys[ends[0] * width..ends[1] * width].chunks_exact(width) {
                query.iter_mut().zip(row).for_each(|(sum, gradient)| *sum += gradient);
            }
        }
        [Some(at_queries), Some(at_keys)]
    }
}
