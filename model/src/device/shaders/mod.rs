//! The GPU's counterparts of the CPU's fused kernels, in WGSL.
//!
//! The host pays for each launch, whatever its size, so a layer or an optimiser's step is one. Sizes
//! that follow from the batch are arguments, so that a new batch size compiles nothing.

mod elementwise;
mod network;
mod product;

use std::fmt::Debug;
use std::hash::Hash;

use burn::backend::{Cube, TensorMetadata};
use burn::tensor::{DType, Shape, Tensor};
use burn_cubecl::cubecl::prelude::{CubeCount, CubeDim, ExecutionMode, KernelId};
use burn_cubecl::cubecl::server::{KernelArguments, MetadataBindingInfo};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::ops::numeric::empty_device_contiguous_dtype;
use burn_cubecl::template::{KernelSource, SourceKernel, SourceTemplate};
use burn_cubecl::tensor::CubeTensor;

pub(crate) use self::elementwise::{adam, pixels, polyak_update, squashed_gaussian};
pub(crate) use self::network::pass;
use super::operation::{Contiguous, ON_ITS_DEVICE};

/// wgpu's default limits allow this many threads in a workgroup, and this many workgroups along an axis.
const LANES: usize = 256;
const GROUPS_PER_AXIS: usize = 65_535;

/// A shader is compiled once for each of its values.
trait Shader: Clone + Debug + Eq + Hash + Send + Sync + 'static {
    /// Names the arrays that it reads and writes, in the order of a launch's tensors.
    fn arrays(&self) -> &'static [&'static str];

    /// Returns the WGSL type of the numbers in the array with this index.
    fn element(&self, _index: usize) -> &'static str {
        "f32"
    }

    /// Returns WGSL that defines `run(group, lane)`. It may call `argument(index)`.
    fn source(&self) -> String;
}

struct Wgsl<S>(S);

impl<S: Shader> KernelSource for Wgsl<S> {
    fn source(&self) -> SourceTemplate {
        let arrays = self.0.arrays();
        // Burn's tensors share buffers, and wgpu refuses one that is bound both read-only and writable.
        let declare = |(index, name)| {
            let element = self.0.element(index);
            format!(
                "@group(0) @binding({index}) var<storage, read_write> {name}: array<{element}>;\n"
            )
        };
        let mention = |name| format!("_ = &{name};");
        SourceTemplate::new(include_str!("wgsl/main.wgsl"))
            .register("arrays", String::from_iter(arrays.iter().enumerate().map(declare)))
            .register("mentions", String::from_iter(arrays.iter().map(mention)))
            .register("array_count", arrays.len().to_string())
            .register("lanes", LANES.to_string())
            .add_template(self.0.source())
    }

    /// The checked mode only adds a counter to each loop, and these loops all end.
    fn id(&self) -> KernelId {
        KernelId::new::<S>().info(self.0.clone()).mode(ExecutionMode::Unchecked)
    }

    fn lang(&self) -> &'static str {
        "wgsl"
    }
}

impl Contiguous for Cube {
    fn contiguous(tensor: CubeTensor) -> CubeTensor {
        into_contiguous(tensor)
    }
}

fn launch<S: Shader>(shader: S, groups: usize, tensors: &[&CubeTensor], arguments: &[u32]) {
    assert_eq!(tensors.len(), shader.arrays().len(), "{shader:?}");
    let words = [groups as u32].into_iter().chain(arguments.iter().copied()).map(u64::from);
    let bindings = KernelArguments::new()
        .with_buffers(tensors.iter().map(|tensor| tensor.handle.clone().binding()).collect())
        .with_info(MetadataBindingInfo::custom(words.collect()));
    let down = groups.div_ceil(GROUPS_PER_AXIS).max(1);
    let count = CubeCount::Static(groups.div_ceil(down) as u32, down as u32, 1);
    let kernel = SourceKernel::new(Wgsl(shader), CubeDim::new_1d(LANES as u32));
    tensors[0].client.launch(Box::new(kernel), count, bindings);
}

/// Reserves a tensor on the device of `beside`. A shader must then write all of it.
fn reserve(beside: &CubeTensor, shape: impl Into<Shape>) -> CubeTensor {
    let (client, device) = (beside.client.clone(), beside.device.clone());
    empty_device_contiguous_dtype(client, device, shape.into(), DType::F32)
}

fn primitive<const D: usize>(tensor: Tensor<D>) -> CubeTensor {
    into_contiguous(tensor.try_into_primitive::<Cube>().expect(ON_ITS_DEVICE))
}

fn rows(matrix: &CubeTensor) -> usize {
    matrix.shape()[0]
}
