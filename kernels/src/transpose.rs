//! Transposes a matrix, a few rows at a time.

/// Transposes a row-major matrix that is `width` wide.
pub(crate) fn transpose(matrix: &[f32], width: usize) -> Vec<f32> {
    /// This many rows are read together, so that each write fills half a cache line.
    const BLOCK_ROWS: usize = 8;
    let height = matrix.len() / width;
    let mut transposed = vec![0.0; matrix.len()];
    let blocks = matrix.chunks_exact(BLOCK_ROWS * width);
    let rest = blocks.remainder();
    let blocked_rows = height / BLOCK_ROWS * BLOCK_ROWS;
    for (index, block) in blocks.enumerate() {
        let rows: [&[f32]; BLOCK_ROWS] = std::array::from_fn(|row| &block[row * width..][..width]);
        for (column, out) in (0..width).zip(transposed.chunks_exact_mut(height)) {
            out[index * BLOCK_ROWS..][..BLOCK_ROWS].copy_from_slice(&rows.map(|row| row[column]));
        }
    }
    for (index, row) in rest.chunks_exact(width).enumerate() {
        transposed
            .chunks_exact_mut(height)
            .zip(row)
            .for_each(|(out, &value)| out[blocked_rows + index] = value);
    }
    transposed
}
