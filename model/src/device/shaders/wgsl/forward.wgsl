// The product is of places by taps, and taps by units.

const LEFT_RUNS_ALONG_DEPTH = true;
const RIGHT_RUNS_ALONG_DEPTH = !IS_DENSE;

fn left(place: u32, tap: u32) -> f32 {
    return tap_value(place, tap);
}

fn right(tap: u32, unit: u32) -> f32 {
    return parameters[parameter_index(tap, unit)];
}
