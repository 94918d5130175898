//! Files in text reports.

use crate::harness::{ENV_FILE, Machine, NCCL_CONF, workstation};

/// The row of `path` and the lines below it, with single spaces.
fn row(machine: &Machine, command: &str, path: &str) -> Vec<String> {
    let run = machine.run(command);
    let mut lines = run.stdout.lines().skip_while(|line| !line.contains(path));
    let mut row = vec![lines.next().expect("it has a row")];
    row.extend(lines.take_while(|line| line.starts_with(' ')));
    row.into_iter().map(single_spaced).collect()
}

fn single_spaced(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_file_is_created_changed_and_removed_with_the_lines_that_differ() {
    let machine = workstation("env = { A = 1, B = 2 }");
    assert_eq!(
        row(&machine, "plan -p test.toml", ENV_FILE),
        [
            "change /etc/dgx-tune/env file to be created",
            "+ A=1",
            "+ B=2"
        ]
    );
    assert_eq!(
        row(&machine, "apply -p test.toml", ENV_FILE),
        ["changed /etc/dgx-tune/env file created", "+ A=1", "+ B=2"]
    );
    assert_eq!(
        row(&machine, "apply --set env.B=3", ENV_FILE),
        ["changed /etc/dgx-tune/env file changed", "- B=2", "+ B=3"]
    );
    assert_eq!(
        row(&machine, "rollback", ENV_FILE),
        ["restored /etc/dgx-tune/env file removed", "- A=1", "- B=3"]
    );
}

#[test]
fn verify_says_how_a_file_differs() {
    let machine = workstation("env = { A = 1, B = 2 }");
    machine.run("apply -p test.toml").exits(0);
    machine.write(ENV_FILE, "A=1\nB=7\n");
    machine.chmod(ENV_FILE, 0o664);
    let differs = "drift /etc/dgx-tune/env file differs";
    assert_eq!(
        row(&machine, "verify", ENV_FILE),
        [differs, "has B=7", "lacks B=2", "mode 664, wanted 644"]
    );
    machine.write(ENV_FILE, "B=2\n  # mine\nA=1\n");
    machine.chmod(ENV_FILE, 0o644);
    let reordered = row(&machine, "verify", ENV_FILE);
    assert_eq!(
        reordered,
        [differs, "only comments, empty lines or the order differ"]
    );
    machine.remove(ENV_FILE);
    let missing = row(&machine, "verify", ENV_FILE);
    assert_eq!(missing, ["drift /etc/dgx-tune/env no such file"]);
}

#[test]
fn a_file_that_others_have_lines_in_is_not_called_removed() {
    let machine = workstation("env.NCCL_DEBUG = 'WARN'");
    machine.run("apply -p test.toml").exits(0);
    machine.append(NCCL_CONF, "NCCL_ALGO=Ring");
    assert_eq!(
        row(&machine, "rollback", NCCL_CONF),
        ["restored /etc/nccl.conf lines removed", "- NCCL_DEBUG=WARN"]
    );
    assert!(machine.has(NCCL_CONF));
}

#[test]
fn neither_a_private_file_nor_a_secret_is_printed() {
    for (line, mode) in [("PLAIN=hunter2", 0o600), ("HF_TOKEN=hunter2", 0o644)] {
        let machine = workstation("env.A = 1");
        machine.set(ENV_FILE, line);
        machine.chmod(ENV_FILE, mode);
        for command in ["plan -p test.toml", "apply -p test.toml", "rollback"] {
            let run = machine.run(&format!("{command} -v"));
            run.exits(0).says("changed").omits("hunter2");
        }
    }
}

#[test]
fn a_long_file_is_cut_unless_all_is_asked_for() {
    let lines: Vec<String> = (10..60).map(|n| format!("env.V{n} = 1")).collect();
    let machine = workstation(&lines.join("\n"));
    let short = row(&machine, "plan -p test.toml", ENV_FILE);
    assert_eq!(short[20..], ["and 31 more; -v shows all"]);
    assert_eq!(row(&machine, "plan -v -p test.toml", ENV_FILE).len(), 51);
}

#[test]
fn json_keeps_the_values_of_the_first_release() {
    let machine = workstation("env.NCCL_DEBUG = 'WARN'\ngpu.0.locked_clocks = '1500MHz'");
    let plan = machine.json("plan -p test.toml");
    assert_eq!(plan.column(ENV_FILE, "actual"), ["absent"]);
    assert!(plan.column(ENV_FILE, "wanted")[0].starts_with("text "));
    assert_eq!(plan.column(ENV_FILE, "detail"), ["NCCL_DEBUG=WARN"]);
    assert_eq!(plan.column(NCCL_CONF, "actual"), ["no block of ours"]);
    assert_eq!(
        plan.column("gpu.locked_clocks", "actual"),
        ["no lock of ours"]
    );
    for command in [
        "plan -p test.toml",
        "apply -p test.toml",
        "status",
        "rollback",
    ] {
        machine
            .run(command)
            .says("not locked by dgx-tune")
            .omits("ours")
            .omits("text ");
    }
}

#[test]
fn a_line_within_our_block_of_a_private_nccl_conf_is_not_printed() {
    let machine = workstation("env.NCCL_DEBUG = 'WARN'");
    machine.run("apply -p test.toml").exits(0);
    machine.edit(NCCL_CONF, |text| text.replace("=WARN", "=hunter2"));
    machine.run("verify").exits(1).says("hunter2");
    machine.chmod(NCCL_CONF, 0o600);
    machine.run("verify").exits(1).omits("hunter2");
}

#[test]
fn the_boot_units_lines_are_in_a_preview_and_not_in_each_result() {
    let machine = workstation("sysctl.vm.swappiness = 10");
    let apply = "apply -p test.toml --persist";
    machine
        .run(&format!("{apply} --dry-run"))
        .says("+ ExecStart=");
    let applied = machine.run(apply);
    applied.says("file created").omits("ExecStart=").omits("-v");
    machine.run("rollback -v").says("- ExecStart=");
}

#[test]
fn new_limits_are_said_to_wait_for_a_login() {
    let machine = workstation("devices.limits.nofile = 65536");
    for command in ["plan", "apply"] {
        let run = machine.run(&format!("{command} -p test.toml"));
        run.exits(0).says("from the next login");
    }
}
