//! Lists of units, laid end to end with no padding, and the layers that work on them.

use std::sync::Arc;

use burn::tensor::activation::softmax;
use burn::tensor::{IndexingUpdateOp, Tensor};
use understudy_common::{Column, UnitList};
use understudy_kernels::{Attention, Pointer};

use crate::device::apply;
use crate::{Compute, Encoder};

/// The encoded unit lists of a batch. A list has a fixed number of slots, some of them empty.
///
/// A tensor over units has a row for each, list after list, and a spare row that empty slots point
/// at. So it is never empty, and nothing that an empty slot holds is ever read.
pub(crate) struct Units {
    pub(crate) vectors: Tensor<2>,
    /// Each slot of each list has a flag, which is 1 if it holds a unit.
    pub(crate) flags: Vec<u8>,
    pub(crate) slots: usize,
    /// These are the rows at which the lists start, and then the row at which the last ends.
    pub(crate) bounds: Arc<[usize]>,
    pub(crate) compute: Compute,
}

impl Units {
    pub(crate) fn new(
        list: UnitList,
        columns: &[Column],
        rows: &[usize],
        encoder: &Encoder,
        compute: &Compute,
    ) -> Self {
        let mut vectors = Vec::new();
        let mut flags = Vec::new();
        let mut bounds = vec![0];
        for &row in rows {
            let held = list.flags(columns, row);
            flags.extend_from_slice(held);
            for slot in (0..list.slots).filter(|&slot| held[slot] != 0) {
                encoder.push_unit(list, columns, (row, slot), &mut vectors);
            }
            bounds.push(vectors.len() / list.width);
        }
        vectors.resize(vectors.len() + list.width, 0.0);
        let vectors = compute.matrix(Column::new(list.width, vectors));
        Self { vectors, flags, slots: list.slots, bounds: bounds.into(), compute: compute.clone() }
    }

    /// Applies multi-head self-attention within each list. `pairs` has keys and then values.
    pub(crate) fn attend(&self, queries: Tensor<2>, pairs: Tensor<2>, heads: usize) -> Tensor<2> {
        let width = queries.dims()[1];
        if let Some(arch) = self.compute.kernels {
            return apply(
                Attention { arch, width, heads, bounds: self.bounds.clone() },
                queries,
                pairs,
            );
        }
        let lists = self.lists();
        let slots = self.slots;
        let depth = width / heads;
        let [queries, keys, values] =
            [queries, pairs.clone().narrow(1, 0, width), pairs.narrow(1, width, width)].map(
                |part| self.in_slots(part).reshape([lists, slots, heads, depth]).swap_dims(1, 2),
            );
        let scores = queries.matmul(keys.transpose()) / (depth as f32).sqrt();
        let weights = softmax(scores + self.compute.mask(&self.flags, [lists, 1, 1, slots]), 3);
        let mixtures = weights.matmul(values).swap_dims(1, 2).reshape([lists * slots, width]);
        let held = (0..self.flags.len()).filter(|&slot| self.flags[slot] != 0);
        mixtures.select(0, self.compute.indices(held.chain([0])))
    }

    /// Sums the rows of each list, giving `[lists, width]`.
    pub(crate) fn sum(&self, values: Tensor<2>) -> Tensor<2> {
        let zeros = Tensor::<2>::zeros([self.lists() + 1, values.dims()[1]], &self.compute.device);
        let owners = self.compute.indices(self.owners().chain([self.lists()]));
        zeros.select_assign(0, owners, values, IndexingUpdateOp::Add).narrow(0, 0, self.lists())
    }

    /// Returns a pointer network's hidden layer: the tanh of each unit's key plus its list's query.
    pub(crate) fn point(&self, queries: Tensor<2>, keys: Tensor<2>) -> Tensor<2> {
        if let Some(arch) = self.compute.kernels {
            let pointer = Pointer { arch, width: keys.dims()[1], bounds: self.bounds.clone() };
            return apply(pointer, queries, keys);
        }
        (queries.select(0, self.compute.indices(self.owners().chain([0]))) + keys).tanh()
    }

    /// Puts each unit's row back in its slot, giving `[lists, slots, width]`.
    pub(crate) fn in_slots(&self, values: Tensor<2>) -> Tensor<3> {
        let spare = self.bounds[self.lists()];
        let mut units = 0..;
        let rows = self
            .flags
            .iter()
            .map(|&flag| if flag == 0 { spare } else { units.next().unwrap_or(spare) });
        let shape = [self.lists(), self.slots, values.dims()[1]];
        values.select(0, self.compute.indices(rows)).reshape(shape)
    }

    pub(crate) fn lists(&self) -> usize {
        self.bounds.len() - 1
    }

    /// Yields the index of the list that each unit is in.
    pub(crate) fn owners(&self) -> impl Iterator<Item = usize> {
        self.bounds
            .windows(2)
            .enumerate()
            .flat_map(|(list, ends)| std::iter::repeat_n(list, ends[1] - ends[0]))
    }
}
