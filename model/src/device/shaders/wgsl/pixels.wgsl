// The arguments are the centre and the spread.
fn each(index: u32) {
    let byte = extractBits(source[index / 4], index % 4 * 8, 8);
    result[index] = (f32(byte) - float_argument(1)) / float_argument(2);
}
