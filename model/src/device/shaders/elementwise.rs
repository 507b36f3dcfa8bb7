//! The shaders that give each thread one number or one row.

use burn::backend::{Cube, TensorMetadata};
use burn::tensor::{DType, Tensor, TensorData};
use burn_cubecl::tensor::CubeTensor;
use understudy_common::Column;
use understudy_kernels::{AdamStep, BETA_1, BETA_2, LOG_STD_MIDDLE, LOG_STD_REACH};

use super::{LANES, Shader, launch, primitive, reserve, rows};
use crate::Compute;
use crate::device::operation::{self, Operation};

/// Each defines `each(index)`, and its own arguments begin at 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Elementwise {
    Adam,
    Polyak,
    Pixels,
    Columns,
    Gaussian,
    GaussianGradient,
}

/// This computes what [`understudy_kernels::SquashedGaussian`] does.
#[derive(Debug)]
struct SquashedGaussian;

impl Shader for Elementwise {
    fn arrays(&self) -> &'static [&'static str] {
        match self {
            Self::Adam => &[
                "parameters",
                "firsts",
                "seconds",
                "gradient",
                "result",
                "new_firsts",
                "new_seconds",
            ],
            Self::Polyak => &["old", "source", "result"],
            Self::Pixels | Self::Columns => &["source", "result"],
            Self::Gaussian => &["noise", "output", "result"],
            Self::GaussianGradient => &["noise", "output", "upstream", "result"],
        }
    }

    fn element(&self, index: usize) -> &'static str {
        if *self == Self::Pixels && index == 0 { "u32" } else { "f32" }
    }

    fn source(&self) -> String {
        let gaussian = include_str!("wgsl/draw.wgsl");
        let own: &[&str] = match self {
            Self::Adam => &[include_str!("wgsl/adam.wgsl")],
            Self::Polyak => &[include_str!("wgsl/polyak.wgsl")],
            Self::Pixels => &[include_str!("wgsl/pixels.wgsl")],
            Self::Columns => &[include_str!("wgsl/columns.wgsl")],
            Self::Gaussian => &[gaussian, include_str!("wgsl/gaussian.wgsl")],
            Self::GaussianGradient => &[gaussian, include_str!("wgsl/gaussian_gradient.wgsl")],
        };
        let constants = [
            ("BETA_1", BETA_1),
            ("BETA_2", BETA_2),
            ("LOG_STD_MIDDLE", LOG_STD_MIDDLE),
            ("LOG_STD_REACH", LOG_STD_REACH),
        ];
        let constants = constants.map(|(name, value)| format!("const {name} = {value:?}f;\n"));
        constants.concat() + include_str!("wgsl/elementwise.wgsl") + &own.concat()
    }
}

impl Elementwise {
    pub(super) fn launch(self, count: usize, tensors: &[&CubeTensor], arguments: &[u32]) {
        launch(self, count.div_ceil(LANES), tensors, &[&[count as u32], arguments].concat());
    }
}

/// Takes one Adam step. `state` and the result are the parameters, the first moments and the second.
pub(crate) fn adam(step: AdamStep, state: [Tensor<1>; 3], gradient: Tensor<1>) -> [Tensor<1>; 3] {
    let [count] = gradient.dims();
    assert_eq!(state.each_ref().map(Tensor::dims), [[count]; 3]);
    let (state, gradient) = (state.map(primitive), primitive(gradient));
    let next = state.each_ref().map(|old| reserve(old, [count]));
    let tensors = Vec::from_iter(state.iter().chain([&gradient]).chain(&next));
    let arguments = [step.size, step.epsilon, step.kept].map(f32::to_bits);
    Elementwise::Adam.launch(count, &tensors, &arguments);
    next.map(Tensor::from_primitive::<Cube>)
}

/// Returns `target` moved the fraction `tau` of the way to `source`.
pub(crate) fn polyak_update(target: Tensor<1>, source: Tensor<1>, tau: f32) -> Tensor<1> {
    let [count] = source.dims();
    assert_eq!(target.dims(), [count]);
    let [target, source] = [target, source].map(primitive);
    let result = reserve(&target, [count]);
    Elementwise::Polyak.launch(count, &[&target, &source, &result], &[tau.to_bits()]);
    Tensor::from_primitive::<Cube>(result)
}

/// Makes a `[rows, width]` tensor of bytes, less `centre` and divided by `spread`. WGSL has no type of
/// one byte, so they travel four to a word.
pub(crate) fn pixels(bytes: Column, (centre, spread): (f32, f32), compute: &Compute) -> Tensor<2> {
    let shape = [bytes.rows(), bytes.width()];
    let mut bytes = bytes.into_values::<u8>();
    let words = bytes.len().div_ceil(4);
    bytes.resize(4 * words, 0);
    let packed = TensorData::from_bytes_vec(bytes, [words], DType::F32);
    let packed = primitive(Tensor::<1>::from_data(packed, &compute.device));
    let result = reserve(&packed, shape);
    let arguments = [centre, spread].map(f32::to_bits);
    Elementwise::Pixels.launch(shape[0] * shape[1], &[&packed, &result], &arguments);
    Tensor::from_primitive::<Cube>(result)
}

/// Returns each row's actions and then their log-density.
pub(crate) fn squashed_gaussian(noise: Tensor<2>, output: Tensor<2>) -> Tensor<2> {
    operation::run(SquashedGaussian, noise, output)
}

impl Operation<Cube> for SquashedGaussian {
    type Trace = ();

    fn forward(&self, [noise, output]: &[CubeTensor; 2]) -> (CubeTensor, ()) {
        let actions = noise.shape()[1];
        let result = reserve(noise, [rows(noise), actions + 1]);
        Elementwise::Gaussian.launch(rows(noise), &[noise, output, &result], &[actions as u32]);
        (result, ())
    }

    fn gradients(
        &self,
        [noise, output]: &[CubeTensor; 2],
        (): (),
        upstream: CubeTensor,
        _: [bool; 2],
    ) -> [Option<CubeTensor>; 2] {
        let actions = noise.shape()[1];
        let result = reserve(noise, output.shape());
        let tensors = [noise, output, &upstream, &result];
        Elementwise::GaussianGradient.launch(rows(noise) * actions, &tensors, &[actions as u32]);
        [None, Some(result)]
    }
}
