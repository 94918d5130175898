//! The facts that only doctor needs.

use std::collections::BTreeSet;
use std::io::ErrorKind;

use super::docker::Docker;
use super::{Memlock, Variable};
use crate::host::cause;
use crate::machine::gaps::non_empty;
use crate::machine::{Machine, ModuleState};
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
    pub uvm: ModuleState,
    pub loads_modules_on_demand: bool,
    pub peermem: bool,
    /// `numa`, `driver`, or none if unset.
    pub coherent_mode: Option<String>,
    pub auto_online: Option<String>,
    /// The switch ports above GPUs, and whether each redirects peer traffic; none where only root
    /// can tell.
    pub acs: Vec<(String, Option<bool>)>,
    pub memlock: Vec<Memlock>,
    pub docker: Docker,
    /// Free, and in all.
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

impl Machine<'_> {
    pub fn health(&self) -> Health {
        let cma_free = self.or_gap(self.meminfo("CmaFree"));
        let cma_total = self.or_gap(self.meminfo("CmaTotal"));
        let min_free_kib = self.value("/proc/sys/vm/min_free_kbytes");
        Health {
            kernel_log: self.driver_log(),
            zones: self.zones(),
            in_scheduler_job: self.host.callers_variable("SLURM_JOB_ID").is_some(),
            daemons: self.daemons(),
            imex_channel: self.has_files_in("/dev/nvidia-caps-imex-channels"),
            uvm: self.uvm(),
            loads_modules_on_demand: self.has_program("nvidia-modprobe"),
            peermem: self.has("/sys/module/nvidia_peermem") || self.has("/sys/module/nv_peer_mem"),
            coherent_mode: self.coherent_mode(),
            auto_online: self.word("/sys/devices/system/memory/auto_online_blocks"),
            acs: self.acs(),
            memlock: self.memlock(),
            docker: self.docker(),
            cma: cma_free.zip(cma_total),
            min_free: min_free_kib.map(Bytes::from_kib),
            variables: self.variables(),
        }
    }

    fn driver_log(&self) -> Result<Vec<String>, String> {
        match self.host.kernel_log() {
            Ok(mut lines) => {
                lines.retain(|line| line.contains("NVRM") || line.contains("SXid"));
                Ok(lines)
            }
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                Err("only root can read the kernel log".to_owned())
            }
            Err(error) => Err(format!("cannot read /dev/kmsg: {}", cause(&error))),
        }
    }

    pub(super) fn has_files_in(&self, folder: &str) -> bool {
        !self.names(folder).is_empty()
    }

    fn uvm(&self) -> ModuleState {
        let has_device = self.has("/dev/nvidia-uvm");
        if !self.host.looks_like_container() {
            return self.or_gap(self.module("nvidia_uvm"));
        }
        // A container sees the host's modules, whether or not it was given the device.
        if has_device {
            ModuleState::Present
        } else {
            ModuleState::Missing
        }
    }

    fn coherent_mode(&self) -> Option<String> {
        let parameters = self.word("/proc/driver/nvidia/params")?;
        let mut lines = parameters.lines();
        let mode = lines.find_map(|line| line.strip_prefix("CoherentGPUMemoryMode:"))?;
        non_empty(mode.trim().trim_matches('"'))
    }

    fn zones(&self) -> Vec<Zone> {
        let mut zones = vec![];
        for id in self.numbered("/sys/class/thermal", "thermal_zone") {
            zones.extend(self.zone(&format!("/sys/class/thermal/thermal_zone{id}")));
        }
        zones
    }

    fn zone(&self, folder: &str) -> Option<Zone> {
        let critical = self.critical_temperature(folder);
        let name = match self.word(&format!("{folder}/device/path")) {
            Some(acpi_path) => acpi_path.rsplit('.').next()?.to_owned(),
            None => self.word(&format!("{folder}/type"))?,
        };
        let now = self.temperature(&format!("{folder}/temp"))?;
        Some(Zone {
            name,
            now,
            critical,
        })
    }

    fn critical_temperature(&self, zone: &str) -> Option<Celsius> {
        let mut trip = 0;
        while self.word(&format!("{zone}/trip_point_{trip}_type"))? != "critical" {
            trip += 1;
        }
        self.temperature(&format!("{zone}/trip_point_{trip}_temp"))
    }

    fn temperature(&self, path: &str) -> Option<Celsius> {
        let millidegrees: u32 = self.value(path)?;
        Some(Celsius(millidegrees / 1000))
    }

    fn daemons(&self) -> Option<BTreeSet<&'static str>> {
        if self.host.looks_like_container() {
            return None;
        }
        // With hidepid, a user sees neither init nor the daemons.
        if self.host.is_complete() && !self.has("/proc/1/comm") {
            return None;
        }
        let mut units = BTreeSet::new();
        for pid in self.numbered("/proc", "") {
            let name = self.text(&format!("/proc/{pid}/comm"));
            for (daemon, unit) in DAEMONS {
                if name.trim() == daemon {
                    units.insert(unit);
                }
            }
        }
        Some(units)
    }
}
