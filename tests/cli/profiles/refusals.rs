//! A bad profile exits 2, names its file, line and fix, and changes nothing.

use nix::sys::stat::Mode;
use nix::unistd::mkfifo;

use crate::harness::{Run, workstation};

/// Refuses `line`, which follows a setting that a careless apply would write first.
#[track_caller]
fn refused(section: &str, line: &str) -> Run {
    let machine = workstation(&format!("[numa]\nbalancing = false\n[{section}]\n{line}\n"));
    let run = machine.refuses("apply -p test.toml");
    run.says("test.toml:4").says("help:");
    assert_eq!(run.stdout, "");
    run
}

#[test]
fn unknown_names_get_the_nearest_one() {
    refused("cpu", "govenor = 'performance'").says("did you mean `governor`?");
    refused("hugepages", "transparent = 'madvize'").says("did you mean \"madvise\"?");
    refused("sysctl", "vm.swappiness = { at_lest = 1 }").says("did you mean `at_least`?");
    refused("env", "UCX_TLS = { value = 'rc', scope = 'jbo' }").says("did you mean `job`?");
    workstation("\n[hugpages]")
        .refuses("apply -p test.toml")
        .says("test.toml:2")
        .says("did you mean `hugepages`?");
}

#[test]
fn values_of_the_wrong_kind() {
    refused("cpu", "max_idle_latency_us = -1");
    refused("cpu", "boost = 'perhaps'");
    refused("hugepages", "pools = { 2MiB = 1.5 }");
    refused("hugepages", "pools = { huge = 4 }");
    refused("gpu", "power_limit = 'lots'");
    refused("sysctl", "vm.swappiness = { value = 1, at_least = 2 }");
    refused(
        "sysctl",
        "net.ipv4.tcp_congestion_control = { at_least = 'bbr' }",
    );
}

#[test]
fn broken_toml() {
    refused("cpu", "governor = 'performance");
    refused("sysctl", "vm.swappiness 10");
}

#[test]
fn a_leading_zero_is_ambiguous() {
    refused("sysctl", "vm.swappiness = '010'").says("octal");
}

#[test]
fn one_knob_twice_in_a_file_is_ambiguous() {
    refused("sysctl", "kernel.numa_balancing = 1");
    refused("hugepages", "pools = { 2M = 1, 2048kB = 2 }");
    refused("sysctl", "vm = { dirty_ratio = 40, dirty_bytes = 1048576 }").says("dirty_ratio");
}

#[test]
fn a_pasted_sysctl_conf_line_gets_its_toml_spelling() {
    refused("sysctl", "net.ipv4.tcp_rmem = 4096 87380 6291456").says("= \"4096 87380 6291456\"");
    refused("sysctl", "net.ipv4.tcp_congestion_control=bbr").says("= \"bbr\"");
}

#[test]
fn sysctls_that_cannot_be_undone_or_run_programs() {
    for line in [
        "kernel.modules_disabled = 1",
        "kernel.kexec_load_disabled = 1",
        "kernel.unprivileged_bpf_disabled = 1",
        "kernel.yama.ptrace_scope = 3",
        "net.ipv4.neigh.default.unres_qlen = 202",
        "vm.drop_caches = 3",
        "vm.compact_memory = 1",
        "net.ipv4.route.flush = 1",
        "net.ipv4.ip_forward = 1",
        "net.ipv4.conf.all.forwarding = 1",
        "net.ipv6.conf.all.disable_ipv6 = 1",
        "kernel.core_pattern = '|/bin/true'",
        "'kernel/core_pattern' = '|/bin/true'",
        "kernel.modprobe = '/bin/true'",
        "kernel.hotplug = '/bin/true'",
        "kernel.poweroff_cmd = '/bin/true'",
    ] {
        refused("sysctl", line);
    }
}

#[test]
fn keys_that_leave_proc_sys_or_disguise_a_refused_one() {
    for key in [
        "../../etc/machine-id",
        "vm/../../cmdline",
        "vm/../kernel/core_pattern",
        "kernel/./modprobe",
        "kernel//modprobe",
        "",
    ] {
        refused("sysctl", &format!("'{key}' = 1"));
    }
}

#[test]
fn variables_that_load_code() {
    for name in [
        "LD_PRELOAD",
        "LD_LIBRARY_PATH",
        "LD_AUDIT",
        "PATH",
        "BASH_ENV",
        "ENV",
        "PYTHONPATH",
        "PROMPT_COMMAND",
    ] {
        refused("env", &format!("{name} = '/opt/x'")).says(name);
    }
}

#[test]
fn variables_whose_value_a_shell_evaluates() {
    for name in [
        "OPTIND",
        "RANDOM",
        "SRANDOM",
        "HISTCMD",
        "MAILCHECK",
        "SECONDS",
        "COLUMNS",
        "SHLVL",
        "UID",
        "path",
    ] {
        refused("env", &format!("{name} = 'a[$(touch ran)]'")).says("may run its value");
    }
    workstation("env = { TMOUT = 900, COLUMNS = 200 }")
        .run("apply -p test.toml")
        .exits(0);
}

#[test]
fn variables_too_long_for_a_program_to_start() {
    let variable = |name: &str, size: usize| {
        format!("{name} = '{}'", "x".repeat(size - name.len() - "=".len()))
    };
    refused("env", &variable("BIG", 128 << 10)).says("128 KiB");
    let longest = workstation(&format!("[env]\n{}", variable("BIG", (128 << 10) - 1)));
    longest.run("run -p test.toml -- /bin/true").exits(0);

    let machine = workstation("");
    for layer in ["A", "B"] {
        let lines: Vec<String> = (0..5)
            .map(|number| variable(&format!("{layer}{number}"), 120 << 10))
            .collect();
        machine.install_profile(layer, &format!("[env]\n{}", lines.join("\n")));
    }
    machine.refuses("apply -p A -p B").says("1 MiB together");
    machine.refuses("env -p A -p B").says("1 MiB together");
}

#[test]
fn what_an_env_file_cannot_carry() {
    refused("env", r#"GREETING = "one\nLD_PRELOAD=/opt/x""#);
    refused("env", r#"GREETING = "a\u0000b""#);
    refused("env", "'TWO WORDS' = 1");
    refused("env", "'A;B' = 1");
    refused("env", &format!("NCCL_IB_HCA = '{}'", "x".repeat(1024)));
}

#[test]
fn an_extends_cycle_is_spelt_out() {
    let machine = workstation("");
    machine.install_profile("ping", "extends = ['pong']");
    machine.install_profile("pong", "extends = ['ping']");
    machine.refuses("apply -p ping").says("ping").says("pong");
}

#[test]
fn a_missing_parent_or_file_is_named() {
    let machine = workstation("\nextends = ['generik']");
    machine
        .refuses("apply -p test.toml")
        .says("test.toml:2")
        .says("did you mean `generic`?");
    machine.refuses("apply -p absent.toml").says("absent.toml");
}

#[test]
fn there_may_be_32_layers() {
    let machine = workstation("");
    machine.install_profile("layer1", "[sysctl]\nvm.swappiness = 10");
    for layer in 2..=33 {
        machine.install_profile(
            &format!("layer{layer}"),
            &format!("extends = ['layer{}']", layer - 1),
        );
    }
    machine.run("plan -p layer32").exits(0);
    machine.refuses("apply -p layer33").says("32");
}

#[test]
fn a_profile_may_have_one_mebibyte() {
    let padded = |size: usize| workstation(&"#".repeat(size));
    padded(1 << 20).run("profile check test.toml").exits(0);
    padded((1 << 20) + 1)
        .refuses("apply -p test.toml")
        .says("1 MiB");
}

#[test]
fn endless_files_are_refused_at_once() {
    let machine = workstation("");
    mkfifo(&machine.outside.path("fifo.toml"), Mode::S_IRWXU).unwrap();
    machine.outside.folder("folder.toml");
    for file in ["/dev/zero", "fifo.toml", "folder.toml"] {
        machine.refuses(&format!("apply -p {file}")).says(file);
    }
}

#[test]
fn bytes_that_are_not_text_are_named_as_the_cause() {
    let machine = workstation("");
    machine
        .outside
        .write("test.toml", b"description = 'caf\xe9'");
    machine.refuses("apply -p test.toml").says("UTF-8");
}
