//! The knobs of network interfaces. An interface is known by its index: its name can pass to another.

use super::{Fault, Knob, Name, SysctlKey, Value};
use crate::host::{Host, Namespace, Reading};

/// What has become of a knob since it was journaled.
pub enum Lookup {
    At(Knob),
    /// An interface of the same name has our value: ours may have come back under a new index.
    PerhapsAt(Knob),
    /// Its interface no longer exists, and neither does our value.
    Gone,
}

impl SysctlKey {
    /// The interface that it belongs to. `all` and `default` are none.
    fn interface(&self) -> Option<String> {
        let (_, interface, _) = self.by_interface()?;
        (!["all", "default"].contains(&interface)).then(|| interface.replace('/', "."))
    }

    fn on_interface(&self, interface: &str) -> Option<Self> {
        let (folder, _, setting) = self.by_interface()?;
        Self::for_interface(folder, interface, setting)
    }

    pub(super) fn is_default(&self) -> bool {
        matches!(self.by_interface(), Some((_, "default", _)))
    }

    /// A default reaches the interfaces that have no value of their own; some of IPv6's `all` overwrite them all.
    pub(super) fn reaches_interfaces(&self) -> bool {
        self.is_default() || matches!(self.by_interface(), Some(("net.ipv6.conf", "all", _)))
    }

    /// The knobs that it reaches.
    pub(super) fn on_every_interface(&self, host: &Host) -> Reading<Vec<Knob>> {
        let Some((folder, own, _)) = self.by_interface().filter(|_| self.reaches_interfaces())
        else {
            return Ok(vec![]);
        };
        let mut knobs = vec![];
        for name in host.list(&format!("/proc/sys/{}", folder.replace('.', "/")))? {
            if let Some(key) = self.on_interface(&name)
                && !["all", own].contains(&name.as_str())
            {
                knobs.push(Knob::for_sysctl(host, key)?);
            }
        }
        Ok(knobs)
    }
}

impl Knob {
    pub fn for_sysctl(host: &Host, key: SysctlKey) -> Reading<Self> {
        let ifindex = key
            .interface()
            .map_or(Ok(None), |name| host.interface_index(&name))?;
        Ok(Self::Sysctl { key, ifindex })
    }

    pub fn for_mtu(host: &Host, interface: Name) -> Reading<Self> {
        Ok(Self::Mtu {
            ifindex: host.interface_index(&interface)?,
            interface,
        })
    }

    fn interface(&self) -> Option<(String, Option<u32>)> {
        match self {
            Self::Sysctl { key, ifindex } => Some((key.interface()?, *ifindex)),
            Self::Mtu { interface, ifindex } => Some((interface.to_string(), *ifindex)),
            _ => None,
        }
    }

    fn on_interface(&self, name: &str, ifindex: Option<u32>) -> Option<Self> {
        match self {
            Self::Sysctl { key, .. } => Some(Self::Sysctl {
                key: key.on_interface(name)?,
                ifindex,
            }),
            Self::Mtu { .. } => Some(Self::Mtu {
                interface: Name::new(name)?,
                ifindex,
            }),
            _ => None,
        }
    }

    /// The default that a new interface takes this knob's first value from.
    pub fn inherits_from(&self) -> Option<Self> {
        let Self::Sysctl { key, .. } = self else {
            return None;
        };
        key.interface()?;
        Some(Self::Sysctl {
            key: key.on_interface("default")?,
            ifindex: None,
        })
        .filter(Self::is_inherited)
    }

    /// Whether it is a default that new interfaces start with. IPv6's MTU comes from the link instead.
    pub fn is_inherited(&self) -> bool {
        matches!(self, Self::Sysctl { key, .. } if key.is_default() && !key.name().ends_with(".mtu"))
    }

    /// The knobs that inherit from this one.
    pub fn heirs(&self, host: &Host) -> Reading<Vec<Self>> {
        match self {
            Self::Sysctl { key, .. } if self.is_inherited() && host.shares(Namespace::Network) => {
                key.on_every_interface(host)
            }
            _ => Ok(vec![]),
        }
    }

    /// `ours` is what we left in it, if that is known. A knob that cannot be traced stays as it is.
    pub fn look_up(&self, host: &Host, ours: Option<&Value>) -> Lookup {
        let unchanged = || Lookup::At(self.clone());
        let Some((name, index)) = self.interface() else {
            return unchanged();
        };
        if !host.shares(Namespace::Network) {
            return unchanged();
        }
        let namesake = self.on_interface(&name, host.interface_index(&name).unwrap_or(index));
        // Format 1 has only the name.
        let Some(index) = index else {
            return namesake.map_or_else(unchanged, Lookup::At);
        };
        match (host.interface_name(index), self) {
            (Err(_), _) => unchanged(),
            (Ok(Some(name)), _) => self
                .on_interface(&name, Some(index))
                .map_or_else(unchanged, Lookup::At),
            // An interface that moves to another namespace keeps its MTU, and may come back under a new index.
            (Ok(None), Self::Mtu { .. }) => {
                match namesake.and_then(|knob| Some((knob.read(host).ok()?, knob))) {
                    Some((mtu, _)) if ours.is_some_and(|ours| *ours != mtu) => Lookup::Gone,
                    Some((_, namesake)) => Lookup::PerhapsAt(namesake),
                    None => unchanged(),
                }
            }
            (Ok(None), _) => Lookup::Gone,
        }
    }

    pub fn is_gone(&self, host: &Host) -> bool {
        matches!(self.look_up(host, None), Lookup::Gone)
    }

    pub(super) fn require_its_interface(&self, host: &Host) -> Result<(), Fault> {
        let Some((name, Some(index))) = self.interface() else {
            return Ok(());
        };
        let found = match self {
            Self::Mtu { .. } => host.index_in_sysfs(&name)?,
            _ => host.interface_index(&name)?,
        };
        if found == Some(index) {
            return Ok(());
        }
        Err(Fault::Away(format!(
            "the interface that was {name}, with index {index}, is not here"
        )))
    }
}
