//! Puts encoded observations on a device. A GPU gets pictures as bytes, a quarter of their size as
//! floats, and scales them itself.

use burn::tensor::Tensor;
use understudy_common::{Column, DType};

use super::{Encoder, Part, Source, encode};
use crate::Compute;

/// Fewer bytes than this in a row are not worth the launch that unpacks them.
const FEWEST_BYTES: usize = 1_024;

impl Encoder {
    /// Makes the tensor of [`Self::observations`], `[rows, features]`.
    pub fn upload(&self, columns: &[Column], rows: &[usize], compute: &Compute) -> Tensor<2> {
        self.upload_side_by_side(columns, &[rows], None, compute)
    }

    /// Makes the tensor of [`Self::side_by_side`].
    pub(crate) fn upload_side_by_side(
        &self,
        columns: &[Column],
        rows: &[&[usize]],
        added: Option<&Column>,
        compute: &Compute,
    ) -> Tensor<2> {
        match self.units {
            Some(_) => compute.matrix(self.side_by_side(columns, rows, added, compute.cores)),
            None => upload(&self.sources(rows), columns, added, compute),
        }
    }

    /// Makes the tensor of every part but a unit list, or `None` if there is no other part.
    pub(crate) fn upload_surroundings(
        &self,
        columns: &[Column],
        rows: &[usize],
        compute: &Compute,
    ) -> Option<Tensor<2>> {
        let mut sources = self.sources(&[rows]);
        sources.retain(|(part, _)| !self.units.is_some_and(|units| units.holds(part.column)));
        let has_features = sources.iter().any(|(part, _)| !part.centre.is_empty());
        has_features.then(|| upload(&sources, columns, None, compute))
    }
}

fn upload(
    sources: &[Source],
    columns: &[Column],
    added: Option<&Column>,
    compute: &Compute,
) -> Tensor<2> {
    let from_host = |sources, added| compute.matrix(encode(sources, columns, added, compute.cores));
    let is_picture =
        |&(part, rows): &Source| !rows.is_empty() && part.picture_scale(columns).is_some();
    if !compute.is_gpu() || !sources.iter().any(is_picture) {
        return from_host(sources, added);
    }
    let count = added.map_or(sources[0].1.len(), Column::rows);
    let each = sources.iter().map(|source @ &(part, rows)| {
        let own = match part.picture_scale(columns) {
            Some(scale) => compute.pixels(columns[part.column].select(rows), scale),
            None => from_host(std::slice::from_ref(source), None),
        };
        match count - rows.len() {
            0 => own,
            blank => {
                let zeros = Tensor::zeros([blank, part.centre.len()], &compute.device);
                Tensor::cat(vec![own, zeros], 0)
            }
        }
    });
    let mut all = Vec::from_iter(each.chain(added.map(|added| compute.matrix(added.clone()))));
    // Burn would copy even a lone tensor.
    if all.len() == 1 { all.remove(0) } else { Tensor::cat(all, 1) }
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
