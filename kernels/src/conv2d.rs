//! One convolution and its ReLU. A few images go through at once, one in each lane of a vector, so
//! that gathering their patches moves whole vectors however few the filters are.

use pulp::Arch;

use crate::Kernel;
use crate::matmul::{Epilogue, Left, matmul, transpose};
use crate::reduce::add_to;

const LANES: usize = 8;

type Vector = [f32; LANES];

/// A convolution and a ReLU. The operands are the weights followed by the biases, and a row for
/// each image. A row of the result is `[filters, height, width]`.
#[derive(Clone, Debug)]
pub struct Conv2d {
    pub arch: Arch,
    pub filters: usize,
    /// The number of pixels in one filter's output.
    pub places: usize,
    /// The length of a row of input.
    pub inputs: usize,
    /// For each of a filter's weights and each place, the input that it reads, or `inputs` for padding.
    pub taps: Vec<u32>,
}

impl Kernel for Conv2d {
    /// The trace is the output, which shows where the ReLU was active.
    type Trace = Vec<f32>;

    fn width(&self) -> usize {
        self.filters * self.places
    }

    fn forward(&self, parameters: &[f32], images: &[f32]) -> (Vec<f32>, Vec<f32>) {
        let (weights, biases) = parameters.split_at(self.filters * self.depth());
        let mut output = Vec::with_capacity(images.len() / self.inputs * self.width());
        for block in images.chunks(LANES * self.inputs) {
            let mut sums = self.matmul(
                Left::new(weights, self.depth()),
                self.patches(block).as_flattened(),
                self.places * LANES,
            );
            for (sums, bias) in sums.chunks_exact_mut(self.places * LANES).zip(biases) {
                sums.iter_mut().for_each(|sum| *sum = (*sum + bias).max(0.0));
            }
            output.extend_from_slice(
                &transpose(&sums, LANES)[..block.len() / self.inputs * self.width()],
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
            .for_each(|(output, &upstream)| *output = if *output > 0.0 { upstream } else { 0.0 });
        let depth = self.depth();
        let span = self.places * LANES;
        let mut at_weights = vec![0.0; depth * self.filters];
        let mut at_biases = vec![0.0; self.filters];
        let mut at_images = Vec::new();
        for (block, upstream) in
            images.chunks(LANES * self.inputs).zip(at_sums.chunks(LANES * self.width()))
        {
            let upstream = into_lanes(upstream, self.width());
            if wanted[0] {
                let by_place = transpose(upstream.as_flattened(), span);
                add_to(
                    &mut at_weights,
                    &self.matmul(
                        Left::new(self.patches(block).as_flattened(), span),
                        &by_place,
                        self.filters,
                    ),
                );
                by_place
                    .chunks_exact(self.filters)
                    .for_each(|gradient| add_to(&mut at_biases, gradient));
            }
            if wanted[1] {
                let weights = Left::new(&parameters[..self.filters * depth], depth).transposed();
                let at_patches = self.matmul(weights, upstream.as_flattened(), span);
                let mut at_pixels = vec![[0.0; LANES]; self.inputs + 1];
                for (&tap, gradient) in self.taps.iter().zip(at_patches.as_chunks::<LANES>().0) {
                    add_to(&mut at_pixels[tap as usize], gradient);
                }
                at_images.extend_from_slice(
                    &transpose(at_pixels[..self.inputs].as_flattened(), LANES)[..block.len()],
                );
            }
        }
        [
            wanted[0].then(|| [transpose(&at_weights, self.filters), at_biases].concat()),
            wanted[1].then_some(at_images),
        ]
    }
}

impl Conv2d {
    /// Returns the number of weights in a filter.
    fn depth(&self) -> usize {
        self.taps.len() / self.places
    }

    /// Gathers the patches of a block of images (im2col), as `[depth, places]` vectors.
    fn patches(&self, block: &[f32]) -> Vec<Vector> {
        let mut pixels = into_lanes(block, self.inputs);
        pixels.push([0.0; LANES]);
        self.taps.iter().map(|&tap| pixels[tap as usize]).collect()
    }

    fn matmul(&self, left: Left, right: &[f32], width: usize) -> Vec<f32> {
        matmul(self.arch, left, right, width, Epilogue::Plain)
    }
}

/// Interleaves up to `LANES` rows, so that each has its own lane.
fn into_lanes(rows: &[f32], width: usize) -> Vec<Vector> {
    let zeros = vec![0.0; width];
    let mut rows = rows.chunks_exact(width);
    let rows: [&[f32]; LANES] = std::array::from_fn(|_| &rows.next().unwrap_or(&zeros)[..width]);
    let mut vectors = Vec::with_capacity(width + 1);
    vectors.extend((0..width).map(|column| rows.map(|row| row[column])));
    vectors
}
