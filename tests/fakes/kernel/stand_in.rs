//! The program for `--stand-in`: it plays modprobe, and the system calls that are not about files.
//!
//! It changes only the tree. Whatever changes something is a step of the fake kernel, `run WORDS`.

mod grub;
mod log;
mod modules;
mod nvme;
mod rules;
mod swap;
mod systemctl;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{env, fs, process};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::getppid;
use serde_json::{Value, json};

use rules::{RULES_VARIABLE, Rules};

const MOUNTS: &str = "/proc/mounts";
const CONGESTION_CONTROLS: &str = "/proc/sys/net/ipv4/tcp_available_congestion_control";

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    // Under dgx-tune's library, each file that changes here would count as a step of its own.
    if env::var_os("LD_PRELOAD").is_some() {
        let mut again = Command::new("/proc/self/exe");
        let error = again.env_remove("LD_PRELOAD").args(arguments).exec();
        panic!("cannot start again: {error}");
    }
    let json = env::var(RULES_VARIABLE).expect("the stand-in needs the fake kernel's rules");
    let kernel = Kernel(serde_json::from_str(&json).expect("the rules are JSON"));
    assert_eq!(arguments[0], format!("--root={}", kernel.0.root.display()));

    let words: Vec<&str> = arguments[1..].iter().map(String::as_str).collect();
    match words[..] {
        ["is-mount-point", path] => as_system_call(kernel.is_mount_point(path)),
        ["if_nametoindex", name] => as_system_call(kernel.interface_index(name)),
        ["if_indextoname", index] => as_system_call(kernel.interface_name(index)),
        ["nvme-get-feature", controller, feature] => {
            as_system_call(kernel.get_nvme_feature(controller, feature))
        }
        _ => {
            kernel.step(&words);
            change(&kernel, &words)
        }
    }
}

fn change(kernel: &Kernel, words: &[&str]) -> ExitCode {
    match *words {
        ["modprobe", "--", name] => as_program(kernel.modprobe(name)),
        ["modinfo", "--null", "--field", field, "--", name] => {
            as_program(kernel.modinfo(field, name))
        }
        ["lsinitramfs", image] => as_program(kernel.lsinitramfs(image)),
        ["flock", "--wait", _, _, "true"] => ExitCode::SUCCESS,
        [
            "flock",
            "--wait",
            _,
            _,
            "update-initramfs",
            "-u",
            "-k",
            release,
        ] => as_program(kernel.update_initramfs(release)),
        ["mount", "hugetlbfs", path, options] => as_system_call(kernel.mount(path, options)),
        ["umount", path] => as_system_call(kernel.umount(path)),
        ["nvme-set-feature", controller, feature, value] => {
            as_system_call(kernel.set_nvme_feature(controller, feature, value))
        }
        ["grub-mkconfig"] => grub::mkconfig(&kernel.0.root),
        ["grub-script-check", path] => as_program(grub::script_check(&kernel.file(path))),
        ["syncfs", path] => as_system_call(kernel.check_exists(path)),
        ["swapon", path, flags] => as_system_call(kernel.swapon(path, flags)),
        ["swapoff", path] => as_system_call(kernel.swapoff(path)),
        [
            "timeout",
            _,
            "systemctl",
            "--no-ask-password",
            verb,
            "--",
            unit,
        ] => as_program(kernel.systemctl(verb, unit)),
        ["systemd-run", "--no-block", unit, _, "--", ..] => as_program(kernel.systemd_run(unit)),
        ["sync"] => as_system_call(Ok(())),
        _ => panic!("the stand-in does not know {words:?}"),
    }
}

fn as_program(result: Result<(), String>) -> ExitCode {
    let Err(complaint) = result else {
        return ExitCode::SUCCESS;
    };
    eprintln!("{complaint}");
    ExitCode::FAILURE
}

fn as_system_call(result: nix::Result<impl Into<Value>>) -> ExitCode {
    let answer = match result {
        Ok(value) => json!({"Ok": value.into()}),
        Err(errno) => json!({"Err": errno as i32}),
    };
    println!("{answer}");
    ExitCode::SUCCESS
}

struct Kernel(Rules);

impl Kernel {
    fn step(&self, words: &[&str]) {
        if let Some(signal) = log::signal_due(&self.0) {
            kill(getppid(), signal).expect("dgx-tune is waiting");
            // A kill before this step leaves it undone.
            if signal == Signal::SIGKILL {
                process::exit(0);
            }
        }
        log::append(&self.0, &format!("run {}", words.join(" ")));
    }

    fn modprobe(&self, name: &str) -> Result<(), String> {
        let module = format!("/sys/module/{name}");
        if self.file(&module).exists() {
            return Ok(());
        }
        let folder = format!("/lib/modules/{}", self.get("/proc/sys/kernel/osrelease"));
        let index = self.get(&format!("{folder}/modules.dep")).replace('-', "_");
        if !index.contains(&format!("/{name}.ko")) {
            return Err(format!(
                "modprobe: FATAL: Module {name} not found in directory {folder}"
            ));
        }
        if let Err(errno) = self.check_rejects(&module) {
            let why = errno.desc();
            return Err(format!("modprobe: ERROR: could not insert '{name}': {why}"));
        }
        fs::create_dir_all(self.file(&module)).unwrap();
        self.initialise_module(name);
        if let Some(control) = name.strip_prefix("tcp_") {
            let offered = format!("{} {control}\n", self.get(CONGESTION_CONTROLS));
            fs::write(self.file(CONGESTION_CONTROLS), offered).unwrap();
        }
        Ok(())
    }

    fn mount(&self, path: &str, options: &str) -> nix::Result<()> {
        self.check_exists(path)?;
        if !self.has_page_size(options) {
            return Err(Errno::EINVAL);
        }
        if !self.file(path).is_dir() {
            return Err(Errno::ENOTDIR);
        }
        self.check_rejects(path)?;
        let mut mounts = self.mounts();
        mounts.push(format!("hugetlbfs {path} hugetlbfs {options} 0 0"));
        self.set_mounts(&mounts);
        Ok(())
    }

    fn has_page_size(&self, options: &str) -> bool {
        let mut options = options.split(',');
        let Some(size) = options.find_map(|option| option.strip_prefix("pagesize=")) else {
            return true;
        };
        let kib = size.trim_end_matches('K');
        let pool = format!("/sys/kernel/mm/hugepages/hugepages-{kib}kB");
        self.file(&pool).exists()
    }

    fn umount(&self, path: &str) -> nix::Result<()> {
        self.check_exists(path)?;
        let mut mounts = self.mounts();
        let topmost = mounts.iter().rposition(|mount| is_at(mount, path));
        mounts.remove(topmost.ok_or(Errno::EINVAL)?);
        self.check_rejects(path)?;
        self.set_mounts(&mounts);
        Ok(())
    }

    fn is_mount_point(&self, path: &str) -> nix::Result<bool> {
        self.check_exists(path)?;
        Ok(self.mounts().iter().any(|mount| is_at(mount, path)))
    }

    fn mounts(&self) -> Vec<String> {
        self.get(MOUNTS).lines().map(String::from).collect()
    }

    fn set_mounts(&self, mounts: &[String]) {
        fs::write(self.file(MOUNTS), mounts.join("\n") + "\n").unwrap();
    }

    fn interface_index(&self, name: &str) -> nix::Result<u32> {
        let index = self.get(&format!("/sys/class/net/{name}/ifindex"));
        index.parse().map_err(|_| Errno::ENODEV)
    }

    fn interface_name(&self, index: &str) -> nix::Result<String> {
        let index = index.parse().map_err(|_| Errno::EINVAL)?;
        for interface in fs::read_dir(self.file("/sys/class/net")).unwrap() {
            let name = interface.unwrap().file_name().display().to_string();
            if self.interface_index(&name) == Ok(index) {
                return Ok(name);
            }
        }
        Err(Errno::ENXIO)
    }

    fn check_exists(&self, path: &str) -> nix::Result<()> {
        nix::sys::stat::stat(&self.file(path)).map(drop)
    }

    fn check_rejects(&self, path: &str) -> nix::Result<()> {
        match self.0.rejects.get(path) {
            Some(&errno) => Err(Errno::from_raw(errno)),
            None => Ok(()),
        }
    }

    fn file(&self, path: &str) -> PathBuf {
        self.0.root.join(path.trim_start_matches('/'))
    }

    /// Empty for a missing file.
    fn get(&self, path: &str) -> String {
        let text = fs::read_to_string(self.file(path)).unwrap_or_default();
        text.trim().to_owned()
    }
}

fn is_at(mount: &str, path: &str) -> bool {
    mount.split(' ').nth(1) == Some(path)
}
