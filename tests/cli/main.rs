//! Tests the binary from outside, on fixture machines. Nothing here changes the host.

mod fixtures;
mod harness;
#[path = "../fakes/kernel/rules.rs"]
mod kernel;
#[path = "../fakes/nvml/state.rs"]
mod nvml;
#[path = "../fakes/nvml/smi.rs"]
mod smi;

mod captures;
mod commands;
mod confinement;
mod conflicts;
mod cpu;
mod env;
mod fake_driver;
mod gpu;
mod interruptions;
mod journal;
mod memory;
mod persist;
mod platforms;
mod profiles;
mod refusals;
mod rivals;
mod screens;
mod selection;
mod sequences;
mod spellings;
mod sysctl;
