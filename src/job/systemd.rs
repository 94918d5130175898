//! A job's needs as a drop-in for a service.

use super::Job;
use crate::host::FIRST_VICTIM;

impl Job {
    pub fn for_systemd(&self) -> String {
        let mut text = "[Service]\n".to_owned();
        for (name, value) in &self.variables {
            text += &format!("Environment=\"{name}={}\"\n", escape(value));
        }
        if self.has_rdma {
            text += "LimitMEMLOCK=infinity\n";
        }
        if self.is_first_victim {
            text += &format!("OOMScoreAdjust={FIRST_VICTIM}\n");
        }
        text
    }
}

/// `%` starts a specifier; `$` means nothing in `Environment=`.
fn escape(value: &str) -> String {
    value
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('%', "%%")
}
