//! Holds each kernel's gradients to finite differences, on every instruction set.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use understudy_kernels::{
    Arch, Attention, Conv2d, CrossEntropy, Dense, Kernel, Layer, LstmCell, Normalize, Pointer,
    Quantity, SquashedGaussian, expectations, instruction_sets,
};

const BOTH: [bool; 2] = [true, true];
const SECOND_ONLY: [bool; 2] = [false, true];

fn uniform(random: &mut StdRng, count: usize) -> Vec<f32> {
    (0..count).map(|_| random.random_range(-1.0..1.0)).collect()
}

/// Checks the gradient of a random weighted sum of the outputs, for operands of these lengths.
fn check<K: Kernel>(build: impl Fn(Arch) -> K, lengths: [usize; 2], wanted: [bool; 2]) {
    const STEP: f32 = 1e-3;
    for kernel in instruction_sets().into_iter().map(build) {
        let mut random = StdRng::seed_from_u64(1);
        let operands = lengths.map(|length| uniform(&mut random, length));
        let (output, trace) = kernel.forward(&operands[0], &operands[1]);
        let upstream = uniform(&mut random, output.len());
        let gradients = kernel.gradients(&operands[0], &operands[1], trace, &upstream, wanted);
        for operand in (0..2).filter(|&operand| wanted[operand]) {
            let gradient = gradients[operand].as_ref().expect("the gradient was wanted");
            assert_eq!(gradient.len(), lengths[operand]);
            for (index, &actual) in gradient.iter().enumerate() {
                let loss = |shift: f32| -> f64 {
                    let mut moved = operands.clone();
                    moved[operand][index] += shift;
                    let (output, _) = kernel.forward(&moved[0], &moved[1]);
                    output.iter().zip(&upstream).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
                };
                let expected = (loss(STEP) - loss(-STEP)) as f32 / (2.0 * STEP);
                assert!(
                    (actual - expected).abs() < 5e-3 * (1.0 + expected.abs()),
                    "{kernel:?}, operand {operand}, index {index}: {actual} is not {expected}"
                );
            }
        }
    }
}

/// Builds a serial network whose input and layers have these widths.
fn dense(arch: Arch, widths: &[usize], quantity: Quantity) -> Dense {
    let mut start = 0;
    let layers = widths.windows(2).map(|pair| {
        let layer = Layer { inputs: pair[0], outputs: pair[1], start };
        start = layer.bias().end;
        layer
    });
    Dense { arch, layers: layers.collect(), quantity, parallel: false }
}

fn parameter_count(widths: &[usize]) -> usize {
    widths.windows(2).map(|pair| (pair[0] + 1) * pair[1]).sum()
}

#[test]
fn dense_gradients_match() {
    for widths in [&[3, 2][..], &[3, 9, 4, 2]] {
        for quantity in [Quantity::Output, Quantity::InputGradient] {
            check(|arch| dense(arch, widths, quantity), [parameter_count(widths), 2 * 3], BOTH);
        }
    }
}

#[test]
fn dense_gradients_match_across_row_blocks() {
    check(|arch| dense(arch, &[1, 1], Quantity::Output), [2, 260], BOTH);
}

#[test]
fn parallel_dense_passes_equal_serial_ones() {
    let widths = [4, 128, 120, 2];
    let rows = 600;
    let mut random = StdRng::seed_from_u64(2);
    let parameters = uniform(&mut random, parameter_count(&widths));
    let input = uniform(&mut random, rows * widths[0]);
    for quantity in [Quantity::Output, Quantity::InputGradient] {
        let [serial, parallel] = [false, true].map(|parallel| {
            let kernel = Dense { parallel, ..dense(Arch::new(), &widths, quantity) };
            let (output, trace) = kernel.forward(&parameters, &input);
            assert!(trace.len() > 1, "the batch has several row blocks");
            let gradients = kernel.gradients(&parameters, &input, trace, &output, BOTH);
            (output, gradients)
        });
        assert!(serial == parallel, "{quantity:?}");
    }
}

#[test]
fn convolution_gradients_match() {
    // Two filters of three weights slide over nine padded images of three pixels.
    let taps = vec![3, 0, 1, 0, 1, 2, 1, 2, 3];
    let build = |arch| Conv2d { arch, filters: 2, places: 3, inputs: 3, taps: taps.clone() };
    check(build, [2 * 3 + 2, 9 * 3], BOTH);
}

#[test]
fn attention_gradients_match() {
    // The second group is empty, and the last row belongs to no group.
    let build = |arch| Attention { arch, width: 4, heads: 2, bounds: [0, 3, 3, 5].into() };
    check(build, [6 * 4, 6 * 8], BOTH);
}

#[test]
fn pointer_gradients_match() {
    check(|arch| Pointer { arch, width: 3, bounds: [0, 2, 2, 5].into() }, [3 * 3, 6 * 3], BOTH);
}

#[test]
fn lstm_gradients_match() {
    check(|arch| LstmCell { arch, width: 5 }, [2 * 4 * 5, 2 * 5], BOTH);
}

#[test]
fn normalisation_gradients_match() {
    check(|arch| Normalize { arch, width: 11 }, [2 * 11; 2], BOTH);
}

#[test]
fn cross_entropy_gradients_match() {
    check(|arch| CrossEntropy { arch, heads: [0..2, 2..11, 11..14] }, [2 * 14; 2], SECOND_ONLY);
}

#[test]
fn squashed_gaussian_gradients_match() {
    check(|_| SquashedGaussian { actions: 3 }, [4 * 3, 4 * 6], SECOND_ONLY);
}

#[test]
fn expectations_weigh_positions_by_their_probabilities() {
    let logits = [0.0, 0.0, 0.0, 3.0_f32.ln()];
    let [even, skewed] = expectations(&logits, 4, &[0..2, 2..4], &[-1.0, 3.0]);
    assert!((even[0] - 1.0).abs() < 1e-5);
    assert!((skewed[0] - 2.0).abs() < 1e-5);
}
