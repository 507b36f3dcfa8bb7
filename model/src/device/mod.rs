//! Where networks run, and how numbers get there.

mod adapter;
#[cfg(test)]
mod agreement;
pub(crate) mod fused;
mod operation;
mod read_back;
#[cfg(feature = "wgpu")]
pub(crate) mod shaders;
mod trial;

use std::fmt;
use std::str::FromStr;

use burn::tensor::{Device, Int, Tensor, TensorData};
use tracing::{info, warn};
use understudy_common::Column;
use understudy_kernels::{Arch, parallel};

use self::adapter::{Adapter, find_adapter, find_gpu};
pub(crate) use self::fused::apply;
pub use self::read_back::{ResultReader, read_back, read_back_count, to_vec};

/// Multiply-adds in one forward pass below which `auto` does not look for a GPU. The CPU does this
/// many in about a millisecond, and merely loading a GPU driver takes more memory than an actor.
const GPU_WORTHY_WORK: usize = 50_000_000;

/// The logit of an illegal choice is finite, so that a probability of 0 times its logarithm is 0.
pub(crate) const MASKED: f32 = -1e9;

/// A device, and the kernels and cores that networks may use on it.
#[derive(Clone, Debug)]
pub struct Compute {
    pub(crate) device: Device,
    /// The instruction set of the fused kernels, or `None` for ordinary Burn operations.
    pub(crate) kernels: Option<Arch>,
    /// The number of cores that an update, a large network or a search may use.
    pub(crate) cores: usize,
    /// The most bytes that one tensor may have, if the device is a GPU.
    largest_gpu_buffer: Option<u64>,
}

/// The device that the user asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// A GPU if there is one, and it is the faster in a brief trial. Otherwise the CPU.
    #[default]
    Auto,
    Cpu,
    /// The CPU without the fused kernels, for comparison.
    CpuPlain,
    Wgpu,
}

/// Why the chosen device cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum DeviceError {
    #[error(
        "wgpu found no adapter; install a Vulkan driver (Debian: mesa-vulkan-drivers), or use --device cpu"
    )]
    NoAdapter,
    #[error("this binary was built without the `wgpu` feature; use --device cpu")]
    NotBuilt,
    #[error(
        "UNDERSTUDY_ADAPTER is `{wanted}`, but the adapters are {found}; give one's number, or part of its name"
    )]
    UnknownAdapter { wanted: String, found: String },
    #[error(
        "this run needs a tensor of {} MiB, and the GPU's largest buffer has {} MiB; lower \
         learner.batch_size or network.hidden, or use --device cpu",
        needed >> 20,
        largest >> 20
    )]
    BufferTooSmall { needed: u64, largest: u64 },
}

impl Compute {
    /// Returns one core of the CPU, with the fused kernels.
    pub fn cpu() -> Self {
        Self {
            device: Device::flex(),
            kernels: Some(Arch::new()),
            cores: 1,
            largest_gpu_buffer: None,
        }
    }

    /// Lets the fused kernels use every core. Actors do not call this, as each core has one
    /// already.
    pub fn on_every_core(self) -> Self {
        self.on_cores(0)
    }

    /// Lets them use at most this many, or all for 0. A process's first call sets its limit.
    pub fn on_cores(self, most: usize) -> Self {
        let most = if most == 0 { usize::MAX } else { most };
        let cores = if self.kernels.is_some() { parallel::start_with_at_most(most) } else { 1 };
        Self { cores, ..self }
    }

    /// Opens the device for forward passes of `multiply_adds` each, and logs the choice.
    pub fn for_work(choice: DeviceChoice, multiply_adds: usize) -> Result<Self, DeviceError> {
        let (compute, reason) = match choice {
            DeviceChoice::Wgpu => return find_adapter().map(Self::on_adapter),
            DeviceChoice::Cpu => (Self::cpu(), ""),
            DeviceChoice::CpuPlain => {
                (Self { kernels: None, ..Self::cpu() }, " without fused kernels")
            }
            DeviceChoice::Auto if multiply_adds < GPU_WORTHY_WORK => {
                (Self::cpu(), ", as the networks are small")
            }
            DeviceChoice::Auto => match find_gpu()? {
                Some(gpu) if trial::beats_the_cpu(&gpu.compute(), multiply_adds) => {
                    return Ok(Self::on_adapter(gpu));
                }
                Some(_) => (Self::cpu(), ", which was faster than the GPU in a brief trial"),
                None => (Self::cpu(), ", as wgpu found no GPU"),
            },
        };
        info!("computing on the CPU{reason}");
        Ok(compute)
    }

    fn on_adapter(adapter: Adapter) -> Self {
        let name = &adapter.name;
        if adapter.software {
            warn!(
                "computing on wgpu with the software adapter {name}; --device cpu is much faster"
            );
        } else {
            info!("computing on wgpu with {name}");
        }
        adapter.compute()
    }

    /// Fails if a tensor of this many numbers would not fit in one of the device's buffers.
    pub fn check_fits(&self, numbers: usize) -> Result<(), DeviceError> {
        let needed = (numbers as u64).saturating_mul(size_of::<f32>() as u64);
        match self.largest_gpu_buffer {
            Some(largest) if needed > largest => {
                Err(DeviceError::BufferTooSmall { needed, largest })
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn is_gpu(&self) -> bool {
        self.largest_gpu_buffer.is_some()
    }

    /// Runs two jobs, at once if another core is free. `second` should be the shorter.
    pub fn join<A, B: Send>(
        &self,
        first: impl FnOnce() -> A,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        if self.cores == 1 {
            return (first(), second());
        }
        parallel::join(first, second)
    }

    /// Makes a `[rows, width]` tensor without a copy.
    pub fn matrix(&self, rows: Column) -> Tensor<2> {
        let shape = [rows.rows(), rows.width()];
        self.tensor(rows.into_values(), shape)
    }

    /// Makes a `[rows, width]` tensor of bytes, less a centre and divided by a spread, on a GPU.
    #[cfg_attr(not(feature = "wgpu"), expect(unused_variables))]
    pub(crate) fn pixels(&self, bytes: Column, scale: (f32, f32)) -> Tensor<2> {
        cfg_select! {
            feature = "wgpu" => shaders::pixels(bytes, scale, self),
            _ => unreachable!("this build opens no GPU"),
        }
    }

    /// Makes a `[values.len(), 1]` tensor.
    pub fn column(&self, values: Vec<f32>) -> Tensor<2> {
        let shape = [values.len(), 1];
        self.tensor(values, shape)
    }

    /// Makes a tensor that, added to logits, gives probability 0 to each choice whose flag is 0.
    pub(crate) fn mask<const D: usize>(&self, flags: &[u8], shape: [usize; D]) -> Tensor<D> {
        self.tensor(flags.iter().map(|&flag| if flag == 0 { MASKED } else { 0.0 }).collect(), shape)
    }

    pub(crate) fn indices(&self, indices: impl IntoIterator<Item = usize>) -> Tensor<1, Int> {
        let indices: Vec<i32> = indices.into_iter().map(|index| index as i32).collect();
        let shape = [indices.len()];
        Tensor::from_data(TensorData::new(indices, shape), &self.device)
    }

    /// Makes a tensor from its values in row-major order.
    pub fn tensor<const D: usize>(&self, values: Vec<f32>, shape: [usize; D]) -> Tensor<D> {
        Tensor::from_data(TensorData::new(values, shape), &self.device)
    }
}

impl DeviceChoice {
    /// Fails now if [`Compute::for_work`] would fail later.
    pub fn check(self) -> Result<(), DeviceError> {
        if self == Self::Wgpu { find_adapter().map(drop) } else { Ok(()) }
    }

    const NAMES: [(Self, &str); 4] = [
        (Self::Auto, "auto"),
        (Self::Cpu, "cpu"),
        (Self::CpuPlain, "cpu-plain"),
        (Self::Wgpu, "wgpu"),
    ];
}

impl FromStr for DeviceChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::NAMES.into_iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
        let unknown = || format!("unknown device `{text}`; use auto, cpu, cpu-plain or wgpu");
        found.map(|(choice, _)| choice).ok_or_else(unknown)
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize].1)
    }
}
