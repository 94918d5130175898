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

/// Sets only knobs that take others along, to the values that they have already.
const LEADERS: &str = "cpu.governor = 'powersave'\nhugepages.transparent = 'madvise'";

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
    let lease = select(&["--lease a", "--lease b"][..]);
    let apply = (profile, option).prop_map(|(profile, option)| format!("apply {profile} {option}"));
    prop_oneof![
        6 => apply.clone(),
        3 => (apply, lease.clone()).prop_map(|(apply, lease)| format!("{apply} {lease}")),
        2 => lease.prop_map(|lease| format!("rollback {lease}")),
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

/// A prolog or an epilog, and the step at which it is killed if it has that many.
fn job_step() -> impl Strategy<Value = (String, usize)> {
    let commands = [
        "apply -p every",
        "apply -p contrary",
        "apply -p greedy",
        "apply -p overlay",
        "rollback",
        "rollback",
    ];
    (
        select(commands.to_vec()),
        select(&["a", "b"][..]),
        0..150_usize,
    )
        .prop_map(|(command, name, step)| (format!("{command} --lease {name}"), step))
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
        ("leaders", LEADERS),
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

    #[test]
    fn the_end_of_all_leases_leaves_the_profile_as_it_was(
        site in select(&["every", "contrary", "generic", "leaders"][..]),
        jobs in prop::collection::vec(job_step(), 1..7),
    ) {
        let machine = machine();
        machine.run(&format!("apply -p {site}")).exits(0);
        let tuned = machine.snapshot().without("/var/lib/dgx-tune");
        for (command, kill_at) in jobs {
            Run::of(&mut machine.interrupted(&command, kill_at, Signal::SIGKILL));
        }
        machine.run("rollback --lease a").exits(0);
        machine.run("rollback --lease b").exits(0);
        machine.run("verify").exits(0);
        let now = machine.snapshot().without("/var/lib/dgx-tune").without_drafts();
        prop_assert_eq!(tuned.differences(&now), "");
    }
}

#[test]
fn the_profiles_of_the_search_do_what_they_are_there_for() {
    let machine = machine();
    for (profile, code) in [("every", 0), ("contrary", 0), ("overlay", 0), ("greedy", 1)] {
        machine.run(&format!("apply -p {profile}")).exits(code);
    }
}
