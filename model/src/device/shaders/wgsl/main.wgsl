// Every shader begins with this. Burn turns bounds checks off, so each must guard its own indices.

{{ arrays }}
// Burn passes words of 64 bits. The first is the number of workgroups.
@group(0) @binding({{ array_count }}) var<storage, read> words: array<vec2u>;

const LANES = {{ lanes }}u;

fn argument(index: u32) -> u32 {
    return words[index + 1].x;
}

fn float_argument(index: u32) -> f32 {
    return bitcast<f32>(argument(index));
}

fn div_ceil(count: u32, size: u32) -> u32 {
    return (count + size - 1) / size;
}

@compute @workgroup_size(LANES)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) counts: vec3u,
    @builtin(local_invocation_index) lane: u32,
) {
    // wgpu leaves an unmentioned array out of the layout, and would then refuse its binding.
    {{ mentions }}
    let group = id.y * counts.x + id.x;
    if group < words[0].x {
        run(group, lane);
    }
}
