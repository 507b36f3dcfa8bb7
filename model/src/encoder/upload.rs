//! Puts encoded observations on a device. A GPU gets pictures as bytes, a quarter of their size as
//! floats, and scales them itself.

use burn::tensor::Tensor;
use understudy_common::{Column, DType};

use super::{Encoder, Part, encode, width};
use crate::Compute;

/// Fewer bytes than this in a row are not worth the operations that unpack them.
const FEWEST_BYTES: usize = 1_024;

impl Encoder {
    /// Makes the tensor of [`Self::observations`], `[rows, features]`.
    pub fn upload(&self, columns: &[Column], rows: &[usize], compute: &Compute) -> Tensor<2> {
        match self.units {
            Some(_) => compute.matrix(self.observations(columns, rows)),
            None => upload(self.observation.iter(), columns, rows, compute),
        }
    }

    /// Makes the tensor of every part but a unit list, or `None` if there is no other part.
    pub(crate) fn upload_surroundings(
        &self,
        columns: &[Column],
        rows: &[usize],
        compute: &Compute,
    ) -> Option<Tensor<2>> {
        let is_flat = |part: &&Part| !self.units.is_some_and(|units| units.holds(part.column));
        let parts = self.observation.iter().filter(is_flat);
        (width(parts.clone()) > 0).then(|| upload(parts, columns, rows, compute))
    }
}

fn upload<'a>(
    parts: impl Iterator<Item = &'a Part>,
    columns: &'a [Column],
    rows: &'a [usize],
    compute: &Compute,
) -> Tensor<2> {
    let from_host = |parts: &[&'a Part]| {
        compute.matrix(encode(parts.iter().map(|&part| (part, columns, rows)), rows.len(), 0))
    };
    let parts = Vec::from_iter(parts);
    if !compute.is_gpu() || !parts.iter().any(|part| part.picture_scale(columns).is_some()) {
        return from_host(&parts);
    }
    let each = parts.into_iter().map(|part| match part.picture_scale(columns) {
        Some((centre, spread)) => {
            (compute.bytes(columns[part.column].select(rows)) - centre) / spread
        }
        None => from_host(&[part]),
    });
    Tensor::cat(each.collect(), 1)
}

impl Part {
    /// Returns the centre and spread, if the part is many bytes that share them.
    fn picture_scale(&self, columns: &[Column]) -> Option<(f32, f32)> {
        let shared =
            |values: &[f32]| values.iter().all(|&each| each == values[0]).then(|| values[0]);
        let is_bytes = columns[self.column].dtype() == DType::U8 && self.branches.is_empty();
        if !is_bytes || self.centre.len() < FEWEST_BYTES {
            return None;
        }
        shared(&self.centre).zip(shared(&self.spread))
    }
}
