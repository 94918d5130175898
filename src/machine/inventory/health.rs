//! The facts that only doctor needs.

use std::collections::BTreeSet;

use super::Variable;
use crate::config::limits::{self, LimitValue, SoftOrHard};
use crate::config::systemd::Unit;
use crate::host::cause;
use crate::machine::{Machine, Module, PciDevice};
use crate::units::{Bytes, Celsius};

/// A process name as the kernel cuts it, and the unit that runs it.
const DAEMONS: [(&str, &str); 3] = [
    ("nv-fabricmanage", "nvidia-fabricmanager.service"),
    ("nvlsm", "nvlsm.service"),
    ("nvidia-imex", "nvidia-imex.service"),
];

#[derive(Debug)]
pub struct Health {
    /// The NVIDIA driver's lines of this boot, or why they cannot be read.
    pub kernel_log: Result<Vec<String>, String>,
    pub zones: Vec<Zone>,
    /// The units of the fabric daemons that run. None where other users' processes are hidden.
    pub daemons: Option<BTreeSet<&'static str>>,
    pub imex_channel: bool,
    pub in_scheduler_job: bool,
    /// Whether Docker has the hook, or a CDI specification, to give containers a GPU.
    pub docker_hook: bool,
    pub uvm: Module,
    pub loads_modules_on_demand: bool,
    pub peermem: bool,
    /// `numa`, `driver`, or none if unset.
    pub coherent_mode: Option<String>,
    pub auto_online: Option<String>,
    /// The switch ports above GPUs, and whether each redirects peer traffic; none where only root can tell.
    pub acs: Vec<(String, Option<bool>)>,
    /// Who, and how much they may lock; none is unlimited.
    pub memlock: Vec<(&'static str, Option<Bytes>)>,
    /// In lower case, since Docker ignores the case of its keys.
    pub docker_config: serde_json::Value,
    pub cma: Option<(Bytes, Bytes)>,
    pub min_free: Option<Bytes>,
    pub variables: Vec<Variable>,
}

#[derive(Debug)]
pub struct Zone {
    pub name: String,
    pub now: Celsius,
    pub critical: Option<Celsius>,
}

/// `unlimited`, `infinity` and `-1` are no limit.
fn limit(text: &str) -> Option<Bytes> {
    let soft = text.trim().split(':').next()?;
    soft.parse().map(Bytes).ok().or_else(|| soft.parse().ok())
}

impl Machine<'_> {
    pub fn health(&self) -> Health {
        let log = self.host.kernel_log().map_err(|error| match error.kind() {
            std::io::ErrorKind::PermissionDenied => "only root can read the kernel log".to_owned(),
            _ => format!("cannot read /dev/kmsg: {}", cause(&error)),
        });
        let parameters = self.word("/proc/driver/nvidia/params").unwrap_or_default();
        let mode = parameters
            .lines()
            .find_map(|line| line.strip_prefix("CoherentGPUMemoryMode:"));
        Health {
            kernel_log: log.map(|lines| {
                lines
                    .into_iter()
                    .filter(|line| line.contains("NVRM") || line.contains("SXid"))
                    .collect()
            }),
            zones: self.zones(),
            in_scheduler_job: self.host.callers_variable("SLURM_JOB_ID").is_some(),
            docker_hook: self.has_program("nvidia-container-runtime-hook")
                || ["/etc/cdi", "/run/cdi"]
                    .iter()
                    .any(|folder| !self.names(folder).is_empty()),
            daemons: self.daemons(),
            imex_channel: !self.names("/dev/nvidia-caps-imex-channels").is_empty(),
            // A container sees the host's modules, whether or not it was given the device.
            uvm: match (
                self.host.looks_like_container(),
                self.has("/dev/nvidia-uvm"),
            ) {
                (true, true) => Module::Present,
                (true, false) => Module::Missing,
                (false, _) => self.or_gap(self.module("nvidia_uvm")),
            },
            loads_modules_on_demand: self.has_program("nvidia-modprobe"),
            peermem: self.has("/sys/module/nvidia_peermem") || self.has("/sys/module/nv_peer_mem"),
            coherent_mode: mode
                .map(|mode| mode.trim().trim_matches('"').to_owned())
                .filter(|mode| !mode.is_empty()),
            auto_online: self.word("/sys/devices/system/memory/auto_online_blocks"),
            acs: self.acs(),
            memlock: self.memlock(),
            docker_config: self
                .word("/etc/docker/daemon.json")
                .and_then(|text| serde_json::from_str(&text.to_lowercase()).ok())
                .unwrap_or_default(),
            cma: self
                .or_gap(self.meminfo("CmaFree"))
                .zip(self.or_gap(self.meminfo("CmaTotal"))),
            min_free: self
                .value("/proc/sys/vm/min_free_kbytes")
                .map(Bytes::from_kib),
            variables: self.variables(),
        }
    }

    fn zones(&self) -> Vec<Zone> {
        let zone = |id| {
            let path = |file: &str| format!("/sys/class/thermal/thermal_zone{id}/{file}");
            let celsius = |file: &str| {
                self.value::<u32>(&path(file))
                    .map(|milli| Celsius(milli / 1000))
            };
            let mut trips = (0..).map_while(|trip| {
                Some((trip, self.word(&path(&format!("trip_point_{trip}_type")))?))
            });
            let critical = trips
                .find(|(_, kind)| kind == "critical")
                .and_then(|(trip, _)| celsius(&format!("trip_point_{trip}_temp")));
            let acpi = self
                .word(&path("device/path"))
                .and_then(|path| path.rsplit('.').next().map(str::to_owned));
            Some(Zone {
                name: acpi.or_else(|| self.word(&path("type")))?,
                now: celsius("temp")?,
                critical,
            })
        };
        self.numbered("/sys/class/thermal", "thermal_zone")
            .into_iter()
            .filter_map(zone)
            .collect()
    }

    fn daemons(&self) -> Option<BTreeSet<&'static str>> {
        if self.host.looks_like_container()
            || (self.host.is_complete() && !self.has("/proc/1/comm"))
        {
            return None;
        }
        let names: BTreeSet<String> = self
            .numbered("/proc", "")
            .iter()
            .filter_map(|pid| self.word(&format!("/proc/{pid}/comm")))
            .collect();
        Some(
            DAEMONS
                .iter()
                .filter(|(name, _)| names.contains(*name))
                .map(|(_, unit)| *unit)
                .collect(),
        )
    }

    fn acs(&self) -> Vec<(String, Option<bool>)> {
        // After the host bridge and the root port come the ports of switches.
        let ports = |gpu: &PciDevice| self.bridges_above(gpu).into_iter().skip(2);
        let ports: BTreeSet<String> = self
            .or_gap(self.pci_gpus())
            .into_iter()
            .flat_map(ports)
            .collect();
        let redirects = |address: &str| {
            redirects(
                &self
                    .host
                    .read_bytes(&format!("/sys/bus/pci/devices/{address}/config"))
                    .ok()?,
            )
        };
        ports
            .into_iter()
            .map(|address| (address.clone(), redirects(&address)))
            .collect()
    }

    fn memlock(&self) -> Vec<(&'static str, Option<Bytes>)> {
        const DEFAULT: Bytes = Bytes(8 << 20);
        let lines = self.or_gap(limits::read(self.host));
        let configured = lines
            .iter()
            .rfind(|line| line.sets("*", SoftOrHard::Soft, "memlock"))
            .map(|line| line.amount);
        // Our own limit says little when a service runs us.
        let login = match configured
            .or_else(|| self.or_gap(limits::memlock_of(self.host, "self", SoftOrHard::Soft)))
        {
            Some(LimitValue::Count(kib)) => Some(Bytes::from_kib(kib)),
            Some(LimitValue::Unlimited) => None,
            None => Some(DEFAULT),
        };
        let last = |text: &str, key: &str| {
            text.lines()
                .rev()
                .find_map(|line| line.trim().strip_prefix(key))
                .map(limit)
        };
        let drop_ins = self
            .names("/etc/systemd/system.conf.d")
            .into_iter()
            .map(|name| format!("/etc/systemd/system.conf.d/{name}"));
        let manager: Vec<String> = ["/etc/systemd/system.conf".to_owned()]
            .into_iter()
            .chain(drop_ins)
            .filter_map(|path| self.word(&path))
            .collect();
        let default = last(&manager.join("\n"), "DefaultLimitMEMLOCK=").unwrap_or(Some(DEFAULT));
        let of = |name| {
            let unit = self.or_gap(Unit::read(self.host, name))?;
            Some((
                name,
                unit.values("LimitMEMLOCK").pop().map_or(default, limit),
            ))
        };
        [("logins", login)]
            .into_iter()
            .chain(
                ["docker.service", "containerd.service", "slurmd.service"]
                    .into_iter()
                    .filter_map(of),
            )
            .collect()
    }
}

/// Whether a port's ACS capability is switched on. Users may read only the first 64 bytes of its configuration.
fn redirects(config: &[u8]) -> Option<bool> {
    const ACS: u32 = 0x000d;
    const VALIDATE_OR_REDIRECT: u32 = 0b1101;
    let dword = |at: usize| Some(u32::from_le_bytes(config.get(at..at + 4)?.try_into().ok()?));
    let next = |at: &usize| Some((dword(*at)? >> 20) as usize & !3).filter(|next| *next >= 0x100);
    let mut capabilities = std::iter::successors(Some(0x100), next).take(1024);
    let control = capabilities
        .find(|at| dword(*at).is_some_and(|header| header & 0xffff == ACS))
        .and_then(|at| dword(at + 4));
    (config.len() > 64)
        .then(|| control.is_some_and(|word| (word >> 16) & VALIDATE_OR_REDIRECT != 0))
}
