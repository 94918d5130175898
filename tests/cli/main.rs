//! Tests the binary from outside, on fixture machines. Nothing here changes the host.

mod fixtures;
mod harness;
#[path = "../fakes/kernel/rules.rs"]
mod kernel;
#[path = "../fakes/nvml/state.rs"]
mod nvml;
#[path = "../fakes/nvml/smi.rs"]
mod smi;

mod apply;
mod bench;
mod doctor;
mod expect;
mod fake_driver;
mod inventory;
mod jobs;
mod optimize;
mod profiles;
mod reports;
mod source;
mod tuners;
mod undo;
