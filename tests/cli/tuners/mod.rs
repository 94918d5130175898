//! What each section of a profile does to the machine.

mod acs;
mod clusters;
mod cmdline;
mod cmdline_refusals;
mod cold_gpu;
mod cpu;
mod device_units;
mod devices;
mod env;
mod floor;
mod gpu;
mod gpu_clocks;
mod gpu_owners;
mod gpu_settings;
mod gpu_workload;
mod limits;
mod memory;
mod modprobe;
mod more_limits;
mod rival_tuned;
mod rival_units;
mod rivals;
mod storage;
mod swap;
mod sysctl;
mod sysctl_patterns;
