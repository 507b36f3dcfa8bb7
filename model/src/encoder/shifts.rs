//! Random shifts of pictures, the augmentation of DrQ (Kostrikov et al., 2021).

use rand::RngExt;
use understudy_common::{Batch, Column, DType, Element, Random, Space};

use crate::layers::convolution::{Image, LARGE_SIDE};

/// Whether any part of an observation is a picture so large that a pixel or two matter little.
pub fn has_large_picture(observation: &Space) -> bool {
    observation.parts().into_iter().any(|(_, part)| large_picture(part).is_some())
}

fn large_picture(part: &Space) -> Option<Image> {
    Image::of(part).filter(|Image { shape, .. }| shape[1].min(shape[2]) >= LARGE_SIDE)
}

/// Moves each window's large pictures by up to `most` pixels each way, and repeats their edges. All steps
/// of a window move alike, so that motion stays as it was.
pub fn shift_images(batch: &mut Batch, observation: &Space, most: usize, random: &mut Random) {
    if most == 0 || batch.is_empty() {
        return;
    }
    let windows = batch.len();
    for ((_, part), column) in observation.parts().into_iter().zip(&mut batch.rows.observations) {
        let Some(image) = large_picture(part) else { continue };
        let mut offset = || random.random_range(0..=2 * most) as isize - most as isize;
        let offsets = Vec::from_iter((0..windows).map(|_| [offset(), offset()]));
        match column.dtype() {
            DType::U8 => shift_column::<u8>(column, image, &offsets),
            DType::F32 => shift_column::<f32>(column, image, &offsets),
            DType::I32 => shift_column::<i32>(column, image, &offsets),
        }
    }
}

fn shift_column<T: Element>(column: &mut Column, image: Image, offsets: &[[isize; 2]]) {
    let [channels, height, width] = image.shape;
    let pixel = if image.channels_last { channels } else { 1 };
    let line = width * pixel;
    let values = column.values_mut::<T>();
    let windows = values.chunks_exact_mut(values.len() / offsets.len());
    for (window, &[down, across]) in windows.zip(offsets) {
        for plane in window.chunks_exact_mut(height * line) {
            slide(plane, line, down);
            plane.chunks_exact_mut(line).for_each(|line| slide(line, pixel, across));
        }
    }
}

/// Moves items of `size` values by `offset` places, and fills the gap with the item at that edge.
fn slide<T: Copy>(values: &mut [T], size: usize, offset: isize) {
    let last = values.len() - size;
    let gap = last.min(offset.unsigned_abs() * size);
    if offset > 0 {
        values.copy_within(..values.len() - gap, gap);
        (0..gap).step_by(size).for_each(|place| values.copy_within(..size, place));
    } else {
        values.copy_within(gap.., 0);
        (last + size - gap..last).step_by(size).for_each(|place| values.copy_within(last.., place));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shift_repeats_the_edges_in_either_layout() {
        let shifted = |shape, channels_last, offset| {
            let mut column = Column::new(12, Vec::from_iter(0..12u8));
            shift_column::<u8>(&mut column, Image { shape, channels_last }, &[offset]);
            column.into_values::<u8>()
        };
        assert_eq!(shifted([1, 3, 4], false, [1, -2]), [2, 3, 3, 3, 2, 3, 3, 3, 6, 7, 7, 7]);
        assert_eq!(shifted([1, 3, 4], false, [-9, 2]), [8, 8, 8, 9].repeat(3));
        assert_eq!(shifted([2, 2, 3], false, [-1, 0]), [3, 4, 5, 3, 4, 5, 9, 10, 11, 9, 10, 11]);
        assert_eq!(shifted([2, 2, 3], true, [0, 1]), [0, 1, 0, 1, 2, 3, 6, 7, 6, 7, 8, 9]);
    }
}
