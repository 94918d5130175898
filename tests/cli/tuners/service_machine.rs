//! A workstation on which systemd is running, and what people do with systemctl there.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use crate::harness::{Machine, Run, Snapshot, workstation};

pub const UNITS: &str = "/etc/systemd/system";
const CHILDREN: &str = "/proc/1/task/1/children";

/// The rows of /proc/PID/limits, as systemd's defaults leave them.
const LIMITS: [(&str, &str); 5] = [
    ("Max stack size", "8388608 unlimited"),
    ("Max core file size", "0 unlimited"),
    ("Max processes", "23720 23720"),
    ("Max open files", "1024 524288"),
    ("Max locked memory", "8388608 8388608"),
];

pub fn with_systemd(toml: &str) -> Machine {
    let machine = workstation(toml).with_stand_in();
    machine.start_systemd(SystemTime::now() - Duration::from_secs(60));
    machine
}

/// The clock of files moves in steps of up to 10 ms.
fn next_tick() {
    sleep(Duration::from_millis(12));
}

impl Machine {
    pub fn start_systemd(&self, boot: SystemTime) {
        let seconds = boot.duration_since(SystemTime::UNIX_EPOCH).unwrap();
        self.append("/proc/stat", &format!("btime {}", seconds.as_secs()));
        self.folder("/run/systemd/system");
        self.folder("/run/systemd/units");
        self.write(CHILDREN, "");
        self.daemon_reload();
    }

    /// The time of a boot is in whole seconds, so all that was written is first made older.
    pub fn reboot_with_systemd(&mut self) {
        let mut age = std::process::Command::new("find");
        age.arg(self.path("/etc/systemd"));
        age.args(["-exec", "touch", "-h", "-d", "1 hour ago", "{}", "+"]);
        Run::of(&mut age).exits(0);
        self.reboot();
        self.start_systemd(SystemTime::now() - Duration::from_secs(60));
    }

    pub fn daemon_reload(&self) {
        next_tick();
        let mut masked = String::new();
        for entry in fs::read_dir(self.path(UNITS)).unwrap().flatten() {
            if fs::read_link(entry.path()).is_ok_and(|target| target.ends_with("null")) {
                masked += &format!("{}\n", entry.file_name().display());
            }
        }
        self.write("/run/systemd/fake-masked", masked);
        self.remove("/run/systemd/systemd-units-load");
        self.write("/run/systemd/systemd-units-load", "");
        next_tick();
    }

    pub fn install_unit(&self, unit: &str, text: &str) {
        self.set(&format!("/usr/lib/systemd/system/{unit}"), text);
    }

    pub fn want_at_boot(&self, unit: &str) {
        let link = format!("{UNITS}/multi-user.target.wants/{unit}");
        self.link(&link, format!("/usr/lib/systemd/system/{unit}"));
    }

    /// Installs, enables and starts a service that runs a program of its own name.
    pub fn run_service(&self, name: &str, pid: u32) {
        let unit = format!("{name}.service");
        let text =
            format!("[Service]\nExecStart=/bin/{name}\n[Install]\nWantedBy=multi-user.target");
        self.install_unit(&unit, &text);
        self.want_at_boot(&unit);
        self.restart_service(name, pid);
    }

    /// Its main process has systemd's default limits.
    pub fn restart_service(&self, name: &str, pid: u32) {
        next_tick();
        let link = format!("/run/systemd/units/invocation:{name}.service");
        self.remove(&link);
        self.link(&link, format!("{name}.service"));
        self.add_child_of_init(name, name, pid);
    }

    /// A higher pid has started later.
    pub fn add_child_of_init(&self, service: &str, program: &str, pid: u32) {
        let fields = "S 1 256 256 0 -1 256 586 0 0 0 51 49 0 0 20 0 1 0";
        let rows = LIMITS.map(|(row, amounts)| format!("{row} {amounts} units"));
        self.set_all(
            &format!("/proc/{pid}"),
            &[
                (
                    "stat",
                    &format!("{pid} ({program}) {fields} {pid} 15822848"),
                ),
                ("cgroup", &format!("0::/system.slice/{service}.service")),
                ("limits", &rows.join("\n")),
                ("oom_score_adj", &0),
            ],
        );
        self.edit(CHILDREN, |pids| format!("{pids}{pid} "));
    }

    pub fn set_limit(&self, pid: u32, row: &str, amounts: &str) {
        let table = format!("/proc/{pid}/limits");
        self.drop_lines(&table, row);
        self.append(&table, &format!("{row} {amounts} units"));
    }

    pub fn is_running(&self, name: &str) -> bool {
        self.has(&format!("/run/systemd/units/invocation:{name}.service"))
    }

    /// The programs that the last command ran, each as its last words.
    pub fn jobs(&self) -> Vec<String> {
        let steps = self.steps();
        let programs = steps.iter().filter_map(|step| step.strip_prefix("run "));
        let jobs = programs.map(|words| words.rsplit("--no-ask-password ").next().unwrap());
        jobs.map(String::from).collect()
    }

    /// Apart from what runs.
    #[track_caller]
    pub fn assert_files_are(&self, before: Snapshot) {
        let before = before.without("/proc").without("/run");
        let now = self.snapshot().without("/proc").without("/run");
        assert_eq!(before.differences(&now), "");
    }
}
