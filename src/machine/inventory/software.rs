//! Installed software, as the package database and the files themselves tell.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use wildmatch::WildMatch;

use super::python::Python;
use crate::host::nvml::Versions;
use crate::machine::Machine;

const PROGRAMS: [&str; 5] = [
    "/usr/bin",
    "/usr/sbin",
    "/usr/local/bin",
    "/usr/local/sbin",
    "/snap/bin",
];
const LIBRARIES: [&str; 7] = [
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib64",
    "/usr/local/lib",
    "/usr/local/cuda/lib64",
    "/usr/lib",
    "/opt/nccl/lib",
];

/// A component's name, its Debian packages, and its program or library where there is no package.
const COMPONENTS: [(&str, &[&str], &str); 13] = [
    (
        "GPUDirect Storage",
        &[
            "nvidia-gds-*",
            "nvidia-fs",
            "nvidia-fs-dkms",
            "libcufile-??-*",
        ],
        "libcufile.so.",
    ),
    ("cuDNN", &["libcudnn?", "libcudnn?-cuda-*"], "libcudnn.so."),
    ("NCCL", &["libnccl2"], "libnccl.so."),
    (
        "TensorRT",
        &["tensorrt", "libnvinfer?", "libnvinfer??"],
        "libnvinfer.so.",
    ),
    ("OFED", &["doca-ofed", "mlnx-ofed-kernel-*"], "ofed_info"),
    ("DCGM", &["datacenter-gpu-manager*"], "nv-hostengine"),
    (
        "Fabric Manager",
        &["nvidia-fabricmanager", "nvidia-fabricmanager-???"],
        "nv-fabricmanager",
    ),
    ("NVLSM", &["nvlsm"], "nvlsm"),
    ("IMEX", &["nvidia-imex*"], "nvidia-imex"),
    (
        "Docker",
        &["docker-ce", "docker.io", "moby-engine"],
        "dockerd",
    ),
    (
        "container toolkit",
        &["nvidia-container-toolkit", "nvidia-container-toolkit-base"],
        "nvidia-ctk",
    ),
    (
        "Slurm",
        &["slurmd", "slurm-smd-slurmd", "slurm-wlm"],
        "slurmd",
    ),
    ("kubelet", &["kubelet"], "kubelet"),
];

#[derive(Debug, Serialize, JsonSchema)]
pub struct Software {
    pub os: Option<String>,
    /// DGX OS's update level, else its factory image.
    pub dgx_os: Option<String>,
    pub kernel: Option<String>,
    pub boot_parameters: Vec<String>,
    pub driver: Option<Version>,
    pub open_modules: Option<bool>,
    /// The newest CUDA that the driver can run.
    pub driver_cuda: Option<Version>,
    /// The toolkit in /usr/local/cuda.
    pub cuda: Option<Version>,
    pub nvcc_on_path: bool,
    pub components: BTreeMap<&'static str, Version>,
    /// The one that the caller's `python3` would use comes first.
    pub python: Vec<Python>,
}

/// As it was found, or `installed` where nothing gives a number.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Version(pub String);

impl Version {
    /// Its leading numbers: 2, 9, 0 of `2.9.0+cu130`.
    pub fn numbers(&self) -> Vec<u32> {
        let end = self
            .0
            .find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(self.0.len());
        self.0[..end]
            .split('.')
            .map_while(|part| part.parse().ok())
            .collect()
    }

    pub fn is_before(&self, other: &[u32]) -> bool {
        let numbers = self.numbers();
        !numbers.is_empty() && numbers.as_slice() < other
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// The last `NAME=value` of a shell-like file.
fn setting(text: &str, name: &str) -> Option<String> {
    text.lines()
        .rev()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
        .map(|value| value.trim().trim_matches(['"', '\'']).to_owned())
}

/// Installed packages with their upstream versions: without epoch and Debian revision.
fn packages(status: &str) -> BTreeMap<&str, &str> {
    let package = |stanza| {
        let field = |name| str::lines(stanza).find_map(|line| line.strip_prefix(name));
        let version = field("Version: ")?;
        let version = version
            .split_once(':')
            .map_or(version, |(_, rest)| rest)
            .split(['-', '+', '~'])
            .next()?;
        field("Status: ")?
            .ends_with(" installed")
            .then_some((field("Package: ")?, version))
    };
    status.split("\n\n").filter_map(package).collect()
}

impl Machine<'_> {
    pub(super) fn software(&self, nvml_works: bool) -> Software {
        let from_nvml = if nvml_works {
            self.host.nvml.versions()
        } else {
            Versions::default()
        };
        let banner = self.word("/proc/driver/nvidia/version");
        let in_banner = banner
            .iter()
            .flat_map(|text| text.split_whitespace())
            .find(|word| Version((*word).to_owned()).numbers().len() >= 2);
        let os = self
            .word("/etc/os-release")
            .or_else(|| self.word("/usr/lib/os-release"))
            .unwrap_or_default();
        let dgx = self.word("/etc/dgx-release").unwrap_or_default();
        Software {
            os: setting(&os, "PRETTY_NAME").or_else(|| {
                Some(format!(
                    "{} {}",
                    setting(&os, "ID")?,
                    setting(&os, "VERSION_ID")?
                ))
            }),
            dgx_os: setting(&dgx, "DGX_OTA_VERSION")
                .or_else(|| setting(&dgx, "DGX_SWBUILD_VERSION")),
            kernel: self
                .word("/proc/sys/kernel/osrelease")
                .or_else(|| Some(self.word("/proc/version")?.split(' ').nth(2)?.to_owned())),
            boot_parameters: self
                .word("/proc/cmdline")
                .unwrap_or_default()
                .split_whitespace()
                .map(str::to_owned)
                .collect(),
            driver: from_nvml
                .driver
                .or_else(|| self.word("/sys/module/nvidia/version"))
                .or(in_banner.map(str::to_owned))
                .map(Version),
            open_modules: banner
                .as_ref()
                .map(|text| text.contains("Open Kernel Module")),
            driver_cuda: from_nvml.cuda.map(Version),
            cuda: self.cuda_toolkit().map(Version),
            nvcc_on_path: self
                .search_path()
                .iter()
                .any(|folder| self.has(&format!("{folder}/nvcc"))),
            components: self.components(),
            python: self.pythons(),
        }
    }

    /// The caller's PATH says nothing about a tree.
    pub(super) fn search_path(&self) -> Vec<String> {
        match self.host.callers_variable("PATH") {
            Some(path) => path
                .split(':')
                .filter(|folder| folder.starts_with('/'))
                .map(str::to_owned)
                .collect(),
            _ => PROGRAMS.map(str::to_owned).into(),
        }
    }

    pub fn has_program(&self, name: &str) -> bool {
        PROGRAMS
            .iter()
            .any(|folder| self.has(&format!("{folder}/{name}")))
    }

    fn cuda_toolkit(&self) -> Option<String> {
        let manifest = self
            .word("/usr/local/cuda/version.json")
            .and_then(|text| serde_json::from_str::<serde_json::Value>(&text).ok());
        let listed =
            manifest.and_then(|manifest| Some(manifest["cuda"]["version"].as_str()?.to_owned()));
        listed.or_else(|| {
            Some(
                self.host
                    .resolve("/usr/local/cuda")
                    .ok()?
                    .rsplit_once("/cuda-")?
                    .1
                    .to_owned(),
            )
        })
    }

    fn components(&self) -> BTreeMap<&'static str, Version> {
        let status = self.text("/var/lib/dpkg/status");
        let packages = packages(&status);
        let libraries: Vec<String> = LIBRARIES
            .iter()
            .flat_map(|folder| self.names(folder))
            .collect();
        let find = |(name, patterns, file): &(&'static str, &[&str], &str)| {
            let in_package = |pattern: &&str| {
                let pattern = WildMatch::new(pattern);
                packages
                    .iter()
                    .rfind(|(package, _)| pattern.matches(package))
                    .map(|(_, version)| *version)
            };
            let in_name = || {
                libraries
                    .iter()
                    .filter_map(|library| {
                        library.strip_prefix(file).filter(|_| file.ends_with('.'))
                    })
                    .max_by_key(|it| it.len())
            };
            let version = patterns
                .iter()
                .find_map(in_package)
                .or_else(in_name)
                .or_else(|| self.has_program(file).then_some("installed"))?;
            Some((*name, Version(version.to_owned())))
        };
        COMPONENTS.iter().filter_map(find).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removed_package_is_not_installed() {
        let status = "Package: docker-ce\nStatus: install ok installed\nVersion: 5:28.3.3-1~ubuntu\n\n\
                      Package: kubelet\nStatus: deinstall ok config-files\nVersion: 1.31.0-1\n\n\
                      Package: nvlsm\nStatus: install ok not-installed\nVersion: 1\n";
        assert_eq!(packages(status), BTreeMap::from([("docker-ce", "28.3.3")]));
    }
}
