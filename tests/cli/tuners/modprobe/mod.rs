//! The options of modules, their way into the initramfs, and loading modules.

mod initramfs;
mod loading;
mod options;

use std::process::Command;

use crate::harness::{FAKES, Machine, Run, workstation};
use crate::kernel::RULES_VARIABLE;

const FILE: &str = "/etc/modprobe.d/zz-dgx-tune.conf";
const APPLY: &str = "apply -p test.toml";

/// A machine with a module `demo`, which is not loaded.
fn with_demo(profile: &str) -> Machine {
    let machine = workstation(profile).with_stand_in();
    let options = "parm depth int 1\nparm fast bool N\nparm secret int";
    install(&machine, "kernel/demo.ko", options);
    machine
}

fn modules_folder(machine: &Machine) -> String {
    format!("/lib/modules/{}", machine.sysctl("kernel.osrelease"))
}

/// `tests/fakes/kernel/modules.rs` explains `text`.
fn install(machine: &Machine, path: &str, text: &str) {
    let folder = modules_folder(machine);
    machine.set(&format!("{folder}/{path}"), text);
    let index = format!("{folder}/modules.dep");
    let mut lines = format!("{path}:\n");
    if machine.has(&index) {
        lines += &machine.read(&index);
    }
    machine.write(&index, lines);
}

/// Runs one of the stand-in's programs, as someone else would.
fn by_hand(machine: &Machine, words: &str) {
    let mut command = Command::new(&FAKES.stand_in);
    command
        .arg(format!("--root={}", machine.root.display()))
        .args(words.split(' '))
        .env(
            RULES_VARIABLE,
            serde_json::json!(machine.kernel).to_string(),
        );
    Run::of(&mut command).exits(0);
}

fn reboot_and_load_demo(machine: &mut Machine) {
    machine.reboot();
    by_hand(machine, "modprobe -- demo");
}

fn lines(machine: &Machine) -> Vec<String> {
    let text = machine.read(FILE);
    text.lines().skip(1).map(String::from).collect()
}
