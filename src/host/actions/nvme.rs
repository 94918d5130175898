//! Get Features and Set Features, through the NVMe driver's ioctl for admin commands.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::libc;
use serde::Deserialize;

use crate::host::Host;

const SET_FEATURES: u8 = 0x09;
const GET_FEATURES: u8 = 0x0a;

/// `struct nvme_passthru_cmd` of linux/nvme_ioctl.h.
#[repr(C)]
#[derive(Default)]
struct AdminCommand {
    opcode: u8,
    flags: u8,
    reserved: u16,
    /// Zero, as in the driver's own commands for a feature of the whole controller.
    namespace: u32,
    dwords_2_and_3: [u32; 2],
    metadata: u64,
    data: u64,
    metadata_length: u32,
    data_length: u32,
    /// The feature. With its higher bits clear, a get reads the current value and a set saves none.
    dword_10: u32,
    dword_11: u32,
    dwords_12_to_15: [u32; 4],
    /// Zero is the driver's own limit. A shorter one could make it reset a busy controller.
    timeout_ms: u32,
    result: u32,
}

const _: () = assert!(size_of::<AdminCommand>() == 72);

/// A controller's answer.
#[derive(Debug, Clone, Copy, Deserialize)]
pub struct Completion {
    /// Zero for success.
    pub status: u16,
    pub result: u32,
}

impl Host {
    /// `controller` is a name like `nvme0`.
    pub fn get_nvme_feature(&self, controller: &str, feature: u8) -> io::Result<Completion> {
        let command = AdminCommand {
            opcode: GET_FEATURES,
            dword_10: feature.into(),
            ..AdminCommand::default()
        };
        let words = ["nvme-get-feature", controller, &feature.to_string()];
        self.query(&words, || Ok(self.submit(controller, command)?))
    }

    /// The value lasts until the controller is reset.
    pub fn set_nvme_feature(
        &self,
        controller: &str,
        feature: u8,
        value: u32,
    ) -> io::Result<Completion> {
        tracing::debug!("set feature {feature:#04x} of {controller} = {value:#x}");
        let command = AdminCommand {
            opcode: SET_FEATURES,
            dword_10: feature.into(),
            dword_11: value,
            ..AdminCommand::default()
        };
        let words = [
            "nvme-set-feature",
            controller,
            &feature.to_string(),
            &value.to_string(),
        ];
        self.change(&words, || self.submit(controller, command))
    }

    fn submit(&self, controller: &str, mut command: AdminCommand) -> nix::Result<Completion> {
        let device = self
            .open(&format!("/dev/{controller}"), OFlag::O_RDONLY)
            .map_err(errno)?;
        // A container can be given any device under this name.
        let number = device.metadata().map_err(errno)?.rdev();
        let number = format!("{}:{}", libc::major(number), libc::minor(number));
        if self.text(&format!("/sys/class/nvme/{controller}/dev")) != Ok(Some(number)) {
            return Err(Errno::ENODEV);
        }
        let request = libc::_IOWR::<AdminCommand>(b'N'.into(), 0x41);
        // SAFETY: the descriptor is open, and `command` has the layout that this request reads and
        // writes. Both of its lengths are zero, so the kernel touches no other memory.
        let status = unsafe { libc::ioctl(device.as_raw_fd(), request, &raw mut command) };
        Ok(Completion {
            status: Errno::result(status)? as u16,
            result: command.result,
        })
    }
}

fn errno(error: io::Error) -> Errno {
    Errno::try_from(error).unwrap_or(Errno::EIO)
}
