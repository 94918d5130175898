//! The libraries and services that AI work leans on, and their versions.

use std::collections::BTreeMap;

use wildmatch::WildMatch;

use super::Version;
use crate::config::dpkg;
use crate::machine::Machine;

// The components that checks ask for.
pub const CONTAINER_TOOLKIT: &str = "container toolkit";
pub const DOCKER: &str = "Docker";
pub const FABRIC_MANAGER: &str = "Fabric Manager";
pub const NVLSM: &str = "NVLSM";

const LIBRARIES: [&str; 7] = [
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib64",
    "/usr/local/lib",
    "/usr/local/cuda/lib64",
    "/usr/lib",
    "/opt/nccl/lib",
];

struct Component {
    name: &'static str,
    /// Patterns for the names of its Debian packages.
    packages: &'static [&'static str],
    /// What shows that it is there, where there is no package.
    file: Evidence,
}

enum Evidence {
    /// The start of the file's name, which the version follows.
    Library(&'static str),
    Program(&'static str),
}

const COMPONENTS: &[Component] = &[
    Component {
        name: "GPUDirect Storage",
        packages: &[
            "nvidia-gds-*",
            "nvidia-fs",
            "nvidia-fs-dkms",
            "libcufile-??-*",
        ],
        file: Evidence::Library("libcufile.so."),
    },
    Component {
        name: "cuDNN",
        packages: &["libcudnn?", "libcudnn?-cuda-*"],
        file: Evidence::Library("libcudnn.so."),
    },
    Component {
        name: "NCCL",
        packages: &["libnccl2"],
        file: Evidence::Library("libnccl.so."),
    },
    Component {
        name: "TensorRT",
        packages: &["tensorrt", "libnvinfer?", "libnvinfer??"],
        file: Evidence::Library("libnvinfer.so."),
    },
    Component {
        name: "OFED",
        packages: &["doca-ofed", "mlnx-ofed-kernel-*"],
        file: Evidence::Program("ofed_info"),
    },
    Component {
        name: "DCGM",
        packages: &["datacenter-gpu-manager*"],
        file: Evidence::Program("nv-hostengine"),
    },
    Component {
        name: FABRIC_MANAGER,
        packages: &["nvidia-fabricmanager", "nvidia-fabricmanager-???"],
        file: Evidence::Program("nv-fabricmanager"),
    },
    Component {
        name: NVLSM,
        packages: &["nvlsm"],
        file: Evidence::Program("nvlsm"),
    },
    Component {
        name: "IMEX",
        packages: &["nvidia-imex*"],
        file: Evidence::Program("nvidia-imex"),
    },
    Component {
        name: DOCKER,
        packages: &["docker-ce", "docker.io", "moby-engine"],
        file: Evidence::Program("dockerd"),
    },
    Component {
        name: CONTAINER_TOOLKIT,
        packages: &["nvidia-container-toolkit", "nvidia-container-toolkit-base"],
        file: Evidence::Program("nvidia-ctk"),
    },
    Component {
        name: "Slurm",
        packages: &["slurmd", "slurm-smd-slurmd", "slurm-wlm"],
        file: Evidence::Program("slurmd"),
    },
    Component {
        name: "kubelet",
        packages: &["kubelet"],
        file: Evidence::Program("kubelet"),
    },
];

impl Component {
    fn packaged_version<'a>(&self, installed: &'a BTreeMap<String, String>) -> Option<&'a str> {
        for pattern in self.packages {
            let pattern = WildMatch::new(pattern);
            if let Some((_, version)) = installed.iter().rfind(|(name, _)| pattern.matches(name)) {
                return Some(version);
            }
        }
        None
    }
}

impl Machine<'_> {
    pub(super) fn components(&self) -> BTreeMap<&'static str, Version> {
        let installed = dpkg::installed(&self.files);
        let mut libraries = vec![];
        for folder in LIBRARIES {
            libraries.extend(self.names(folder));
        }
        let mut found = BTreeMap::new();
        for component in COMPONENTS {
            let version = component
                .packaged_version(&installed)
                .or_else(|| self.unpackaged_version(&component.file, &libraries));
            if let Some(version) = version {
                found.insert(component.name, Version(version.to_owned()));
            }
        }
        found
    }

    fn unpackaged_version<'a>(&self, file: &Evidence, libraries: &'a [String]) -> Option<&'a str> {
        match file {
            // Of `libnccl.so.2` and `libnccl.so.2.27.7`, the longer says more.
            Evidence::Library(start) => libraries
                .iter()
                .filter_map(|library| library.strip_prefix(start))
                .max_by_key(|version| version.len()),
            Evidence::Program(name) => self.has_program(name).then_some("installed"),
        }
    }
}
