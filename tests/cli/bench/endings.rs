//! However `bench --ab` ends, the machine is as it was.

use std::os::unix::process::ExitStatusExt;

use nix::libc::EINVAL;
use nix::sys::signal::Signal;
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;

use crate::harness::{EVERY_TUNER, JOURNAL, Machine, NCCL_CONF, Run, workstation};

const AB: &str = "bench --ab -p test.toml --rounds 2";
const ACTIVE: &str = "[sysctl]\nvm.swappiness = 1\n[env]\nNCCL_DEBUG = 'INFO'";

/// Has `profile` as `test.toml`, and another one in force.
fn tuned_workstation(profile: &str) -> Machine {
    let machine = workstation(profile);
    machine.install_profile("active", ACTIVE);
    machine.run("apply -p active").exits(0);
    machine
}

/// Runs an A/B of a shell script.
fn bench(machine: &Machine, options: &[&str], script: &str) -> Run {
    Run::of(
        machine
            .command(AB)
            .args(options)
            .args(["--", "/bin/sh", "-c", script]),
    )
}

fn kill_in_the_warm_up(machine: &Machine) {
    assert_eq!(
        bench(machine, &[], "kill -9 $PPID").status.signal(),
        Some(Signal::SIGKILL as i32)
    );
    assert_eq!(machine.sysctl("vm.swappiness"), "10");
}

#[test]
fn a_failure_is_explained() {
    let machine = tuned_workstation(EVERY_TUNER);
    let before = machine.snapshot();
    let metric = ["--metric", "rate (.*)", "--direction", "higher"];
    for (options, script, message) in [
        (
            &[][..],
            "echo no model >&2; exit 3",
            "(exit status: 3); its output ends: no model",
        ),
        (&["--setup", "exit 4"], "true", "exit status: 4"),
        (
            &metric,
            "echo done",
            "matches nothing in the output, which ends: done",
        ),
        (
            &metric,
            "echo rate NaN",
            "`NaN`, which is not a positive number",
        ),
    ] {
        bench(&machine, options, script)
            .exits(1)
            .says(message)
            .says("the machine is as it was");
        machine.assert_is(&before);
    }
    machine
        .run(&format!("{AB} -- /no/such"))
        .exits(1)
        .says("cannot run `/no/such`");
    let mut no_gpu = machine.command(&format!("{AB} --probe gpu"));
    Run::of(no_gpu.env("CUDA_VISIBLE_DEVICES", ""))
        .exits(1)
        .says("nothing to compare");
    machine.assert_is(&before);
}

#[test]
fn nothing_is_measured_on_a_half_switched_machine() {
    let mut machine = tuned_workstation(EVERY_TUNER);
    let before = machine.snapshot();
    machine
        .kernel
        .rejects
        .insert("/proc/sys/vm/dirty_bytes".to_owned(), EINVAL);
    bench(&machine, &[], ": >ran")
        .exits(1)
        .says("--skip vm.dirty_bytes");
    assert!(!machine.outside.has("ran"));
    machine.assert_is(&before);
}

#[test]
fn a_polite_signal_ends_the_command_and_sets_the_server_up_as_before() {
    let machine = tuned_workstation(EVERY_TUNER);
    let before = machine.snapshot();
    let setup = [
        "--setup",
        "echo $(/bin/cat root/proc/sys/vm/swappiness) $NCCL_DEBUG >server",
    ];
    for signal in ["INT", "TERM", "HUP"] {
        let script = format!("echo $$ >pid; kill -{signal} $PPID; exec /bin/sleep 600");
        bench(&machine, &setup, &script)
            .exits(1)
            .says("a signal stopped the run");
        machine.assert_is(&before);
        assert_eq!(machine.outside.get("server"), "1 INFO");
        assert!(!std::fs::exists(format!("/proc/{}", machine.outside.get("pid"))).unwrap());
    }
}

#[test]
fn it_can_be_killed_anywhere() {
    const RUNNING: &str = "/run/dgx-tune/running";
    let mut machine =
        workstation("[sysctl]\nvm.dirty_bytes = 1073741824\n[env]\nMODEL_CACHE = '/data'");
    machine.has_nvml = false;
    machine.install_profile("active", "[sysctl]\nvm.swappiness = 1");
    machine.run("apply -p active").exits(0);
    let (before, journal) = (machine.snapshot(), machine.read(JOURNAL));
    let command = format!("{AB} -- /bin/true");
    for step in 0.. {
        let run = Run::of(&mut machine.interrupted(&command, step, Signal::SIGKILL));
        println!("killed at step {step}, after {:?}", machine.steps().last());
        if run.status.signal().is_none() {
            run.exits(0);
            machine.assert_is(&before);
            return assert!(step > 40, "only {step} steps were seen");
        }
        // Until it has left its name in /run, and once it has removed it, there is no bench to undo.
        if machine.has(RUNNING) && !machine.read(RUNNING).is_empty() {
            machine
                .run("rollback")
                .exits(0)
                .says("undoes only the interrupted bench");
        }
        machine.assert_is(&before);
        assert_eq!(machine.read(JOURNAL), journal);
    }
}

#[test]
fn after_a_kill_it_takes_two_rollbacks_to_reach_the_baselines() {
    let machine = workstation(&EVERY_TUNER.replace("[gpu]", "[gpu]\nlocked_clocks = '1500MHz'"));
    machine.install_profile("active", ACTIVE);
    let untuned = machine.snapshot();
    machine.run("apply -p active").exits(0);
    let before = machine.snapshot();
    kill_in_the_warm_up(&machine);

    machine
        .run("status")
        .says("a bench or optimize run was interrupted");
    machine
        .refuses(&format!("{AB} -- /bin/true"))
        .says("rollback");
    machine
        .run("rollback")
        .exits(0)
        .says("Profile active stays active");
    machine.assert_is(&before);
    machine.run("rollback").exits(0);
    machine.assert_is(&untuned);
}

#[test]
fn a_kill_in_the_last_setup_spares_the_active_profile() {
    let machine = tuned_workstation(EVERY_TUNER);
    let before = machine.snapshot();
    let run = bench(
        &machine,
        &["--setup", "[ \"$NCCL_DEBUG\" != INFO ] || kill -9 $PPID"],
        "true",
    );
    assert_eq!(run.status.signal(), Some(Signal::SIGKILL as i32));
    machine
        .run("rollback")
        .exits(0)
        .says("undoes only the interrupted bench");
    machine.assert_is(&before);
}

#[test]
fn a_reboot_in_the_middle_brings_back_the_persisted_profile() {
    let mut machine = tuned_workstation(EVERY_TUNER);
    machine.run("apply --persist").exits(0);
    let conf = machine.read(NCCL_CONF);
    kill_in_the_warm_up(&machine);

    machine.reboot();
    machine.run("boot").exits(0);
    machine.run("verify").exits(0).omits("interrupted");
    assert_eq!(
        (machine.sysctl("vm.swappiness"), machine.read(NCCL_CONF)),
        ("1".to_owned(), conf)
    );
}

#[test]
fn after_a_reboot_in_the_middle_rollback_removes_the_files() {
    let mut machine = workstation(EVERY_TUNER);
    let before = machine.snapshot();
    kill_in_the_warm_up(&machine);
    machine.reboot();
    machine
        .run("rollback")
        .exits(0)
        .says("undoes only the interrupted bench");
    machine.assert_is(&before);
}

#[test]
fn a_value_that_someone_sets_during_the_bench_stays() {
    for ending in ["true", "kill -9 $PPID"] {
        let machine = workstation("sysctl.vm.swappiness = 10");
        let once = format!(
            "[ -e done ] || {{ : >done; echo 33 >root/proc/sys/vm/swappiness; {ending}; }}"
        );
        bench(&machine, &[], &once);
        machine.run("rollback").exits(0);
        assert_eq!(machine.sysctl("vm.swappiness"), "33", "{ending}");
    }
}

#[test]
fn only_the_end_of_a_commands_output_is_kept_anywhere() {
    let machine = workstation("sysctl.vm.swappiness = 10");
    // No file may grow beyond 10 MB, and the first round writes four times that.
    let script = "ulimit -f 20000; [ -e done ] || /usr/bin/head -c 40000000 /dev/zero || exit; : >done; echo rate 7";
    bench(
        &machine,
        &["--metric", "rate (.*)", "--direction", "higher"],
        script,
    )
    .exits(0);
}

#[test]
fn a_server_left_in_the_background_can_still_write_after_the_bench() {
    let machine = workstation("sysctl.vm.swappiness = 10");
    mkfifo(&machine.outside.path("go"), Mode::S_IRWXU).unwrap();
    mkfifo(&machine.outside.path("alive"), Mode::S_IRWXU).unwrap();
    let server =
        "[ -e started ] || { : >started; (exec 3>alive; read -r _ <go; echo log; echo yes >&3) & }";
    let alive = machine.outside.path("alive");
    let answer = std::thread::spawn(move || std::fs::read_to_string(alive).unwrap());
    bench(&machine, &["--setup", server], "true").exits(0);
    machine.outside.set("go", "");
    assert_eq!(answer.join().unwrap(), "yes\n");
}

#[test]
fn only_reaches_its_setting_after_a_kill() {
    let machine = workstation("sysctl.vm.swappiness = 10");
    machine.run("apply -p test.toml").exits(0);
    kill_in_the_warm_up(&machine);
    machine
        .run("rollback --only vm.swappiness")
        .exits(0)
        .says("The interrupted bench or optimize run was undone first");
    assert_eq!(machine.sysctl("vm.swappiness"), "60");
}

#[test]
fn forget_reaches_its_setting_after_a_kill() {
    let machine = workstation("sysctl.vm.swappiness = 10");
    machine.run("apply -p test.toml").exits(0);
    kill_in_the_warm_up(&machine);
    machine
        .run("rollback --forget --only sysctl")
        .exits(0)
        .says("bench or optimize run was undone first")
        .omits("not touched");
    machine.run("rollback").exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "10");
}
