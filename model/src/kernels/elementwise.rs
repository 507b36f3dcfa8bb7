//! Adam and the moving average, each as one pass that the compiler vectorises.

use burn::backend::Flex;
use burn::tensor::{Shape, Tensor};
use pulp::Arch;

use super::fused::{floats, from_floats, unwrap};
use crate::trainable::{AdamStep, BETA_1, BETA_2};

/// A dead unit's moments decay towards denormal numbers, which are many times slower.
const NEGLIGIBLE: f32 = 1e-30;

/// The next parameters, first moments and second moments.
pub(crate) fn adam(
    arch: Arch,
    step: AdamStep,
    state: [Tensor<1>; 3],
    gradient: Tensor<1>,
) -> [Tensor<1>; 3] {
    let mut state = state.map(|tensor| floats(&unwrap(tensor)).to_vec());
    let gradient = unwrap(gradient);
    let [parameters, first, second] = &mut state;
    arch.dispatch(
        #[inline(always)]
        || {
            let flush = |value: f32| if value.abs() < NEGLIGIBLE { 0.0 } else { value };
            let moments = first.iter_mut().zip(second.iter_mut());
            for ((parameter, (first, second)), &gradient) in
                parameters.iter_mut().zip(moments).zip(floats(&gradient))
            {
                *first = flush(BETA_1 * *first + (1.0 - BETA_1) * gradient);
                *second = flush(BETA_2 * *second + (1.0 - BETA_2) * gradient * gradient);
                *parameter =
                    step.kept * *parameter - step.size * *first / (second.sqrt() + step.epsilon);
            }
        },
    );
    state.map(wrap)
}

/// `average` moved `share` of the way to `source`.
pub(crate) fn mix(arch: Arch, average: Tensor<1>, source: Tensor<1>, share: f32) -> Tensor<1> {
    let (mut average, source) = (floats(&unwrap(average)).to_vec(), unwrap(source));
    arch.dispatch(
        #[inline(always)]
        || {
            for (average, source) in average.iter_mut().zip(floats(&source)) {
                *average += share * (source - *average);
            }
        },
    );
    wrap(average)
}

fn wrap(values: Vec<f32>) -> Tensor<1> {
    let shape = Shape::new([values.len()]);
    Tensor::from_primitive::<Flex>(from_floats(values, shape))
}
