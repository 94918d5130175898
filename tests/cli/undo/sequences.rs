//! Whatever happened before, rollback ends at the starting state.

use nix::sys::signal::Signal;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::fixtures::Platform;
use crate::fixtures::platforms::{LAPTOP, WORKSTATION};
use crate::harness::{EVERY_TUNER, Machine, NCCL_CONF, Run};

/// The other side of each coupled pair in `EVERY_TUNER`.
const CONTRARY: &str = r#"
cpu = { governor = "powersave", energy_preference = "power" }
hugepages = { transparent = "never", pools = { 2MiB = 7, 1GiB = 2 } }
sysctl = { vm.dirty_ratio = 40, vm.min_free_kbytes = 65536, vm.overcommit_kbytes = 4096 }
gpu = { persistence = true, power_limit = "50%" }
env = { NCCL_ALGO = "Ring" }
"#;

/// Fails at its pool, after other knobs have been written.
const GREEDY: &str = "extends = ['every']\nsysctl.vm.swappiness = 1\nhugepages.pools.2MiB = 4000";

const OVERLAY: &str =
    "overlay = true\nsysctl.vm.max_map_count.at_least = 3000000\nenv.UCX_TLS = 'rc'";

#[derive(Clone, Debug)]
enum Event {
    Run(String),
    Crash(String, usize),
    Reboot,
}

fn command() -> impl Strategy<Value = String> {
    let profile = select(
        &[
            "",
            "-p every",
            "-p contrary",
            "-p greedy",
            "-p overlay",
            "-p dgx-spark",
            "-p generic",
        ][..],
    );
    let part = || {
        select(
            &[
                "cpu",
                "numa",
                "hugepages",
                "sysctl",
                "gpu",
                "env",
                "cpu.governor",
            ][..],
        )
    };
    let option = prop_oneof![
        3 => Just(String::new()),
        2 => part().prop_map(|part| format!("--only {part}")),
        1 => part().prop_map(|part| format!("--skip {part}")),
        1 => Just("--keep-going".to_owned()),
    ];
    prop_oneof![
        6 => (profile, option).prop_map(|(profile, option)| format!("apply {profile} {option}")),
        2 => Just("rollback --last".to_owned()),
        1 => part().prop_map(|part| format!("rollback --only {part}")),
        1 => Just("rollback".to_owned()),
    ]
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        5 => command().prop_map(Event::Run),
        3 => (command(), 0..45_usize).prop_map(|(command, step)| Event::Crash(command, step)),
        1 => Just(Event::Reboot),
    ]
}

fn machine() -> Machine {
    let mut machine = Machine::new(Platform {
        cpufreq: LAPTOP.cpufreq,
        ..WORKSTATION
    });
    for (name, toml) in [
        ("every", EVERY_TUNER),
        ("contrary", CONTRARY),
        ("greedy", GREEDY),
        ("overlay", OVERLAY),
    ] {
        machine.install_profile(name, toml);
    }
    machine.set(NCCL_CONF, "NCCL_IB_HCA=mlx5");
    machine.kernel.huge_page_limit = Some(100);
    machine
}

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` widen the search.
pub fn config() -> Config {
    let fixed = Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 200,
        failure_persistence: None,
        ..Config::default()
    };
    proptest::test_runner::contextualize_config(fixed)
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn rollback_ends_at_the_starting_state(events in prop::collection::vec(event(), 1..9)) {
        let mut machine = machine();
        let start = machine.snapshot();
        for event in events {
            match event {
                Event::Run(command) => _ = machine.run(&command).omits("conflict"),
                Event::Crash(command, step) => {
                    Run::of(&mut machine.interrupted(&command, step, Signal::SIGKILL));
                }
                Event::Reboot => machine.reboot(),
            }
        }
        machine.run("rollback").exits(0);
        machine.assert_is(&start);
    }
}

#[test]
fn the_profiles_of_the_search_do_what_they_are_there_for() {
    let machine = machine();
    for (profile, code) in [("every", 0), ("contrary", 0), ("overlay", 0), ("greedy", 1)] {
        machine.run(&format!("apply -p {profile}")).exits(code);
    }
}
