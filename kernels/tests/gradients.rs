//! Holds each kernel's gradients to finite differences, on every instruction set.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use understudy_kernels::{
    Arch, Attention, Conv2d, ConvNet, CrossEntropy, Dense, Kernel, Layer, LstmCell, Normalize,
    Pointer, Quantity, SquashedGaussian, Tower, expectations, instruction_sets,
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
    Dense { arch, layers: layers.collect(), quantity, cores: 1 }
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
    // The first has several row blocks, and the second is wide enough to share out each product.
    for (widths, rows) in [([4, 128, 120, 2], 600), ([900, 600, 130, 2], 50)] {
        let mut random = StdRng::seed_from_u64(2);
        let parameters = uniform(&mut random, parameter_count(&widths));
        let input = uniform(&mut random, rows * widths[0]);
        for quantity in [Quantity::Output, Quantity::InputGradient] {
            let [serial, parallel] = [1, 16].map(|cores| {
                let kernel = Dense { cores, ..dense(Arch::new(), &widths, quantity) };
                let (output, trace) = kernel.forward(&parameters, &input);
                assert_eq!(trace.len() > 1, rows == 600);
                let gradients = kernel.gradients(&parameters, &input, trace, &output, BOTH);
                (output, gradients)
            });
            assert!(serial == parallel, "{widths:?}, {quantity:?}");
        }
    }
}

#[test]
fn a_short_batch_gets_the_input_gradients_that_its_rows_get_alone() {
    let widths = [90, 80, 70];
    let mut random = StdRng::seed_from_u64(3);
    let parameters = uniform(&mut random, parameter_count(&widths));
    let input = uniform(&mut random, 9 * widths[0]);
    let kernel = dense(Arch::new(), &widths, Quantity::Output);
    let at_input = |input: &[f32]| {
        let (output, trace) = kernel.forward(&parameters, input);
        let [_, gradient] = kernel.gradients(&parameters, input, trace, &output, SECOND_ONLY);
        gradient.unwrap()
    };
    let alone = input.chunks(widths[0]).flat_map(at_input);
    assert!(alone.zip(at_input(&input)).all(|(one, all)| (one - all).abs() < 1e-2));
}

/// Builds a convolution of the image that starts at column 1 of `inputs`.
fn convolution(arch: Arch, inputs: usize, image: [usize; 3], channels_last: bool) -> Conv2d {
    let [filters, kernel, stride, padding] = [2, 4, 2, 1];
    Conv2d {
        arch,
        inputs,
        first: 1,
        image,
        channels_last,
        filters,
        kernel,
        stride,
        padding,
        parallel: false,
    }
}

#[test]
fn a_convolution_has_its_known_values() {
    let kernel = Conv2d {
        filters: 1,
        kernel: 3,
        stride: 1,
        ..convolution(Arch::new(), 5, [1, 2, 2], false)
    };
    let weights = [0.0, 0.0, 0.0, 0.0, 1.0, 10.0, 0.0, 100.0, 0.0, -5.0];
    assert_eq!(kernel.forward(&weights, &[9.0, 1.0, 2.0, 3.0, 4.0]).0, [316.0, 397.0, 38.0, 0.0]);
}

#[test]
fn convolution_gradients_match() {
    for channels_last in [false, true] {
        check(|arch| convolution(arch, 42, [2, 5, 4], channels_last), [2 * 33, 2 * 42], BOTH);
    }
}

#[test]
fn a_parallel_convolution_equals_a_serial_one() {
    let mut random = StdRng::seed_from_u64(4);
    let serial = Conv2d { filters: 24, ..convolution(Arch::new(), 7_000, [4, 40, 41], false) };
    let parameters = uniform(&mut random, 24 * 65);
    let images = uniform(&mut random, 13 * 7_000);
    let [serial, parallel] = [serial, Conv2d { parallel: true, ..serial }].map(|kernel| {
        let (output, trace) = kernel.forward(&parameters, &images);
        (kernel.gradients(&parameters, &images, trace, &output, BOTH), output)
    });
    assert!(serial == parallel);
}

#[test]
fn a_convolutional_networks_gradients_match() {
    // A number, an image through two layers, and two more numbers.
    let build = |arch, quantity| {
        let second = Conv2d { first: 0, ..convolution(arch, 8, [2, 2, 2], false) };
        let layers = vec![convolution(arch, 19, [1, 4, 4], true), second];
        let plain = |columns| Tower { columns, layers: Vec::new() };
        let towers = vec![plain(0..1), Tower { columns: 1..17, layers }, plain(17..19)];
        ConvNet { towers, dense: dense(arch, &[5, 3], quantity) }
    };
    for quantity in [Quantity::Output, Quantity::InputGradient] {
        let lengths = [parameter_count(&[5, 3]) + 2 * 17 + 2 * 33, 3 * 19];
        check(|arch| build(arch, quantity), lengths, BOTH);
    }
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
