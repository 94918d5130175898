//! Whether the NVIDIA driver has handed a GPU's memory to the kernel as a NUMA node, as on Grace.

use crate::host::{Host, Reading};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum NumaStatus {
    /// The driver keeps the memory to itself.
    #[default]
    Disabled,
    Offline,
    Online,
}

impl NumaStatus {
    pub fn read(host: &Host, address: &str) -> Reading<Self> {
        let path = format!("/proc/driver/nvidia/gpus/{address}/numa_status");
        let text = host.text(&path)?.unwrap_or_default();
        if text.split_whitespace().any(|word| word == "online") {
            Ok(Self::Online)
        } else if text.trim().is_empty() || text.contains("disabled") {
            Ok(Self::Disabled)
        } else {
            Ok(Self::Offline)
        }
    }
}
