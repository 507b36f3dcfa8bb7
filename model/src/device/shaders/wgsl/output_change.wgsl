fn store(place: u32, unit: u32, sum: f32) {
    let index = output_index(place, unit);
    result[index] = through_slope(index, sum);
}
