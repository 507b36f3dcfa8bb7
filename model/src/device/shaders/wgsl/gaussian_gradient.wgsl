fn each(index: u32) {
    let dimensions = argument(1);
    let row = index / dimensions;
    let dimension = index % dimensions;
    let drawn = draw(row, dimension);
    let at_action = upstream[row * (dimensions + 1) + dimension];
    let at_log_density = upstream[row * (dimensions + 1) + dimensions];
    let at_raw = at_action * (1 - drawn.action * drawn.action) + 2 * drawn.action * at_log_density;
    let mean_index = 2 * row * dimensions + dimension;
    result[mean_index] = at_raw;
    result[mean_index + dimensions] = (at_raw * drawn.offset - at_log_density) * drawn.log_std_derivative;
}
