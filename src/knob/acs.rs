//! The registers of a PCIe port's Access Control Services.

use crate::host::{ConfigSpace, Reading};

const CAPABILITY_ID: u16 = 0x000d;
const REQUEST_REDIRECT: u16 = 0x04;
const COMPLETION_REDIRECT: u16 = 0x08;
const UPSTREAM_FORWARDING: u16 = 0x10;
const EGRESS_CONTROL: u16 = 0x20;
/// What `pci=disable_acs_redir` clears.
const REDIRECT: u16 = REQUEST_REDIRECT | COMPLETION_REDIRECT | EGRESS_CONTROL;
const INTEL: u16 = 0x8086;

#[derive(Debug, Clone, Copy)]
pub struct Acs {
    /// The bits of `control` that the port has.
    offered: u16,
    control: u16,
    pub control_offset: u16,
}

impl Acs {
    /// The redirect bits that the kernel sets when it turns an IOMMU on.
    pub const KERNELS_REDIRECT: u16 = REQUEST_REDIRECT | COMPLETION_REDIRECT;

    /// None if the device has no ACS.
    pub fn of(space: &ConfigSpace) -> Reading<Option<Self>> {
        let Some(start) = space.extended_capability(CAPABILITY_ID)? else {
            return Ok(None);
        };
        let registers = space.dword(start + 4)?;
        let mut acs = Self {
            offered: registers as u16,
            control: (registers >> 16) as u16,
            control_offset: start + 6,
        };
        if has_wide_registers(space.dword(0)?) {
            acs.control_offset = start + 8;
            acs.control = space.dword(acs.control_offset)? as u16;
        }
        Ok(Some(acs))
    }

    pub fn can_redirect(self) -> bool {
        self.offered & REDIRECT != 0
    }

    pub fn redirect_bits(self) -> u16 {
        self.control & REDIRECT
    }

    /// The redirect bits with redirect on. Egress control is a site's own policy, and stays.
    pub fn redirect_bits_when_on(self) -> u16 {
        (self.offered & Self::KERNELS_REDIRECT) | (self.control & EGRESS_CONTROL)
    }

    /// The whole control register, with other redirect bits.
    pub fn control_with(self, redirect_bits: u16) -> u16 {
        (self.control & !REDIRECT) | (redirect_bits & REDIRECT)
    }

    /// PCIe leaves undefined what such a port does with traffic that one below it has redirected.
    pub fn has_forwarding_off(self) -> bool {
        self.offered & UPSTREAM_FORWARDING != 0 && self.control & UPSTREAM_FORWARDING == 0
    }
}

/// The root ports of Intel's 100 and 200 series chipsets give each register 32 bits. The list is
/// that of the kernel's `pci_quirk_intel_spt_pch_acs_match`.
fn has_wide_registers(ids: u32) -> bool {
    let is_listed = matches!(
        ids >> 16,
        0xa110..=0xa11f | 0xa167..=0xa16a | 0xa290..=0xa29f | 0xa2e7..=0xa2ee | 0x9d10..=0x9d1b
    );
    ids as u16 == INTEL && is_listed
}
