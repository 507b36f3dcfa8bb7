//! One convolution and its ReLU. Each image is padded, and its patches are then read in place as the
//! left factor of a product, whose vectors run along the filters.

use pulp::Arch;

use crate::factors::{Indirect, Left};
use crate::matmul::{Epilogue, matmul};
use crate::reduce::add_to;
use crate::transpose::{transpose, transpose_into};
use crate::{Kernel, parallel};

/// A job has about this many multiply-adds. Jobs follow from the shapes alone, so the number of cores
/// never changes a result.
const JOB_WORK: usize = 3_000_000;

/// A convolution and a ReLU. The operands are the weights, `[filters, channels, kernel, kernel]`,
/// followed by the biases, and a row for each image. A row of the result is `[filters, height, width]`.
#[derive(Clone, Copy, Debug)]
pub struct Conv2d {
    pub arch: Arch,
    /// The length of a row of input, and the column at which its image starts.
    pub inputs: usize,
    pub first: usize,
    /// The image's channels, height and width.
    pub image: [usize; 3],
    pub channels_last: bool,
    pub filters: usize,
    pub kernel: usize,
    pub stride: usize,
    pub padding: usize,
    /// Whether images may go to other cores.
    pub parallel: bool,
}

/// The offsets, in a padded image, of each patch and of each number within one.
struct Patches {
    corners: Vec<usize>,
    taps: Vec<usize>,
}

impl Kernel for Conv2d {
    /// The trace is the output, which shows where the ReLU was active.
    type Trace = Vec<f32>;

    fn width(&self) -> usize {
        self.filters * self.places()
    }

    fn forward(&self, parameters: &[f32], images: &[f32]) -> (Vec<f32>, Vec<f32>) {
        let output = self.output(parameters, images);
        (output.clone(), output)
    }

    fn gradients(
        &self,
        parameters: &[f32],
        images: &[f32],
        output: Vec<f32>,
        upstream: &[f32],
        wanted: [bool; 2],
    ) -> [Option<Vec<f32>>; 2] {
        self.backward(parameters, images, &output, upstream, wanted)
    }
}

impl Conv2d {
    pub(crate) fn parameter_count(&self) -> usize {
        self.filters * (self.depth() + 1)
    }

    pub(crate) fn output(&self, parameters: &[f32], images: &[f32]) -> Vec<f32> {
        let (weights, biases) = parameters.split_at(self.filters * self.depth());
        self.convolve(weights, images, Epilogue::BiasRelu(biases))
    }

    /// Returns how `output` changes as the images move by `changes`, short of any ReLU's kink.
    pub(crate) fn output_change(
        &self,
        parameters: &[f32],
        changes: &[f32],
        output: &[f32],
    ) -> Vec<f32> {
        let weights = &parameters[..self.filters * self.depth()];
        where_active(output, &self.convolve(weights, changes, Epilogue::Plain))
    }

    fn convolve(&self, weights: &[f32], images: &[f32], epilogue: Epilogue) -> Vec<f32> {
        let weights = transpose(weights, self.depth());
        let patches = self.patches();
        let mut output = vec![0.0; images.len() / self.inputs * self.width()];
        let rows = self.job_rows();
        let jobs = images.chunks(rows * self.inputs).zip(output.chunks_mut(rows * self.width()));
        self.map(jobs, |(images, output)| {
            let mut padded = vec![0.0; self.padded_len()];
            for (image, output) in images.chunks(self.inputs).zip(output.chunks_mut(self.width())) {
                self.pad(image, &mut padded);
                let sums = self.matmul(patches.of(&padded), &weights, epilogue);
                transpose_into(&sums, self.filters, output);
            }
        });
        output
    }

    pub(crate) fn backward(
        &self,
        parameters: &[f32],
        images: &[f32],
        output: &[f32],
        upstream: &[f32],
        wanted: [bool; 2],
    ) -> [Option<Vec<f32>>; 2] {
        let depth = self.depth();
        let patches = self.patches();
        let weights =
            wanted[1].then(|| self.weights_channels_last(&parameters[..self.filters * depth]));
        let rows = self.job_rows();
        let outputs = output.chunks(rows * self.width()).zip(upstream.chunks(rows * self.width()));
        let passes = self.map(
            images.chunks(rows * self.inputs).zip(outputs),
            |(images, (output, upstream))| {
                // The last row is for the biases.
                let mut at_parameters = vec![0.0; (depth + 1) * self.filters];
                let (at_weights, at_biases) = at_parameters.split_at_mut(depth * self.filters);
                let mut at_images = vec![0.0; if wanted[1] { images.len() } else { 0 }];
                let mut padded = vec![0.0; self.padded_len()];
                let outputs = output.chunks(self.width()).zip(upstream.chunks(self.width()));
                for (row, (image, (output, upstream))) in
                    images.chunks(self.inputs).zip(outputs).enumerate()
                {
                    let at_sums = transpose(&where_active(output, upstream), self.places());
                    if wanted[0] {
                        self.pad(image, &mut padded);
                        add_to(
                            at_weights,
                            &self.matmul(
                                patches.of(&padded).transposed(),
                                &at_sums,
                                Epilogue::Plain,
                            ),
                        );
                        at_sums
                            .chunks_exact(self.filters)
                            .for_each(|place| add_to(at_biases, place));
                    }
                    if let Some(weights) = &weights {
                        let at_patches = matmul(
                            self.arch,
                            Left::new(&at_sums, self.filters),
                            weights,
                            depth,
                            Epilogue::Plain,
                        );
                        self.fold(&at_patches, &mut at_images[row * self.inputs + self.first..]);
                    }
                }
                (at_parameters, at_images)
            },
        );
        let mut total = vec![0.0; self.parameter_count()];
        passes.iter().for_each(|(at_parameters, _)| add_to(&mut total, at_parameters));
        let (at_weights, at_biases) = total.split_at(depth * self.filters);
        [
            wanted[0].then(|| [&transpose(at_weights, self.filters), at_biases].concat()),
            wanted[1].then(|| {
                Vec::from_iter(passes.into_iter().map(|(_, at_images)| at_images)).concat()
            }),
        ]
    }

    /// Returns the number of weights in a filter.
    fn depth(&self) -> usize {
        self.image[0] * self.kernel * self.kernel
    }

    fn padded_sides(&self) -> [usize; 2] {
        [1, 2].map(|axis| self.image[axis] + 2 * self.padding)
    }

    fn padded_len(&self) -> usize {
        self.image[0] * self.padded_sides().iter().product::<usize>()
    }

    fn output_sides(&self) -> [usize; 2] {
        self.padded_sides().map(|side| (side - self.kernel) / self.stride + 1)
    }

    /// Returns the number of pixels in one filter's output.
    fn places(&self) -> usize {
        self.output_sides().iter().product()
    }

    fn job_rows(&self) -> usize {
        JOB_WORK.div_ceil(self.width() * self.depth())
    }

    fn map<T: Send, R: Send>(
        &self,
        jobs: impl Iterator<Item = T>,
        pass: impl Fn(T) -> R + Sync,
    ) -> Vec<R> {
        if self.parallel { parallel::map(jobs.collect(), pass) } else { jobs.map(pass).collect() }
    }

    fn matmul(&self, left: Indirect, right: &[f32], epilogue: Epilogue) -> Vec<f32> {
        matmul(self.arch, left, right, self.filters, epilogue)
    }

    /// A padded image keeps the order of its axes.
    fn patches(&self) -> Patches {
        let channels = self.image[0];
        let [height, width] = self.padded_sides();
        let [across_channels, down, across] = if self.channels_last {
            [1, width * channels, channels]
        } else {
            [height * width, width, 1]
        };
        let grid = |[rows, columns]: [usize; 2], step: usize| {
            (0..rows).flat_map(move |y| (0..columns).map(move |x| step * (y * down + x * across)))
        };
        let taps = (0..channels).flat_map(|channel| {
            grid([self.kernel; 2], 1).map(move |at| at + channel * across_channels)
        });
        Patches { corners: grid(self.output_sides(), self.stride).collect(), taps: taps.collect() }
    }

    /// Copies a row's image into the middle of `padded`, whose border stays zero.
    fn pad(&self, row: &[f32], padded: &mut [f32]) {
        let [channels, height, width] = self.image;
        let [padded_height, padded_width] = self.padded_sides();
        let pixel = if self.channels_last { channels } else { 1 };
        let planes =
            row[self.first..][..channels * height * width].chunks_exact(height * width * pixel);
        for (plane, padded) in
            planes.zip(padded.chunks_exact_mut(padded_height * padded_width * pixel))
        {
            let lines = padded.chunks_exact_mut(padded_width * pixel).skip(self.padding);
            for (line, padded) in plane.chunks_exact(width * pixel).zip(lines) {
                padded[self.padding * pixel..][..line.len()].copy_from_slice(line);
            }
        }
    }

    /// Puts each filter's channels last, so that a line of a patch is one run of numbers.
    fn weights_channels_last(&self, weights: &[f32]) -> Vec<f32> {
        let filters = weights.chunks_exact(self.depth());
        filters.flat_map(|filter| transpose(filter, self.kernel * self.kernel)).collect()
    }

    /// Sums patches that have their channels last into an image (col2im).
    fn fold(&self, patches: &[f32], image: &mut [f32]) {
        let [channels, height, width] = self.image;
        let line = self.padded_sides()[1] * channels;
        let run = self.kernel * channels;
        let across = self.output_sides()[1];
        let mut padded = vec![0.0; self.padded_len()];
        self.arch.dispatch(
            #[inline(always)]
            || {
                for (place, patch) in patches.chunks_exact(self.depth()).enumerate() {
                    let corner = self.stride * (place / across * line + place % across * channels);
                    for (below, terms) in patch.chunks_exact(run).enumerate() {
                        let sums = &mut padded[corner + below * line..][..run];
                        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
                    }
                }
            },
        );
        let lines = padded.chunks_exact(line).skip(self.padding).take(height);
        let inner =
            Vec::from_iter(lines.map(|line| &line[self.padding * channels..][..width * channels]))
                .concat();
        let inner = if self.channels_last { inner } else { transpose(&inner, channels) };
        image[..inner.len()].copy_from_slice(&inner);
    }
}

/// Returns `values` with zeros wherever a ReLU's `output` is not positive.
fn where_active(output: &[f32], values: &[f32]) -> Vec<f32> {
    let pairs = output.iter().zip(values);
    pairs.map(|(&output, &value)| if output > 0.0 { value } else { 0.0 }).collect()
}

impl Patches {
    fn of<'a>(&'a self, padded: &'a [f32]) -> Indirect<'a> {
        Indirect { values: padded, row_offsets: &self.corners, depth_offsets: &self.taps }
    }
}
