//! A fixture machine that boots through GRUB.

use super::Machine;

pub const GRUB_CFG: &str = "/boot/grub/grub.cfg";
pub const GRUB_DROP_IN: &str = "/etc/default/grub.d/zz-dgx-tune.cfg";

impl Machine {
    pub fn with_grub(mut self) -> Self {
        self.set(
            "/usr/sbin/grub-mkconfig",
            "for x in ${sysconfdir}/default/grub.d/*.cfg ; do",
        );
        self.set("/etc/default/grub", "GRUB_CMDLINE_LINUX_DEFAULT=\"quiet\"");
        self.set("/boot/vmlinuz-6.8.0-45", "");
        self.update_grub();
        self.chmod(GRUB_CFG, 0o600);
        self.boot_through_grub();
        self.with_stand_in()
    }

    /// Someone else's, such as that of a kernel's package.
    pub fn update_grub(&self) {
        self.outside.write("kernel.log", "");
        self.write(GRUB_CFG, self.by_hand("grub-mkconfig"));
    }

    /// Installs another package's drop-in, and boots with it.
    pub fn boot_with_drop_in(&mut self, name: &str, text: &str) {
        self.set(&format!("/etc/default/grub.d/{name}"), text);
        self.update_grub();
        self.boot_through_grub();
    }

    /// Reboots into the first entry of grub.cfg.
    pub fn boot_through_grub(&mut self) {
        self.reboot();
        self.set("/proc/cmdline", format!("BOOT_IMAGE={}", self.next_boot()));
    }

    /// The image and the parameters of the first entry.
    pub fn next_boot(&self) -> String {
        let text = self.read(GRUB_CFG);
        let line = text.lines().find_map(|line| line.strip_prefix("\tlinux\t"));
        let mut words = vec![];
        for word in line.expect("an entry has a kernel").split_whitespace() {
            assert!(!word.contains(';') || word.starts_with('\''), "{word}");
            words.push(word.trim_matches('\''));
        }
        words.join(" ")
    }

    pub fn ran_grub_mkconfig(&self) -> bool {
        self.steps().iter().any(|step| step == "run grub-mkconfig")
    }
}
