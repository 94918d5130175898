//! Whether the driver, CUDA and PyTorch fit these GPUs.

use super::{Check, Facts, Verdict};
use crate::machine::ModuleState;
use crate::machine::inventory::{GpuFacts, Python, Torch};

pub const CHECKS: &[Check] = &[
    ("driver.uvm", uvm),
    ("driver.open_modules", open_modules),
    ("driver.version", driver),
    ("cuda.version", cuda),
    ("pytorch.build", pytorch),
];

/// The first driver and the first CUDA that support a GPU.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Minimum {
    driver: u32,
    cuda: [u32; 2],
}

const FIRST_BLACKWELL: Minimum = Minimum {
    driver: 570,
    cuda: [12, 8],
};
const LATER_BLACKWELL: Minimum = Minimum {
    driver: 575,
    cuda: [12, 9],
};

/// None for a GPU before Blackwell.
fn minimum_for(gpu: &GpuFacts) -> Option<Minimum> {
    if !gpu.is_blackwell() {
        None
    } else if gpu.is_model(&["GB10", "B300", "GB300"]) {
        Some(LATER_BLACKWELL)
    } else {
        Some(FIRST_BLACKWELL)
    }
}

fn blackwell_minimum(facts: &Facts) -> Option<Minimum> {
    facts.machine.gpus.iter().filter_map(minimum_for).max()
}

fn no_blackwell() -> Verdict {
    Verdict::not_applicable("no Blackwell GPU")
}

fn uvm(facts: &Facts) -> Verdict {
    if !facts.any_gpu_answers() {
        return facts.without_gpu();
    }
    match facts.health.uvm {
        ModuleState::Present => Verdict::ok("nvidia_uvm is loaded"),
        ModuleState::Loadable | ModuleState::Missing if facts.machine.provenance.container => {
            Verdict::fail(
                "there is no /dev/nvidia-uvm",
                "give the container the compute capability",
            )
        }
        ModuleState::Loadable if facts.health.loads_modules_on_demand => {
            Verdict::ok("the first CUDA program will load nvidia_uvm")
        }
        ModuleState::Loadable => Verdict::warn(
            "nvidia_uvm is not loaded, and only root's programs can load it",
            facts
                .hints
                .other("modprobe nvidia_uvm, and install nvidia-modprobe"),
        ),
        ModuleState::Missing => Verdict::fail(
            "this kernel has no nvidia_uvm module, so CUDA cannot start",
            "reinstall the driver for this kernel",
        ),
    }
}

fn open_modules(facts: &Facts) -> Verdict {
    if !facts.machine.gpus.iter().any(GpuFacts::is_blackwell) {
        return no_blackwell();
    }
    match facts.machine.software.open_modules {
        Some(true) => Verdict::ok("the open kernel modules"),
        Some(false) => Verdict::fail(
            "Blackwell on the proprietary kernel modules",
            "install the driver's -open packages",
        ),
        None => Verdict::not_checked("there is no /proc/driver/nvidia/version"),
    }
}

fn driver(facts: &Facts) -> Verdict {
    let Some(minimum) = blackwell_minimum(facts) else {
        return no_blackwell();
    };
    let Some(version) = &facts.machine.software.driver else {
        return Verdict::not_checked("no driver is loaded");
    };
    if version.is_before(&[minimum.driver]) {
        return Verdict::fail(
            format!("driver {version} is older than this GPU"),
            format!("install driver {} or later", minimum.driver),
        );
    }
    Verdict::ok(version.to_string())
}

fn cuda(facts: &Facts) -> Verdict {
    let Some(minimum) = blackwell_minimum(facts) else {
        return no_blackwell();
    };
    let Some(version) = &facts.machine.software.cuda else {
        return Verdict::not_applicable("no toolkit in /usr/local/cuda");
    };
    if version.is_before(&minimum.cuda) {
        let [major, minor] = minimum.cuda;
        return Verdict::warn(
            format!("the CUDA {version} toolkit cannot build for this GPU"),
            format!("install CUDA {major}.{minor} or later"),
        );
    }
    Verdict::ok(version.to_string())
}

/// Whether code built for `sm_90` or `compute_120f` runs on a GPU of this compute capability.
fn runs_on(architecture: &str, capability: (u32, u32)) -> bool {
    let Some((kind, version)) = architecture.split_once('_') else {
        return false;
    };
    let Ok(number) = version.trim_end_matches(['a', 'f']).parse::<u32>() else {
        return false;
    };
    let built_for = (number / 10, number % 10);
    // The suffix `a` ties code to one architecture, and `f` to one family.
    if version.ends_with('a') {
        return built_for == capability;
    }
    // PTX runs on any later GPU, and machine code only on those of its own major version.
    let is_portable_ptx = kind == "compute" && !version.ends_with('f');
    let is_same_family = built_for.0 == capability.0;
    built_for <= capability && (is_portable_ptx || is_same_family)
}

fn pytorch(facts: &Facts) -> Verdict {
    for python in &facts.machine.software.python {
        if let Some(torch) = &python.torch {
            let name = pytorch_name(python);
            let gpus = &facts.machine.gpus;
            let verdicts = gpus.iter().map(|gpu| pytorch_on(gpu, torch, &name));
            return Verdict::worst(verdicts).unwrap_or_else(|| facts.without_gpu());
        }
    }
    Verdict::not_applicable("no PyTorch found")
}

fn pytorch_name(python: &Python) -> String {
    match python.packages.get("torch") {
        Some(version) => format!("PyTorch {version} in {}", python.prefix),
        None => format!("PyTorch in {}", python.prefix),
    }
}

fn pytorch_on(gpu: &GpuFacts, torch: &Torch, name: &str) -> Verdict {
    const REINSTALL: &str =
        "install a build from pytorch.org for this CUDA, or use NVIDIA's container";
    let Some(cuda) = &torch.cuda else {
        return Verdict::fail(format!("{name} is CPU-only"), REINSTALL);
    };
    let architectures = &torch.architectures;
    if let Some(details) = &gpu.details
        && let Some(capability) = details.compute_capability
        && !architectures.is_empty()
    {
        if architectures.iter().any(|built| runs_on(built, capability)) {
            return Verdict::ok(format!("{name} is built for this GPU"));
        }
        let built = architectures.join(" ");
        let (major, minor) = capability;
        let evidence = format!("{name} is built for {built}, not sm_{major}{minor}");
        return Verdict::fail(evidence, REINSTALL);
    }
    if gpu.is_blackwell() && cuda.is_before(&FIRST_BLACKWELL.cuda) {
        let evidence = format!("{name} has CUDA {cuda}, which is older than Blackwell");
        return Verdict::fail(evidence, REINSTALL);
    }
    Verdict::not_checked(format!(
        "{name} has CUDA {cuda}, but its architectures could not be compared"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_runs_on_later_gpus_of_its_family() {
        assert!(runs_on("sm_120", (12, 1)));
        assert!(runs_on("sm_80", (8, 9)));
        assert!(runs_on("compute_90", (12, 1)));
        assert!(!runs_on("sm_90", (10, 0)));
        assert!(!runs_on("sm_100", (12, 1)));
        assert!(!runs_on("sm_86", (8, 0)));
        assert!(!runs_on("compute_90a", (10, 0)));
        assert!(!runs_on("sm_120a", (12, 1)));
    }
}
