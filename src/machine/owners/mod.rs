//! What else on this machine sets the same knobs.

mod tuned;

use std::collections::BTreeSet;

use super::Machine;
use crate::config::limits::{self, Limit, SoftOrHard};
use crate::config::login::{self, Visibility};
use crate::config::nccl::NcclConf;
use crate::config::nvidia_smi::{self, GpuSelection, SmiOption};
use crate::config::sysctl_d;
use crate::config::systemd::{self, Service, UnitFolders};
use crate::knob::kinds::memory_lock::MemoryLock;
use crate::knob::{GpuKnob, ManagedFile, SysctlKey};

/// Units known by name, with the key and value that each sets.
const VENDOR_UNITS: [(&str, &str, &str); 6] = [
    (
        "nvidia-acs-disable.service",
        "devices.acs_redirect",
        "false",
    ),
    (
        "nvidia-nvme-interrupt-coalescing.service",
        "devices.nvme_interrupt_coalescing",
        "true",
    ),
    ("nv-cpu-governor.service", "cpu.governor", "performance"),
    ("ondemand.service", "cpu.governor", "ondemand"),
    (
        "nvidia-disable-numa-balancing.service",
        "numa.balancing",
        "0",
    ),
    (
        "sku-customizations.service",
        NcclConf::PATH,
        "its own contents, at boot and at stop",
    ),
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claim {
    /// A setting's key. In sysctl.d it may hold a `*`.
    pub key: String,
    pub value: String,
    pub demand: Demand,
    /// `file:line`, or a unit.
    pub source: String,
    pub owner: OtherOwner,
    /// All of them, for a knob that is not a GPU's.
    pub gpus: GpuSelection,
}

/// What makes a claim, which says whether its value or ours is the last one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OtherOwner {
    /// It is applied at boot, before our unit.
    SysctlFile,
    /// Our boot unit waits for it.
    VendorUnit,
    /// A vendor's unit that writes the whole of nccl.conf, which nothing but a boot unit mends.
    FileRewriter,
    /// A line that is read before our file, or in nccl.conf after our block.
    LosingLine,
    /// A line that is read after our file, or that our script gives way to.
    WinningLine,
    /// It sets its values whenever it starts.
    Tuned,
    /// A service that calls nvidia-smi whenever it starts.
    GpuService,
}

/// What an owner does with its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Demand {
    Set,
    /// It raises a lower value to this one.
    Floor,
    /// It lowers a higher value to this one.
    Cap,
    /// It removes a variable, and has no value.
    Unset,
}

impl Claim {
    fn new(
        owner: OtherOwner,
        key: impl Into<String>,
        value: impl Into<String>,
        source: impl Into<String>,
    ) -> Self {
        Self {
            key: key.into(),
            value: value.into(),
            demand: Demand::Set,
            source: source.into(),
            owner,
            gpus: GpuSelection::All,
        }
    }
}

fn sysctl_name(written: &str) -> String {
    // A leading minus only says that a failure is to be ignored.
    let written = written.trim_start_matches('-');
    match written.parse::<SysctlKey>() {
        Ok(key) => key.name().to_owned(),
        Err(_) => written.replace('/', "."),
    }
}

impl Machine<'_> {
    pub fn claims(&self) -> Vec<Claim> {
        let folders = self.or_gap(UnitFolders::list(self.host).map(Some));
        let mut services = vec![];
        let mut tuned_is_off = false;
        if let Some(folders) = &folders {
            services = self.or_gap(systemd::services_in_use(folders));
            tuned_is_off = folders.has(tuned::UNIT) && !is_among(&services, tuned::UNIT);
        }

        let mut claims = self.sysctl_claims();
        if !tuned_is_off {
            claims.extend(self.tuned_claims());
        }
        claims.extend(self.unit_claims(&services));
        claims.extend(self.nccl_claims());
        claims.extend(self.login_claims());
        claims.extend(self.limit_claims());
        claims
    }

    fn sysctl_claims(&self) -> Vec<Claim> {
        let mut claims = vec![];
        for assignment in sysctl_d::read(&self.files) {
            let key = sysctl_name(&assignment.name);
            let source = assignment.source();
            claims.push(Claim::new(
                OtherOwner::SysctlFile,
                key,
                &assignment.value,
                source,
            ));
        }
        claims
    }

    fn unit_claims(&self, services: &[Service]) -> Vec<Claim> {
        let mut claims = vec![];
        for (unit, key, value) in VENDOR_UNITS {
            if is_among(services, unit) {
                let owner = if key == NcclConf::PATH {
                    OtherOwner::FileRewriter
                } else {
                    OtherOwner::VendorUnit
                };
                claims.push(Claim::new(owner, key, value, unit));
            }
        }
        for call in nvidia_smi::calls_of(self.host, services) {
            let key = match call.setting {
                SmiOption::LockedClocks => GpuKnob::LockedClocks.key(),
                SmiOption::MemoryClocks => MemoryLock::KEY,
                SmiOption::PowerLimit => GpuKnob::PowerLimit.key(),
                SmiOption::Persistence => GpuKnob::Persistence.key(),
            };
            claims.push(Claim {
                gpus: call.gpus,
                ..Claim::new(OtherOwner::GpuService, key, call.value, call.unit)
            });
        }
        claims
    }

    fn nccl_claims(&self) -> Vec<Claim> {
        let mut claims = vec![];
        for variable in self.nccl_variables() {
            if !variable.ours {
                let key = format!("env.{}", variable.name);
                let source = format!("{}:{}", variable.file, variable.line);
                claims.push(Claim::new(
                    OtherOwner::LosingLine,
                    key,
                    variable.value,
                    source,
                ));
            }
        }
        claims
    }

    /// The variables with which a login overrides ours. Our script gives way to any that is set
    /// before it, and nccl.conf to any that is exported.
    fn login_claims(&self) -> Vec<Claim> {
        let mut claims = vec![];
        for found in login::read(&self.files) {
            let variable = &found.variable;
            let comes_after_ours = found.script.as_str() > ManagedFile::Shell.path();
            let overrides = if NcclConf::takes(&variable.name) {
                found.visibility == Visibility::Exported
            } else if found.visibility == Visibility::Unset {
                comes_after_ours
            } else {
                !(found.is_default && comes_after_ours)
            };
            if !overrides || !variable.is_known() || ManagedFile::is_ours(&variable.file) {
                continue;
            }
            let source = format!("{}:{}", variable.file, variable.line);
            let key = format!("env.{}", variable.name);
            let mut claim = Claim::new(OtherOwner::WinningLine, key, &variable.value, source);
            if found.visibility == Visibility::Unset {
                claim.demand = Demand::Unset;
            }
            claims.push(claim);
        }
        claims
    }

    fn limit_claims(&self) -> Vec<Claim> {
        let mut lines = self.or_gap(limits::read(self.host));
        lines.retain(|line| !ManagedFile::is_ours(&line.file));
        let items: BTreeSet<&str> = lines.iter().map(|line| line.item.as_str()).collect();
        let mut claims = vec![];
        for item in items {
            if let Some(line) = limit_in_force(&lines, item) {
                let key = format!("devices.limits.{item}");
                let owner = if wins_over_our_limits(line) {
                    OtherOwner::WinningLine
                } else {
                    OtherOwner::LosingLine
                };
                claims.push(Claim::new(
                    owner,
                    key,
                    line.amount.to_string(),
                    line.source(),
                ));
            }
        }
        claims
    }
}

fn is_among(services: &[Service], unit: &str) -> bool {
    services.iter().any(|service| service.name == unit)
}

fn wins_over_our_limits(line: &Limit) -> bool {
    line.file.as_str() > ManagedFile::Limits.path()
}

/// The line that gives everyone their limit: the soft one, unless the hard one cuts it. One that
/// wins over our file comes before either.
fn limit_in_force<'a>(lines: &'a [Limit], item: &str) -> Option<&'a Limit> {
    let soft = limits::deciding(lines, "*", SoftOrHard::Soft, item);
    let hard = limits::deciding(lines, "*", SoftOrHard::Hard, item);
    let both = soft.into_iter().chain(hard);
    both.min_by_key(|line| (!wins_over_our_limits(line), line.amount))
}
