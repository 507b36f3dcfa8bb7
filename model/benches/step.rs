//! Times a forward pass and a training step of the tuned path against Burn's own layers and Adam.

use std::hint::black_box;
use std::time::{Duration, Instant};

use burn::module::Module;
use burn::nn::{Linear, LinearConfig};
use burn::tensor::activation::relu;
use burn::tensor::{Device, Distribution, Tensor};
use burn_optim::{AdamConfig, GradientsParams};
use understudy_common::random_stream;
use understudy_model::{Adam, Compute, MlpConfig, to_vec};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const INPUTS: usize = 8;
const OUTPUTS: usize = 2;
const LEARNING_RATE: f64 = 1e-3;
const ROUNDS: usize = 7;
const ROUND: Duration = Duration::from_millis(150);

/// The same network in Burn's own layers, as the baseline.
#[derive(Module, Debug)]
struct Plain {
    first: Linear,
    second: Linear,
    last: Linear,
}

impl Plain {
    fn new(width: usize, device: &Device) -> Self {
        let layer = |inputs, outputs| LinearConfig::new(inputs, outputs).init(device);
        Self {
            first: layer(INPUTS, width),
            second: layer(width, width),
            last: layer(width, OUTPUTS),
        }
    }

    fn forward(&self, input: Tensor<2>) -> Tensor<2> {
        self.last.forward(relu(self.second.forward(relu(self.first.forward(input)))))
    }
}

fn main() {
    println!("microseconds, plain / tuned (ratio), the median of {ROUNDS} alternating rounds");
    for (width, rows) in [(64, 1), (64, 16), (64, 64), (64, 128), (64, 4096), (256, 256)] {
        let device = Device::flex();
        let random = |width| Tensor::<2>::random([rows, width], Distribution::Default, &device);
        let input = random(INPUTS);
        let target = random(OUTPUTS);
        let loss = |output: Tensor<2>| (output - target.clone()).square().mean();
        let config = MlpConfig::new(INPUTS, &[width, width], OUTPUTS);
        let mut tuned =
            Adam::new(config.init(&mut random_stream(&[0]), &Compute::cpu()), LEARNING_RATE);

        let frozen = Plain::new(width, &device);
        let forward = compare(
            || drop(black_box(to_vec(frozen.forward(input.clone())))),
            || drop(black_box(to_vec(tuned.module().forward(input.clone())))),
        );
        let mut plain = Some(Plain::new(width, &device.clone().autodiff()));
        let mut optimizer = AdamConfig::new().init();
        let step = compare(
            || {
                plain = plain.take().map(|network| {
                    let gradients = loss(network.forward(input.clone().autodiff())).backward();
                    let gradients = GradientsParams::from_grads(gradients, &network);
                    optimizer.step(LEARNING_RATE, network, gradients)
                });
            },
            || tuned.step(|network| (loss(network.forward(input.clone())), ())),
        );
        println!("width {width}, batch {rows}: forward {forward}, training step {step}");
    }
}

fn compare(mut plain: impl FnMut(), mut tuned: impl FnMut()) -> String {
    let rounds: (Vec<f64>, Vec<f64>) =
        (0..ROUNDS).map(|_| (time(&mut plain), time(&mut tuned))).unzip();
    let [plain, tuned] = [rounds.0, rounds.1].map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    });
    format!("{plain:.1} / {tuned:.1} ({:.1}x)", plain / tuned)
}

fn time(work: &mut impl FnMut()) -> f64 {
    let start = Instant::now();
    let mut calls = 0.0;
    while start.elapsed() < ROUND {
        work();
        calls += 1.0;
    }
    start.elapsed().as_secs_f64() * 1e6 / calls
}
