//! Network interfaces by index, which a rename keeps and a new interface of the same name does not get.

use nix::errno::Errno;
use nix::net::if_::{if_indextoname, if_nametoindex};

use super::{Host, Reading, Unreadable};

const CLASS: &str = "/sys/class/net";

/// The kernel is asked directly, since /sys shows the namespace of whoever mounted it, which need not be ours.
fn answer<T>(result: nix::Result<T>) -> Reading<Option<T>> {
    match result {
        Ok(found) => Ok(Some(found)),
        Err(Errno::ENODEV | Errno::ENXIO) => Ok(None),
        Err(errno) => Err(Unreadable::new(
            "the list of network interfaces",
            &errno.into(),
        )),
    }
}

impl Host {
    pub fn interface_index(&self, name: &str) -> Reading<Option<u32>> {
        if self.has_real_kernel() {
            answer(if_nametoindex(name))
        } else {
            self.index_in_sysfs(name)
        }
    }

    pub fn index_in_sysfs(&self, name: &str) -> Reading<Option<u32>> {
        self.parsed(&format!("{CLASS}/{name}/ifindex"))
    }

    pub fn interface_name(&self, index: u32) -> Reading<Option<String>> {
        if self.has_real_kernel() {
            // nix misses the null that stands for "no such interface", and gives an empty name.
            let name = answer(if_indextoname(index))?.filter(|name| !name.is_empty());
            return Ok(name.map(|name| name.to_string_lossy().into_owned()));
        }
        let names = self.list(CLASS)?;
        if names.is_empty() {
            return Err(Unreadable::because(CLASS, "it lists no interface at all"));
        }
        for name in names {
            if self.index_in_sysfs(&name)? == Some(index) {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }
}
