//! What other people and programs do to a machine.

use std::fs;
use std::os::unix::fs::lchown;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::unistd::geteuid;

use super::{FAKES, Machine, Report, Run};
use crate::kernel::RULES_VARIABLE;

/// Where an interface has a folder under its own name.
const BY_INTERFACE: [&str; 3] = [
    "/sys/class/net",
    "/proc/sys/net/ipv4/conf",
    "/proc/sys/net/ipv6/conf",
];
const NOBODY: u32 = 65534;

impl Machine {
    /// Runs one of the stand-in's programs as someone else would, and returns what it printed.
    pub fn by_hand(&self, words: &str) -> String {
        let mut command = Command::new(&FAKES.stand_in);
        command
            .arg(format!("--root={}", self.root.display()))
            .args(words.split(' '))
            .env(RULES_VARIABLE, serde_json::to_string(&self.kernel).unwrap());
        Run::of(&mut command).exits(0).stdout.clone()
    }

    pub fn edit(&self, path: &str, change: impl FnOnce(&str) -> String) {
        self.write(path, change(&self.read(path)));
    }

    pub fn append(&self, path: &str, line: &str) {
        self.edit(path, |text| format!("{text}{line}\n"));
    }

    pub fn drop_lines(&self, path: &str, start: &str) {
        self.edit(path, |text| {
            text.split_inclusive('\n')
                .filter(|line| !line.starts_with(start))
                .collect()
        });
    }

    pub fn enable_unit(&self, name: &str, service: &str) {
        self.set(
            &format!("/etc/systemd/system/{name}"),
            format!("[Service]\n{service}"),
        );
        self.link(
            &format!("/etc/systemd/system/multi-user.target.wants/{name}"),
            format!("../{name}"),
        );
    }

    /// A new interface starts with a copy of the defaults.
    pub fn add_interface(&self, name: &str, index: u32) {
        self.set(&format!("/sys/class/net/{name}/ifindex"), index);
        for folder in &BY_INTERFACE[1..] {
            for default in fs::read_dir(self.path(&format!("{folder}/default")))
                .into_iter()
                .flatten()
                .flatten()
            {
                let setting = default.file_name();
                self.write(
                    &format!("{folder}/{name}/{}", setting.display()),
                    fs::read(default.path()).unwrap(),
                );
            }
        }
    }

    pub fn rename_interface(&self, old: &str, new: &str) {
        for folder in BY_INTERFACE
            .iter()
            .filter(|folder| self.has(&format!("{folder}/{old}")))
        {
            fs::rename(
                self.path(&format!("{folder}/{old}")),
                self.path(&format!("{folder}/{new}")),
            )
            .unwrap();
        }
    }

    pub fn delete_interface(&self, name: &str) {
        for folder in BY_INTERFACE {
            self.remove(&format!("{folder}/{name}"));
        }
    }

    /// Runs a command while `path` cannot be read. Root can read anything, so the tree then goes to another user.
    pub fn json_without_access(&self, path: &str, arguments: &str) -> Report {
        let program = self.outside.path("dgx-tune");
        // A file that this process has open for writing cannot be run, and another test's child could inherit it.
        Run::of(
            Command::new("cp")
                .arg(env!("CARGO_BIN_EXE_dgx-tune"))
                .arg(&program),
        )
        .exits(0);
        let mut command = Command::new(program);
        command
            .arg("--root")
            .arg(&self.root)
            .args(arguments.split(' '))
            .args(["--format", "json"]);
        if geteuid().is_root() {
            give_away(&self.outside.root);
            command.uid(NOBODY).gid(NOBODY);
        }
        let mode = self.mode(path);
        self.chmod(path, 0);
        let run = Run::of(command.current_dir(&self.outside.root));
        self.chmod(path, mode);
        Report::from(run)
    }
}

fn give_away(path: &std::path::Path) {
    lchown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    if path.symlink_metadata().unwrap().is_dir() {
        for entry in fs::read_dir(path).unwrap() {
            give_away(&entry.unwrap().path());
        }
    }
}
