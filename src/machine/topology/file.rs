//! An NCCL topology file.

use roxmltree::{Document, Node};

use super::syntax::{Flaw, Lines, lint};
use crate::host::cause;
use crate::machine::Machine;
use crate::units::IdSet;

#[derive(Debug)]
pub struct TopologyFile {
    pub cpus: Vec<ListedCpu>,
    pub devices: Vec<ListedDevice>,
    /// Those that NCCL puts up with.
    pub flaws: Vec<Flaw>,
}

#[derive(Debug)]
pub struct ListedCpu {
    pub line: usize,
    pub node: Option<u32>,
    pub affinity: Option<IdSet>,
    pub architecture: Option<String>,
}

/// A `pci` element other than a bridge. Bridges may be invented, as Azure's are.
#[derive(Debug)]
pub struct ListedDevice {
    pub line: usize,
    pub address: String,
    /// Base class and subclass.
    pub class: Option<u16>,
    pub node: Option<u32>,
    pub bridges: Vec<String>,
}

impl TopologyFile {
    pub fn parse(bytes: &[u8]) -> Result<Self, Flaw> {
        let text = String::from_utf8_lossy(bytes);
        let (fatal, flaws): (Vec<Flaw>, Vec<Flaw>) =
            lint(&text).into_iter().partition(|flaw| flaw.fatal);
        fatal.into_iter().next().map_or(Ok(()), Err)?;
        let broken = |line, what: String| Flaw {
            line: Some(line),
            what,
            fatal: true,
        };
        let document = Document::parse(&text)
            .map_err(|error| broken(error.pos().row as usize, error.to_string()))?;
        let lines = Lines::of(&text);
        let line = |element: Node| lines.number_at(element.range().start);
        let system = document.root_element();
        if !system.has_tag_name("system") || system.attribute("version") != Some("1") {
            return Err(broken(
                line(system),
                "it does not start with <system version=\"1\">".to_owned(),
            ));
        }

        let mut file = Self {
            cpus: vec![],
            devices: vec![],
            flaws,
        };
        for cpu in system
            .children()
            .filter(|element| element.has_tag_name("cpu"))
        {
            let Some(id) = cpu
                .attribute("numaid")
                .and_then(|id| id.parse::<i32>().ok())
            else {
                return Err(broken(line(cpu), "a cpu without a numaid".to_owned()));
            };
            let mask = |mask| {
                IdSet::from_mask(mask).ok_or_else(|| {
                    broken(
                        line(cpu),
                        format!("the affinity `{mask}` is not a hex mask"),
                    )
                })
            };
            let (node, affinity) = (
                id.try_into().ok(),
                cpu.attribute("affinity").map(mask).transpose()?,
            );
            file.cpus.push(ListedCpu {
                line: line(cpu),
                node,
                affinity,
                architecture: cpu.attribute("arch").map(str::to_owned),
            });
            for pci in cpu
                .descendants()
                .filter(|element| element.has_tag_name("pci"))
            {
                let address = pci
                    .attribute("busid")
                    .ok_or_else(|| broken(line(pci), "a pci without a busid".to_owned()))?
                    .to_lowercase();
                let class = pci
                    .attribute("class")
                    .and_then(|class| u16::from_str_radix(class.get(2..6)?, 16).ok());
                if class != Some(0x0604) && !pci.children().any(|child| child.has_tag_name("pci")) {
                    file.devices.push(ListedDevice {
                        line: line(pci),
                        bridges: bridges(pci, id),
                        address,
                        class,
                        node,
                    });
                }
            }
        }
        Ok(file)
    }

    pub fn device(&self, address: &str) -> Option<&ListedDevice> {
        self.devices.iter().find(|device| device.address == address)
    }
}

/// As sysfs would show them. The file has one element for a switch; sysfs has a port above it and one below.
fn bridges(pci: Node, node: i32) -> Vec<String> {
    let mut chain: Vec<&str> = pci
        .ancestors()
        .filter_map(|element| element.attribute("busid"))
        .collect();
    chain.reverse();
    let host = format!(
        "host bridge of {} on node {node}",
        chain.first().unwrap_or(&"")
    );
    let ports = chain
        .iter()
        .flat_map(|id| [format!("port above {id}"), (*id).to_owned()]);
    let mut bridges: Vec<String> = [host].into_iter().chain(ports).collect();
    bridges.pop();
    bridges
}

impl Machine<'_> {
    pub fn topology_file(&self, path: &str) -> Result<TopologyFile, Flaw> {
        let unreadable = |error| Flaw {
            line: None,
            what: cause(&error),
            fatal: true,
        };
        TopologyFile::parse(&self.host.read_bytes(path).map_err(unreadable)?)
    }
}
