//! Whether Docker can give a container a GPU.

use super::{Check, Facts, Verdict};
use crate::config::docker::{DockerMistake, DockerOptions};
use crate::machine::inventory::{CONTAINER_TOOLKIT, DOCKER};

/// The version of Docker that learnt CDI, and the one that has it on unless told otherwise.
const FIRST_WITH_CDI: [u32; 1] = [25];
const CDI_BY_DEFAULT: [u32; 2] = [28, 2];

pub const CHECKS: &[Check] = &[("docker.runtime", runtime)];

fn runtime(facts: &Facts) -> Verdict {
    if facts.machine.gpus.is_empty() {
        return facts.without_gpu();
    }
    let docker = &facts.health.docker;
    if !facts.is_installed(DOCKER) && !docker.is_snap {
        return Verdict::not_applicable("Docker is not installed");
    }
    let options = match &docker.options {
        Ok(options) => options,
        Err(unreadable) => return Verdict::not_checked(unreadable.to_string()),
    };
    if let Some(DockerMistake { file, why }) = &options.mistake {
        return Verdict::warn(
            format!("dockerd will not start with {file}: {why}"),
            "correct it before Docker next restarts",
        );
    }
    let configure = facts
        .hints
        .other("nvidia-ctk runtime configure --runtime=docker");
    if !facts.is_installed(CONTAINER_TOOLKIT) && !docker.is_snap {
        return Verdict::warn(
            "Docker has no NVIDIA runtime, so containers get no GPU",
            format!("install nvidia-container-toolkit, then: {configure}"),
        );
    }
    if options.runtimes.iter().any(|name| name == "nvidia") {
        return Verdict::ok("the nvidia runtime is registered");
    }
    if docker.is_snap {
        return Verdict::warn(
            "Docker's snap has no NVIDIA runtime, so containers get no GPU",
            "`snap logs docker.nvidia-container-toolkit` says why",
        );
    }
    if docker.has_hook {
        return Verdict::ok("--gpus works through the toolkit; --runtime=nvidia is not registered");
    }
    if docker.has_cdi_specification && uses_cdi(facts, options) {
        return Verdict::ok(
            "--device nvidia.com/gpu=all works through CDI; --runtime=nvidia is not registered",
        );
    }
    Verdict::warn(
        "Docker has neither the NVIDIA runtime nor its hook",
        configure,
    )
}

/// A version that is not known is taken for a recent one.
fn uses_cdi(facts: &Facts, options: &DockerOptions) -> bool {
    let Some(version) = facts.machine.software.components.get(DOCKER) else {
        return false;
    };
    match options.cdi {
        Some(is_on) => is_on && !version.is_before(&FIRST_WITH_CDI),
        None => !version.is_before(&CDI_BY_DEFAULT),
    }
}
