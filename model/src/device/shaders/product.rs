//! Each pass over a layer as one matrix product, whose factors are read in place.

use burn_cubecl::tensor::CubeTensor;

use super::{LANES, Shader, launch, reserve};

/// A workgroup computes a square with this side, in steps of this depth.
const TILE: usize = 64;
const TILE_DEPTH: usize = 16;
/// A product with fewer tiles than this leaves a large GPU idle, so it is also split by depth.
const BUSY_GROUPS: usize = 256;
/// A shallower part would not repay the launch that sums the parts.
const LEAST_PART_DEPTH: usize = 512;

/// Some columns of a matrix: the length of a whole row, and the first of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Columns {
    pub(super) row_length: usize,
    pub(super) first: usize,
}

/// A convolution, or a dense layer as the convolution of one pixel that has a channel for each input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Layer {
    pub(super) input: Columns,
    pub(super) output: Columns,
    /// The axes are channels, height and width.
    pub(super) image: [usize; 3],
    pub(super) channels_last: bool,
    pub(super) filters: usize,
    pub(super) kernel: usize,
    pub(super) stride: usize,
    pub(super) padding: usize,
    /// The output has this many places for each filter.
    pub(super) places: usize,
    /// The weights and then the biases lie from here in the flat parameters.
    pub(super) start: usize,
    /// A dense layer's weights have the filters as their last axis, and a convolution's as their first.
    pub(super) is_dense: bool,
    pub(super) has_relu: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Pass {
    Output,
    /// The change of the output for a change of the input, where the ReLU's slopes stay as they were.
    OutputChange,
    InputGradient,
    /// The input of this gradient may be such a change, which no bias takes part in.
    ParameterGradient {
        has_bias: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Product(Layer, Pass);

impl Layer {
    /// `tensors` are those that the pass names in [`Shader::arrays`], without `parts`.
    pub(super) fn launch(self, pass: Pass, rows: usize, tensors: &[&CubeTensor]) {
        let [height, width, depth] = self.product_shape(pass, rows);
        let tiles = height.div_ceil(TILE) * width.div_ceil(TILE);
        let most_parts = (BUSY_GROUPS / tiles).min(depth / LEAST_PART_DEPTH).max(1);
        let part_depth = depth.div_ceil(most_parts).next_multiple_of(TILE_DEPTH);
        let part_count = depth.div_ceil(part_depth);
        let is_split = part_count > 1;
        let parts = reserve(tensors[0], [if is_split { part_count * height * width } else { 1 }]);
        let tensors = [tensors, &[&parts]].concat();
        let stage = |groups: usize, is_sum: bool| {
            let arguments = [height, width, depth, part_depth, usize::from(is_sum)];
            launch(Product(self, pass), groups, &tensors, &arguments.map(|size| size as u32));
        };
        stage(tiles * part_count, false);
        if is_split {
            stage((height * width).div_ceil(LANES), true);
        }
    }

    /// Returns the height and width of the result, and the depth that is summed over.
    fn product_shape(self, pass: Pass, rows: usize) -> [usize; 3] {
        let Self { image: [channels, height, width], filters, kernel, stride, .. } = self;
        let taps_and_bias = channels * kernel * kernel + 1;
        match pass {
            Pass::Output | Pass::OutputChange => [rows * self.places, filters, taps_and_bias],
            Pass::ParameterGradient { .. } => [taps_and_bias, filters, rows * self.places],
            Pass::InputGradient => {
                let cells = |side: usize| (side + self.padding).div_ceil(stride);
                let overlap = kernel / stride;
                let cells = rows * cells(height) * cells(width);
                [cells, channels * stride * stride, filters * overlap * overlap]
            }
        }
    }
}

impl Shader for Product {
    fn arrays(&self) -> &'static [&'static str] {
        match self.1 {
            Pass::Output => &["input", "parameters", "result", "parts"],
            Pass::OutputChange => &["input", "parameters", "output", "result", "parts"],
            Pass::InputGradient => &["upstream", "parameters", "output", "result", "parts"],
            Pass::ParameterGradient { .. } => &["input", "upstream", "output", "result", "parts"],
        }
    }

    fn source(&self) -> String {
        let Self(layer, pass) = *self;
        assert!(layer.kernel.is_multiple_of(layer.stride), "a patch must be whole cells");
        let sizes = [
            ("TILE", TILE),
            ("TILE_DEPTH", TILE_DEPTH),
            ("INPUT_ROW", layer.input.row_length),
            ("INPUT_FIRST", layer.input.first),
            ("OUTPUT_ROW", layer.output.row_length),
            ("OUTPUT_FIRST", layer.output.first),
            ("CHANNELS", layer.image[0]),
            ("HEIGHT", layer.image[1]),
            ("WIDTH", layer.image[2]),
            ("FILTERS", layer.filters),
            ("KERNEL", layer.kernel),
            ("STRIDE", layer.stride),
            ("PADDING", layer.padding),
            ("START", layer.start),
        ];
        let has_bias = matches!(pass, Pass::Output | Pass::ParameterGradient { has_bias: true });
        let flags = [
            ("CHANNELS_LAST", layer.channels_last),
            ("IS_DENSE", layer.is_dense),
            ("HAS_RELU", layer.has_relu),
            ("HAS_BIAS", has_bias),
        ];
        let (patches, slopes) =
            (include_str!("wgsl/patches.wgsl"), include_str!("wgsl/slopes.wgsl"));
        let forward = include_str!("wgsl/forward.wgsl");
        let own: &[&str] = match pass {
            Pass::Output => &[patches, forward, include_str!("wgsl/output.wgsl")],
            Pass::OutputChange => {
                &[patches, slopes, forward, include_str!("wgsl/output_change.wgsl")]
            }
            Pass::InputGradient => &[slopes, include_str!("wgsl/input_gradient.wgsl")],
            Pass::ParameterGradient { .. } => {
                &[patches, slopes, include_str!("wgsl/parameter_gradient.wgsl")]
            }
        };
        sizes.map(|(name, size)| format!("const {name} = {size}u;\n")).concat()
            + &flags.map(|(name, flag)| format!("const {name} = {flag};\n")).concat()
            + include_str!("wgsl/product.wgsl")
            + include_str!("wgsl/layer.wgsl")
            + &own.concat()
    }
}
