//! `[expect]`: what the machine must have, which verify checks and `profile capture` writes.

mod capture;
mod commands;
mod gpus;
mod own_file;
mod rdma;
mod system;

use crate::fixtures::platforms::{HGX_H100, small};
use crate::harness::{Machine, Report};

/// Two H100s and eight InfiniBand ports of 400 Gb/s.
fn server() -> Machine {
    Machine::new(small(HGX_H100))
}

#[track_caller]
fn verify(machine: &Machine, rules: &str) -> Report {
    let profile = format!("[expect]\n{rules}");
    machine.outside.write("test.toml", profile);
    machine.json("verify -p test.toml")
}

fn set_port(machine: &Machine, device: u8, file: &str, text: &str) {
    let path = format!("/sys/class/infiniband/mlx5_{device}/ports/1/{file}");
    machine.set(&path, text);
}

/// As if it had never enumerated.
fn remove_last_gpu(machine: &Machine) {
    let gpu = machine.driver(|driver| driver.gpus.pop().unwrap());
    machine.remove(&format!("/sys/bus/pci/devices/{}", gpu.address));
}
