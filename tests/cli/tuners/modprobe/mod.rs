//! The options of modules, their way into the initramfs, and loading modules.

mod initramfs;
mod loading;
mod options;

use crate::harness::{Machine, workstation};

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

fn reboot_and_load_demo(machine: &mut Machine) {
    machine.reboot();
    machine.by_hand("modprobe -- demo");
}

fn lines(machine: &Machine) -> Vec<String> {
    let text = machine.read(FILE);
    text.lines().skip(1).map(String::from).collect()
}
