// This is one dimension of a squashed Gaussian's draw. The argument is the number of dimensions.

const LN_2 = 0.6931472;
const LN_TAU = 1.8378771;

struct Draw {
    action: f32,
    log_density: f32,
    // This is the noise times the standard deviation.
    offset: f32,
    log_std_derivative: f32,
}

// The built-in tanh may overflow for a large input.
fn squash(value: f32) -> f32 {
    let decay = exp(-2 * abs(value));
    return sign(value) * (1 - decay) / (1 + decay);
}

fn draw(row: u32, dimension: u32) -> Draw {
    let dimensions = argument(1);
    let normal = noise[row * dimensions + dimension];
    let mean_index = 2 * row * dimensions + dimension;
    let bounded = squash(output[mean_index + dimensions]);
    let log_std = LOG_STD_MIDDLE + LOG_STD_REACH * bounded;
    let offset = exp(log_std) * normal;
    let raw = output[mean_index] + offset;
    let log_squash = 2 * (LN_2 - abs(raw) - log(1 + exp(-2 * abs(raw))));
    let log_density = -0.5 * (normal * normal + LN_TAU) - log_std - log_squash;
    return Draw(squash(raw), log_density, offset, LOG_STD_REACH * (1 - bounded * bounded));
}
