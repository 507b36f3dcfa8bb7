// The product is of taps by places, and places by units.

const LEFT_RUNS_ALONG_DEPTH = !IS_DENSE;
const RIGHT_RUNS_ALONG_DEPTH = !IS_DENSE;

fn left(tap: u32, place: u32) -> f32 {
    return tap_value(place, tap);
}

fn right(place: u32, unit: u32) -> f32 {
    let index = output_index(place, unit);
    return through_slope(index, upstream[index]);
}

fn store(tap: u32, unit: u32, sum: f32) {
    result[parameter_index(tap, unit)] = sum;
}
