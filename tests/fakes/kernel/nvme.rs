//! The stand-in's NVMe controllers.
//!
//! A controller keeps feature N in the file `feature-N` of its folder in /sys, and lacks the
//! features that have no file. A rule that rejects `/dev/nvme0` gives that errno to each command,
//! and one that rejects a feature's file gives that NVMe status to each set.

use std::fs;

use nix::errno::Errno;
use serde_json::{Value, json};

use crate::Kernel;

/// With the flag "do not retry", as QEMU's controller gives it.
const INVALID_FIELD: i32 = 0x4002;

fn completion(status: i32, result: u32) -> Value {
    json!({"status": status, "result": result})
}

impl Kernel {
    pub fn get_nvme_feature(&self, controller: &str, feature: &str) -> nix::Result<Value> {
        let path = self.nvme_feature(controller, feature)?;
        match self.get(&path).parse() {
            Ok(value) => Ok(completion(0, value)),
            Err(_) => Ok(completion(INVALID_FIELD, 0)),
        }
    }

    pub fn set_nvme_feature(
        &self,
        controller: &str,
        feature: &str,
        value: &str,
    ) -> nix::Result<Value> {
        let path = self.nvme_feature(controller, feature)?;
        if !self.file(&path).exists() {
            return Ok(completion(INVALID_FIELD, 0));
        }
        if let Some(&status) = self.0.rejects.get(&path) {
            return Ok(completion(status, 0));
        }
        fs::write(self.file(&path), format!("{value}\n")).unwrap();
        Ok(completion(0, 0))
    }

    fn nvme_feature(&self, controller: &str, feature: &str) -> nix::Result<String> {
        let folder = format!("/sys/class/nvme/{controller}");
        self.check_exists(&folder)?;
        self.check_rejects(&format!("/dev/{controller}"))?;
        if self.get(&format!("{folder}/state")) != "live" {
            return Err(Errno::EAGAIN);
        }
        Ok(format!("{folder}/feature-{feature}"))
    }
}
