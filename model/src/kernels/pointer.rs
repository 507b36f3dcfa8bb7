//! The hidden layer of a pointer over units.

use std::sync::Arc;

use pulp::Arch;

use super::curves::tanh;
use super::fused::Kernel;

/// From a query for each group and a key for each row to tanh(query + key).
#[derive(Clone, Debug)]
pub(crate) struct Pointer {
    pub(crate) arch: Arch,
    pub(crate) width: usize,
    /// Where each group starts, and then where the last ends. Later rows have no query.
    pub(crate) bounds: Arc<[usize]>,
}

impl Kernel for Pointer {
    /// The output.
    type Trace = Vec<f32>;

    fn width(&self) -> usize {
        self.width
    }

    fn forward(&self, queries: &[f32], keys: &[f32]) -> (Vec<f32>, Vec<f32>) {
        let (width, mut sums) = (self.width, keys.to_vec());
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
            .for_each(|(tanh, above)| *tanh = above * (1.0 - *tanh * *tanh));
        let (width, mut at_queries) = (self.width, vec![0.0; queries.len()]);
        for (query, ends) in at_queries.chunks_exact_mut(width).zip(self.bounds.windows(2)) {
            for row in at_keys[ends[0] * width..ends[1] * width].chunks_exact(width) {
                query.iter_mut().zip(row).for_each(|(sum, slope)| *sum += slope);
            }
        }
        [Some(at_queries), Some(at_keys)]
    }
}
