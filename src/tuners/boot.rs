//! The systemd units that bring the active target back after a reboot.

use std::time::Duration;

use crate::config::systemd;
use crate::host::STATE;
use crate::host::nvml::Deadlines;
use crate::knob::{ManagedFile, Value};
use crate::machine::Machine;
use crate::target::{Program, Setting, Target, Tuner};

/// Units that set the same knobs, or that a knob needs.
const VENDORS: [&str; 5] = [
    "nvidia-persistenced.service",
    "nv-cpu-governor.service",
    "nvidia-disable-numa-balancing.service",
    "sku-customizations.service",
    "ondemand.service",
];
const WORKLOADS: [&str; 4] = [
    "docker.service",
    "containerd.service",
    "kubelet.service",
    "slurmd.service",
];
/// These all come after our unit.
const END_OF_BOOT: [&str; 4] = [
    "multi-user.target",
    "graphical.target",
    "default.target",
    "cloud-final.service",
];
/// The driver may have to be started twice, if one GPU hangs. All the rest takes seconds.
const TIMEOUT: Duration = Deadlines::START.saturating_mul(3);
const FORMER_TIMEOUT: Duration = Duration::from_secs(120);

pub fn settings(target: &Target, machine: &Machine) -> Vec<Setting> {
    let Some(program) = target.boot.map(Program::path) else {
        return vec![];
    };
    // Waiting for a unit that waits for us would be a cycle, which systemd breaks by dropping a job.
    let after_us = [WORKLOADS, END_OF_BOOT].concat();
    let mut early = vec![];
    let mut late = vec![];
    for unit in VENDORS {
        match systemd::starts_after(machine.host, unit, &after_us) {
            Ok(true) => late.push(unit),
            Ok(false) => early.push(unit),
            Err(unreadable) => return vec![Setting::shared(Tuner::Boot, unreadable.into())],
        }
    }
    let order = format!(
        "After=systemd-sysctl.service systemd-modules-load.service {}\nBefore={}",
        early.join(" "),
        WORKLOADS.join(" ")
    );
    let mut settings = Vec::from(unit(
        ManagedFile::Unit,
        ManagedFile::UnitLink,
        "Tune this machine with dgx-tune",
        &order,
        program,
    ));
    if !late.is_empty() {
        let order = format!(
            "After=dgx-tune.service multi-user.target {}",
            late.join(" ")
        );
        settings.extend(unit(
            ManagedFile::LateUnit,
            ManagedFile::LateUnitLink,
            "Tune again after the vendor's late units",
            &order,
            program,
        ));
    }
    settings
}

/// A unit's file, and the link that enables it.
fn unit(
    file: ManagedFile,
    link: ManagedFile,
    description: &str,
    order: &str,
    program: &str,
) -> [Setting; 2] {
    let [(knob, text), former] = [TIMEOUT, FORMER_TIMEOUT].map(|timeout| {
        file.holding(&format!(
            "[Unit]\n\
             Description={description}\n\
             {order}\n\
             RequiresMountsFor={STATE}\n\
             ConditionFileIsExecutable={program}\n\
             \n\
             [Service]\n\
             Type=oneshot\n\
             RemainAfterExit=yes\n\
             ExecStart={program} boot\n\
             TimeoutStartSec={}\n\
             \n\
             [Install]\n\
             WantedBy=multi-user.target\n",
            timeout.as_secs()
        ))
    });
    let enabled = Value::Link {
        link: file.path().to_owned(),
    };
    [
        Setting::file(Tuner::Boot, knob, text).formerly(former),
        Setting::file(Tuner::Boot, link.knob(), enabled),
    ]
}
