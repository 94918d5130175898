//! NVLink, and the services that a switched fabric needs.

use super::{Check, Facts, Verdict};
use crate::host::nvml::{Details, FabricFault, FabricRegistration, FabricState, FarEnd, Query};
use crate::machine::inventory::{FABRIC_MANAGER, GpuFacts, NVLSM};

/// A link retries a few packets in normal use.
const MANY_ERRORS: u64 = 100;
const NVLINK_5_BOARDS: &[&str] = &["B200", "B300"];
const NVL72_TRAYS: &[&str] = &["GB200", "GB300"];
const SEE_MANAGER: &str = "check Fabric Manager; on an NVL72, that of the switch trays";
const PROCESSES_HIDDEN: &str = "the host's processes are not visible from here";

pub const CHECKS: &[Check] = &[
    ("nvlink.links", links),
    ("nvlink.errors", errors),
    ("fabric.manager", manager),
    ("fabric.nvlsm", nvlsm),
    ("fabric.state", state),
    ("fabric.imex", imex),
];

fn owns_switches(facts: &Facts) -> bool {
    let gpus = &facts.machine.gpus;
    if gpus.iter().all(GpuFacts::is_passed_through) {
        return false;
    }
    if facts.has_nvswitch_on_pci() {
        return true;
    }
    // From NVLink 5 on, a board's switches are not on PCI. A slice of one has them on its host.
    let fewest_gpus = if facts.is_virtual() { 8 } else { 2 };
    facts.has_model(NVLINK_5_BOARDS) && gpus.len() >= fewest_gpus
}

fn is_behind_switch(details: &Details) -> bool {
    details.fabric.is_some()
        || details
            .active_links()
            .any(|link| matches!(link.far_end, FarEnd::Switch | FarEnd::Unknown))
}

fn links_up(details: &Details) -> usize {
    details.active_links().count()
}

fn links(facts: &Facts) -> Verdict {
    facts.each_gpu(&[Query::NvLinkState], |gpu, details| {
        links_of(facts, gpu, details)
    })
}

fn links_of(facts: &Facts, gpu: &GpuFacts, details: &Details) -> Option<Verdict> {
    if details.mig == Some(true) {
        return Some(Verdict::not_applicable("MIG turns NVLink off"));
    }
    let is_switched = owns_switches(facts) || facts.gpu_details().any(is_behind_switch);
    // A PCIe card may have no bridge; a soldered GPU has the links that its twins have.
    let must_have_links = has_twin_with_links(facts, gpu) && (is_soldered(gpu) || is_switched);
    if details.nvlinks.is_empty() && (!must_have_links || !details.errors.is_empty()) {
        return None;
    }
    let up = links_up(details);
    if up == 0 && !is_switched && !must_have_links {
        return Some(Verdict::not_applicable("no link is wired"));
    }

    // Without switches a board may leave links unwired, but it leaves the same number on each GPU.
    let mut expected = facts.gpu_details().map(links_up).max().unwrap_or(0);
    if is_switched {
        expected = expected.max(details.nvlinks.len());
    }
    if up < expected {
        return Some(Verdict::fail(
            format!("{up} of {expected} links are up"),
            "see nvidia-smi nvlink -s; restart Fabric Manager or reboot, then reseat",
        ));
    }
    Some(Verdict::ok(format!("{up} links up on each GPU")))
}

fn is_soldered(gpu: &GpuFacts) -> bool {
    let words = ["SXM", "DGXS", "HBM3"];
    gpu.is_superchip() || words.iter().any(|word| gpu.name.contains(word))
}

/// Whether any GPU of this model has a link up.
fn has_twin_with_links(facts: &Facts, gpu: &GpuFacts) -> bool {
    for twin in &facts.machine.gpus {
        if twin.name == gpu.name
            && let Some(details) = &twin.details
            && links_up(details) > 0
        {
            return true;
        }
    }
    false
}

/// The order of the fields makes the worst link the greatest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LinkCounters {
    recoveries: u64,
    errors: u64,
    index: u32,
}

fn errors(facts: &Facts) -> Verdict {
    facts.each_gpu(&[Query::NvLinkErrorCounter], |_, details| {
        errors_of(details)
    })
}

fn errors_of(details: &Details) -> Option<Verdict> {
    let mut counters = vec![];
    for link in details.active_links() {
        if link.errors.is_some() || link.recoveries.is_some() {
            counters.push(LinkCounters {
                recoveries: link.recoveries.unwrap_or(0),
                errors: link.errors.unwrap_or(0),
                index: link.index,
            });
        }
    }
    let worst = counters.into_iter().max()?;
    if worst.recoveries == 0 && worst.errors < MANY_ERRORS {
        let evidence = format!("no recoveries, and under {MANY_ERRORS} errors a link");
        return Some(Verdict::ok(evidence));
    }
    Some(Verdict::warn(
        format!(
            "link {} has {} errors and {} recoveries",
            worst.index, worst.errors, worst.recoveries
        ),
        "watch nvidia-smi nvlink -e; if the counts grow under load, reseat or replace",
    ))
}

/// A service without which CUDA cannot start on a switched board.
struct Daemon {
    /// As `inspect` lists it among the software.
    name: &'static str,
    unit: &'static str,
    package: &'static str,
    how_to_start: String,
}

impl Daemon {
    fn check(self, facts: &Facts) -> Verdict {
        let running = facts.health.daemons.as_ref();
        if running.is_some_and(|units| units.contains(self.unit)) {
            return Verdict::ok("running");
        }
        // It may run in another container, or on a VM's host.
        let may_run_elsewhere = running.is_none() || facts.is_virtual();
        if may_run_elsewhere && facts.any_gpu_answers() && facts.gpu_details().all(has_joined) {
            return Verdict::ok("the GPUs have joined the fabric");
        }
        if running.is_none() {
            return Verdict::not_checked(PROCESSES_HIDDEN);
        }
        let name = self.name;
        if facts.is_installed(name) {
            let evidence = format!("{name} is installed but not running");
            return Verdict::fail(evidence, self.how_to_start);
        }
        Verdict::fail(
            format!("{name} is not installed, and CUDA cannot start without it"),
            format!("install {}", self.package),
        )
    }
}

fn has_joined(details: &Details) -> bool {
    let Some(fabric) = &details.fabric else {
        return false;
    };
    fabric.state == FabricState::Completed && fabric.error.is_none()
}

fn manager(facts: &Facts) -> Verdict {
    if facts.has_model(NVL72_TRAYS) {
        return Verdict::not_applicable("it runs on the switch trays");
    }
    if !owns_switches(facts) {
        return Verdict::not_applicable("this machine has no NVSwitch of its own");
    }
    let daemon = Daemon {
        name: FABRIC_MANAGER,
        unit: "nvidia-fabricmanager.service",
        package: "nvidia-fabricmanager, in the driver's version",
        how_to_start: facts
            .hints
            .other("systemctl enable --now nvidia-fabricmanager"),
    };
    let software = &facts.machine.software;
    if let Some(manager) = software.components.get(daemon.name)
        && let Some(driver) = &software.driver
        && !manager.numbers().is_empty()
        && manager.numbers() != driver.numbers()
    {
        return Verdict::fail(
            format!("Fabric Manager is {manager}, but the driver is {driver}"),
            format!("install Fabric Manager {driver}"),
        );
    }
    daemon.check(facts)
}

fn nvlsm(facts: &Facts) -> Verdict {
    if !facts.has_model(NVLINK_5_BOARDS) || !owns_switches(facts) {
        return Verdict::not_applicable("only a whole B200 or B300 board needs it");
    }
    let daemon = Daemon {
        name: NVLSM,
        unit: "nvlsm.service",
        package: "nvlsm",
        how_to_start: "load ib_umad and restart nvidia-fabricmanager, which starts it".to_owned(),
    };
    daemon.check(facts)
}

fn registrations<'a>(facts: &'a Facts) -> impl Iterator<Item = &'a FabricRegistration> {
    facts.gpu_details().filter_map(|gpu| gpu.fabric.as_ref())
}

fn state(facts: &Facts) -> Verdict {
    let first_clique = registrations(facts).next().map(|fabric| fabric.clique);
    facts.each_gpu(Query::FABRIC, |_, details| state_of(details, first_clique))
}

fn state_of(details: &Details, first_clique: Option<u32>) -> Option<Verdict> {
    let fabric = details.fabric.as_ref()?;
    let clique = fabric.clique;
    let verdict = if details.mig == Some(true) {
        Verdict::not_applicable("MIG turns NVLink off")
    } else if fabric.state != FabricState::Completed {
        Verdict::fail("has not joined the fabric", SEE_MANAGER)
    } else if let Some(error) = &fabric.error {
        Verdict::fail(format!("could not join the fabric: {error}"), SEE_MANAGER)
    } else if first_clique != Some(clique) {
        let evidence = format!("is in clique {clique}, apart from the first GPU");
        Verdict::fail(evidence, SEE_MANAGER)
    } else {
        let faults = fabric.faults.iter().map(|&fault| judge_fault(fault));
        Verdict::worst(faults).unwrap_or_else(|| Verdict::ok(format!("completed, clique {clique}")))
    };
    Some(verdict)
}

fn judge_fault(fault: FabricFault) -> Verdict {
    match fault {
        // Traffic still flows.
        FabricFault::DegradedBandwidth | FabricFault::RouteRecovery => {
            Verdict::warn(fault.to_string(), SEE_MANAGER)
        }
        FabricFault::RouteUnhealthy
        | FabricFault::AccessTimeout
        | FabricFault::WrongSystemGuid
        | FabricFault::WrongChassisSerial
        | FabricFault::NoPartition
        | FabricFault::TooFewLinks
        | FabricFault::WrongConfiguration => Verdict::fail(fault.to_string(), SEE_MANAGER),
    }
}

fn imex(facts: &Facts) -> Verdict {
    const CONSEQUENCE: &str = "so jobs cannot use NVLink between nodes";
    if registrations(facts).all(|fabric| fabric.cluster_uuid.is_none()) {
        return Verdict::not_applicable("NVLink does not reach other nodes");
    }
    let running = facts.health.daemons.as_ref();
    if running.is_some_and(|units| !units.contains("nvidia-imex.service")) {
        let start =
            "systemctl enable --now nvidia-imex, unless the scheduler starts it for each job";
        return Verdict::warn(
            format!("nvidia-imex is not running, {CONSEQUENCE}"),
            facts.hints.other(start),
        );
    }
    if !facts.health.imex_channel {
        return Verdict::warn(
            format!("there is no IMEX channel, {CONSEQUENCE}"),
            "load the driver with NVreg_CreateImexChannel0=1",
        );
    }
    if running.is_none() {
        return Verdict::not_checked(PROCESSES_HIDDEN);
    }
    Verdict::ok("running, with a channel")
}
