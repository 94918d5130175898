//! NVML where the GPU Operator keeps it.
//!
//! The Operator's driver container loads the module, and then mounts its own root folder on the
//! host. The host has no library of its own, and this one comes and goes with that container.

use std::path::PathBuf;

use super::{Error, NvmlFile};
use crate::host::{Host, cause, is_missing};

const ROOT: &str = "/run/nvidia/driver";
const LIBRARY_FOLDERS: [&str; 3] = [
    "usr/lib/x86_64-linux-gnu",
    "usr/lib/aarch64-linux-gnu",
    "usr/lib64",
];
/// A driver container that runs without the Operator makes no such folder.
const VALIDATIONS: &str = "/run/nvidia/validations";
/// The first is written by the driver container's probe, the second by the Operator's validator.
const SIGNS_OF_READINESS: [&str; 2] = [".driver-ctr-ready", "driver-ready"];

impl Host {
    /// None if no driver container has a library here.
    pub(super) fn driver_containers_library(&self) -> Option<NvmlFile> {
        // Code from a tree is not run, unless a test has named a program for that tree.
        if !self.takes_actions() || self.exists(ROOT) != Ok(true) {
            return None;
        }
        for folder in LIBRARY_FOLDERS {
            let path = format!("{ROOT}/{folder}/{}", super::LIBRARY_NAME);
            if self.metadata(&path).is_err_and(|error| is_missing(&error)) {
                continue;
            }
            return Some(match self.usable_library(&path) {
                Ok(file) => NvmlFile::DriverContainers(file),
                Err(error) => NvmlFile::Unusable(error),
            });
        }
        None
    }

    fn usable_library(&self, path: &str) -> Result<PathBuf, Error> {
        // A client would keep a container that is restarting from unloading the module.
        if !self.is_driver_container_ready() {
            return Err(Error::no_library(format!(
                "the GPU Operator's driver in {ROOT} is not ready"
            )));
        }
        let real = self
            .resolve(path)
            .map_err(|error| Error::other(format!("{path} is not loaded: {}", cause(&error))))?;
        if !self.only_root_can_replace(&real) {
            return Err(Error::other(format!(
                "{real} is not loaded, since a user other than root could replace it; \
                 make it and its folders root's alone"
            )));
        }
        Ok(self.outside_path(&real).into())
    }

    fn is_driver_container_ready(&self) -> bool {
        if self.exists(VALIDATIONS) == Ok(false) {
            return true;
        }
        SIGNS_OF_READINESS
            .iter()
            .any(|sign| self.exists(&format!("{VALIDATIONS}/{sign}")) == Ok(true))
    }
}
