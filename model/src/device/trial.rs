//! Times a GPU beside the CPU, because an integrated or busy one is often the slower.

use std::time::{Duration, Instant};

use understudy_common::random_stream;

use crate::{Adam, Compute, MlpConfig, to_vec};

const ROWS: usize = 256;
/// A wider trial would take the CPU too long, and would only favour the GPU more.
const WIDEST: usize = 1_024;
const TIMED: Duration = Duration::from_millis(200);
/// A real update also launches many small operations, which cost a GPU more than the CPU.
const LEAST_LEAD: f64 = 1.5;

/// Whether `other` trains a network of this much work a pass clearly faster than the CPU's cores would.
pub(super) fn beats_the_cpu(other: &Compute, multiply_adds: usize) -> bool {
    let width = (multiply_adds / ROWS / 2).isqrt().clamp(1, WIDEST);
    // Starting the pool here would fix its size, so one core stands for all. Sixteen are worth about four.
    let cores = std::thread::available_parallelism().map_or(1.0, |cores| cores.get() as f64);
    let cpu = steps_per_second(&Compute::cpu(), width) * cores.sqrt();
    steps_per_second(other, width) > LEAST_LEAD * cpu
}

fn steps_per_second(compute: &Compute, width: usize) -> f64 {
    let network = MlpConfig::new(width, &[width; 2], 1).init(&mut random_stream(&[0]), compute);
    let mut optimizer = Adam::new(network, 1e-3);
    let mut step = || {
        let input = compute.tensor(vec![1.0; ROWS * width], [ROWS, width]);
        to_vec(optimizer.step(|network| {
            let loss = network.forward(input).square().mean();
            (loss.clone(), loss)
        }));
    };
    // A GPU compiles its kernels in the first step, and the second waits for the first's update.
    (0..2).for_each(|_| step());
    let started = Instant::now();
    let mut steps = 0.0;
    while started.elapsed() < TIMED {
        step();
        steps += 1.0;
    }
    steps / started.elapsed().as_secs_f64()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DeviceChoice;

    #[test]
    fn a_trial_runs_on_every_device() {
        let devices = [DeviceChoice::Cpu, DeviceChoice::Wgpu];
        for choice in devices.into_iter().take(1 + usize::from(cfg!(feature = "wgpu"))) {
            let rate = steps_per_second(&Compute::for_work(choice, 1).unwrap(), 8);
            assert!(rate > 0.0 && rate.is_finite(), "{choice}: {rate}");
        }
    }
}
