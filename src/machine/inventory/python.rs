//! Python environments, from their `dist-info` folders. Importing torch would take seconds, and
//! would run a user's code.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;

use schemars::JsonSchema;
use serde::Serialize;

use super::Version;
use crate::machine::Machine;

const SYSTEM_PREFIXES: [&str; 4] = ["/usr/local", "/usr", "/opt/conda", "/opt/venv"];

const WANTED: [&str; 15] = [
    "nvidia_nccl",
    "nvidia_cudnn",
    "torch",
    "jax",
    "tensorflow",
    "vllm",
    "sglang",
    "tensorrt",
    "tensorrt_llm",
    "triton",
    "flash_attn",
    "flash_attn_3",
    "flashinfer_python",
    "xformers",
    "transformer_engine",
];

#[derive(Debug, Serialize, JsonSchema)]
pub struct Python {
    /// `3.12`
    pub version: String,
    pub prefix: String,
    pub packages: BTreeMap<String, Version>,
    pub torch: Option<Torch>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Torch {
    /// The CUDA that it was built with; none for a CPU-only build.
    pub cuda: Option<Version>,
    /// `sm_90`, `compute_120`. Empty where the build does not say.
    pub architectures: Vec<String>,
}

impl Machine<'_> {
    pub(super) fn pythons(&self) -> Vec<Python> {
        let mut pythons = vec![];
        for prefix in self.python_prefixes() {
            let mut folders = BTreeSet::new();
            folders.extend(self.names(&format!("{prefix}/lib")));
            folders.extend(self.names(&format!("{prefix}/lib64")));
            folders.retain(|name| name.starts_with("python3."));
            for folder in folders {
                pythons.push(self.python(&prefix, &folder));
            }
        }
        // An environment with none of these packages is worth a line only if there is no other.
        if pythons.iter().all(|python| python.packages.is_empty()) {
            pythons.truncate(1);
        } else {
            pythons.retain(|python| !python.packages.is_empty());
        }
        pythons
    }

    /// The caller's own come first.
    fn python_prefixes(&self) -> Vec<String> {
        let mut prefixes = vec![];
        prefixes.extend(self.host.callers_variable("VIRTUAL_ENV"));
        prefixes.extend(self.host.callers_variable("CONDA_PREFIX"));
        if let Some(folder) = self.folder_on_path_with("python3")
            && let Some(prefix) = folder.strip_suffix("/bin")
            && !["", "/usr"].contains(&prefix)
        {
            prefixes.push(prefix.to_owned());
        }
        if let Some(home) = self.host.callers_variable("HOME") {
            prefixes.push(format!("{home}/.local"));
        }
        prefixes.extend(SYSTEM_PREFIXES.map(str::to_owned));
        let mut seen = BTreeSet::new();
        prefixes.retain(|prefix| seen.insert(prefix.clone()));
        prefixes
    }

    fn python(&self, prefix: &str, folder: &str) -> Python {
        let sites = [
            format!("{prefix}/lib/{folder}/site-packages"),
            format!("{prefix}/lib64/{folder}/site-packages"),
            format!("{prefix}/lib/{folder}/dist-packages"),
            format!("{prefix}/lib/python3/dist-packages"),
        ];
        let mut packages = BTreeMap::new();
        for site in &sites {
            for entry in self.names(site) {
                packages.extend(wanted_package(&entry));
            }
        }
        Python {
            version: folder.trim_start_matches("python").to_owned(),
            prefix: prefix.to_owned(),
            packages,
            torch: sites
                .iter()
                .find_map(|site| self.torch(&format!("{site}/torch"))),
        }
    }

    fn torch(&self, folder: &str) -> Option<Torch> {
        let cuda = cuda_version(&self.word(&format!("{folder}/version.py"))?);
        let mut library = vec![];
        if cuda.is_some() {
            let path = format!("{folder}/lib/libtorch_python.so");
            library = self.host.read_bytes(&path).unwrap_or_default();
        }
        Some(Torch {
            cuda,
            architectures: architectures(&library),
        })
    }
}

/// The name and version in a folder's name such as `torch-2.9.0.dist-info`.
fn wanted_package(entry: &str) -> Option<(String, Version)> {
    let stem = entry
        .strip_suffix(".dist-info")
        .or_else(|| entry.strip_suffix(".egg-info"))?;
    let (name, version) = stem.split_once('-')?;
    let name = name.to_lowercase();
    // tensorrt_cu12, tensorflow_cpu
    let plain = name
        .trim_end_matches(|c: char| c.is_ascii_digit())
        .trim_end_matches("_cu")
        .trim_end_matches("_cpu");
    if !WANTED.contains(&name.as_str()) && !WANTED.contains(&plain) {
        return None;
    }
    Some((name, Version(version.to_owned())))
}

/// From a line of torch's version.py such as `cuda: Optional[str] = '13.0'`.
fn cuda_version(version_py: &str) -> Option<Version> {
    let line = version_py
        .lines()
        .find(|line| line.split([' ', ':', '=']).next() == Some("cuda"))?;
    let quoted = line.split(['\'', '"']).nth(1)?;
    Some(Version(quoted.to_owned()))
}

/// The C string that `torch.cuda.get_arch_list()` splits: `sm_80 sm_90 compute_120`.
fn architectures(library: &[u8]) -> Vec<String> {
    let mut longest = "";
    for nul in memchr::memmem::find_iter(library, b"\0sm_") {
        if let Ok(string) = CStr::from_bytes_until_nul(&library[nul + 1..])
            && let Ok(text) = string.to_str()
            && text.len() >= longest.len()
            && text.split_whitespace().all(is_architecture)
        {
            longest = text;
        }
    }
    longest.split_whitespace().map(str::to_owned).collect()
}

fn is_architecture(word: &str) -> bool {
    let Some(number) = word.strip_prefix("sm_").or(word.strip_prefix("compute_")) else {
        return false;
    };
    number.trim_end_matches(['a', 'f']).parse::<u32>().is_ok()
}
