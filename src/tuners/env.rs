//! The files that carry variables to Docker, systemd, login shells, NCCL and enroot.

use super::variables::{self, ENROOT, is_nccl, nccl_doubt, yields_to};
use super::{Written, secrets};
use crate::error::{Failure, Invalid};
use crate::host::quoted;
use crate::knob::{Knob, ManagedFile};
use crate::machine::Machine;
use crate::target::{Reach, Request, Rule, Scope, Setting, Target, Tuner};

const TOPO_FILE: &str = "env.NCCL_TOPO_FILE";
/// Half of what the kernel gives a program for its variables and arguments together.
const LARGEST_TOTAL: usize = 1 << 20;

type Variable<'a> = (&'a str, &'a Rule);

pub fn variables(target: &Target) -> impl Iterator<Item = Variable<'_>> {
    target.below("env").filter(|(_, rule)| &*rule.key != ENROOT)
}

pub fn settings(target: &Target, machine: &Machine) -> Vec<Setting> {
    let enroot = target.rule(ENROOT).is_some_and(|rule| rule.value == "true");
    let refused: Vec<Setting> = variables(target)
        .filter_map(|(name, rule)| {
            Some(Setting::new(
                rule,
                Request::Refused(check(name, rule, enroot).err()?),
            ))
        })
        .collect();
    if !refused.is_empty() {
        return refused;
    }
    if let Err(invalid) = check_total(target) {
        return vec![Setting::shared(Tuner::Env, Request::Refused(invalid))];
    }
    let all: Vec<Variable> = variables(target).collect();
    let (nccl, shell): (Vec<_>, Vec<_>) = all
        .iter()
        .filter(|(_, rule)| rule.scope == Reach::Host)
        .partition(|(name, _)| is_nccl(name));
    let assignments = lines(&all, assignment);
    let names = |chosen: &[Variable]| {
        chosen
            .iter()
            .map(|(name, _)| *name)
            .collect::<Vec<_>>()
            .join(" ")
    };

    let files = [
        (
            !all.is_empty(),
            ManagedFile::Env.holding(&assignments),
            assignments.clone(),
        ),
        (
            !shell.is_empty(),
            ManagedFile::Shell.holding(&shell_script(&shell)),
            names(&shell),
        ),
        (
            !nccl.is_empty(),
            (
                Knob::from(crate::knob::kinds::nccl_block::NcclBlock {}),
                crate::knob::kinds::nccl_block::NcclBlock::value(&lines(&nccl, assignment)),
            ),
            names(&nccl),
        ),
        (
            enroot && !all.is_empty(),
            ManagedFile::EnrootEnv.holding(&assignments),
            names(&all),
        ),
    ];
    let wanted = files.into_iter().filter(|(wanted, ..)| *wanted);
    let mut settings: Vec<Setting> = wanted
        .map(|(_, (knob, value), holds)| {
            Setting::file(Tuner::Env, knob, value).noting(holds.trim_end())
        })
        .collect();

    if let Some(rule) = target.rule(TOPO_FILE) {
        if let Some(why) = missing_topology(target, machine) {
            settings.push(Setting::new(rule, Request::Unsupported(why)));
        } else if enroot {
            let (knob, value) = ManagedFile::EnrootMounts.holding(&format!(
                "{0} {0} none x-create=file,bind,ro,nofail\n",
                rule.value
            ));
            settings.push(
                Setting::file(Tuner::Env, knob, value).noting(format!("mounts {}", rule.value)),
            );
        }
    }
    settings
}

/// Every variable within `scope`, job-scoped ones included.
pub fn job_variables(target: &Target, scope: &Scope) -> Result<Vec<(String, String)>, Failure> {
    check_total(target).map_err(|invalid| invalid.at(None))?;
    let checked = |(name, rule): Variable| {
        check(name, rule, false)
            .map(|()| (name.to_owned(), rule.value.clone()))
            .map_err(|invalid| invalid.at(None))
    };
    variables(target)
        .filter(|(_, rule)| scope.includes(&rule.key))
        .map(checked)
        .collect()
}

/// Checked again here, since a stored target reaches these files without passing a profile's parser.
fn check(name: &str, rule: &Rule, enroot: bool) -> Result<(), Invalid> {
    variables::value(
        &variables::key(&[name])?,
        &Written::Text(rule.value.clone()),
    )?;
    let unfit = rule.value.contains(['$', '`', '"', '\'', '#'])
        || (&*rule.key == TOPO_FILE && rule.value.contains(' '));
    if enroot && unfit {
        let message = format!("enroot's files cannot carry the value of {name} as plain text");
        return Err(Invalid::new(
            message,
            "remove $, #, quotes and backticks from it (and spaces from a path), or set enroot = false",
        ));
    }
    Ok(())
}

fn check_total(target: &Target) -> Result<(), Invalid> {
    // The kernel also counts each one's `=`, its NUL and a pointer to it.
    let total: usize = variables(target)
        .map(|(name, rule)| name.len() + rule.value.len() + 10)
        .sum();
    if total > LARGEST_TOTAL {
        let message = "the variables take over 1 MiB together, which leaves programs too little room to start";
        return Err(Invalid::new(
            message,
            "put long values in files, and name those",
        ));
    }
    Ok(())
}

fn lines(chosen: &[Variable], line: impl Fn(&Variable) -> String) -> String {
    chosen
        .iter()
        .map(|variable| line(variable) + "\n")
        .collect()
}

fn assignment((name, rule): &Variable) -> String {
    format!("{name}={}", rule.value)
}

fn shell_script(chosen: &[Variable]) -> String {
    let line = |(name, rule): &Variable| {
        let is_set: String = yields_to(name)
            .iter()
            .map(|name| format!("${{{name}+set}}"))
            .collect();
        format!(
            "[ -n \"{is_set}\" ] || export {name}={}",
            quoted(&rule.value)
        )
    };
    format!(
        "# A value that you have set yourself wins.\n{}",
        lines(chosen, line)
    )
}

fn missing_topology(target: &Target, machine: &Machine) -> Option<String> {
    let path = &target.rule(TOPO_FILE)?.value;
    (!machine.has(path))
        .then(|| format!("NCCL_TOPO_FILE names {path}, which is missing; NCCL would go on without it and not say so"))
}

pub fn warnings(target: &Target, machine: &Machine) -> Vec<String> {
    let literal = variables(target)
        .filter(|(_, rule)| rule.value.contains('$') || rule.value.starts_with('~'));
    let literal = literal.map(|(name, _)| {
        format!("the value of {name} is taken as it is: $ and ~ are not expanded")
    });
    variables(target)
        .filter_map(|(name, rule)| nccl_doubt(name, &rule.value))
        .chain(literal)
        .chain(secrets::warnings(target))
        .chain(missing_topology(target, machine))
        .collect()
}
