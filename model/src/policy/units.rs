//! Lists of units, laid end to end with no padding, and the layers that work on them.

use std::sync::Arc;

use burn::tensor::activation::softmax;
use burn::tensor::{IndexingUpdateOp, Tensor};
use understudy_common::{Column, UnitList};

use crate::kernels::{self, Attention, Pointer};
use crate::{Compute, Encoder};

/// A tensor over units has a row for each, list after list, and a spare row that empty slots point
/// at. So it is never empty, and nothing that an empty slot holds is ever read.
pub(super) struct Units {
    pub(super) vectors: Tensor<2>,
    /// 1 for each slot of each list that holds a unit.
    pub(super) flags: Vec<u8>,
    slots: usize,
    /// Where each list starts, and then where the last ends.
    bounds: Arc<[usize]>,
    compute: Compute,
}

impl Units {
    pub(super) fn new(
        list: UnitList,
        columns: &[Column],
        rows: &[usize],
        encoder: &Encoder,
        compute: &Compute,
    ) -> Self {
        let (mut vectors, mut flags, mut bounds) = (Vec::new(), Vec::new(), vec![0]);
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

    /// Each unit's mixture of the values in its own list. `pairs` has keys and then values.
    pub(super) fn attend(&self, queries: Tensor<2>, pairs: Tensor<2>, heads: usize) -> Tensor<2> {
        let width = queries.dims()[1];
        if let Some(arch) = self.compute.kernels {
            return kernels::apply(
                Attention { arch, width, heads, bounds: self.bounds.clone() },
                queries,
                pairs,
            );
        }
        let (lists, slots, depth) = (self.lists(), self.slots, width / heads);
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

    /// `[lists, width]`
    pub(super) fn sum(&self, values: Tensor<2>) -> Tensor<2> {
        let zeros = Tensor::<2>::zeros([self.lists() + 1, values.dims()[1]], &self.compute.device);
        let owners = self.compute.indices(self.owners().chain([self.lists()]));
        zeros.select_assign(0, owners, values, IndexingUpdateOp::Add).narrow(0, 0, self.lists())
    }

    /// The tanh of each unit's key plus the query of its list.
    pub(super) fn point(&self, queries: Tensor<2>, keys: Tensor<2>) -> Tensor<2> {
        if let Some(arch) = self.compute.kernels {
            let pointer = Pointer { arch, width: keys.dims()[1], bounds: self.bounds.clone() };
            return kernels::apply(pointer, queries, keys);
        }
        (queries.select(0, self.compute.indices(self.owners().chain([0]))) + keys).tanh()
    }

    /// `[lists, slots, width]`
    pub(super) fn in_slots(&self, values: Tensor<2>) -> Tensor<3> {
        let (spare, mut units) = (self.bounds[self.lists()], 0..);
        let rows = self
            .flags
            .iter()
            .map(|&flag| if flag == 0 { spare } else { units.next().unwrap_or(spare) });
        let shape = [self.lists(), self.slots, values.dims()[1]];
        values.select(0, self.compute.indices(rows)).reshape(shape)
    }

    fn lists(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The list of each unit.
    fn owners(&self) -> impl Iterator<Item = usize> {
        self.bounds
            .windows(2)
            .enumerate()
            .flat_map(|(list, ends)| std::iter::repeat_n(list, ends[1] - ends[0]))
    }
}
