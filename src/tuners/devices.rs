//! PCI power management, NVMe, RDMA interfaces, modules and the hugetlbfs mount.

use super::field::{Count, Field, Switch, canonical, one_of};
use super::hugepages::PageSize;
use super::{by_rule, each, limits, typed};
use crate::error::Invalid;
use crate::host::Reading;
use crate::knob::{Knob, Name, Value};
use crate::machine::{Machine, Module, PciDevice};
use crate::target::{Request, Rule, Setting, Target, Tuner};
use crate::units::Bytes;

pub const MODULES: &str = "devices.modules";
const RUNTIME_PM: &str = "devices.pci_runtime_pm";

/// Loading a module runs its code, so a profile chooses only among these.
const LOADABLE: &[&str] = &["tcp_bbr", "sch_fq", "ib_umad", "nvidia_peermem"];
const CLASSES: [(&str, &str); 4] = [
    ("gpu", "03"),
    ("network", "02"),
    ("nvme", "0108"),
    ("bridge", "0604"),
];

pub const FIELDS: &[Field] = &[
    Field::new("pci_runtime_pm", canonical::<Switch>).or_for_each(which_devices),
    Field::new("nvme_read_ahead", read_ahead).ordered(),
    Field::new("rdma_mtu", mtu).ordered(),
    Field::new("modules", canonical::<Switch>).for_each(
        |text| one_of("a module that a profile may load", text, LOADABLE),
        "[\"tcp_bbr\"]",
    ),
    Field::new("limits", limits::value).ordered().for_each(
        |text| one_of("a limit", text, &["memlock", "nofile"]),
        "{ memlock = \"unlimited\" }",
    ),
    Field::new("hugetlbfs", canonical::<PageSize>),
];

fn which_devices(text: &str) -> Result<String, Invalid> {
    let lower = text.to_lowercase().replace("0x", "");
    let hex = |digits: &str, lengths: &[usize]| {
        lengths.contains(&digits.len()) && digits.chars().all(|c| c.is_ascii_hexdigit())
    };
    match lower.split_once(':') {
        Some(("class", digits)) if hex(digits, &[2, 4]) => Ok(lower),
        Some(("vendor", digits)) if hex(digits, &[4]) => Ok(lower),
        _ => CLASSES
            .iter()
            .find(|(name, _)| *name == lower)
            .map(|(_, class)| format!("class:{class}"))
            .ok_or_else(|| {
                Invalid::new(
                    format!("`{text}` names no PCI devices"),
                    "use gpu, network, nvme, bridge, \"class:0207\" or \"vendor:15b3\"",
                )
            }),
    }
}

/// The kernel rounds down to pages, which have up to 64 KiB.
fn read_ahead(text: &str) -> Result<String, Invalid> {
    match text.parse::<Bytes>()? {
        size if size.0.is_multiple_of(64 << 10) => Ok(size.to_string()),
        _ => Err(Invalid::new(
            format!("the kernel may round a read-ahead of {text}"),
            "use a multiple of 64KiB",
        )),
    }
}

/// Below 1280, the kernel drops the interface's IPv6 addresses for good.
fn mtu(text: &str) -> Result<String, Invalid> {
    match text.parse()? {
        Count(bytes @ 1280..=65520) => Ok(bytes.to_string()),
        _ => Err(Invalid::new(
            format!("an MTU of {text} is out of range"),
            "use 1280 to 65520; RoCE commonly takes 9000",
        )),
    }
}

pub fn settings(target: &Target, machine: &Machine) -> Vec<Setting> {
    let mut settings = by_rule(target.of(Tuner::Devices), |rule| {
        match rule.key.split('.').nth(1).unwrap_or_default() {
            "pci_runtime_pm" => typed(rule, |Switch(on)| {
                let control = Value::new(if on { "auto" } else { "on" });
                let mut aims = vec![];
                for device in machine.pci_devices()? {
                    if rule_for(device, target).is_some_and(|own| own.key == rule.key) {
                        aims.push(Request::Set(
                            Knob::from(crate::knob::kinds::pci_power::PciPower {
                                address: device.address.clone(),
                            }),
                            control.clone(),
                        ));
                    }
                }
                Ok(each(rule, aims, "no such PCI device"))
            }),
            "nvme_read_ahead" => typed(rule, |size: Bytes| {
                let disks = machine.nvme_disks()?.into_iter();
                Ok(each(
                    rule,
                    disks.map(|disk| {
                        Request::Set(
                            Knob::from(crate::knob::kinds::read_ahead::ReadAhead { disk }),
                            Value::new(size.kib()),
                        )
                    }),
                    "no NVMe disk",
                ))
            }),
            "rdma_mtu" => {
                let mut aims = vec![];
                for interface in machine.rdma_interfaces()? {
                    aims.push(Request::Set(
                        crate::knob::kinds::mtu::Mtu::new(machine.host, interface)?.into(),
                        Value::new(&rule.value),
                    ));
                }
                Ok(each(rule, aims, "no RDMA interface"))
            }
            "modules" if rule.value == "true" => {
                Ok(vec![Setting::new(rule, module(rule, machine)?)])
            }
            "hugetlbfs" => typed(rule, |PageSize(page)| {
                Ok(vec![Setting::new(rule, mount(page, machine)?)])
            }),
            _ => Ok(vec![]),
        }
    });
    settings.extend(limits::settings(target, machine));
    settings
}

fn rule_for<'a>(device: &PciDevice, target: &'a Target) -> Option<&'a Rule> {
    let names = [
        format!("class:{:04x}", device.class),
        format!("class:{:02x}", device.class >> 8),
        format!("vendor:{:04x}", device.id.vendor),
    ];
    target.rule_for(RUNTIME_PM, names)
}

fn module(rule: &Rule, machine: &Machine) -> Reading<Request> {
    let unsupported = |why: &str| Request::Unsupported(why.to_owned());
    let Some(name) = rule
        .key
        .below(MODULES)
        .filter(|name| LOADABLE.contains(name))
        .and_then(Name::new)
    else {
        return Ok(unsupported("a profile may not load this module"));
    };
    let peermem = &*name == "nvidia_peermem";
    Ok(match machine.module(&name)? {
        Module::Present => Request::Met("it is loaded".to_owned()),
        _ if peermem && machine.has_unified_memory()? => {
            unsupported("GPUDirect RDMA does not work on a GB10")
        }
        Module::Missing => unsupported("this kernel has no such module"),
        Module::Loadable if !machine.host.takes_actions() => {
            unsupported("no module is loaded under --root")
        }
        Module::Loadable if peermem && !machine.accepts_peer_memory()? => {
            unsupported("this RDMA stack has no peer memory; NCCL can use DMA-BUF")
        }
        Module::Loadable => Request::Set(
            Knob::from(crate::knob::kinds::module::Module { name }),
            Value::new("loaded"),
        ),
    })
}

fn mount(page: Bytes, machine: &Machine) -> Reading<Request> {
    Ok(if !machine.pools()?.iter().any(|pool| pool.page == page) {
        Request::Unsupported(format!("this kernel has no {page} pages"))
    } else if machine.host.takes_actions() {
        Request::Set(
            Knob::from(crate::knob::kinds::hugetlbfs::Hugetlbfs { page }),
            Value::new("mounted"),
        )
    } else {
        Request::Unsupported("nothing is mounted under --root".to_owned())
    })
}
