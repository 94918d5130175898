//! A fake `libnvidia-ml.so.1` that refuses what the driver refuses.
//!
//! Its GPUs are the [`state::Driver`] in the JSON file named by `FAKE_NVML_STATE`, by default
//! `/run/fake-nvml.json`. Calls are logged beside that file.

#![allow(unsafe_code)]

mod identity;
mod links;
mod memory;
mod readings;
mod reply;
mod session;
mod settings;
mod state;
mod workload;
