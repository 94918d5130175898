//! NVLink, and the services that a switched fabric needs.

use super::Grade::{Fail, NotApplicable, NotChecked, Ok, Warn};
use super::{Check, Facts, Verdict};
use crate::host::nvml::{FabricRegistration, FabricState, FarEnd, Query};
use crate::machine::inventory::Gpu;

/// A link retries a few packets in normal use.
const MANY_ERRORS: u64 = 100;
const NVLINK_5_BOARDS: &[&str] = &["B200", "B300"];
const NVL72_TRAYS: &[&str] = &["GB200", "GB300"];

pub const CHECKS: &[Check] = &[
    ("nvlink.links", links),
    ("nvlink.errors", errors),
    ("fabric.manager", manager),
    ("fabric.nvlsm", nvlsm),
    ("fabric.state", state),
    ("fabric.imex", imex),
];

impl Facts<'_> {
    /// From NVLink 5 on, a board's switches are not on PCI. A slice of one has them on its host.
    fn owns_switches(&self) -> bool {
        if self.machine.gpus.iter().all(Gpu::is_passed_through) {
            return false;
        }
        let on_pci = self
            .machine
            .pci
            .iter()
            .any(|device| device.id.is_nvidia() && device.class == "0680");
        on_pci
            || (self.has_model(NVLINK_5_BOARDS)
                && self.machine.gpus.len() >= if self.is_virtual() { 8 } else { 2 })
    }

    fn is_registered(&self) -> bool {
        let completed = |fabric: &FabricRegistration| {
            fabric.state == FabricState::Completed && fabric.error.is_none()
        };
        self.answering().next().is_some()
            && self
                .answering()
                .all(|(_, gpu)| gpu.fabric.as_ref().is_some_and(completed))
    }

    fn daemon(&self, unit: &str, name: &str, package: &str, next: &str) -> Verdict {
        match (
            &self.health.daemons,
            self.machine.software.components.contains_key(name),
        ) {
            (Some(running), _) if running.contains(unit) => Ok.because("running"),
            // It may run in a container, or on a VM's host.
            _ if self.is_registered() && (self.health.daemons.is_none() || self.is_virtual()) => {
                Ok.because("the GPUs have joined the fabric")
            }
            (None, _) => NotChecked.because("the host's processes are not visible from here"),
            (_, true) => Fail
                .because(format!("{name} is installed but not running"))
                .then(next),
            (_, false) => Fail
                .because(format!(
                    "{name} is not installed, and CUDA cannot start without it"
                ))
                .then(format!("install {package}")),
        }
    }
}

fn links(facts: &Facts) -> Verdict {
    let behind_switch = |far: FarEnd| matches!(far, FarEnd::Switch | FarEnd::Unknown);
    let switched = facts.owns_switches()
        || facts.answering().any(|(_, gpu)| gpu.fabric.is_some())
        || facts
            .answering()
            .any(|(_, gpu)| gpu.active_links().any(|link| behind_switch(link.far_end)));
    let most = facts
        .answering()
        .map(|(_, gpu)| gpu.active_links().count())
        .max()
        .unwrap_or(0);
    facts.each_gpu(&[Query::NvLinkState], |card, gpu| {
        // A PCIe card may have no bridge; a soldered GPU has the links that its twins have.
        let soldered = card.is_superchip()
            || ["SXM", "DGXS", "HBM3"]
                .iter()
                .any(|word| card.name.contains(word));
        let has_twin = facts
            .answering()
            .any(|(twin, it)| twin.name == card.name && it.active_links().next().is_some());
        let must_have_links = has_twin && (soldered || switched);
        // Without switches, a board may leave links unwired, but it leaves the same number on each GPU.
        let (up, expected) = (
            gpu.active_links().count(),
            if switched {
                gpu.nvlinks.len().max(most)
            } else {
                most
            },
        );
        Some(match up {
            _ if gpu.mig == Some(true) => NotApplicable.because("MIG turns NVLink off"),
            0 if gpu.nvlinks.is_empty() && (!must_have_links || !gpu.errors.is_empty()) => {
                return None;
            }
            0 if !switched && !must_have_links => NotApplicable.because("no link is wired"),
            _ if up < expected => Fail
                .because(format!("{up} of {expected} links are up"))
                .then("see nvidia-smi nvlink -s; restart Fabric Manager or reboot, then reseat"),
            _ => Ok.because(format!("{up} links up on each GPU")),
        })
    })
}

fn errors(facts: &Facts) -> Verdict {
    facts.each_gpu(&[Query::NvLinkErrorCounter], |_, gpu| {
        let counted = gpu
            .active_links()
            .filter(|link| link.errors.or(link.recoveries).is_some());
        let (recoveries, errors, index) = counted
            .map(|link| {
                (
                    link.recoveries.unwrap_or(0),
                    link.errors.unwrap_or(0),
                    link.index,
                )
            })
            .max()?;
        Some(match recoveries > 0 || errors >= MANY_ERRORS {
            true => Warn
                .because(format!(
                    "link {index} has {errors} errors and {recoveries} recoveries"
                ))
                .then(
                    "watch nvidia-smi nvlink -e; if the counts grow under load, reseat or replace",
                ),
            false => Ok.because(format!(
                "no recoveries, and under {MANY_ERRORS} errors a link"
            )),
        })
    })
}

fn manager(facts: &Facts) -> Verdict {
    if facts.has_model(NVL72_TRAYS) {
        return NotApplicable.because("it runs on the switch trays");
    }
    if !facts.owns_switches() {
        return NotApplicable.because("this machine has no NVSwitch of its own");
    }
    let software = &facts.machine.software;
    match software
        .components
        .get("Fabric Manager")
        .zip(software.driver.as_ref())
    {
        Some((manager, driver))
            if !manager.numbers().is_empty() && manager.numbers() != driver.numbers() =>
        {
            Fail.because(format!(
                "Fabric Manager is {manager}, but the driver is {driver}"
            ))
            .then(format!("install Fabric Manager {driver}"))
        }
        _ => facts.daemon(
            "nvidia-fabricmanager.service",
            "Fabric Manager",
            "nvidia-fabricmanager, in the driver's version",
            &facts
                .hints
                .other("systemctl enable --now nvidia-fabricmanager"),
        ),
    }
}

fn nvlsm(facts: &Facts) -> Verdict {
    match facts.has_model(NVLINK_5_BOARDS) && facts.owns_switches() {
        true => facts.daemon(
            "nvlsm.service",
            "NVLSM",
            "nvlsm",
            "load ib_umad and restart nvidia-fabricmanager, which starts it",
        ),
        false => NotApplicable.because("only a whole B200 or B300 board needs it"),
    }
}

fn state(facts: &Facts) -> Verdict {
    let first = facts.answering().find_map(|(_, gpu)| gpu.fabric.as_ref());
    let next = "check Fabric Manager; on an NVL72, that of the switch trays";
    facts.each_gpu(&[Query::GpuFabricInfoV], |_, gpu| {
        Some(match gpu.fabric.as_ref()? {
            _ if gpu.mig == Some(true) => NotApplicable.because("MIG turns NVLink off"),
            FabricRegistration {
                error: Some(error),
                state: FabricState::Completed,
                ..
            } => Fail
                .because(format!("could not join the fabric: {error}"))
                .then(next),
            FabricRegistration {
                state: FabricState::NotStarted | FabricState::InProgress,
                ..
            } => Fail.because("has not joined the fabric").then(next),
            FabricRegistration { clique, .. }
                if first.is_some_and(|first| first.clique != *clique) =>
            {
                Fail.because(format!("is in clique {clique}, apart from the first GPU"))
                    .then(next)
            }
            FabricRegistration { degraded: true, .. } => {
                Warn.because("its bandwidth is degraded").then(next)
            }
            FabricRegistration { clique, .. } => Ok.because(format!("completed, clique {clique}")),
        })
    })
}

fn imex(facts: &Facts) -> Verdict {
    if !facts.answering().any(|(_, gpu)| {
        gpu.fabric
            .as_ref()
            .is_some_and(|fabric| fabric.cluster_uuid.is_some())
    }) {
        return NotApplicable.because("NVLink does not reach other nodes");
    }
    let lost = "so jobs cannot use NVLink between nodes";
    match &facts.health.daemons {
        Some(running) if !running.contains("nvidia-imex.service") => Warn
            .because(format!("nvidia-imex is not running, {lost}"))
            .then(facts.hints.other(
                "systemctl enable --now nvidia-imex, unless the scheduler starts it for each job",
            )),
        _ if !facts.health.imex_channel => Warn
            .because(format!("there is no IMEX channel, {lost}"))
            .then("load the driver with NVreg_CreateImexChannel0=1"),
        Some(_) => Ok.because("running, with a channel"),
        None => NotChecked.because("the host's processes are not visible from here"),
    }
}
