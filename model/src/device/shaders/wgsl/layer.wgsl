// These functions say where a layer's numbers lie. A place is one patch of one row's image. A tap is
// one number of a patch, and the tap after the last stands for the bias. A unit is a filter, whose
// name WGSL reserves.

const DOWN = (HEIGHT + 2 * PADDING - KERNEL) / STRIDE + 1;
const ACROSS = (WIDTH + 2 * PADDING - KERNEL) / STRIDE + 1;
const PLACES = DOWN * ACROSS;
const TAPS = CHANNELS * KERNEL * KERNEL;

// A coordinate in the padding before the image has wrapped round, and so is too large as well.
fn is_in_image(y: u32, x: u32) -> bool {
    return y < HEIGHT && x < WIDTH;
}

fn input_index(row: u32, channel: u32, y: u32, x: u32) -> u32 {
    let pixel = y * WIDTH + x;
    let within = select(channel * HEIGHT * WIDTH + pixel, pixel * CHANNELS + channel, CHANNELS_LAST);
    return row * INPUT_ROW + INPUT_FIRST + within;
}

fn output_index(place: u32, unit: u32) -> u32 {
    return place / PLACES * OUTPUT_ROW + OUTPUT_FIRST + unit * PLACES + place % PLACES;
}

fn parameter_index(tap: u32, unit: u32) -> u32 {
    return START + select(unit * TAPS + tap, tap * FILTERS + unit, IS_DENSE || tap == TAPS);
}
