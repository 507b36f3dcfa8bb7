// The arguments are the fields of `AdamStep`.
fn each(index: u32) {
    let slope = gradient[index];
    let first = BETA_1 * firsts[index] + (1 - BETA_1) * slope;
    let second = BETA_2 * seconds[index] + (1 - BETA_2) * slope * slope;
    let change = float_argument(1) * first / (sqrt(second) + float_argument(2));
    result[index] = float_argument(3) * parameters[index] - change;
    new_firsts[index] = first;
    new_seconds[index] = second;
}
