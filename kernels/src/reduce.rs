//! Sums that the compiler can vectorise.

const LANES: usize = 8;

/// Adds each of `terms` to its place in `sums`.
#[inline(always)]
pub(crate) fn add_to(sums: &mut [f32], terms: &[f32]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

/// Sums `term` over the pairs of two slices.
#[inline(always)]
pub(crate) fn sum(first: &[f32], second: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    fold(first, second, 0.0, |a, b| a + b, term)
}

/// Folds `term` over the pairs in several lanes, because the compiler may not reorder floats itself.
#[inline(always)]
pub(crate) fn fold(
    first: &[f32],
    second: &[f32],
    start: f32,
    combine: impl Fn(f32, f32) -> f32,
    term: impl Fn(f32, f32) -> f32,
) -> f32 {
    let (first, first_rest) = first.as_chunks::<LANES>();
    let (second, second_rest) = second.as_chunks::<LANES>();
    let mut lanes = [start; LANES];
    for (first, second) in first.iter().zip(second) {
        for lane in 0..LANES {
            lanes[lane] = combine(lanes[lane], term(first[lane], second[lane]));
        }
    }
    let rest = first_rest.iter().zip(second_rest).map(|(&first, &second)| term(first, second));
    let [a, b, c, d, e, f, g, h] = lanes;
    rest.fold(
        combine(combine(combine(a, e), combine(c, g)), combine(combine(b, f), combine(d, h))),
        &combine,
    )
}
