//! How locked down the machine is.

use schemars::JsonSchema;
use serde::Serialize;

use crate::config::lockdown;
use crate::machine::Machine;

const SECURE_BOOT: &str =
    "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";

#[derive(Debug, Serialize, JsonSchema)]
pub struct Security {
    pub secure_boot: Option<bool>,
    pub lockdown: Option<String>,
    /// `AppArmor`, or `SELinux` with its mode.
    pub access_control: Option<String>,
    /// The kernel's level, 0 to 2.
    pub aslr: Option<u8>,
    pub dmesg_restricted: Option<bool>,
}

impl Machine<'_> {
    pub(super) fn security(&self) -> Security {
        Security {
            secure_boot: self.secure_boot(),
            lockdown: self.or_gap(lockdown::mode(self.host)),
            access_control: self.access_control(),
            aslr: self.value("/proc/sys/kernel/randomize_va_space"),
            dmesg_restricted: self
                .word("/proc/sys/kernel/dmesg_restrict")
                .map(|on| on == "1"),
        }
    }

    fn secure_boot(&self) -> Option<bool> {
        let bytes = self.host.read_bytes(SECURE_BOOT).ok()?;
        // Four bytes of attributes come before the value.
        Some(*bytes.get(4)? == 1)
    }

    fn access_control(&self) -> Option<String> {
        let selinux = self.word("/sys/fs/selinux/enforce");
        let apparmor = self.word("/sys/module/apparmor/parameters/enabled");
        let name = match (selinux.as_deref(), apparmor.as_deref()) {
            (Some("1"), _) => "SELinux (enforcing)",
            (Some(_), _) => "SELinux (permissive)",
            (None, Some("Y")) => "AppArmor",
            (None, _) => return None,
        };
        Some(name.to_owned())
    }
}
