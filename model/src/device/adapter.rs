//! Finds the GPU that wgpu should use.

use std::path::Path;

use burn::tensor::Device;

use super::{Compute, DeviceError};

/// A GPU that wgpu found, or a software imitation of one.
pub(super) struct Adapter {
    device: Device,
    pub(super) name: String,
    pub(super) software: bool,
    largest_buffer: u64,
}

impl Adapter {
    pub(super) fn compute(&self) -> Compute {
        let largest_gpu_buffer = Some(self.largest_buffer);
        Compute { device: self.device.clone(), kernels: None, cores: 1, largest_gpu_buffer }
    }
}

/// Linux shows every GPU as a device file. Without one, no driver is loaded, as some print errors.
pub(super) fn find_gpu() -> Result<Option<Adapter>, DeviceError> {
    let files = ["/dev/dri", "/dev/nvidiactl", "/dev/dxg", "/dev/mali0"];
    let may_have_one =
        !cfg!(target_os = "linux") || files.iter().any(|file| Path::new(file).exists());
    match may_have_one.then(find_adapter) {
        Some(Ok(adapter)) if !adapter.software => Ok(Some(adapter)),
        Some(Err(error @ DeviceError::UnknownAdapter { .. })) => Err(error),
        _ => Ok(None),
    }
}

/// Returns the adapter that `UNDERSTUDY_ADAPTER` names, or else the first of the fastest kind. Burn
/// panics on a thread of its own when there is none, so this asks wgpu first.
#[cfg(feature = "wgpu")]
pub(super) fn find_adapter() -> Result<Adapter, DeviceError> {
    use std::sync::LazyLock;

    use burn::tensor::DeviceKind;
    use wgpu::DeviceType;

    // NVIDIA's driver can corrupt the heap if two threads open an instance at once.
    static ALL: LazyLock<Vec<wgpu::Adapter>> = LazyLock::new(|| {
        let backends = wgpu::Backends::PRIMARY;
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
            backends,
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        });
        pollster::block_on(instance.enumerate_adapters(backends))
    });
    // Burn numbers the adapters of each kind in the order in which wgpu lists them.
    type Numbered = fn(usize) -> DeviceKind;
    let kinds: [(DeviceType, Numbered); 5] = [
        (DeviceType::DiscreteGpu, DeviceKind::DiscreteGpu),
        (DeviceType::IntegratedGpu, DeviceKind::IntegratedGpu),
        (DeviceType::Other, |_| DeviceKind::DefaultDevice),
        (DeviceType::VirtualGpu, DeviceKind::VirtualGpu),
        (DeviceType::Cpu, |_| DeviceKind::Cpu),
    ];
    let mut adapters = Vec::new();
    for (device_type, kind) in kinds {
        let of_kind = ALL.iter().filter(|adapter| adapter.get_info().device_type == device_type);
        adapters.extend(of_kind.enumerate().map(|(index, adapter)| (adapter, kind(index))));
    }
    if adapters.is_empty() {
        return Err(DeviceError::NoAdapter);
    }
    let names = Vec::from_iter(adapters.iter().map(|(adapter, _)| adapter.get_info().name));
    let wanted = std::env::var("UNDERSTUDY_ADAPTER").unwrap_or_default();
    let (adapter, kind) = adapters.swap_remove(choose(&names, &wanted)?);
    let info = adapter.get_info();
    let limits = adapter.limits();
    Ok(Adapter {
        device: Device::wgpu(kind),
        name: info.name,
        software: info.device_type == DeviceType::Cpu,
        largest_buffer: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size),
    })
}

#[cfg(not(feature = "wgpu"))]
pub(super) fn find_adapter() -> Result<Adapter, DeviceError> {
    Err(DeviceError::NotBuilt)
}

/// A number that is no adapter's may be part of a name, as 4090 is.
#[cfg(feature = "wgpu")]
fn choose(names: &[String], wanted: &str) -> Result<usize, DeviceError> {
    let wanted = wanted.trim();
    let is_named = |name: &String| name.to_lowercase().contains(&wanted.to_lowercase());
    let numbered = wanted.parse().ok().filter(|&index| index < names.len());
    let named = || names.iter().position(is_named).filter(|_| wanted.parse::<u8>().is_err());
    numbered.or_else(named).ok_or_else(|| {
        let each = names.iter().enumerate().map(|(index, name)| format!("{index}: {name}"));
        let found = Vec::from_iter(each).join(", ");
        DeviceError::UnknownAdapter { wanted: wanted.to_owned(), found }
    })
}

#[cfg(all(test, feature = "wgpu"))]
#[test]
fn an_adapter_is_chosen_by_its_number_or_part_of_its_name() {
    let names = ["Radeon 610M", "NVIDIA RTX 4090"].map(str::to_owned);
    let chosen = ["", "1", "rtx", "4090", "4", "Intel"].map(|wanted| choose(&names, wanted).ok());
    assert_eq!(chosen, [Some(0), Some(1), Some(1), Some(1), None, None]);
}
