//! A PCI device's configuration space, and who holds the device.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use nix::fcntl::OFlag;

use super::{Host, Reading, Unreadable, if_present};

pub const PCI_DEVICES: &str = "/sys/bus/pci/devices";
const DRIVERS: &str = "/sys/bus/pci/drivers";

/// Every device has this register, and it is beyond the 64 bytes that an ordinary user may read.
const LAST_BASIC_REGISTER: u16 = 0xfc;
const FIRST_EXTENDED_CAPABILITY: u16 = 0x100;
/// The list of a broken device may loop.
const MOST_CAPABILITIES: usize = 1024;

/// Whether this driver keeps a device for a VM. vfio-pci has variants, such as
/// `nvgrace_gpu_vfio_pci`.
pub fn passes_through(driver: &str) -> bool {
    driver.contains("vfio") || driver == "pci-stub" || driver == "pciback"
}

/// Only the registers that are asked for are read, since each is a slow call to the hardware.
pub struct ConfigSpace {
    path: String,
    file: File,
}

fn config_path(address: &str) -> String {
    format!("{PCI_DEVICES}/{address}/config")
}

impl ConfigSpace {
    /// None if the device is not on the bus.
    pub fn open(host: &Host, address: &str) -> Reading<Option<Self>> {
        let path = config_path(address);
        let Some(file) = if_present(&path, host.open(&path, OFlag::O_RDONLY))? else {
            return Ok(None);
        };
        let space = Self { path, file };
        if space.dword(0)? == u32::MAX {
            return Err(space.unreadable("the device does not answer"));
        }
        if space.dword_if_shown(LAST_BASIC_REGISTER)?.is_none() {
            return Err(Unreadable {
                errno: Some(Errno::EACCES),
                ..space.unreadable("only root can read PCI capabilities")
            });
        }
        Ok(Some(space))
    }

    pub fn dword(&self, offset: u16) -> Reading<u32> {
        self.dword_if_shown(offset)?
            .ok_or_else(|| self.unreadable("it is too short"))
    }

    fn dword_if_shown(&self, offset: u16) -> Reading<Option<u32>> {
        let mut bytes = [0; 4];
        match self.file.read_exact_at(&mut bytes, offset.into()) {
            Ok(()) => Ok(Some(u32::from_le_bytes(bytes))),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            Err(error) => Err(Unreadable::new(&self.path, &error)),
        }
    }

    /// Where a capability begins. Each header holds an id, and the offset of the next one.
    pub fn extended_capability(&self, id: u16) -> Reading<Option<u16>> {
        let mut offset = FIRST_EXTENDED_CAPABILITY;
        for _ in 0..MOST_CAPABILITIES {
            let Some(header) = self.dword_if_shown(offset)? else {
                break;
            };
            if header as u16 == id {
                return Ok(Some(offset));
            }
            offset = (header >> 20) as u16 & !3;
            if offset < FIRST_EXTENDED_CAPABILITY {
                break;
            }
        }
        Ok(None)
    }

    fn unreadable(&self, cause: &str) -> Unreadable {
        Unreadable::because(&self.path, cause)
    }
}

impl Host {
    /// The kernel makes one 16-bit access of it, which leaves the registers beside it alone.
    pub fn write_pci_word(&self, address: &str, offset: u16, word: u16) -> io::Result<()> {
        let path = config_path(address);
        tracing::debug!("write {path} at {offset:#x} = {word:#06x}");
        let file = self.open(&path, OFlag::O_WRONLY)?;
        file.write_all_at(&word.to_le_bytes(), offset.into())
    }

    /// A device that is kept for a VM, anywhere below the bridge, and its driver.
    pub fn passed_through_below(&self, bridge: &str) -> Reading<Option<(String, String)>> {
        for driver in self.list(DRIVERS)? {
            if !passes_through(&driver) {
                continue;
            }
            // Beside its own files, a driver's folder has a link to each of its devices.
            for device in self.list(&format!("{DRIVERS}/{driver}"))? {
                let link = format!("{PCI_DEVICES}/{device}");
                let path = if_present(&link, self.link(&link))?.unwrap_or_default();
                if path.split('/').any(|part| part == bridge) {
                    return Ok(Some((device, driver)));
                }
            }
        }
        Ok(None)
    }
}
