//! Interrupt coalescing of NVMe controllers, and read-ahead of NFS shares.

use std::collections::BTreeSet;

use super::field::{Expanded, Inputs};
use crate::config::mountinfo;
use crate::knob::kinds::nfs_read_ahead::NfsReadAhead;
use crate::knob::kinds::nvme_coalescing::NvmeCoalescing;
use crate::knob::{Name, Value};
use crate::target::{Obstacle, Rule};
use crate::units::{Bytes, Switch};

const STORAGE_BASE_CLASS: u16 = 0x01;

/// Only the PCI bus is searched, since a controller on a fabric raises no interrupts.
pub fn nvme_coalescing(rule: &Rule, &Inputs { machine, .. }: &Inputs) -> Expanded {
    let Switch(on) = rule.value.parse()?;
    let value = Value::new(if on {
        NvmeCoalescing::ON
    } else {
        NvmeCoalescing::OFF
    });
    let mut settings = vec![];
    for device in machine.pci_devices()? {
        if device.class >> 8 != STORAGE_BASE_CLASS {
            continue;
        }
        match NvmeCoalescing::at(machine.host, &device.address) {
            Ok(Some(knob)) => settings.push(rule.set(knob, value.clone())),
            Ok(None) => {}
            Err(unreadable) => settings.push(rule.blocked(unreadable)),
        }
    }
    if settings.is_empty() {
        return Err(Obstacle::unsupported("no NVMe controller on the PCI bus"));
    }
    Ok(settings)
}

pub fn nfs_read_ahead(rule: &Rule, &Inputs { machine, .. }: &Inputs) -> Expanded {
    let size: Bytes = rule.value.parse()?;
    let mut devices = BTreeSet::new();
    for mount in mountinfo::nfs_mounts(machine.host)? {
        devices.extend(Name::new(&mount.device));
    }
    let mut knobs = vec![];
    for device in devices {
        knobs.push(NfsReadAhead::new(machine.host, device)?);
    }
    rule.set_each(knobs, Value::new(size.kib()), "no NFS share is mounted")
}
