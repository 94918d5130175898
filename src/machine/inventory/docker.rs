//! How Docker is set up.

use crate::machine::Machine;

#[derive(Debug)]
pub struct Docker {
    /// Whether it has the hook, or a CDI specification, to give containers a GPU.
    pub has_hook: bool,
    /// In lower case, since Docker ignores the case of its keys.
    pub config: serde_json::Value,
}

impl Machine<'_> {
    pub(super) fn docker(&self) -> Docker {
        Docker {
            has_hook: self.has_docker_hook(),
            config: self.docker_config(),
        }
    }

    fn has_docker_hook(&self) -> bool {
        self.has_program("nvidia-container-runtime-hook")
            || self.has_files_in("/etc/cdi")
            || self.has_files_in("/run/cdi")
    }

    fn docker_config(&self) -> serde_json::Value {
        let text = self.text("/etc/docker/daemon.json");
        serde_json::from_str(&text.trim().to_lowercase()).unwrap_or_default()
    }
}
