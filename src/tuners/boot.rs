//! The systemd units that bring the active target back after a reboot.

use std::time::Duration;

use super::field::Inputs;
use crate::config::systemd;
use crate::host::STATE;
use crate::host::nvml::Deadlines;
use crate::knob::{ManagedFile, Value};
use crate::target::{Program, Request, Setting, Tuner};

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
/// What the first release wrote.
const FORMER_TIMEOUT: Duration = Duration::from_secs(120);

pub fn settings(&Inputs { target, machine }: &Inputs) -> Vec<Setting> {
    let Some(program) = target.boot else {
        return vec![];
    };
    // Waiting for a unit that waits for us is a cycle, which systemd breaks by dropping a job.
    let after_us = [WORKLOADS, END_OF_BOOT].concat();
    let mut early = vec![];
    let mut late = vec![];
    for unit in VENDORS {
        match systemd::starts_after(machine.host, unit, &after_us) {
            Ok(true) => late.push(unit),
            Ok(false) => early.push(unit),
            Err(unreadable) => {
                return vec![Setting::shared(
                    Tuner::Boot,
                    Request::Blocked(unreadable.into()),
                )];
            }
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
    units
        .iter()
        .flat_map(|unit| unit.settings(program))
        .collect()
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
        let text = Request::Set(self.file.knob(), self.text(program, TIMEOUT));
        let former_text = self.text(program, FORMER_TIMEOUT);
        let link = self.file.path().to_owned();
        let enabled = Request::Set(self.link.knob(), Value::Link { link });
        [
            Setting::shared(Tuner::Boot, text).with_former(self.file.knob(), former_text),
            Setting::shared(Tuner::Boot, enabled),
        ]
    }

    fn text(&self, program: Program, timeout: Duration) -> Value {
        let Self {
            description, order, ..
        } = self;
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
