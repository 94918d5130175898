//! Whether the driver, CUDA, PyTorch and Docker fit these GPUs.

use super::Grade::{Fail, NotApplicable, NotChecked, Ok, Warn};
use super::{Check, Facts, Verdict};
use crate::machine::Module;
use crate::machine::inventory::{Gpu, Version};

pub const CHECKS: &[Check] = &[
    ("driver.uvm", uvm),
    ("driver.open_modules", open_modules),
    ("driver.version", driver),
    ("cuda.version", cuda),
    ("pytorch.build", pytorch),
    ("docker.runtime", docker),
];

/// The first driver and the first CUDA that know a Blackwell GPU.
fn first_support(gpu: &Gpu) -> Option<(u32, [u32; 2])> {
    let later = gpu.is_model(&["GB10", "B300", "GB300"]);
    gpu.is_blackwell().then_some(if later {
        (575, [12, 9])
    } else {
        (570, [12, 8])
    })
}

fn for_blackwell(facts: &Facts, judge: impl FnOnce(u32, [u32; 2]) -> Verdict) -> Verdict {
    let needs = facts.machine.gpus.iter().filter_map(first_support).max();
    needs.map_or_else(
        || NotApplicable.because("no Blackwell GPU"),
        |(driver, cuda)| judge(driver, cuda),
    )
}

fn uvm(facts: &Facts) -> Verdict {
    match facts.health.uvm {
        _ if facts.answering().next().is_none() => facts.without_gpu(),
        Module::Present => Ok.because("nvidia_uvm is loaded"),
        _ if facts.machine.provenance.container => Fail
            .because("there is no /dev/nvidia-uvm")
            .then("give the container the compute capability"),
        Module::Loadable if facts.health.loads_modules_on_demand => {
            Ok.because("the first CUDA program will load nvidia_uvm")
        }
        Module::Loadable => Warn
            .because("nvidia_uvm is not loaded, and only root's programs can load it")
            .then(
                facts
                    .hints
                    .other("modprobe nvidia_uvm, and install nvidia-modprobe"),
            ),
        Module::Missing => Fail
            .because("this kernel has no nvidia_uvm module, so CUDA cannot start")
            .then("reinstall the driver for this kernel"),
    }
}

fn open_modules(facts: &Facts) -> Verdict {
    for_blackwell(facts, |_, _| match facts.machine.software.open_modules {
        Some(true) => Ok.because("the open kernel modules"),
        Some(false) => Fail
            .because("Blackwell on the proprietary kernel modules")
            .then("install the driver's -open packages"),
        None => NotChecked.because("there is no /proc/driver/nvidia/version"),
    })
}

fn driver(facts: &Facts) -> Verdict {
    for_blackwell(facts, |least, _| match &facts.machine.software.driver {
        Some(version) if version.is_before(&[least]) => Fail
            .because(format!("driver {version} is older than this GPU"))
            .then(format!("install driver {least} or later")),
        Some(version) => Ok.because(version.to_string()),
        None => NotChecked.because("no driver is loaded"),
    })
}

fn cuda(facts: &Facts) -> Verdict {
    for_blackwell(facts, |_, least @ [major, minor]| {
        match &facts.machine.software.cuda {
            Some(version) if version.is_before(&least) => Warn
                .because(format!(
                    "the CUDA {version} toolkit cannot build for this GPU"
                ))
                .then(format!("install CUDA {major}.{minor} or later")),
            Some(version) => Ok.because(version.to_string()),
            None => NotApplicable.because("no toolkit in /usr/local/cuda"),
        }
    })
}

/// Machine code runs on later GPUs of its own major version only; PTX on any later GPU.
fn runs_on(architecture: &str, gpu: (u32, u32)) -> bool {
    let Some((kind, number)) = architecture.split_once('_') else {
        return false;
    };
    let Result::Ok(built) = number
        .trim_end_matches(['a', 'f'])
        .parse::<u32>()
        .map(|n| (n / 10, n % 10))
    else {
        return false;
    };
    match number.chars().last() {
        Some('a') => built == gpu,
        last => built <= gpu && (built.0 == gpu.0 || (kind == "compute" && last != Some('f'))),
    }
}

fn pytorch(facts: &Facts) -> Verdict {
    let Some((python, torch)) = facts
        .machine
        .software
        .python
        .iter()
        .find_map(|python| Some((python, python.torch.as_ref()?)))
    else {
        return NotApplicable.because("no PyTorch found");
    };
    let name = format!(
        "PyTorch {}in {}",
        python
            .packages
            .get("torch")
            .map(|version| format!("{version} "))
            .unwrap_or_default(),
        python.prefix
    );
    let next = "install a build from pytorch.org for this CUDA, or use NVIDIA's container";
    let judge = |gpu: &Gpu| {
        let Some(cuda): Option<&Version> = torch.cuda.as_ref() else {
            return Fail.because(format!("{name} is CPU-only")).then(next);
        };
        match gpu
            .details
            .as_ref()
            .and_then(|details| details.compute_capability)
            .filter(|_| !torch.architectures.is_empty())
        {
            Some(capability)
                if torch
                    .architectures
                    .iter()
                    .any(|built| runs_on(built, capability)) =>
            {
                Ok.because(format!("{name} is built for this GPU"))
            }
            Some((major, minor)) => Fail
                .because(format!(
                    "{name} is built for {}, not sm_{major}{minor}",
                    torch.architectures.join(" ")
                ))
                .then(next),
            None if gpu.is_blackwell() && cuda.is_before(&[12, 8]) => Fail
                .because(format!(
                    "{name} has CUDA {cuda}, which is older than Blackwell"
                ))
                .then(next),
            None => NotChecked.because(format!(
                "{name} has CUDA {cuda}, but its architectures could not be compared"
            )),
        }
    };
    Verdict::worst(facts.machine.gpus.iter().map(judge)).unwrap_or_else(|| facts.without_gpu())
}

fn docker(facts: &Facts) -> Verdict {
    let has = |name| facts.machine.software.components.contains_key(name);
    match () {
        () if facts.machine.gpus.is_empty() => facts.without_gpu(),
        () if !has("Docker") => NotApplicable.because("Docker is not installed"),
        () if !has("container toolkit") => Warn
            .because("Docker has no NVIDIA runtime, so containers get no GPU")
            .then(format!(
                "install nvidia-container-toolkit, then: {}",
                facts
                    .hints
                    .other("nvidia-ctk runtime configure --runtime=docker")
            )),
        () if facts.health.docker_config["runtimes"]["nvidia"].is_object() => {
            Ok.because("the nvidia runtime is registered")
        }
        () if facts.health.docker_hook => {
            Ok.because("--gpus works through the toolkit; --runtime=nvidia is not registered")
        }
        () => Warn
            .because("Docker has neither the NVIDIA runtime nor its hook")
            .then(
                facts
                    .hints
                    .other("nvidia-ctk runtime configure --runtime=docker"),
            ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_runs_on_later_gpus_of_its_family() {
        assert!(
            runs_on("sm_120", (12, 1))
                && runs_on("sm_80", (8, 9))
                && runs_on("compute_90", (12, 1))
        );
        assert!(
            !runs_on("sm_90", (10, 0)) && !runs_on("sm_100", (12, 1)) && !runs_on("sm_86", (8, 0))
        );
        assert!(!runs_on("compute_90a", (10, 0)) && !runs_on("sm_120a", (12, 1)));
    }
}
