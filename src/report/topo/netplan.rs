//! The netplan file for a Spark's cables.

use schemars::JsonSchema;
use serde::Serialize;

use crate::machine::topology::{InterfacePlan, PlannedAddresses};
use crate::report::page::Page;
use crate::report::{Detail, Report};

/// The name in NVIDIA's playbook, so that this file replaces that one.
const PATH: &str = "/etc/netplan/40-cx7.yaml";

#[derive(Serialize, JsonSchema)]
pub struct Netplan {
    /// Where the file belongs. dgx-tune does not write it.
    path: &'static str,
    /// What text output prints.
    text: String,
}

impl Netplan {
    pub fn new(interfaces: &[InterfacePlan]) -> Self {
        let mut text = format!(
            "# Save this as {PATH} with mode 600, and run `sudo netplan apply`.\n\
             # If that file exists, compare them first: a half that is down shows no address.\n\
             # The other Spark needs the same subnets and MTU, with addresses of its own:\n\
             # if one Spark's end in .10, let the other's end in .11.\n\
             network:\n  version: 2\n  ethernets:\n"
        );
        for interface in interfaces {
            text += &format!("    {}:\n", interface.name);
            for line in settings(interface) {
                text += &format!("      {line}\n");
            }
        }
        Self { path: PATH, text }
    }
}

fn settings(interface: &InterfacePlan) -> Vec<String> {
    let mut lines = vec!["dhcp4: false".to_owned()];
    if let Some(mtu) = interface.mtu {
        lines.push(format!("mtu: {mtu}"));
    }
    match &interface.addresses {
        PlannedAddresses::Kept(addresses) => {
            lines.push("addresses:".to_owned());
            for address in addresses {
                let remark = match address.prefix {
                    Some(_) => "as it is now",
                    None => "check the prefix length, which no route shows",
                };
                lines.push(format!("  - {address}  # {remark}"));
            }
        }
        PlannedAddresses::New(address) => {
            lines.push("addresses:".to_owned());
            lines.push(format!("  - {address}  # new"));
        }
        PlannedAddresses::Unknown(address) => {
            lines.push("# Its addresses could not be read. Put them here, or use:".to_owned());
            lines.push(format!("# addresses: [{address}]"));
        }
        PlannedAddresses::OnVlan => {
            lines.push("# Its address is on another interface, such as a VLAN.".to_owned());
        }
    }
    lines
}

impl Report for Netplan {
    fn is_data(&self) -> bool {
        true
    }

    fn text(&self, page: &mut Page, _: Detail) {
        page.exact(&self.text);
    }
}
