//! A job that acts on the fake GPUs.

use super::Machine;

impl Machine {
    /// Gives every GPU an energy counter, which moves only when a job calls `gpu_use`.
    pub fn with_energy_counters(self) -> Self {
        self.driver(|driver| {
            for gpu in &mut driver.gpus {
                gpu.energy_mj = Some(7_000_000_000);
            }
        });
        self
    }

    /// Saves a script for `/bin/sh NAME`, in which the functions of `gpu.sh` are defined.
    pub fn write_gpu_job(&self, name: &str, script: &str) {
        let functions = include_str!("gpu.sh");
        self.outside.write(name, format!("{functions}\n{script}\n"));
    }
}
