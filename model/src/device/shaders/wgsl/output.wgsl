fn store(place: u32, unit: u32, sum: f32) {
    result[output_index(place, unit)] = select(sum, 0.0, HAS_RELU && sum < 0);
}
