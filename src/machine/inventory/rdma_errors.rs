//! The error counters of RDMA ports. Each read asks the card's firmware, so only doctor does it.

use std::time::Duration;

use procfs::{FromRead, Uptime};

use super::RdmaPort;
use crate::machine::Machine;

#[derive(Debug)]
pub struct RdmaErrors {
    pub ports: Vec<PortErrors>,
    /// The counters have run since about then.
    pub uptime: Option<Duration>,
}

/// A counter is none where the port lacks it. A virtual function's reads `N/A (no PMA)`.
#[derive(Debug)]
pub struct PortErrors {
    pub port: RdmaPort,
    pub link_downed: Option<u64>,
    pub symbol_errors: Option<u64>,
}

impl Machine<'_> {
    pub(super) fn rdma_errors(&self, all: &[RdmaPort]) -> RdmaErrors {
        let mut ports = vec![];
        for port in all {
            if port.is_for_jobs() {
                ports.push(PortErrors {
                    link_downed: self.value(&port.file("counters/link_downed")),
                    symbol_errors: self.value(&port.file("counters/symbol_error")),
                    port: port.clone(),
                });
            }
        }
        let uptime = Uptime::from_read(self.text("/proc/uptime").as_bytes()).ok();
        RdmaErrors {
            ports,
            uptime: uptime.and_then(|time| Duration::try_from_secs_f64(time.uptime).ok()),
        }
    }
}
