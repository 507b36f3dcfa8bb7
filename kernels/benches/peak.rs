//! Times the hot kernels on one core, each beside a loop of nothing but multiply-adds.

use std::hint::black_box;
use std::time::{Duration, Instant};

use pulp::{Simd, WithSimd};
use understudy_kernels::{Arch, Conv2d, Dense, Kernel, Layer, Quantity};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Keeps twelve independent sums busy, and returns the number of multiply-adds.
struct Peak;

impl WithSimd for Peak {
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> usize {
        const ROUNDS: usize = 100_000;
        let half = simd.splat_f32s(black_box(0.5));
        let mut sums = black_box([half; 12]);
        for _ in 0..ROUNDS {
            for sum in &mut sums {
                *sum = simd.mul_add_e_f32s(*sum, half, half);
            }
        }
        black_box(sums);
        ROUNDS * 12 * S::F32_LANES
    }
}

fn main() {
    let arch = Arch::new();
    println!("The peak is {:.1} billion multiply-adds a second", peak() / 1e9);
    println!("| Kernel | Forward, share of the peak | Backward |");
    for (image, filters, stride) in
        [([4, 84, 84], 16, 4), ([4, 84, 84], 32, 4), ([16, 21, 21], 32, 2), ([32, 21, 21], 64, 2)]
    {
        let inputs = image.iter().product();
        let kernel = 2 * stride;
        let layer = Conv2d {
            arch,
            inputs,
            first: 0,
            image,
            channels_last: false,
            filters,
            kernel,
            stride,
            padding: stride - 1,
            parallel: false,
        };
        let depth = image[0] * kernel * kernel;
        let sizes = [filters * (depth + 1), 32 * inputs];
        // A first layer needs no gradient at its input.
        row(
            &format!("32 of {image:?} to {filters} filters"),
            &layer,
            (sizes, -1.0),
            32 * layer.width() * depth,
            stride == 2,
        );
    }
    for (rows, inputs, outputs) in
        [(128, 64, 64), (256, 256, 256), (32, 3_200, 256), (32, 6_400, 512), (1_024, 1_024, 1_024)]
    {
        let layers = [Layer { inputs, outputs, start: 0 }].into();
        let layer = Dense { arch, layers, quantity: Quantity::Output, cores: 1 };
        let sizes = [(inputs + 1) * outputs, rows * inputs];
        let name = format!("{rows} of {inputs} to {outputs}");
        row(&name, &layer, (sizes, -1.0), rows * inputs * outputs, true);
        row(&format!("{name}, half zeros"), &layer, (sizes, 0.0), rows * inputs * outputs, true);
    }
}

/// Inputs, and gradients at the output, are waves that are cut off below `floor`. A skipped zero
/// counts as work done.
fn row(
    name: &str,
    kernel: &impl Kernel,
    (sizes, floor): ([usize; 2], f32),
    work: usize,
    reaches_input: bool,
) {
    let wave = |size: usize, floor: f32| {
        Vec::from_iter((0..size).map(|index| ((index as f64).powi(2).sin() as f32).max(floor)))
    };
    let [parameters, input] = [wave(sizes[0], -1.0), wave(sizes[1], floor)];
    let (output, trace) = kernel.forward(&parameters, &input);
    let upstream = wave(output.len(), floor);
    let forward = rate(|| {
        black_box(kernel.forward(&parameters, &input));
        work
    });
    let backward = rate(|| {
        black_box(kernel.gradients(
            &parameters,
            &input,
            trace.clone(),
            &upstream,
            [true, reaches_input],
        ));
        work * (1 + usize::from(reaches_input))
    });
    let peak = peak();
    println!("| {name} | {:.0}% | {:.0}% |", 100.0 * forward / peak, 100.0 * backward / peak);
}

fn peak() -> f64 {
    rate(|| Arch::new().dispatch(Peak))
}

/// Returns the work a second of the quickest call, which other processes have disturbed least.
fn rate(mut call: impl FnMut() -> usize) -> f64 {
    let started = Instant::now();
    let mut best = 0.0;
    while started.elapsed() < Duration::from_millis(300) {
        let before = Instant::now();
        best = f64::max(best, call() as f64 / before.elapsed().as_secs_f64());
    }
    best
}
