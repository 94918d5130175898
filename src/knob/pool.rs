//! A pool of huge pages of one size on one node.

use serde::{Deserialize, Serialize};

use super::access::write_attribute;
use super::{Fault, Value};
use crate::host::{Host, Reading};
use crate::units::Bytes;

const COMPACTIONS: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pool {
    pub page: Bytes,
    /// None on a kernel without NUMA.
    pub node: Option<u32>,
}

impl Pool {
    pub fn folder(node: Option<u32>) -> String {
        node.map_or_else(
            || "/sys/kernel/mm/hugepages".to_owned(),
            |n| format!("/sys/devices/system/node/node{n}/hugepages"),
        )
    }

    pub fn file(&self, name: &str) -> String {
        format!(
            "{}/hugepages-{}kB/{name}",
            Self::folder(self.node),
            self.page.kib()
        )
    }

    fn surplus(&self, host: &Host) -> Reading<u64> {
        Ok(host.parsed(&self.file("surplus_hugepages"))?.unwrap_or(0))
    }

    /// Without surplus pages: writing those back would make them permanent.
    pub fn pages(&self, host: &Host) -> Reading<Option<u64>> {
        let Some(pages) = host.parsed::<u64>(&self.file("nr_hugepages"))? else {
            return Ok(None);
        };
        Ok(Some(pages.saturating_sub(self.surplus(host)?)))
    }

    pub(super) fn read(&self, host: &Host) -> Result<u64, Fault> {
        self.pages(host)?
            .ok_or_else(|| Fault::Missing(format!("there is no {}", self.file("nr_hugepages"))))
    }

    /// The kernel reports success however few pages it found.
    pub(super) fn write(&self, host: &Host, pages: u64) -> Result<(), Fault> {
        self.take_back_idle_surplus(host)?;
        let mut granted = 0;
        for attempt in 0..=COMPACTIONS {
            if attempt > 0 {
                host.write_attribute("/proc/sys/vm/compact_memory", "1")
                    .ok();
            }
            write_attribute(host, &self.file("nr_hugepages"), &Value::new(pages))?;
            granted = self.read(host)?;
            if granted >= pages {
                return Ok(());
            }
        }
        Err(Fault::Failed(format!(
            "granted {granted} of {pages}: memory is too fragmented; ask for fewer, or apply at boot"
        )))
    }

    /// While another node's pages are in use, a shrinking pool can mark its free pages as surplus, and then keeps them.
    /// Only as part of the pool can they be freed.
    fn take_back_idle_surplus(&self, host: &Host) -> Result<(), Fault> {
        let free: u64 = host.parsed(&self.file("free_hugepages"))?.unwrap_or(0);
        let idle = free.min(self.unreleased(host)?);
        if idle == 0 {
            return Ok(());
        }
        write_attribute(
            host,
            &self.file("nr_hugepages"),
            &Value::new(self.read(host)? + idle),
        )
    }

    /// Pages that a shrunken pool gives up only when their users exit.
    pub(super) fn unreleased(&self, host: &Host) -> Reading<u64> {
        let on_demand = host.parsed(
            &Self {
                node: None,
                ..*self
            }
            .file("nr_overcommit_hugepages"),
        )?;
        Ok(self.surplus(host)?.saturating_sub(on_demand.unwrap_or(0)))
    }
}
