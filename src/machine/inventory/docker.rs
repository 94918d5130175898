//! How Docker is set up.

use crate::config::docker::{self, DockerOptions};
use crate::config::systemd::{Unit, UnitFolders};
use crate::host::Reading;
use crate::machine::Machine;

const UNIT: &str = "docker.service";
const FILE: &str = "/etc/docker/daemon.json";
const SNAP_UNIT: &str = "snap.docker.dockerd.service";
const SNAP_FILE: &str = "/var/snap/docker/current/config/daemon.json";

const CDI_FOLDERS: [&str; 3] = ["/etc/cdi", "/run/cdi", "/var/run/cdi"];
const CDI_KIND: &str = "nvidia.com/gpu";

#[derive(Debug)]
pub struct Docker {
    /// The snap brings its own toolkit, and does not see the host's.
    pub is_snap: bool,
    pub has_hook: bool,
    /// Whether a CDI specification, in a folder that Docker reads, describes NVIDIA's GPUs.
    pub has_cdi_specification: bool,
    pub options: Reading<DockerOptions>,
}

/// The Docker that this machine runs.
pub(super) struct Daemon {
    pub(super) is_snap: bool,
    pub(super) unit: Option<Unit>,
    pub(super) options: DockerOptions,
}

impl Machine<'_> {
    pub(super) fn docker(&self) -> Docker {
        let daemon = UnitFolders::list(self.host).and_then(|units| self.docker_daemon(&units));
        let is_snap = daemon.as_ref().is_ok_and(|daemon| daemon.is_snap);
        let options = daemon.map(|daemon| daemon.options);
        Docker {
            is_snap,
            has_hook: !is_snap && self.has_program("nvidia-container-runtime-hook"),
            has_cdi_specification: options.as_ref().is_ok_and(|it| self.has_cdi_for_gpus(it)),
            options,
        }
    }

    pub(super) fn docker_daemon(&self, units: &UnitFolders) -> Reading<Daemon> {
        let mut unit = units.read(UNIT)?;
        let is_snap = unit.is_none() && (units.has(SNAP_UNIT) || self.host.exists(SNAP_FILE)?);
        let mut file = FILE;
        if is_snap {
            unit = units.read(SNAP_UNIT)?;
            file = SNAP_FILE;
        }
        let options = docker::read(self.host, unit.as_ref().unwrap_or(&Unit::default()), file)?;
        Ok(Daemon {
            is_snap,
            unit,
            options,
        })
    }

    fn has_cdi_for_gpus(&self, options: &DockerOptions) -> bool {
        let mut folders = options.cdi_folders.clone();
        if folders.is_empty() {
            folders.extend(CDI_FOLDERS.map(str::to_owned));
        }
        for folder in folders {
            for name in self.names(&folder) {
                let is_specification = name.ends_with(".yaml") || name.ends_with(".json");
                if is_specification && self.text(&format!("{folder}/{name}")).contains(CDI_KIND) {
                    return true;
                }
            }
        }
        false
    }
}
