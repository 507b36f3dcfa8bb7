fn each(row: u32) {
    let dimensions = argument(1);
    let start = row * (dimensions + 1);
    var log_density = 0.0;
    for (var dimension = 0u; dimension < dimensions; dimension++) {
        let drawn = draw(row, dimension);
        result[start + dimension] = drawn.action;
        log_density += drawn.log_density;
    }
    result[start + dimensions] = log_density;
}
