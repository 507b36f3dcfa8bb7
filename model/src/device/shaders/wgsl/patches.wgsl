fn tap_value(place: u32, tap: u32) -> f32 {
    if tap == TAPS {
        return f32(HAS_BIAS);
    }
    let y = place / ACROSS % DOWN * STRIDE + tap / KERNEL % KERNEL - PADDING;
    let x = place % ACROSS * STRIDE + tap % KERNEL - PADDING;
    if !is_in_image(y, x) {
        return 0.0;
    }
    return input[input_index(place / PLACES, tap / (KERNEL * KERNEL), y, x)];
}
