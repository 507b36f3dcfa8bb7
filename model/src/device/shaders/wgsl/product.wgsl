// This multiplies `left(row, inner)` by `right(inner, column)`, and calls `store(row, column, sum)`.
// Each thread sums a square of 4 by 4, from tiles of the factors that its workgroup loads together.
// A deep product is summed in parts, which a second launch adds up in a fixed order.

const QUADS = TILE / 4;
const_assert QUADS * QUADS == LANES && QUADS * TILE_DEPTH == LANES;
// The spare quad in each line spreads a column over the banks of shared memory.
const LINE = QUADS + 1;

var<workgroup> lefts: array<vec4f, TILE_DEPTH * LINE>;
var<workgroup> rights: array<vec4f, TILE_DEPTH * LINE>;

// This returns the depth and the quad that a thread loads, so that neighbours read neighbouring numbers.
fn share(lane: u32, runs_along_depth: bool) -> vec2u {
    if runs_along_depth {
        return vec2(lane % TILE_DEPTH, lane / TILE_DEPTH);
    }
    return vec2(lane / QUADS, lane % QUADS);
}

fn run(group: u32, lane: u32) {
    let height = argument(0);
    let width = argument(1);
    let depth = argument(2);
    let part_depth = argument(3);
    let part_count = div_ceil(depth, part_depth);
    if argument(4) == 1 {
        let index = group * LANES + lane;
        if index < height * width {
            var sum = 0.0;
            for (var part = 0u; part < part_count; part++) {
                sum += parts[part * height * width + index];
            }
            store(index / width, index % width, sum);
        }
        return;
    }

    let across = div_ceil(width, TILE);
    let tiles = across * div_ceil(height, TILE);
    let part = group / tiles;
    let top = group % tiles / across * TILE;
    let side = group % across * TILE;
    let end = min(depth, (part + 1) * part_depth);
    let left_share = share(lane, LEFT_RUNS_ALONG_DEPTH);
    let right_share = share(lane, RIGHT_RUNS_ALONG_DEPTH);
    var sums = mat4x4f();
    for (var start = part * part_depth; start < end; start += TILE_DEPTH) {
        var left_quad = vec4f();
        var right_quad = vec4f();
        for (var offset = 0u; offset < 4; offset++) {
            let row = top + 4 * left_share.y + offset;
            if row < height && start + left_share.x < end {
                left_quad[offset] = left(row, start + left_share.x);
            }
            let column = side + 4 * right_share.y + offset;
            if column < width && start + right_share.x < end {
                right_quad[offset] = right(start + right_share.x, column);
            }
        }
        lefts[left_share.x * LINE + left_share.y] = left_quad;
        rights[right_share.x * LINE + right_share.y] = right_quad;
        workgroupBarrier();
        for (var inner = 0u; inner < TILE_DEPTH; inner++) {
            let of_rows = lefts[inner * LINE + lane / QUADS];
            let of_columns = rights[inner * LINE + lane % QUADS];
            sums[0] += of_rows.x * of_columns;
            sums[1] += of_rows.y * of_columns;
            sums[2] += of_rows.z * of_columns;
            sums[3] += of_rows.w * of_columns;
        }
        workgroupBarrier();
    }

    for (var down = 0u; down < 4; down++) {
        for (var offset = 0u; offset < 4; offset++) {
            let row = top + lane / QUADS * 4 + down;
            let column = side + lane % QUADS * 4 + offset;
            if row < height && column < width {
                if part_count == 1 {
                    store(row, column, sums[down][offset]);
                } else {
                    parts[(part * height + row) * width + column] = sums[down][offset];
                }
            }
        }
    }
}
