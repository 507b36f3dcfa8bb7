// This multiplies a value by the slope that the activation had at this index of the output.
fn through_slope(index: u32, value: f32) -> f32 {
    return select(value, 0.0, HAS_RELU && output[index] <= 0);
}
