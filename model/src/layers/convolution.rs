//! The convolutions that images pass through on their way into a network's dense layers.

use std::ops::Range;

use burn::tensor::Tensor;
use burn::tensor::activation::relu;
use burn::tensor::module::{conv_transpose2d, conv2d};
use burn::tensor::ops::{ConvOptions, ConvTransposeOptions};
use understudy_common::{DType, Space};
use understudy_kernels::{Arch, Conv2d, Tower};

use crate::Compute;
use crate::device::apply;

/// An array with a shorter side than this is too small to be a picture.
const SMALLEST_SIDE: usize = 8;
/// A picture with both sides this long is shrunk by four, and not by two.
pub(crate) const LARGE_SIDE: usize = 48;

/// How an observation's part lies in memory, if it is a picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Image {
    /// The axes are channels, height and width.
    pub(crate) shape: [usize; 3],
    pub(crate) channels_last: bool,
}

/// How a network treats the arrays of an observation.
#[derive(Clone, Copy)]
pub(crate) enum ImageKind {
    /// A large enough array is a picture, which shrinks at each layer.
    Picture,
    /// An array of any size is a game board, which keeps its size because every cell counts.
    Board,
}

/// Some consecutive inputs of a network: an image, or numbers that go straight to the dense layers.
#[derive(Clone, Debug)]
pub(crate) struct Stem {
    pub(crate) inputs: Range<usize>,
    pub(crate) image: Option<Image>,
    pub(crate) layers: Vec<Convolution>,
}

/// One convolutional layer and its ReLU. Its weight, `[filters, channels, kernel, kernel]`, and
/// then its bias lie from `start` among the convolutions' parameters.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Convolution {
    pub(crate) input: [usize; 3],
    filters: usize,
    /// A stride of 1 has a kernel of 3, and any other has a kernel of twice the stride.
    pub(crate) stride: usize,
    start: usize,
}

impl Image {
    /// Recognises a picture: a box of three axes, whose shorter end is the channels, or of bytes
    /// on two axes.
    pub(crate) fn of(part: &Space) -> Option<Self> {
        let Space::Box(array) = part else { return None };
        let image = Self::of_any_size(&array.shape)
            .filter(|_| array.shape.len() == 3 || array.dtype == DType::U8);
        image.filter(|Self { shape, .. }| shape[1].min(shape[2]) >= SMALLEST_SIDE)
    }

    pub(crate) fn of_any_size(shape: &[usize]) -> Option<Self> {
        let (shape, channels_last) = match *shape {
            [height, width] => ([1, height, width], false),
            [height, width, channels] if channels <= height => ([channels, height, width], true),
            [channels, height, width] => ([channels, height, width], false),
            _ => return None,
        };
        Some(Self { shape, channels_last })
    }
}

impl ImageKind {
    fn image(self, part: &Space) -> Option<Image> {
        match (self, part) {
            (Self::Board, Space::Box(array)) => Image::of_any_size(&array.shape),
            _ => Image::of(part),
        }
    }

    fn stride(self, shorter_side: usize) -> usize {
        match self {
            _ if shorter_side >= LARGE_SIDE => 4,
            Self::Picture => 2,
            Self::Board => 1,
        }
    }
}

impl Stem {
    /// Makes the stems for an observation's parts and `more` numbers after them. There are none
    /// without an image or without filters.
    pub(crate) fn all(
        parts: &[&Space],
        more: usize,
        filters: &[usize],
        kind: ImageKind,
    ) -> Vec<Self> {
        let parts =
            parts.iter().map(|part| (part.features(), kind.image(part))).chain([(more, None)]);
        let mut stems = Vec::new();
        let mut first = 0;
        let mut start = 0;
        for (width, image) in parts.filter(|&(width, _)| width > 0) {
            let mut layers = Vec::new();
            if let Some(Image { mut shape, .. }) = image {
                for &filters in filters {
                    let stride = kind.stride(shape[1].min(shape[2]));
                    let layer = Convolution { input: shape, filters, stride, start };
                    shape = layer.output();
                    start = layer.bias().end;
                    layers.push(layer);
                    if shape[1].min(shape[2]) < 2 {
                        break;
                    }
                }
            }
            stems.push(Self { inputs: first..first + width, image, layers });
            first += width;
        }
        if stems.iter().any(|stem| !stem.layers.is_empty()) { stems } else { Vec::new() }
    }

    /// Makes `depth` layers that keep an image's size, after any that shrink it to that of a board.
    /// Also returns the output's height and width.
    pub(crate) fn spatial(image: Image, filters: usize, depth: usize) -> (Self, [usize; 2]) {
        const BOARD_SIDE: usize = 12;
        let mut shape = image.shape;
        let mut layers: Vec<Convolution> = Vec::new();
        let mut level = 0;
        while level < depth {
            let stride = if shape[1].min(shape[2]) > BOARD_SIDE { 2 } else { 1 };
            let layer = Convolution {
                input: shape,
                filters,
                stride,
                start: layers.last().map_or(0, |last| last.bias().end),
            };
            shape = layer.output();
            level += usize::from(stride == 1);
            layers.push(layer);
        }
        (
            Self { inputs: 0..image.shape.iter().product(), image: Some(image), layers },
            [shape[1], shape[2]],
        )
    }

    pub(crate) fn outputs(&self) -> usize {
        self.layers.last().map_or(self.inputs.len(), |last| last.output().iter().product())
    }

    /// Describes its layers to the kernel of a network with this many `inputs`.
    pub(crate) fn tower(&self, arch: Arch, cores: usize, inputs: usize) -> Tower {
        let channels_last = self.image.is_some_and(|image| image.channels_last);
        let layers = self.layers.iter().enumerate().map(|(index, layer)| match index {
            0 => layer.kernel(arch, cores, inputs, self.inputs.start, channels_last),
            _ => layer.kernel(arch, cores, layer.input.iter().product(), 0, false),
        });
        Tower { columns: self.inputs.clone(), layers: layers.collect() }
    }

    /// Maps the stem's columns of `input` to `[rows, outputs]`. Also returns each layer's
    /// activations.
    pub(crate) fn forward(
        &self,
        parameters: &Tensor<1>,
        input: &Tensor<2>,
        compute: &Compute,
    ) -> (Tensor<2>, Vec<Tensor<2>>) {
        let Some(image) = self.image.filter(|_| !self.layers.is_empty()) else {
            return (input.clone().narrow(1, self.inputs.start, self.inputs.len()), Vec::new());
        };
        let mut activations: Vec<Tensor<2>> = Vec::new();
        for layer in &self.layers {
            activations.push(match activations.last() {
                None => layer.forward(
                    parameters,
                    input,
                    self.inputs.start,
                    image.channels_last,
                    compute,
                ),
                Some(below) => layer.forward(parameters, below, 0, false, compute),
            });
        }
        (activations[activations.len() - 1].clone(), activations)
    }

    /// Carries a gradient at its outputs back to its inputs, by operations that autodiff can
    /// follow.
    pub(crate) fn backpropagate(
        &self,
        parameters: &Tensor<1>,
        gradient: Tensor<2>,
        activations: Vec<Tensor<2>>,
    ) -> Tensor<2> {
        let (Some(image), Some(last)) = (self.image, self.layers.last()) else { return gradient };
        let rows = gradient.dims()[0];
        let top = gradient.reshape(batched(rows, last.output()));
        let layers = self.layers.iter().zip(activations).rev();
        let bottom = layers.fold(top, |above, (layer, activation)| {
            // Rounding the output's size down left these rows and columns over.
            let spare = [1, 2].map(|axis| (layer.input[axis] - 2) % layer.stride);
            let options = ConvTransposeOptions::new(
                [layer.stride; 2],
                [layer.padding(); 2],
                spare,
                [1; 2],
                1,
            );
            conv_transpose2d(
                above * activation.sign().reshape(batched(rows, layer.output())),
                layer.weight_in(parameters),
                None,
                options,
            )
        });
        let bottom = if image.channels_last { bottom.permute([0, 2, 3, 1]) } else { bottom };
        bottom.reshape([rows, self.inputs.len()])
    }
}

fn batched(rows: usize, [channels, height, width]: [usize; 3]) -> [usize; 4] {
    [rows, channels, height, width]
}

impl Convolution {
    /// Convolves the image that starts at column `first` of each row. The output is flattened with
    /// its channels first.
    fn forward(
        &self,
        parameters: &Tensor<1>,
        input: &Tensor<2>,
        first: usize,
        channels_last: bool,
        compute: &Compute,
    ) -> Tensor<2> {
        let [rows, inputs] = input.dims();
        let [channels, height, width] = self.input;
        let [filters, down, across] = self.output();
        if let Some(arch) = compute.kernels {
            let kernel = self.kernel(arch, compute.cores, inputs, first, channels_last);
            return apply(
                kernel,
                parameters.clone().slice(self.start..self.bias().end),
                input.clone(),
            );
        }
        let numbers = input.clone().narrow(1, first, channels * height * width);
        let picture = match channels_last {
            true => numbers.reshape([rows, height, width, channels]).permute([0, 3, 1, 2]),
            false => numbers.reshape(batched(rows, self.input)),
        };
        let options = ConvOptions::new([self.stride; 2], [self.padding(); 2], [1; 2], 1);
        let bias = parameters.clone().slice([self.bias()]);
        relu(conv2d(picture, self.weight_in(parameters), Some(bias), options))
            .reshape([rows, filters * down * across])
    }

    /// Describes it for rows of `inputs` numbers, whose image starts at column `first`.
    fn kernel(
        &self,
        arch: Arch,
        cores: usize,
        inputs: usize,
        first: usize,
        channels_last: bool,
    ) -> Conv2d {
        Conv2d {
            arch,
            inputs,
            first,
            image: self.input,
            channels_last,
            filters: self.filters,
            kernel: self.weight_shape()[2],
            stride: self.stride,
            padding: self.padding(),
            parallel: cores > 1,
        }
    }

    /// The padding is the least that leaves no pixel at an edge unseen, whatever the picture's
    /// size.
    pub(crate) fn padding(&self) -> usize {
        (self.stride - 1).max(1)
    }

    pub(crate) fn weight_shape(&self) -> [usize; 4] {
        let kernel = (2 * self.stride).max(3);
        [self.filters, self.input[0], kernel, kernel]
    }

    pub(crate) fn weight(&self) -> Range<usize> {
        self.start..self.start + self.weight_shape().iter().product::<usize>()
    }

    pub(crate) fn bias(&self) -> Range<usize> {
        self.weight().end..self.weight().end + self.filters
    }

    pub(crate) fn multiply_adds(&self) -> usize {
        self.weight().len() * self.output()[1] * self.output()[2]
    }

    pub(crate) fn output(&self) -> [usize; 3] {
        let side = |axis: usize| {
            (self.input[axis] + 2 * self.padding() - self.weight_shape()[2]) / self.stride + 1
        };
        [self.filters, side(1), side(2)]
    }

    fn weight_in(&self, parameters: &Tensor<1>) -> Tensor<4> {
        parameters.clone().slice([self.weight()]).reshape(self.weight_shape())
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use understudy_common::random_stream;

    use super::*;
    use crate::{Compute, MlpConfig, to_vec};

    pub(crate) fn bytes(shape: &[usize]) -> Space {
        Space::bytes(shape, 255)
    }

    #[test]
    fn channels_are_the_shorter_end_and_small_arrays_are_no_images() {
        let image =
            |shape| Image::of(&bytes(shape)).map(|image| (image.shape, image.channels_last));
        assert_eq!(image(&[210, 160, 3]), Some(([3, 210, 160], true)));
        assert_eq!(image(&[4, 84, 84]), Some(([4, 84, 84], false)));
        assert_eq!(image(&[9, 12]), Some(([1, 9, 12], false)));
        assert_eq!([image(&[7, 7, 3]), image(&[128])], [None; 2]);
    }

    #[test]
    fn a_board_keeps_its_size_and_a_picture_halves() {
        let outputs = |shape, kind| Stem::all(&[&bytes(shape)], 0, &[4, 5], kind)[0].outputs();
        assert_eq!(outputs(&[6, 7], ImageKind::Board), 5 * 6 * 7);
        assert_eq!(outputs(&[8, 8], ImageKind::Picture), 5 * 2 * 2);
    }

    #[test]
    fn the_written_out_gradient_is_autodiffs_and_reaches_every_pixel() {
        let pictures =
            [&[9, 8, 3][..], &[2, 51, 50], &[13, 11]].map(|shape| (shape, ImageKind::Picture));
        for (shape, kind) in pictures.into_iter().chain([(&[6, 7][..], ImageKind::Board)]) {
            let config = MlpConfig::observing(&[&bytes(shape)], 2, (&[32, 32], kind), &[16], 1);
            let compute = Compute::cpu();
            let width = config.inputs();
            let network = config.init(&mut random_stream(&[1]), &compute);
            let values = (0..2 * width).map(|index| (index as f32).sin()).collect();
            let input = compute.tensor(values, [2, width]);
            let moving = input.clone().autodiff().require_grad();
            let expected = moving.grad(&network.forward(moving.clone()).sum().backward()).unwrap();
            let found = to_vec(network.input_gradient(input));
            for (found, expected) in found.into_iter().zip(to_vec(expected)) {
                assert!((found - expected).abs() < 1e-6 && found != 0.0, "{shape:?}");
            }
        }
    }
}
