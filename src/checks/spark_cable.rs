//! The cable between two DGX Sparks.

use super::spark::on_spark;
use super::{Check, Facts, Verdict};

const MELLANOX: u16 = 0x15b3;

pub const CHECKS: &[Check] = &[("spark.connectx", |facts| on_spark(facts, connectx))];

/// Without a cable, the chip leaves the bus soon after boot.
fn connectx(facts: &Facts) -> Verdict {
    let machine = facts.machine;
    let active = machine.rdma.iter().filter(|port| port.active).count();
    if active > 0 {
        Verdict::ok(format!("{active} RDMA devices are active"))
    } else if machine
        .pci
        .iter()
        .any(|device| device.id.vendor == MELLANOX)
    {
        Verdict::not_applicable("no cable, or the other end is off")
    } else {
        Verdict::not_applicable("no cable, so the ConnectX-7 is off the bus")
    }
}
