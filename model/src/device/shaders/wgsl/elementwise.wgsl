// This calls `each` with every index below the first argument.

fn run(group: u32, lane: u32) {
    let index = group * LANES + lane;
    if index < argument(0) {
        each(index);
    }
}
