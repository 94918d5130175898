//! Kernel boot parameters, as one drop-in for GRUB.

mod costs;
mod guards;
mod loader;
mod policy;
mod spelling;

use super::field::{Inputs, OpenSection};
use crate::config::cmdline::{CommandLine, HUGE_PAGE_NAMES};
use crate::config::grub::GrubDefaults;
use crate::host::Host;
use crate::knob::Kind;
use crate::knob::kinds::boot_parameters::BootParameters;
use crate::machine::Machine;
use crate::target::{Key, Obstacle, Request, Rule, Setting, Tuner};

pub const SECTION: OpenSection = OpenSection {
    key: spelling::key,
    value: spelling::value,
    is_ordered: |_| false,
};

/// Rules that hold or fail together: a single one, or all those for huge pages.
struct Group<'a> {
    rules: Vec<&'a Rule>,
    parameters: CommandLine,
}

/// How this machine boots.
struct Boot {
    running: CommandLine,
    /// What our drop-in adds now.
    ours: CommandLine,
    /// What GRUB is to add without our drop-in.
    theirs: GrubDefaults,
    /// Why a drop-in would have no effect here.
    other_loader: Option<String>,
}

pub fn settings(inputs: &Inputs) -> Vec<Setting> {
    let host = inputs.machine.host;
    let groups = groups(inputs);
    let boot = match Boot::read(host) {
        Ok(boot) => boot,
        Err(obstacle) => return blocked(&groups, &obstacle),
    };

    let mut settings = vec![];
    let mut added = vec![];
    for group in groups {
        if let Some(why) = boot.already_has(host, &group.parameters) {
            settings.extend(group.rules.iter().map(|rule| rule.met(&why)));
        } else if let Err(obstacle) = guards::check(&group.parameters, &boot, inputs) {
            settings.extend(blocked(&[group], &obstacle));
        } else {
            added.push(group);
        }
    }
    // The file is written whole or not at all.
    if added.is_empty() || settings.iter().any(Setting::is_undecided) {
        return settings;
    }
    let mut parameters = CommandLine::default();
    for group in &added {
        parameters.0.extend_from_slice(&group.parameters.0);
    }
    match guards::check_whole_line(host, &parameters, &boot) {
        Ok(()) => settings.push(drop_in(&parameters, inputs.machine)),
        Err(obstacle) => settings.extend(blocked(&added, &obstacle)),
    }
    settings
}

fn groups<'a>(inputs: &Inputs<'a>) -> Vec<Group<'a>> {
    let mut groups = vec![];
    let mut huge_pages = vec![];
    for rule in inputs.target.of(Tuner::Cmdline) {
        if HUGE_PAGE_NAMES.contains(&spelling::name(&rule.key)) {
            huge_pages.push(rule);
        } else {
            groups.push(Group {
                rules: vec![rule],
                parameters: CommandLine(spelling::parameters(rule)),
            });
        }
    }
    if !huge_pages.is_empty() {
        groups.push(Group {
            parameters: paired(&huge_pages),
            rules: huge_pages,
        });
    }
    groups
}

/// The default size, and then each size with its count.
fn paired(rules: &[&Rule]) -> CommandLine {
    let mut placed = vec![];
    for rule in rules {
        let name = spelling::name(&rule.key);
        let place_in_pair = HUGE_PAGE_NAMES.iter().position(|known| *known == name);
        for (pair, parameter) in spelling::parameters(rule).into_iter().enumerate() {
            placed.push((pair, place_in_pair, parameter));
        }
    }
    placed.sort_by_key(|(pair, place_in_pair, _)| (*pair, *place_in_pair));
    CommandLine(
        placed
            .into_iter()
            .map(|(.., parameter)| parameter)
            .collect(),
    )
}

fn blocked(groups: &[Group], obstacle: &Obstacle) -> Vec<Setting> {
    let rules = groups.iter().flat_map(|group| &group.rules);
    rules.map(|rule| rule.blocked(obstacle.clone())).collect()
}

fn drop_in(parameters: &CommandLine, machine: &Machine) -> Setting {
    let request = Request::Set(BootParameters {}.into(), BootParameters::value(parameters));
    let mut setting = Setting::shared(Key::new(BootParameters::SETTING), request)
        .with_summary(format!("adds {parameters}"));
    // As a note, they reach apply and JSON too, whatever the profile says of its own.
    let costs = costs::of(parameters, machine);
    if !costs.is_empty() {
        setting.note = Some(format!("cost: {}", costs.join("\ncost: ")));
    }
    setting
}

impl Boot {
    fn read(host: &Host) -> Result<Self, Obstacle> {
        let running = CommandLine::running(host)?;
        let file = BootParameters {}
            .read(host)
            .map_err(|fault| Obstacle::Unknown(fault.to_string()))?;
        let ours = BootParameters::in_value(&file);
        // One boot by another way must not take away a drop-in that the next boot needs.
        let other_loader = if ours.is_empty() {
            loader::why_not_grub(host, &running)?
        } else {
            None
        };
        Ok(Self {
            theirs: GrubDefaults::read(host, "", &running)?,
            running,
            ours,
            other_loader,
        })
    }

    /// Why `wanted` needs nothing of ours. What our drop-in has stays in it, so that a reboot does
    /// not change what the file should hold.
    fn already_has(&self, host: &Host, wanted: &CommandLine) -> Option<String> {
        if !self.running.lacks(wanted).is_empty() || self.ours.lacks(wanted).is_empty() {
            return None;
        }
        if self.other_loader.is_some() {
            return Some("the kernel has it".to_owned());
        }
        let theirs = self.theirs.command_line();
        if !theirs.lacks(wanted).is_empty() || loader::next_boot_lacks(host, wanted) {
            return None;
        }
        let last = theirs.named(&wanted.0.last()?.name).pop();
        match last {
            Some(parameter) => Some(format!("{} sets it", self.theirs.origin(parameter))),
            None => Some("GRUB sets it".to_owned()),
        }
    }
}
