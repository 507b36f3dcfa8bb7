//! Adam and the Polyak update, each as one pass that the compiler vectorises.

use pulp::Arch;

use crate::parallel;

/// The decay rate of Adam's first moment.
pub const BETA_1: f32 = 0.9;
/// The decay rate of Adam's second moment.
pub const BETA_2: f32 = 0.999;
/// A dead unit's moments decay towards denormal numbers, which are many times slower.
const NEGLIGIBLE: f32 = 1e-30;

/// One Adam step's constants, with both bias corrections folded in.
#[derive(Clone, Copy, Debug)]
pub struct AdamStep {
    pub size: f32,
    pub epsilon: f32,
    /// The share of each parameter that weight decay leaves.
    pub kept: f32,
}

/// Updates the parameters, and their first and second moments, by one step of AdamW.
pub fn adam(
    (arch, cores): (Arch, usize),
    step: AdamStep,
    [parameters, first, second]: [&mut [f32]; 3],
    gradient: &[f32],
) {
    assert_eq!([first.len(), second.len(), gradient.len()], [parameters.len(); 3]);
    let share = parallel::job_size(gradient.len(), gradient.len(), cores);
    let states =
        parameters.chunks_mut(share).zip(first.chunks_mut(share)).zip(second.chunks_mut(share));
    parallel::map(
        states.zip(gradient.chunks(share)).collect(),
        |(((parameters, first), second), gradient)| {
            adam_job(arch, step, [parameters, first, second], gradient);
        },
    );
}

fn adam_job(
    arch: Arch,
    step: AdamStep,
    [parameters, first, second]: [&mut [f32]; 3],
    gradient: &[f32],
) {
    arch.dispatch(
        #[inline(always)]
        move || {
            let flush = |value: f32| if value.abs() < NEGLIGIBLE { 0.0 } else { value };
            let moments = first.iter_mut().zip(second.iter_mut());
            for ((parameter, (first, second)), &gradient) in
                parameters.iter_mut().zip(moments).zip(gradient)
            {
                *first = flush(BETA_1 * *first + (1.0 - BETA_1) * gradient);
                *second = flush(BETA_2 * *second + (1.0 - BETA_2) * gradient * gradient);
                *parameter =
                    step.kept * *parameter - step.size * *first / (second.sqrt() + step.epsilon);
            }
        },
    );
}

/// Moves `target` a share `tau` of the way to `source`.
pub fn polyak_update((arch, cores): (Arch, usize), target: &mut [f32], source: &[f32], tau: f32) {
    assert_eq!(target.len(), source.len());
    let share = parallel::job_size(source.len(), source.len(), cores);
    parallel::map(
        target.chunks_mut(share).zip(source.chunks(share)).collect(),
        |(target, source)| {
            arch.dispatch(
                #[inline(always)]
                move || {
                    for (target, source) in target.iter_mut().zip(source) {
                        *target += tau * (source - *target);
                    }
                },
            );
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::instruction_sets;

    #[test]
    fn an_adam_step_has_its_known_values() {
        for arch in instruction_sets() {
            let mut parameters = [1.0, -2.0, 4.0];
            let mut first = [0.0, 1.0, 1e-31];
            let mut second = [0.0, 4.0, 1e-31];
            let step = AdamStep { size: 0.1, epsilon: 0.01, kept: 0.5 };
            adam((arch, 1), step, [&mut parameters, &mut first, &mut second], &[10.0, -2.0, 0.0]);
            let expected = [[0.193_466, -1.034_826, 2.0], [1.0, 0.7, 0.0], [0.1, 4.0, 0.0]];
            let actual = [parameters, first, second];
            for (actual, expected) in actual.as_flattened().iter().zip(expected.as_flattened()) {
                assert!((actual - expected).abs() < 1e-5, "{actual} is not {expected}");
            }
            assert_eq!([first[2], second[2]], [0.0; 2], "negligible moments are flushed");
        }
    }

    #[test]
    fn a_polyak_update_moves_part_of_the_way() {
        for arch in instruction_sets() {
            let mut target = [0.0, 8.0];
            polyak_update((arch, 1), &mut target, &[4.0, 0.0], 0.25);
            assert_eq!(target, [1.0, 6.0]);
        }
    }
}
