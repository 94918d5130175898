//! The systemd units that bring the active target back after a reboot.

use std::time::Duration;

use super::field::Inputs;
use crate::config::systemd::{self, UnitFolders};
use crate::host::nvml::Deadlines;
use crate::host::{Host, Reading, STATE};
use crate::knob::{ManagedFile, Value};
use crate::target::{Program, Request, Setting, Target, Tuner};

/// Units that set the same knobs, or that a knob needs.
const VENDORS: [&str; 5] = [
    "nvidia-persistenced.service",
    "nv-cpu-governor.service",
    "nvidia-disable-numa-balancing.service",
    "sku-customizations.service",
    "ondemand.service",
];
/// The same, for a profile that has this key. The unit of any other profile does not name them,
/// so that it stays as earlier versions wrote it.
const VENDORS_BY_KEY: [(&str, &str); 5] = [
    ("devices.acs_redirect", "nvidia-acs-disable.service"),
    // The names under which guides have people install NVIDIA's script.
    ("devices.acs_redirect", "disable-acs.service"),
    ("devices.acs_redirect", "acs-disable.service"),
    (
        "devices.nvme_interrupt_coalescing",
        "nvidia-nvme-interrupt-coalescing.service",
    ),
    ("devices.nfs_read_ahead", "remote-fs.target"),
];
/// It replaces the kernel's RDMA drivers with NVIDIA's, and so makes every interface anew. It is
/// named only where it is installed, for the same reason.
const OPENIBD: &str = "openibd.service";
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
/// What the first release wrote.
const FORMER_TIMEOUT: Duration = Duration::from_secs(120);

pub fn settings(&Inputs { target, machine }: &Inputs) -> Vec<Setting> {
    let Some(program) = target.boot else {
        return vec![];
    };
    match units(target, machine.host) {
        Ok(units) => units
            .iter()
            .flat_map(|unit| unit.settings(program))
            .collect(),
        Err(unreadable) => vec![Setting::shared(
            Tuner::Boot,
            Request::Blocked(unreadable.into()),
        )],
    }
}

fn units(target: &Target, host: &Host) -> Reading<Vec<BootUnit>> {
    // Waiting for a unit that waits for us is a cycle, which systemd breaks by dropping a job.
    let after_us = [WORKLOADS, END_OF_BOOT].concat();
    let mut early = vec![];
    let mut late = vec![];
    let folders = UnitFolders::list(host)?;
    for unit in units_to_wait_for(target, &folders)? {
        if systemd::starts_after(&folders, unit, &after_us)? {
            late.push(unit);
        } else {
            early.push(unit);
        }
    }
    let mut units = vec![BootUnit {
        file: ManagedFile::Unit,
        link: ManagedFile::UnitLink,
        description: "Tune this machine with dgx-tune",
        order: format!(
            "After=systemd-sysctl.service systemd-modules-load.service {}\nBefore={}",
            early.join(" "),
            WORKLOADS.join(" ")
        ),
    }];
    if !late.is_empty() {
        units.push(BootUnit {
            file: ManagedFile::LateUnit,
            link: ManagedFile::LateUnitLink,
            description: "Tune again after the vendor's late units",
            order: format!(
                "After=dgx-tune.service multi-user.target {}",
                late.join(" ")
            ),
        });
    }
    Ok(units)
}

fn units_to_wait_for(target: &Target, folders: &UnitFolders) -> Reading<Vec<&'static str>> {
    let mut units = VENDORS.to_vec();
    for (key, unit) in VENDORS_BY_KEY {
        if target.rule(key).is_some() {
            units.push(unit);
        }
    }
    if folders.read(OPENIBD)?.is_some() {
        units.push(OPENIBD);
    }
    Ok(units)
}

struct BootUnit {
    file: ManagedFile,
    /// The link that enables it.
    link: ManagedFile,
    description: &'static str,
    /// Its `After=` and `Before=` lines.
    order: String,
}

impl BootUnit {
    fn settings(&self, program: Program) -> [Setting; 2] {
        let text = Request::Set(self.file.knob(), self.text(program, &self.order, TIMEOUT));
        let former_order = self.order.replace(&format!(" {OPENIBD}"), "");
        let former_text = self.text(program, &former_order, FORMER_TIMEOUT);
        let link = self.file.path().to_owned();
        let enabled = Request::Set(self.link.knob(), Value::Link { link });
        [
            Setting::shared(Tuner::Boot, text).with_former(self.file.knob(), former_text),
            Setting::shared(Tuner::Boot, enabled),
        ]
    }

    fn text(&self, program: Program, order: &str, timeout: Duration) -> Value {
        let description = self.description;
        let program = program.path();
        let timeout = timeout.as_secs();
        self.file.value(&format!(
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
             TimeoutStartSec={timeout}\n\
             \n\
             [Install]\n\
             WantedBy=multi-user.target\n"
        ))
    }
}
