//! Runs a network on a band of rows at a time, so that its activations stay in the cache, and on
//! several cores if the bands are worth handing over.

use std::sync::Arc;

use super::fused::Kernel;
use super::helpers::Offer;
use super::network::{Network, Trace};

/// Multiply-adds that take a core about a tenth of a millisecond.
const THREAD_WORTHY_WORK: usize = 4_000_000;
/// Each band has its own gradient of every parameter, so it must not be thin.
const FEWEST_ROWS: usize = 128;
const MOST_ROWS: usize = 256;

/// The bands follow from the shapes alone, so the number of cores never changes a result.
#[derive(Debug)]
pub(crate) struct Banded {
    pub(crate) network: Network,
    pub(crate) every_core: bool,
}

impl Banded {
    /// Of a matrix that is `width` wide.
    fn bands<'a>(
        &self,
        matrix: &'a [f32],
        width: usize,
    ) -> impl ExactSizeIterator<Item = &'a [f32]> + use<'a> {
        let rows = THREAD_WORTHY_WORK / self.network.config.multiply_adds();
        matrix.chunks(rows.clamp(FEWEST_ROWS, MOST_ROWS) * width)
    }

    /// Does `work` on the parameters and each band of the input, with that band's share of `more`.
    fn each<M: Send + 'static, R: Send + 'static>(
        &self,
        (parameters, input): (&[f32], &[f32]),
        more: impl Iterator<Item = M>,
        work: impl Fn(&Network, &[f32], &[f32], M) -> R + Copy + Send + 'static,
    ) -> Vec<R> {
        let bands = self.bands(input, self.network.config.inputs());
        let is_large = MOST_ROWS * self.network.config.multiply_adds() >= THREAD_WORTHY_WORK;
        if !(self.every_core && is_large && bands.len() > 1) {
            return bands
                .zip(more)
                .map(|(band, more)| work(&self.network, parameters, band, more))
                .collect();
        }
        let parameters: Arc<[f32]> = parameters.into();
        let offer = |(band, more): (&[f32], M)| {
            let (network, parameters, band) =
                (self.network.clone(), parameters.clone(), band.to_vec());
            Offer::new(move || work(&network, &parameters, &band, more))
        };
        Offer::finish_all(bands.zip(more).map(offer).collect())
    }
}

impl Kernel for Banded {
    type Trace = Vec<Trace>;

    fn width(&self) -> usize {
        self.network.width()
    }

    fn forward(&self, parameters: &[f32], input: &[f32]) -> (Vec<f32>, Vec<Trace>) {
        let passes = self.each(
            (parameters, input),
            std::iter::repeat(()),
            |network, parameters, band, ()| network.forward(parameters, band),
        );
        let (outputs, traces): (Vec<_>, _) = passes.into_iter().unzip();
        (outputs.into_iter().reduce(join).unwrap_or_default(), traces)
    }

    fn gradients(
        &self,
        parameters: &[f32],
        input: &[f32],
        traces: Vec<Trace>,
        upstream: &[f32],
        wanted: [bool; 2],
    ) -> [Option<Vec<f32>>; 2] {
        let more = traces.into_iter().zip(self.bands(upstream, self.width()).map(<[f32]>::to_vec));
        let passes = self.each(
            (parameters, input),
            more,
            move |network, parameters, band, (trace, upstream)| {
                let [at_parameters, at_input] =
                    network.gradients(parameters, band, trace, upstream, wanted);
                (at_parameters, at_input)
            },
        );
        let (at_parameters, at_input): (Vec<_>, Vec<_>) = passes.into_iter().unzip();
        [
            at_parameters.into_iter().flatten().reduce(add),
            at_input.into_iter().flatten().reduce(join),
        ]
    }
}

fn join(mut rows: Vec<f32>, more: Vec<f32>) -> Vec<f32> {
    rows.extend(more);
    rows
}

fn add(mut sums: Vec<f32>, terms: Vec<f32>) -> Vec<f32> {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
    sums
}
