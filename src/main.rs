//! dgx-tune tunes NVIDIA machines for AI work, and can always take it back.
//!
//! Modules are listed from the top down: each imports only from those below it.

mod cli;

mod report;

mod optimize;

mod bench;

mod search;

mod job;

mod checks;

mod profile;

mod tuners;

mod engine;

mod journal;

mod target;

mod machine;

mod knob;

mod config;

mod host;

mod units;

mod error;

fn main() -> std::process::ExitCode {
    cli::main().into()
}

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        rng_seed: RngSeed::Fixed(0x2e12),
        failure_persistence: None,
        ..Config::with_cases(1024)
    }
}
