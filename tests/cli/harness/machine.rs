//! One machine under test: its tree, its fake kernel and its fake driver.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::fakes::FAKES;
use super::snapshot::Snapshot;
use super::{Report, Run};
use crate::fixtures::{Platform, Tree};
use crate::kernel::{Interrupt, RULES_VARIABLE, Rules};
use crate::nvml::{self, Driver, Effect, Fault, Gpu};

/// Dereferences to its [`Tree`], for reading and changing files behind dgx-tune's back.
pub struct Machine {
    /// The folder around the tree, and the working directory of every command.
    pub outside: Tree,
    pub kernel: Rules,
    /// Whether commands get `--nvml-library`.
    pub has_nvml: bool,
    /// Whether commands get `--stand-in`, and so can load modules and mount.
    pub has_stand_in: bool,
    tree: Tree,
    platform: Option<Platform>,
    boots: u32,
    _sandbox: TempDir,
}

impl Deref for Machine {
    type Target = Tree;

    fn deref(&self) -> &Tree {
        &self.tree
    }
}

impl Machine {
    pub fn new(platform: Platform) -> Self {
        let mut machine = Self::empty();
        platform.install(&machine);
        machine.platform = Some(platform);
        machine.has_nvml = !platform.gpus.is_empty();
        machine.reboot();
        machine
    }

    pub fn empty() -> Self {
        // In memory, where thousands of small files and every fsync cost next to nothing.
        let sandbox = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir());
        let sandbox = sandbox.unwrap();
        let root = sandbox.path().canonicalize().unwrap();
        let outside = Tree { root };
        outside.chmod("/", 0o700);
        outside.folder("root");
        outside.write(DRIVER, "{}");
        let root = outside.path("root");
        Self {
            kernel: Rules {
                root: root.clone(),
                log: outside.path("kernel.log"),
                ..Rules::default()
            },
            has_nvml: false,
            has_stand_in: false,
            tree: Tree { root },
            platform: None,
            boots: 0,
            outside,
            _sandbox: sandbox,
        }
    }

    /// Saves a profile outside the tree, for `-p test.toml`.
    pub fn with_profile(self, toml: &str) -> Self {
        self.outside.write("test.toml", toml);
        self
    }

    pub fn with_stand_in(mut self) -> Self {
        self.has_stand_in = true;
        self
    }

    /// Saves a profile in the tree, for `-p NAME`.
    pub fn install_profile(&self, name: &str, toml: &str) {
        self.write(&format!("/etc/dgx-tune/profiles/{name}.toml"), toml);
    }

    /// Puts the kernel and the GPUs back to their defaults, under a new boot id.
    pub fn reboot(&mut self) {
        let platform = self.platform.expect("only a fixture can boot");
        self.boots += 1;
        platform.boot(self, self.boots);
        self.driver(|driver| *driver = platform.driver());
    }

    /// The command for `dgx-tune ARGUMENTS`, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        self.command_under(&self.kernel, arguments)
    }

    /// The same, with `signal` sent just before the given step.
    pub fn interrupted(&self, arguments: &str, step: usize, signal: Signal) -> Command {
        let signal = signal as i32;
        let rules = Rules {
            interrupt: Some(Interrupt { step, signal }),
            ..self.kernel.clone()
        };
        self.command_under(&rules, arguments)
    }

    pub fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// Each command, its output and its exit status, as a terminal would show them.
    pub fn terminal(&self, commands: &[&str]) -> String {
        let screens = commands.iter().map(|arguments| {
            let run = self.run(arguments);
            format!(
                "$ dgx-tune {arguments}\n{}{}[{}]\n",
                run.stdout, run.stderr, run.status
            )
        });
        screens
            .collect::<Vec<_>>()
            .join("\n")
            .replace(self.outside.root.to_str().unwrap(), "")
            .replace(
                concat!("dgx-tune ", env!("CARGO_PKG_VERSION")),
                "dgx-tune VERSION",
            )
            .replace(concat!('"', env!("CARGO_PKG_VERSION"), '"'), "\"VERSION\"")
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Report {
        Report::from(self.run(&format!("{arguments} --format json")))
    }

    /// Applies `test.toml` and runs `check`. Verify must pass, and rollback must be exact.
    #[track_caller]
    pub fn round_trip(&self, check: impl FnOnce(&Report)) {
        self.round_trip_with("-p test.toml", check);
    }

    /// The same, with other arguments to apply.
    #[track_caller]
    pub fn round_trip_with(&self, arguments: &str, check: impl FnOnce(&Report)) {
        let before = self.snapshot();
        check(self.json(&format!("apply {arguments}")).exits(0));
        self.run("verify").exits(0);
        self.run("rollback").exits(0);
        self.assert_is(&before);
    }

    /// Runs a command that must exit 2 and change nothing.
    #[track_caller]
    pub fn refuses(&self, arguments: &str) -> Run {
        let before = self.snapshot();
        let run = self.run(arguments);
        run.exits(2);
        self.assert_is(&before);
        assert_eq!(
            [self.knob_writes(), self.gpu_writes()].concat(),
            [""; 0],
            "{run}"
        );
        run
    }

    /// What the last command did to the tree, in order.
    pub fn steps(&self) -> Vec<String> {
        lines(&self.kernel.log)
    }

    /// The last command's writes to knobs, each as `PATH VALUE`.
    pub fn knob_writes(&self) -> Vec<String> {
        let steps = self.steps();
        let writes = steps.iter().filter_map(|step| step.strip_prefix("set "));
        writes.map(String::from).collect()
    }

    /// The last command's NVML init and setter calls, in order.
    pub fn nvml_calls(&self) -> Vec<String> {
        lines(&self.nvml_log())
    }

    pub fn gpu_writes(&self) -> Vec<String> {
        let calls = self.nvml_calls().into_iter();
        calls.filter(|call| call != "nvmlInit").collect()
    }

    /// Reads or changes the driver, as it is with no client attached.
    pub fn driver<T>(&self, change: impl FnOnce(&mut Driver) -> T) -> T {
        let result = Driver::update(&self.outside.path(DRIVER), |driver| {
            driver.release_gpus();
            change(driver)
        });
        result.unwrap()
    }

    pub fn gpus(&self) -> Vec<Gpu> {
        self.driver(|driver| driver.gpus.clone())
    }

    pub fn change_gpu(&self, index: usize, change: impl FnOnce(&mut Gpu)) {
        self.driver(|driver| change(&mut driver.gpus[index]));
    }

    pub fn break_nvml(&self, function: Option<&str>, gpu: Option<usize>, effect: Effect) {
        let function = function.map(String::from);
        let fault = Fault {
            function,
            gpu,
            effect,
        };
        self.driver(|driver| driver.faults.push(fault));
    }

    #[track_caller]
    pub fn sysctl(&self, key: &str) -> String {
        self.get(&sysctl_path(key))
    }

    pub fn set_sysctl(&self, key: &str, value: &str) {
        self.set(&sysctl_path(key), value);
    }

    /// Makes this the one module that modprobe can load.
    pub fn offer_module(&self, name: &str) {
        let index = format!(
            "/lib/modules/{}/modules.dep",
            self.sysctl("kernel.osrelease")
        );
        self.set(&index, format!("kernel/{name}.ko.zst:"));
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot::of(self)
    }

    /// Fails with the differences, if the machine is not as it was in `before`.
    #[track_caller]
    pub fn assert_is(&self, before: &Snapshot) {
        let differences = before.differences(&self.snapshot());
        assert!(
            differences.is_empty(),
            "the machine differs:\n{differences}"
        );
    }

    /// The same, where copies of edits or a forgotten journal stay in dgx-tune's own folder.
    #[track_caller]
    pub fn assert_is_apart_from_state(&self, before: &Snapshot) {
        assert!(!self.has(super::JOURNAL), "the journal is still there");
        let differences = before.differences(&self.snapshot().without("/var/lib/dgx-tune"));
        assert!(
            differences.is_empty(),
            "the machine differs:\n{differences}"
        );
    }

    fn command_under(&self, rules: &Rules, arguments: &str) -> Command {
        fs::write(&self.kernel.log, "").unwrap();
        fs::write(self.nvml_log(), "").unwrap();

        let mut command = Command::new(env!("CARGO_BIN_EXE_dgx-tune"));
        command.arg("--root").arg(&self.root);
        if self.has_nvml {
            command.arg("--nvml-library").arg(&FAKES.nvml);
        }
        if self.has_stand_in {
            command.arg("--stand-in").arg(&FAKES.stand_in);
        }
        command
            .args(arguments.split_whitespace())
            .current_dir(&self.outside.root)
            .env_clear()
            .env("LD_PRELOAD", &FAKES.kernel)
            .env(RULES_VARIABLE, serde_json::to_string(rules).unwrap())
            .env(nvml::STATE_VARIABLE, self.outside.path(DRIVER))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    fn nvml_log(&self) -> PathBuf {
        nvml::log_path(&self.outside.path(DRIVER))
    }
}

const DRIVER: &str = "nvml.json";

fn sysctl_path(key: &str) -> String {
    format!("/proc/sys/{}", key.replace('.', "/"))
}

fn lines(log: &Path) -> Vec<String> {
    let text = fs::read_to_string(log).unwrap();
    text.lines().map(String::from).collect()
}
