//! Transposes a matrix, one square tile at a time.

use crate::parallel;

/// A tile's rows each fill a vector of AVX, or half a cache line.
const SIDE: usize = 8;

type Tile = [[f32; SIDE]; SIDE];

/// Transposes a row-major matrix that is `width` wide.
pub(crate) fn transpose(matrix: &[f32], width: usize) -> Vec<f32> {
    transpose_on(1, matrix, width)
}

/// Does the same, and shares the columns among up to `cores` jobs.
pub(crate) fn transpose_on(cores: usize, matrix: &[f32], width: usize) -> Vec<f32> {
    let mut transposed = vec![0.0; matrix.len()];
    let share = parallel::job_size(width, matrix.len(), cores).next_multiple_of(2 * SIDE);
    if share >= width {
        transpose_into(matrix, width, &mut transposed);
        return transposed;
    }
    let shares = transposed.chunks_mut(matrix.len() / width * share).zip((0..).step_by(share));
    parallel::map(shares.collect(), |(out, first)| transpose_columns(matrix, width, first, out));
    transposed
}

pub(crate) fn transpose_into(matrix: &[f32], width: usize, out: &mut [f32]) {
    transpose_columns(matrix, width, 0, out);
}

/// Transposes as many columns, from `first` on, as `out` holds.
fn transpose_columns(matrix: &[f32], width: usize, first: usize, out: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = pulp::x86::V3::try_new() {
        return simd.vectorize(
            #[inline(always)]
            || {
                by_tiles(
                    matrix,
                    width,
                    first,
                    out,
                    #[inline(always)]
                    |tile| turn_with_avx(simd, tile),
                );
            },
        );
    }
    by_tiles(matrix, width, first, out, |tile| {
        std::array::from_fn(|column| tile.map(|row| row[column]))
    });
}

#[inline(always)]
fn by_tiles(
    matrix: &[f32],
    width: usize,
    first: usize,
    out: &mut [f32],
    turn: impl Fn(Tile) -> Tile,
) {
    let height = matrix.len() / width;
    let columns = out.len() / height.max(1);
    let matrix = &matrix[first..];
    let [tiled_rows, tiled_columns] = [height, columns].map(|side| side / SIDE * SIDE);
    // Two tiles, one above the other, write whole cache lines.
    for band in (0..tiled_rows).step_by(2 * SIDE) {
        for left in (0..tiled_columns).step_by(SIDE) {
            for top in (band..tiled_rows.min(band + 2 * SIDE)).step_by(SIDE) {
                let mut tile = Tile::default();
                for (row, values) in tile.iter_mut().enumerate() {
                    values.copy_from_slice(&matrix[(top + row) * width + left..][..SIDE]);
                }
                for (column, values) in turn(tile).iter().enumerate() {
                    out[(left + column) * height + top..][..SIDE].copy_from_slice(values);
                }
            }
        }
    }
    let first_ragged_row = if tiled_columns == columns { tiled_rows } else { 0 };
    for row in first_ragged_row..height {
        for column in if row < tiled_rows { tiled_columns } else { 0 }..columns {
            out[column * height + row] = matrix[row * width + column];
        }
    }
}

/// Three rounds swap single numbers, then pairs, and then halves of rows.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn turn_with_avx(simd: pulp::x86::V3, tile: Tile) -> Tile {
    let avx = simd.avx;
    let rows: [std::arch::x86_64::__m256; SIDE] = bytemuck::cast(tile);
    let [mut singles, mut pairs, mut halves] = [rows; 3];
    for at in [0, 2, 4, 6] {
        singles[at] = avx._mm256_unpacklo_ps(rows[at], rows[at + 1]);
        singles[at + 1] = avx._mm256_unpackhi_ps(rows[at], rows[at + 1]);
    }
    for (from, to) in [(0, 0), (1, 2), (4, 4), (5, 6)] {
        pairs[to] = avx._mm256_shuffle_ps::<0x44>(singles[from], singles[from + 2]);
        pairs[to + 1] = avx._mm256_shuffle_ps::<0xee>(singles[from], singles[from + 2]);
    }
    for at in 0..4 {
        halves[at] = avx._mm256_permute2f128_ps::<0x20>(pairs[at], pairs[at + 4]);
        halves[at + 4] = avx._mm256_permute2f128_ps::<0x31>(pairs[at], pairs[at + 4]);
    }
    bytemuck::cast(halves)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_moves_to_its_mirrored_place() {
        for height in [0, 1, 7, 8, 17, 24] {
            for width in [1, 8, 11, 32] {
                let matrix = Vec::from_iter((0..height * width).map(|index| index as f32));
                let columns = (0..width).flat_map(|left| matrix.iter().skip(left).step_by(width));
                assert!(transpose(&matrix, width).iter().eq(columns), "{height} x {width}");
            }
        }
    }
}
