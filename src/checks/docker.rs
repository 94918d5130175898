//! Whether Docker can give a container a GPU.

use super::{Check, Facts, Verdict};
use crate::machine::inventory::{CONTAINER_TOOLKIT, DOCKER};

pub const CHECKS: &[Check] = &[("docker.runtime", runtime)];

fn runtime(facts: &Facts) -> Verdict {
    if facts.machine.gpus.is_empty() {
        return facts.without_gpu();
    }
    if !facts.is_installed(DOCKER) {
        return Verdict::not_applicable("Docker is not installed");
    }
    let configure = facts
        .hints
        .other("nvidia-ctk runtime configure --runtime=docker");
    if !facts.is_installed(CONTAINER_TOOLKIT) {
        return Verdict::warn(
            "Docker has no NVIDIA runtime, so containers get no GPU",
            format!("install nvidia-container-toolkit, then: {configure}"),
        );
    }
    if facts.health.docker.config["runtimes"]["nvidia"].is_object() {
        return Verdict::ok("the nvidia runtime is registered");
    }
    if facts.health.docker.has_hook {
        return Verdict::ok("--gpus works through the toolkit; --runtime=nvidia is not registered");
    }
    Verdict::warn(
        "Docker has neither the NVIDIA runtime nor its hook",
        configure,
    )
}
