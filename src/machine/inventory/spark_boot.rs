//! What a Spark will boot next, and the module options that it has booted with.

use crate::machine::Machine;

/// The initcall that sends some Sparks into a boot loop.
pub const POWER_WRAP: &str = "power_wrap_init";

#[derive(Debug, Default)]
pub struct SparkBoot {
    /// The releases that are installed.
    pub kernels: Vec<String>,
    pub grub_blacklists_power_wrap: bool,
    /// None where the module has no such option.
    pub autonomous_cppc: Option<bool>,
}

impl Machine<'_> {
    pub(super) fn spark_boot(&self) -> SparkBoot {
        let mut kernels = vec![];
        for name in self.names("/boot") {
            kernels.extend(name.strip_prefix("vmlinuz-").map(str::to_owned));
        }
        let mode = self.word("/sys/module/cppc_cpufreq/parameters/auto_sel_mode");
        SparkBoot {
            kernels,
            grub_blacklists_power_wrap: self.grub_defaults_mention(POWER_WRAP),
            autonomous_cppc: mode.map(|mode| mode != "0" && mode != "N"),
        }
    }

    fn grub_defaults_mention(&self, word: &str) -> bool {
        let mut files = vec!["/etc/default/grub".to_owned()];
        for name in self.names("/etc/default/grub.d") {
            if name.ends_with(".cfg") {
                files.push(format!("/etc/default/grub.d/{name}"));
            }
        }
        for file in files {
            for line in self.text(&file).lines() {
                let code = line.split('#').next().unwrap_or_default();
                if code.contains(word) {
                    return true;
                }
            }
        }
        false
    }
}
