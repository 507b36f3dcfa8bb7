//! One convolution and its ReLU. A few images go through at once, one in each lane of a vector, so
//! that gathering their patches moves whole vectors however few the filters are.

use pulp::Arch;

use super::fused::Kernel;
use super::product::{Finish, Left, product, transpose};

const LANES: usize = 8;

type Vector = [f32; LANES];

/// From a layer's weights and biases, and a row for each image, to `[filters, height, width]`.
#[derive(Clone, Debug)]
pub(crate) struct Filters {
    pub(crate) arch: Arch,
    pub(crate) filters: usize,
    /// Pixels in one filter's output.
    pub(crate) places: usize,
    /// Numbers in a row of input.
    pub(crate) inputs: usize,
    /// For each of a filter's weights and each place, the input that it reads, or `inputs` for padding.
    pub(crate) taps: Vec<u32>,
}

impl Kernel for Filters {
    /// The output.
    type Trace = Vec<f32>;

    fn width(&self) -> usize {
        self.filters * self.places
    }

    fn forward(&self, parameters: &[f32], images: &[f32]) -> (Vec<f32>, Vec<f32>) {
        let (weights, biases) = parameters.split_at(self.filters * self.depth());
        let mut output = Vec::with_capacity(images.len() / self.inputs * self.width());
        for band in images.chunks(LANES * self.inputs) {
            let mut sums = self.times(
                Left::new(weights, self.depth()),
                self.patches(band).as_flattened(),
                self.places * LANES,
            );
            for (sums, bias) in sums.chunks_exact_mut(self.places * LANES).zip(biases) {
                sums.iter_mut().for_each(|sum| *sum = (*sum + bias).max(0.0));
            }
            output.extend_from_slice(
                &transpose(&sums, LANES)[..band.len() / self.inputs * self.width()],
            );
        }
        (output.clone(), output)
    }

    fn gradients(
        &self,
        parameters: &[f32],
        images: &[f32],
        mut at_sums: Vec<f32>,
        upstream: &[f32],
        wanted: [bool; 2],
    ) -> [Option<Vec<f32>>; 2] {
        at_sums
            .iter_mut()
            .zip(upstream)
            .for_each(|(output, &above)| *output = if *output > 0.0 { above } else { 0.0 });
        let (depth, span) = (self.depth(), self.places * LANES);
        let (mut at_weights, mut at_biases) =
            (vec![0.0; depth * self.filters], vec![0.0; self.filters]);
        let mut at_images = Vec::new();
        for (band, above) in
            images.chunks(LANES * self.inputs).zip(at_sums.chunks(LANES * self.width()))
        {
            let above = into_lanes(above, self.width());
            if wanted[0] {
                let by_place = transpose(above.as_flattened(), span);
                add(
                    &mut at_weights,
                    &self.times(
                        Left::new(self.patches(band).as_flattened(), span),
                        &by_place,
                        self.filters,
                    ),
                );
                by_place.chunks_exact(self.filters).for_each(|slopes| add(&mut at_biases, slopes));
            }
            if wanted[1] {
                let weights = Left::new(&parameters[..self.filters * depth], depth).transposed();
                let at_patches = self.times(weights, above.as_flattened(), span);
                let mut at_pixels = vec![[0.0; LANES]; self.inputs + 1];
                for (&tap, slopes) in self.taps.iter().zip(at_patches.as_chunks::<LANES>().0) {
                    add(&mut at_pixels[tap as usize], slopes);
                }
                at_images.extend_from_slice(
                    &transpose(at_pixels[..self.inputs].as_flattened(), LANES)[..band.len()],
                );
            }
        }
        [
            wanted[0].then(|| [transpose(&at_weights, self.filters), at_biases].concat()),
            wanted[1].then_some(at_images),
        ]
    }
}

impl Filters {
    /// Weights in a filter.
    fn depth(&self) -> usize {
        self.taps.len() / self.places
    }

    /// `[depth, places]` vectors.
    fn patches(&self, band: &[f32]) -> Vec<Vector> {
        let mut pixels = into_lanes(band, self.inputs);
        pixels.push([0.0; LANES]);
        self.taps.iter().map(|&tap| pixels[tap as usize]).collect()
    }

    fn times(&self, left: Left, right: &[f32], width: usize) -> Vec<f32> {
        product(self.arch, left, right, width, Finish::Plain)
    }
}

/// Up to `LANES` rows, each in its own lane.
fn into_lanes(rows: &[f32], width: usize) -> Vec<Vector> {
    let zeros = vec![0.0; width];
    let mut rows = rows.chunks_exact(width);
    let rows: [&[f32]; LANES] = std::array::from_fn(|_| &rows.next().unwrap_or(&zeros)[..width]);
    let mut vectors = Vec::with_capacity(width + 1);
    vectors.extend((0..width).map(|column| rows.map(|row| row[column])));
    vectors
}

#[inline(always)]
fn add(sums: &mut [f32], terms: &[f32]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}
