//! Python environments, from their `dist-info` folders. Importing torch would take seconds, and run a user's code.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::Version;
use crate::machine::Machine;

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
        let variable = |name| self.host.callers_variable(name);
        let on_path = self
            .search_path()
            .into_iter()
            .find(|folder| self.has(&format!("{folder}/python3")));
        let on_path = on_path.and_then(|folder| {
            Some(folder.strip_suffix("/bin")?.to_owned())
                .filter(|prefix| prefix.starts_with('/') && prefix != "/usr")
        });
        let own = [
            variable("VIRTUAL_ENV"),
            variable("CONDA_PREFIX"),
            on_path,
            variable("HOME").map(|home| format!("{home}/.local")),
        ];
        let mut prefixes: Vec<String> = vec![];
        for prefix in own
            .into_iter()
            .flatten()
            .chain(["/usr/local", "/usr", "/opt/conda", "/opt/venv"].map(str::to_owned))
        {
            if !prefixes.contains(&prefix) {
                prefixes.push(prefix);
            }
        }
        let versions = |prefix: &String| {
            let names = ["lib", "lib64"]
                .into_iter()
                .flat_map(|lib| self.names(&format!("{prefix}/{lib}")));
            let folders: BTreeSet<String> =
                names.filter(|name| name.starts_with("python3.")).collect();
            folders
                .into_iter()
                .map(|folder| self.python(prefix, &folder))
                .collect::<Vec<_>>()
        };
        let all: Vec<Python> = prefixes.iter().flat_map(versions).collect();
        // An environment with none of these packages is worth a line only if there is no other.
        let keep = if all.iter().all(|python| python.packages.is_empty()) {
            1
        } else {
            0
        };
        all.into_iter()
            .enumerate()
            .filter(|(index, python)| *index < keep || !python.packages.is_empty())
            .map(|(_, python)| python)
            .collect()
    }

    fn python(&self, prefix: &str, folder: &str) -> Python {
        let sites = [
            format!("{prefix}/lib/{folder}/site-packages"),
            format!("{prefix}/lib64/{folder}/site-packages"),
            format!("{prefix}/lib/{folder}/dist-packages"),
            format!("{prefix}/lib/python3/dist-packages"),
        ];
        let package = |entry: String| {
            let (name, version) = entry
                .strip_suffix(".dist-info")
                .or_else(|| entry.strip_suffix(".egg-info"))?
                .split_once('-')?;
            let name = name.to_lowercase();
            // tensorrt_cu12, tensorflow_cpu
            let plain = name
                .trim_end_matches(|c: char| c.is_ascii_digit())
                .trim_end_matches("_cu")
                .trim_end_matches("_cpu");
            (WANTED.contains(&name.as_str()) || WANTED.contains(&plain))
                .then(|| (name, Version(version.to_owned())))
        };
        Python {
            version: folder.trim_start_matches("python").to_owned(),
            prefix: prefix.to_owned(),
            packages: sites
                .iter()
                .flat_map(|site| self.names(site))
                .filter_map(package)
                .collect(),
            torch: sites
                .iter()
                .find_map(|site| self.torch(&format!("{site}/torch"))),
        }
    }

    fn torch(&self, folder: &str) -> Option<Torch> {
        let text = self.word(&format!("{folder}/version.py"))?;
        let line = text
            .lines()
            .find(|line| line.split([' ', ':', '=']).next() == Some("cuda"));
        let cuda = line
            .and_then(|line| line.split(['\'', '"']).nth(1))
            .map(|version| Version(version.to_owned()));
        let library = cuda.as_ref().and_then(|_| {
            self.host
                .read_bytes(&format!("{folder}/lib/libtorch_python.so"))
                .ok()
        });
        Some(Torch {
            cuda,
            architectures: architectures(&library.unwrap_or_default()),
        })
    }
}

/// The C string that `torch.cuda.get_arch_list()` splits: `sm_80 sm_90 compute_120`.
fn architectures(library: &[u8]) -> Vec<String> {
    let is_architecture = |word: &str| {
        let number = word
            .strip_prefix("sm_")
            .or_else(|| word.strip_prefix("compute_"));
        number.is_some_and(|number| number.trim_end_matches(['a', 'f']).parse::<u32>().is_ok())
    };
    let strings = memchr::memmem::find_iter(library, b"\0sm_").filter_map(|at| {
        std::ffi::CStr::from_bytes_until_nul(&library[at + 1..])
            .ok()?
            .to_str()
            .ok()
    });
    let list = strings
        .filter(|text| text.split_whitespace().all(is_architecture))
        .max_by_key(|text| text.len());
    list.unwrap_or_default()
        .split_whitespace()
        .map(str::to_owned)
        .collect()
}
