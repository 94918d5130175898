//! Loading kernel modules.

use wildmatch::WildMatch;

use super::field::{Expanded, Inputs};
use super::spelling::one_of;
use crate::config::modprobe_d::{self, ModuleDirective, kernel_name};
use crate::config::module_index::{self, ListedModule};
use crate::error::{Invalid, nearest};
use crate::knob::Name;
use crate::knob::kinds::module::Module;
use crate::machine::Machine;
use crate::target::{FIRST_MODULES, Obstacle, Rule};
use crate::units::Switch;

/// The kernel's limit for a module's name.
const LONGEST: usize = 55;

/// What loading does, and the modules that it is said of. A pattern with a `/` is for their path.
const HARMFUL: [(&str, &[&str]); 4] = [
    (
        "takes the GPUs from NVIDIA's driver",
        &["nouveau", "nova", "nova_core", "nvidiafb", "rivafb"],
    ),
    (
        "is a watchdog, which can reset the machine",
        &[
            "*/watchdog/*",
            "*wdt",
            "*_tco",
            "softdog",
            "ipmi_watchdog",
            "hangcheck_timer",
        ],
    ),
    (
        "tests the kernel, by load or by faults",
        &[
            "*torture*",
            "test_*",
            "*_test",
            "*_selftest",
            "*kunit*",
            "*_inject",
            "dmatest",
            "einj",
            "lkdtm",
            "mtd_*test",
            "rcuscale",
            "refscale",
            "tcrypt",
        ],
    ),
    ("writes every key press to the kernel's log", &["evbug"]),
];

/// The kernel's name for a module.
pub fn parse_name(text: &str) -> Result<String, Invalid> {
    if !is_plain_name(text) || text.len() > LONGEST {
        return Err(Invalid::new(
            format!("{text:?} is not the name of a module"),
            "write it as lsmod shows it, like \"tcp_bbr\", without a path, an ending or options",
        ));
    }
    Ok(kernel_name(text))
}

pub fn is_plain_name(text: &str) -> bool {
    let has_plain_start = text.starts_with(|c: char| c != '-');
    has_plain_start
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

pub fn parse(text: &str) -> Result<String, Invalid> {
    one_of("a module", text, &FIRST_MODULES).or_else(|_| parse_name(text))
}

pub fn settings(rule: &Rule, &Inputs { machine, .. }: &Inputs) -> Expanded {
    let Switch(on) = rule.value.parse()?;
    if !on {
        return Ok(vec![]);
    }
    let name = Name::try_from(parse(rule.key.part().unwrap_or_default())?)?;
    if machine.is_module_present(&name)? {
        return Ok(vec![rule.met("it is loaded")]);
    }
    let is_peermem = &*name == "nvidia_peermem";
    if is_peermem && machine.has_unified_memory()? {
        return Err(Obstacle::unsupported(
            "GPUDirect RDMA does not work on a GB10",
        ));
    }
    let installed = module_index::loadable(machine.host)?;
    let Some(listed) = installed.iter().find(|listed| listed.is(&name)) else {
        return Err(missing(&name, &installed));
    };
    require_harmless(listed)?;
    if !FIRST_MODULES.contains(&&*name) {
        require_allowed(&name, machine)?;
    }
    if !machine.host.takes_actions() {
        return Err(Obstacle::unsupported("no module is loaded under --root"));
    }
    if is_peermem && !machine.accepts_peer_memory()? {
        let why = "this RDMA stack has no peer memory; NCCL can use DMA-BUF";
        return Err(Obstacle::unsupported(why));
    }
    Ok(vec![rule.set(Module { name }, Module::loaded())])
}

/// A module that this kernel lacks may be right on another machine, so a likely slip is no error.
pub fn missing(name: &str, installed: &[ListedModule]) -> Obstacle {
    let mut why = "this kernel has no such module".to_owned();
    if let Some(near) = nearest(name, installed.iter().map(|listed| &*listed.name))
        && strsim::damerau_levenshtein(&near.to_lowercase(), &name.to_lowercase()) <= 2
    {
        why += &format!("; did you mean {near}?");
    }
    Obstacle::Unsupported(why)
}

fn require_harmless(module: &ListedModule) -> Result<(), Obstacle> {
    match harm_of_loading(&module.name, &module.path) {
        Some(harm) => Err(Obstacle::refused(
            format!("the module {} is refused: it {harm}", module.name),
            "remove it from the profile; if you need it, load it yourself with modprobe",
        )),
        None => Ok(()),
    }
}

/// In words that follow the module's name. `path` is empty where it is not known.
pub fn harm_of_loading(name: &str, path: &str) -> Option<&'static str> {
    for (harm, patterns) in HARMFUL {
        for pattern in patterns {
            let subject = if pattern.contains('/') { path } else { name };
            if WildMatch::new(pattern).matches(subject) {
                return Some(harm);
            }
        }
    }
    None
}

/// modprobe would load a blacklisted module that is asked for by name, but its owner has said no.
fn require_allowed(name: &str, machine: &Machine) -> Result<(), Obstacle> {
    let ban = ModuleDirective::Bans(name.to_owned());
    let lines = modprobe_d::read(machine.host)?;
    match lines.iter().find(|line| line.directive == ban) {
        Some(line) => Err(Obstacle::Unsupported(format!(
            "{} keeps it from being loaded",
            line.source
        ))),
        None => Ok(()),
    }
}
