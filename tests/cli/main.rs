//! Tests the binary from outside, on fixture machines. Nothing here changes the host.

mod fixtures;
mod harness;
#[path = "../fakes/kernel/rules.rs"]
mod kernel;
#[path = "../fakes/nvml/state.rs"]
mod nvml;
#[path = "../fakes/nvml/smi.rs"]
mod smi;

mod bench;
mod bench_ab;
mod bench_endings;
mod bench_gpu;
mod captures;
mod clusters;
mod cold_gpu;
mod commands;
mod compare;
mod confinement;
mod conflicts;
mod cpu;
mod devices;
mod doctor;
mod edits;
mod env;
mod exactness;
mod fake_driver;
mod forgetting;
mod gpu;
mod gpu_owners;
mod gpu_settings;
mod hints;
mod inspect;
mod interfaces;
mod interruptions;
mod job_env;
mod job_run;
mod journal;
mod layering;
mod limits;
mod matching;
mod meddling;
mod memory;
mod newer_journal;
mod output;
mod overlays;
mod persist;
mod platforms;
mod profiles;
mod reclaim;
mod refusals;
mod rivals;
mod screens;
mod secrets;
mod selection;
mod sequences;
mod spellings;
mod stored_journal;
mod sysctl;
mod topo;
mod topo_file;
mod unreadable;
