//! Whether the boot loader is one that a drop-in in /etc/default/grub.d reaches.

use crate::config::cmdline::CommandLine;
use crate::config::grub::{GRUB_CFG, GrubMenu, MKCONFIG};
use crate::host::{Host, Reading};

const RED_HATS_MKCONFIG: &str = "/usr/sbin/grub2-mkconfig";

pub fn why_not_grub(host: &Host, running: &CommandLine) -> Reading<Option<String>> {
    let Some(script) = host.text(MKCONFIG)? else {
        if host.exists(RED_HATS_MKCONFIG)? {
            return Ok(Some("this system's GRUB 2 does not read grub.d".to_owned()));
        }
        return Ok(Some(format!("there is no {MKCONFIG}")));
    };
    if !script.contains("default/grub.d") {
        return Ok(Some(format!("{MKCONFIG} does not read grub.d")));
    }
    if !host.exists(GRUB_CFG)? {
        return Ok(Some(format!("there is no {GRUB_CFG}")));
    }
    // GRUB names the image to each kernel that it starts. systemd-boot, a unified kernel image and
    // U-Boot do not, and GRUB's packages are often still installed beside them.
    if running.named("BOOT_IMAGE").is_empty() {
        return Ok(Some("GRUB did not start this kernel".to_owned()));
    }
    Ok(None)
}

/// False if grub.cfg cannot be read, as it often can only by root. An apply is root, and puts what
/// is lacking into our drop-in.
pub fn next_boot_lacks(host: &Host, wanted: &CommandLine) -> bool {
    let Ok(Some(text)) = host.text(GRUB_CFG) else {
        return false;
    };
    match GrubMenu::parse(&text).default_entry(host) {
        Ok(Some(entry)) => !entry.lacks(wanted).is_empty(),
        Ok(None) | Err(_) => false,
    }
}
