// The argument is the share of the way to move.
fn each(index: u32) {
    result[index] = old[index] + float_argument(1) * (source[index] - old[index]);
}
