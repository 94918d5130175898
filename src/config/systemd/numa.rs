//! The NUMA policy that systemd takes for itself, and that all it starts inherits.

use std::fmt;

use super::Unit;
use crate::units::IdSet;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NumaMode {
    Default,
    Local,
    Preferred,
    Bind,
    Interleave,
}

impl NumaMode {
    pub const ALL: [Self; 5] = [
        Self::Default,
        Self::Local,
        Self::Preferred,
        Self::Bind,
        Self::Interleave,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::Local => "local",
            Self::Preferred => "preferred",
            Self::Bind => "bind",
            Self::Interleave => "interleave",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mode| mode.name() == name)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ManagerNuma {
    pub mode: NumaMode,
    pub nodes: IdSet,
}

impl ManagerNuma {
    /// With the last file that has a part in it.
    pub fn set_by(settings: &Unit) -> Option<(Self, &str)> {
        let mut mode = None;
        let mut nodes = IdSet::default();
        let mut file = "";
        for directive in &settings.directives {
            if directive.section != "Manager" {
                continue;
            }
            match (directive.name.as_str(), directive.value.as_str()) {
                ("NUMAPolicy", "") => mode = None,
                ("NUMAPolicy", name) => mode = NumaMode::named(name).or(mode),
                ("NUMAMask", "") => nodes = IdSet::default(),
                ("NUMAMask", list) => {
                    nodes = IdSet::union_of([&nodes, &list.parse().unwrap_or_default()]);
                }
                _ => continue,
            }
            file = &directive.file;
        }
        Some((Self { mode: mode?, nodes }, file))
    }

    /// Masks add up, so an empty one comes first and drops those of earlier files.
    pub fn lines(&self) -> String {
        let mut lines = format!("NUMAPolicy={}\nNUMAMask=\n", self.mode.name());
        if !self.nodes.is_empty() {
            lines += &format!("NUMAMask={}\n", self.nodes);
        }
        lines
    }

    /// As /proc/PID/numa_maps spells it.
    pub fn in_numa_maps(&self) -> String {
        match self.mode {
            NumaMode::Default | NumaMode::Local => self.mode.name().to_owned(),
            NumaMode::Preferred => format!("prefer:{}", self.nodes),
            NumaMode::Bind | NumaMode::Interleave => format!("{}:{}", self.mode.name(), self.nodes),
        }
    }
}

impl fmt::Display for ManagerNuma {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NUMA policy {}", self.mode.name())?;
        if !self.nodes.is_empty() {
            write!(f, " on {}", self.nodes)?;
        }
        Ok(())
    }
}
