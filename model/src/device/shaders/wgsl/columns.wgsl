// The arguments are the number of columns to copy, and then each matrix's row length and first column.
fn each(index: u32) {
    let row = index / argument(1);
    let column = index % argument(1);
    let value = source[row * argument(2) + argument(3) + column];
    result[row * argument(4) + argument(5) + column] = value;
}
