//! Journals as released versions wrote them. Machines in the field hold such files, so they are never edited.

use std::fs;

use nix::sys::signal::Signal;
use nix::unistd::{getegid, geteuid};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::harness::{ENV_FILE, JOURNAL, Machine, NCCL_CONF, Run, SHELL_FILE, THP, workstation};
use crate::nvml::TargetTemperature;

const FORMAT_1: &str = include_str!("../stored/journal-1.json");
const CPU: &str = "/sys/devices/system/cpu";
const LIMITS: &str = "/etc/security/limits.d/99-dgx-tune.conf";
const THEIR_LIMITS: &str = "# theirs\n";
const THEIR_LIMITS_SHA256: &str =
    "28753e6ba849053cef2f9fb1bb0a2cc8c561e16572fe5317665405cbad896ed1";

/// The workstation, with the knobs that it would otherwise lack.
fn untuned() -> Machine {
    let machine = workstation("");
    machine.set_all(
        CPU,
        &[
            ("cpufreq/schedutil/rate_limit_us", &1000),
            ("cpufreq/policy2/energy_performance_preference", &"power"),
            (
                "cpufreq/policy2/energy_performance_available_preferences",
                &"performance power",
            ),
            ("intel_pstate/no_turbo", &1),
            ("cpu0/cache/index0/prefetch_control", &0),
        ],
    );
    machine.set_sysctl("vm.min_free_kbytes", "90112");
    machine.folder("/sys/module/tcp_bbr");
    machine.link(SHELL_FILE, "/opt/site.sh");
    machine.write(LIMITS, THEIR_LIMITS);
    let target = TargetTemperature {
        celsius: 83,
        min: 65,
        max: 88,
    };
    machine.change_gpu(0, |gpu| gpu.target_temperature = Some(target));
    machine
}

/// Leaves the machine as the apply that wrote the journal did.
fn tune(machine: &Machine) {
    machine.set_all(
        CPU,
        &[
            ("cpufreq/policy0/scaling_governor", &"performance"),
            ("cpufreq/schedutil/rate_limit_us", &500),
            (
                "cpufreq/policy2/energy_performance_preference",
                &"performance",
            ),
            ("cpufreq/policy0/scaling_max_freq", &2_400_000),
            ("cpufreq/boost", &1),
            ("intel_pstate/no_turbo", &0),
            ("cpu0/cpuidle/state2/disable", &1),
            ("cpu0/cache/index0/prefetch_control", &1),
        ],
    );
    machine.set(THP, "always madvise [never]");
    machine.set_all(
        "/sys",
        &[
            (
                "kernel/mm/transparent_hugepage/defrag",
                &"always defer defer+madvise madvise [never]",
            ),
            (
                "devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages",
                &32,
            ),
            ("bus/pci/devices/0000:41:00.0/power/control", &"on"),
            ("block/nvme0n1/queue/read_ahead_kb", &8192),
            ("class/net/eth0/mtu", &9000),
        ],
    );
    machine.set_all(
        "/proc/sys/vm",
        &[
            ("swappiness", &10),
            ("max_map_count", &7),
            ("dirty_ratio", &40),
        ],
    );
    machine.change_gpu(0, |gpu| {
        (gpu.persistence, gpu.compute_mode, gpu.locked_clocks_mhz) = (true, 3, Some((0, 2200)));
        gpu.power.as_mut().unwrap().limit_mw = 300_000;
        gpu.target_temperature.as_mut().unwrap().celsius = 70;
    });

    machine.remove(SHELL_FILE);
    for file in [ENV_FILE, SHELL_FILE, LIMITS] {
        machine.set(file, "A=1");
    }
    machine.write(
        NCCL_CONF,
        "# BEGIN dgx-tune\nNCCL_DEBUG=WARN\n# END dgx-tune\n",
    );
    machine.write(
        &format!("/var/lib/dgx-tune/backups/{THEIR_LIMITS_SHA256}"),
        THEIR_LIMITS,
    );
    machine.write(JOURNAL, FORMAT_1);
}

#[test]
fn format_1_opens_whole_and_rolls_back() {
    let machine = untuned();
    let before = machine.snapshot();
    tune(&machine);
    machine
        .run("status")
        .exits(0)
        .says("everything")
        .omits("warning");
    machine
        .json("verify")
        .exits(1)
        .has("vm.swappiness", "ok")
        .has("vm.max_map_count", "drift");

    machine
        .json("rollback")
        .exits(0)
        .has("devices.modules.tcp_bbr", "kept");
    machine.assert_is(&before);
}

/// The workstation as it was before each of the stored runs.
fn before_the_run() -> Machine {
    let machine = workstation("");
    machine.set(NCCL_CONF, "NCCL_IB_HCA=mlx5");
    machine.folder("/etc/dgx-tune/profiles");
    machine
}

/// Puts a stored journal in place, with the files and GPU settings that its run left.
fn replay(machine: &Machine, name: &str) {
    let stored = format!("{}/tests/cli/stored/{name}", env!("CARGO_MANIFEST_DIR"));
    let journal = fs::read_to_string(format!("{stored}.json")).unwrap();
    // Root made the fixtures, and anyone may run the tests.
    let journal = journal.replace("\"uid\": 0", &format!("\"uid\": {}", geteuid()));
    machine.write(
        JOURNAL,
        journal.replace("\"gid\": 0", &format!("\"gid\": {}", getegid())),
    );

    let left: Value =
        serde_json::from_str(&fs::read_to_string(format!("{stored}.machine.json")).unwrap())
            .unwrap();
    for (path, content) in left["files"].as_object().unwrap() {
        match content.as_str() {
            Some(text) => machine.write(path, text),
            None => machine.link(path, content["link"].as_str().unwrap()),
        }
    }
    for (index, stored) in left["gpus"].as_array().unwrap().iter().enumerate() {
        machine.change_gpu(index, |gpu| {
            gpu.persistence = stored["persistence"] == true;
            gpu.power.as_mut().unwrap().limit_mw =
                serde_json::from_value(stored["power_limit_mw"].clone()).unwrap();
            gpu.locked_clocks_mhz =
                serde_json::from_value(stored["locked_clocks_mhz"].clone()).unwrap();
        });
    }
}

#[test]
fn an_open_trial_of_format_1_is_ended_and_then_rolled_back() {
    let machine = before_the_run();
    let before = machine.snapshot();
    replay(&machine, "journal-1-open-trial");
    machine
        .run("status")
        .exits(0)
        .says("a bench or optimize run was interrupted");

    machine
        .run("rollback")
        .exits(0)
        .says("Profile small stays active");
    assert_eq!(machine.sysctl("vm.swappiness"), "1");
    machine.run("verify").exits(0);
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn an_unfinished_apply_of_format_1_rolls_back_with_its_boot_unit() {
    let machine = before_the_run();
    let before = machine.snapshot();
    replay(&machine, "journal-1-unfinished-apply");
    machine
        .run("status")
        .exits(0)
        .says("the last apply run was interrupted");

    machine
        .json("rollback")
        .exits(0)
        .has("/etc/systemd/system/dgx-tune.service", "restored");
    machine.assert_is(&before);
}

#[test]
fn a_persisted_profile_of_format_1_still_verifies_and_rolls_back() {
    let machine = before_the_run();
    let before = machine.snapshot();
    replay(&machine, "journal-1-boot-unit");
    machine.json("verify").exits(0).has(LIMITS, "ok");

    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn an_apply_moves_the_limits_of_format_1_to_the_name_that_sorts_last() {
    let machine = before_the_run();
    machine.install_profile("limits", "devices.limits.memlock = 'unlimited'");
    let before = machine.snapshot();
    replay(&machine, "journal-1-boot-unit");
    machine.set("/etc/security/limits.d/rdma.conf", "* - memlock 64");
    machine.json("verify").exits(1).has(LIMITS, "drift");

    machine.run("apply -p limits").exits(0);
    assert!(!machine.has(LIMITS) && machine.has(crate::harness::LIMITS));
    machine.run("rollback").exits(0);
    machine.remove("/etc/security/limits.d/rdma.conf");
    machine.assert_is(&before);
}

#[test]
fn a_block_of_format_1_is_found_without_its_markers() {
    let machine = before_the_run();
    let before = machine.snapshot();
    replay(&machine, "journal-1-boot-unit");
    machine.drop_lines(NCCL_CONF, "#");
    machine.json("rollback").exits(1).has(NCCL_CONF, "conflict");
    machine.run("rollback --force").exits(0);
    machine.assert_is(&before);
}

fn change_journal(machine: &Machine, change: impl FnOnce(&mut Vec<Value>)) {
    let mut journal: Value = serde_json::from_str(&machine.read(JOURNAL)).unwrap();
    change(journal["entries"].as_array_mut().unwrap());
    machine.set(JOURNAL, journal);
}

/// Makes `text` the baseline of one of our files, as the first release did with whatever it found there.
fn take_for_baseline(machine: &Machine, file: &str, text: &str) {
    let sha256 = Sha256::digest(text)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect::<Vec<_>>()
        .concat();
    machine.write(&format!("/var/lib/dgx-tune/backups/{sha256}"), text);
    change_journal(machine, |entries| {
        let entry = entries
            .iter_mut()
            .find(|entry| entry["knob"]["file"] == file)
            .unwrap();
        entry["baseline"] =
            json!({"sha256": sha256, "access": entry["outcome"]["observed"]["access"]});
    });
}

#[test]
fn our_own_env_file_is_no_baseline_in_format_1() {
    for (env, shell_too, is_ours) in [
        ("NCCL_DEBUG=WARN\nMINE=1\n", false, true),
        ("OLD=1\n", true, true),
        ("THEIRS=1\n", false, false),
    ] {
        let machine = before_the_run();
        replay(&machine, "journal-1-boot-unit");
        take_for_baseline(&machine, "env", env);
        if shell_too {
            take_for_baseline(
                &machine,
                "shell",
                &format!("{}# old\n", machine.read(SHELL_FILE)),
            );
        }
        machine.run("rollback").exits(0);
        assert_eq!(machine.has(ENV_FILE), !is_ours, "{env}");
        assert!(
            !machine.has(SHELL_FILE) && machine.snapshot().holds(env.lines().last().unwrap()),
            "{env}"
        );
    }
}

#[test]
fn format_1_cannot_tell_whether_an_interface_has_inherited_our_default() {
    let [default, eth0] =
        ["default", "eth0"].map(|name| format!("net.ipv4.conf.{name}.arp_ignore"));
    let machine = before_the_run();
    replay(&machine, "journal-1-boot-unit");
    let knob = json!({"kind": "sysctl", "key": default});
    let entry =
        json!({"knob": knob, "key": default, "baseline": "0", "outcome": {"observed": "1"}});
    change_journal(&machine, |entries| entries.push(entry));
    machine.set_sysctl(&default, "1");
    machine.set_sysctl(&eth0, "1");

    machine
        .json("rollback")
        .exits(1)
        .has(&default, "restored")
        .has(&eth0, "conflict");
    machine.run("rollback --force").exits(0);
    assert_eq!(machine.sysctl(&eth0), "0");
}

#[test]
fn a_kill_does_not_make_a_journal_of_format_1_pass_for_corrected() {
    for step in 0..32 {
        let machine = before_the_run();
        replay(&machine, "journal-1-boot-unit");
        take_for_baseline(&machine, "env", "NCCL_DEBUG=WARN\nMINE=1\n");
        let key = "net.ipv4.conf.default.arp_ignore";
        let knob = json!({"kind": "sysctl", "key": key});
        let entry =
            json!({"knob": knob, "key": key, "baseline": "0", "outcome": {"observed": "1"}});
        change_journal(&machine, |entries| entries.push(entry));
        machine.set_sysctl(key, "1");
        Run::of(&mut machine.interrupted("rollback", step, Signal::SIGKILL));
        machine.run("rollback").exits(0);
        assert!(!machine.has(ENV_FILE), "killed at step {step}");
    }
}

#[test]
fn an_entry_under_conntracks_other_name_is_the_same_knob() {
    const KEY: &str = "net.netfilter.nf_conntrack_max";
    const OLD: &str = "net.nf_conntrack_max";
    let machine = before_the_run();
    machine.install_profile("conntrack", &format!("sysctl.{OLD} = 500"));
    replay(&machine, "journal-1-boot-unit");
    let knob = json!({"kind": "sysctl", "key": OLD});
    let entry =
        json!({"knob": knob, "key": OLD, "baseline": "100", "outcome": {"observed": "500"}});
    change_journal(&machine, |entries| entries.push(entry));
    machine.set_sysctl(KEY, "500");
    machine.link(
        "/proc/sys/net/nf_conntrack_max",
        "netfilter/nf_conntrack_max",
    );

    machine
        .json(&format!("rollback --dry-run --only {KEY}"))
        .exits(0)
        .has(KEY, "drift");
    machine.run("apply -p conntrack").exits(0);
    assert_eq!(machine.sysctl(KEY), "500");
    machine.run("rollback").exits(0);
    assert_eq!(machine.sysctl(KEY), "100");
}

#[test]
fn leases_of_format_2_are_listed_and_end_one_by_one() {
    let machine = before_the_run();
    let before = machine.snapshot();
    replay(&machine, "journal-2-leases");
    machine
        .run("status")
        .exits(0)
        .says("job-1")
        .says("by admin");
    machine.run("verify").exits(0);

    machine.run("rollback --lease job-2").exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "1");
    machine.run("rollback --lease job-1").exits(0);
    assert_eq!(machine.sysctl("vm.swappiness"), "10");
    assert_eq!(machine.sysctl("vm.min_free_kbytes"), "90112");
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}
