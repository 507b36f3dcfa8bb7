// The padded image is cut into cells, whose side is the stride. The same few patches cover all of a
// cell's pixels, so the product is of cells by sources, and sources by pixels. A source is one unit at
// one of those patches, and a pixel is one channel at one position in the cell.

const LEFT_RUNS_ALONG_DEPTH = IS_DENSE;
const RIGHT_RUNS_ALONG_DEPTH = IS_DENSE;
const OVERLAP = KERNEL / STRIDE;
const CELLS_DOWN = (HEIGHT + PADDING + STRIDE - 1) / STRIDE;
const CELLS_ACROSS = (WIDTH + PADDING + STRIDE - 1) / STRIDE;

// This splits an index into its `x` and `y` within a rectangle, and the rectangle's number as `z`.
fn unravel(index: u32, down: u32, across: u32) -> vec3u {
    return vec3(index % across, index / across % down, index / (down * across));
}

fn left(cell_index: u32, source_index: u32) -> f32 {
    let cell = unravel(cell_index, CELLS_DOWN, CELLS_ACROSS);
    let source = unravel(source_index, OVERLAP, OVERLAP);
    let corner = cell.xy - source.xy;
    if corner.y >= DOWN || corner.x >= ACROSS {
        return 0.0;
    }
    let index = output_index(cell.z * PLACES + corner.y * ACROSS + corner.x, source.z);
    return through_slope(index, upstream[index]);
}

fn right(source_index: u32, pixel_index: u32) -> f32 {
    let source = unravel(source_index, OVERLAP, OVERLAP);
    let pixel = unravel(pixel_index, STRIDE, STRIDE);
    let tap = pixel.xy + source.xy * STRIDE;
    return parameters[parameter_index((pixel.z * KERNEL + tap.y) * KERNEL + tap.x, source.z)];
}

fn store(cell_index: u32, pixel_index: u32, sum: f32) {
    let cell = unravel(cell_index, CELLS_DOWN, CELLS_ACROSS);
    let pixel = unravel(pixel_index, STRIDE, STRIDE);
    let position = cell.xy * STRIDE + pixel.xy - PADDING;
    if is_in_image(position.y, position.x) {
        result[input_index(cell.z, pixel.z, position.y, position.x)] = sum;
    }
}
