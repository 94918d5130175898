//! Our files after an editor has been there.

use std::fs;

use nix::errno::Errno;

use crate::harness::{
    ENV_FILE, LIMITS, Machine, NCCL_CONF, SHELL_FILE, Snapshot, UNIT, workstation,
};

const FILES: &str = "env = { NCCL_DEBUG = 'WARN', NCCL_ALGO = 'Ring', MODEL_CACHE = '/data' }\n\
                     devices.limits.memlock = 'unlimited'";
const THEIRS: &str = "NCCL_ALGO=Ring\nNCCL_IB_HCA=mlx5\n";

/// A tuned machine whose nccl.conf has one of our lines of its own, and the machine as it was.
pub fn tuned() -> (Machine, Snapshot) {
    let machine = workstation(FILES);
    machine.write(NCCL_CONF, THEIRS);
    machine.install_profile("other", "sysctl.vm.swappiness = 10");
    let before = machine.snapshot();
    machine.run("apply -p test.toml --persist").exits(0);
    (machine, before)
}

/// The copies of edits that a command's output names.
fn copies(machine: &Machine, output: &str) -> String {
    let paths = output
        .split_whitespace()
        .filter(|word| word.starts_with("/var/lib/dgx-tune/edits/"));
    paths.map(|path| machine.read(path)).collect()
}

#[test]
fn an_edit_is_copied_and_written_over_and_is_no_baseline() {
    for file in [ENV_FILE, SHELL_FILE, LIMITS, UNIT, NCCL_CONF] {
        for command in ["apply", "boot", "apply -p other --no-persist"] {
            let (machine, before) = tuned();
            machine.edit(file, |text| text.replacen('\n', "\n# reviewed\n", 1));
            machine
                .run("plan")
                .exits(0)
                .says("a copy goes to /var/lib/dgx-tune/edits/");

            let run = machine.run(command);
            assert!(
                copies(&machine, &run.exits(0).stdout).contains("# reviewed"),
                "{file}: {run}"
            );
            machine.run("verify").exits(0);
            machine.run("rollback").exits(0);
            machine.assert_is_apart_from_state(&before);
            assert!(
                machine.snapshot().holds("# reviewed"),
                "{file}: the copy is gone"
            );
        }
    }
}

#[test]
fn an_edit_is_still_a_conflict_after_an_apply_that_failed() {
    let (mut machine, before) = tuned();
    machine.append(SHELL_FILE, "# reviewed");
    machine
        .kernel
        .rejects
        .insert("/proc/sys/vm/swappiness".into(), Errno::EINVAL as i32);
    machine
        .run("apply -p test.toml -p other")
        .exits(1)
        .says("all undone");

    machine
        .json("rollback")
        .exits(1)
        .has(SHELL_FILE, "conflict");
    machine.run("rollback --force").exits(0);
    machine.assert_is_apart_from_state(&before);
}

#[test]
fn a_unit_of_their_own_under_our_name_comes_back() {
    let machine = workstation("sysctl.vm.swappiness = 10");
    machine.set(UNIT, "[Service]\nExecStart=/usr/local/bin/dgx-tune apply");
    machine.link(
        "/etc/systemd/system/multi-user.target.wants/dgx-tune.service",
        UNIT,
    );
    machine.round_trip_with("-p test.toml --persist", |_| {
        _ = machine.run("apply").exits(0)
    });
}

#[test]
fn a_block_that_was_only_saved_differently_is_rolled_back() {
    let (machine, before) = tuned();
    machine.edit(NCCL_CONF, |text| format!("\u{feff}{text}"));
    machine.run("verify").exits(0);
    machine.run("rollback").exits(0);
    machine.assert_is(&before);

    let (machine, before) = tuned();
    machine.edit(NCCL_CONF, |text| {
        text.replace("# END dgx-tune\n", "# END dgx-tune")
    });
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_block_without_its_markers_is_a_conflict_and_can_be_removed() {
    for lost in ["# BEGIN", "# END", "#"] {
        for way_out in [
            &["rollback --force"][..],
            &["apply -p test.toml", "rollback"],
        ] {
            let (machine, before) = tuned();
            machine.drop_lines(NCCL_CONF, lost);
            machine.json("rollback").exits(1).has(NCCL_CONF, "conflict");
            for command in way_out {
                machine.run(command).exits(0);
            }
            machine.assert_is_apart_from_state(&before);
        }
    }
}

#[test]
fn their_own_equal_line_is_not_taken_for_ours() {
    let (machine, before) = tuned();
    machine.write(NCCL_CONF, THEIRS);
    machine.run("rollback").exits(0);
    machine.assert_is(&before);
}

#[test]
fn a_block_in_utf_16_is_not_taken_for_gone() {
    let (machine, _) = tuned();
    let text = format!("\u{feff}{}", machine.read(NCCL_CONF));
    machine.write(
        NCCL_CONF,
        text.encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<u8>>(),
    );
    machine
        .json("rollback")
        .exits(2)
        .has(NCCL_CONF, "unknown")
        .says("UTF-16");
}

#[test]
fn the_block_leaves_the_file_that_a_link_used_to_lead_to() {
    for copied in [false, true] {
        for commands in [&["rollback"][..], &["apply", "verify", "rollback"]] {
            let machine = workstation(FILES);
            machine.set("/opt/a", "A=1");
            machine.link(NCCL_CONF, "/opt/a");
            machine.run("apply -p test.toml").exits(0);
            machine.write(
                "/opt/b",
                if copied {
                    machine.read("/opt/a")
                } else {
                    "A=1\n".into()
                },
            );
            machine.remove(NCCL_CONF);
            machine.link(NCCL_CONF, "/opt/b");

            machine.run("verify").exits(if copied { 0 } else { 1 });
            for command in commands {
                machine.run(command).exits(0);
            }
            assert_eq!(
                [machine.read("/opt/a"), machine.read("/opt/b")],
                ["A=1\n"; 2]
            );
        }
    }
}

#[test]
fn a_file_behind_a_repointed_folder_is_not_taken_for_gone() {
    let machine = workstation(FILES);
    fs::remove_dir(machine.path("/etc/profile.d")).unwrap();
    let point_at = |folder| {
        machine.folder(folder);
        machine.remove("/etc/profile.d");
        machine.link("/etc/profile.d", folder);
    };
    point_at("/opt/a");
    machine.run("apply -p test.toml").exits(0);
    point_at("/opt/b");
    machine
        .json("rollback")
        .exits(2)
        .has(SHELL_FILE, "unknown")
        .says("/opt/a/dgx-tune.sh");
    point_at("/opt/a");
    machine.run("rollback").exits(0);
    assert!(!machine.has("/opt/a/dgx-tune.sh"));
}

#[test]
fn a_block_on_a_disk_that_is_not_mounted_is_not_taken_for_gone() {
    let machine = workstation(FILES);
    machine.set("/opt/site/nccl.conf", "A=1");
    machine.link(NCCL_CONF, "/opt/site/nccl.conf");
    machine.run("apply -p test.toml").exits(0);
    let rename = |from, to| fs::rename(machine.path(from), machine.path(to)).unwrap();
    rename("/opt/site", "/opt/away");
    machine.folder("/opt/site");
    machine.json("rollback").exits(2).has(NCCL_CONF, "unknown");
    rename("/opt/away", "/opt/site");
    machine.run("rollback").exits(0);
    assert_eq!(machine.read("/opt/site/nccl.conf"), "A=1\n");
}

#[test]
fn their_original_is_copied_when_our_deleted_file_is_written_again() {
    let machine = workstation(FILES);
    machine.set(ENV_FILE, "THEIRS=1");
    machine.run("apply -p test.toml").exits(0);
    machine.remove(ENV_FILE);
    assert!(copies(&machine, &machine.run("apply").exits(0).stdout).contains("THEIRS=1"));
}

#[test]
fn a_private_nccl_conf_is_pointed_out() {
    let machine = workstation(FILES);
    machine.set(NCCL_CONF, "A=1");
    machine.chmod(NCCL_CONF, 0o600);
    machine
        .run("apply -p test.toml")
        .exits(0)
        .says("reaches only the users who can read this file");
}

#[test]
fn a_block_in_a_folder_that_is_away_is_waited_for_whatever_else_happened() {
    for meanwhile in ["nothing", "repoint", "forget"] {
        let machine = workstation(FILES);
        machine.write("/opt/site/nccl.conf", "");
        machine.link(NCCL_CONF, "/opt/site/nccl.conf");
        machine.run("apply -p test.toml").exits(0);
        let rename = |from, to| fs::rename(machine.path(from), machine.path(to)).unwrap();
        rename("/opt/site", "/opt/away");
        if meanwhile == "repoint" {
            machine.remove(NCCL_CONF);
            machine.set(NCCL_CONF, "A=1");
        } else if meanwhile == "forget" {
            machine.run("rollback --forget").exits(0);
        }
        machine.json("rollback").exits(2).has(NCCL_CONF, "unknown");
        rename("/opt/away", "/opt/site");
        machine.run("rollback --force").exits(0);
        assert!(
            !machine.has("/opt/site/nccl.conf") || machine.read("/opt/site/nccl.conf").is_empty(),
            "{meanwhile}"
        );
    }
}

#[test]
fn a_block_that_is_gone_for_good_does_not_hold_the_rollback_up() {
    const RECEIPT: &str = "/var/lib/dgx-tune/backups/etc_nccl.conf.receipt";
    for deleted in ["/opt/site/nccl.conf", "/opt/site"] {
        let machine = workstation(FILES);
        machine.set("/opt/site/nccl.conf", "A=1");
        machine.link(NCCL_CONF, "/opt/site/nccl.conf");
        machine.run("apply -p test.toml").exits(0);
        machine.remove(deleted);
        if deleted == "/opt/site" {
            machine.run("rollback").exits(2).says(RECEIPT);
            machine.remove(RECEIPT);
        }
        machine.run("rollback").exits(0);
    }
}
