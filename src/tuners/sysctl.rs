//! Any ordinary key under /proc/sys.

use super::by_rule;
use super::field::{Switch, Written};
use super::sysctl_policy::settable;
use crate::error::{Invalid, nearest};
use crate::host::Reading;
use crate::knob::kinds::twins::Pair;
use crate::knob::{Knob, Name, Syntax, SysctlKey, Value};
use crate::machine::{Machine, Module};
use crate::target::{Key, Request, Rule, Setting, Target, Tuner};
use crate::units::IdSet;

/// A sysctl takes one write of at most a page.
const LONGEST: usize = 4095;

pub fn key(path: &[&str], machine: &Machine) -> Result<Key, Invalid> {
    // In net.ipv4.conf."eth0.100".arp_ignore, the quoted dot belongs to the name.
    let inner = |(index, part): (usize, &&str)| match index > 0 && index + 1 < path.len() {
        true => part.replace('.', "/"),
        false => (*part).to_owned(),
    };
    let key = settable(
        &path
            .iter()
            .enumerate()
            .map(inner)
            .collect::<Vec<_>>()
            .join("."),
    )?;
    Ok(Key::new(match key.name() {
        "vm.nr_hugepages" => {
            let Ok(Some(page)) = machine.meminfo("Hugepagesize") else {
                let message = "vm.nr_hugepages counts pages of the default size, which /proc/meminfo does not give";
                return Err(Invalid::new(
                    message,
                    "name the size, as in hugepages.pools.2MiB",
                ));
            };
            format!("hugepages.pools.{page}")
        }
        name => name.to_owned(),
    }))
}

pub fn value(key: &Key, written: &Written) -> Result<String, Invalid> {
    let text = match written {
        Written::List(fields) => fields.join(" "),
        other => other.to_string().trim().to_owned(),
    };
    if text.len() > LONGEST || text.contains(|c: char| c.is_control() && c != '\t') {
        return Err(Invalid::new(
            format!("the value of {key} is not one short line"),
            "remove line breaks and control characters",
        ));
    }
    match syntax(key) {
        Syntax::Ranges => return Ok(text.parse::<IdSet>()?.to_string()),
        Syntax::Mask if IdSet::from_mask(&text).is_none() => {
            return Err(Invalid::new(
                format!("{key} takes a hex mask, not `{text}`"),
                "write it like \"f0\", without 0x",
            ));
        }
        Syntax::Mask | Syntax::Words => return Ok(text),
        Syntax::Fields | Syntax::Text => {}
    }
    let value = match text.parse() {
        // The one key that takes these words as they are.
        Ok(Switch(on)) if &**key != "kernel.printk_devkmsg" => u8::from(on).to_string(),
        _ if key.ends_with("mask") || key.ends_with("bitmap") => text,
        _ => text
            .split_whitespace()
            .map(decimal)
            .collect::<Option<Result<Vec<_>, _>>>()
            .transpose()?
            .map_or(text, |fields| fields.join(" ")),
    };
    match (Pair::of(key).map(Pair::names), value.parse::<u64>()) {
        (Some(_), Err(_)) => Err(Invalid::new(
            format!("{key} takes one whole number, not `{value}`"),
            "write digits only",
        )),
        (Some([ratio, amount]), Ok(0)) if amount == &**key => Err(Invalid::new(
            format!("{amount} cannot be set to 0"),
            format!("set {ratio} instead; that clears it"),
        )),
        _ => Ok(value),
    }
}

/// None for a word that is no number.
fn decimal(word: &str) -> Option<Result<String, Invalid>> {
    if let Some(hex) = word.strip_prefix("0x") {
        return i128::from_str_radix(hex, 16)
            .ok()
            .map(|number| Ok(number.to_string()));
    }
    let number: i128 = word.parse().ok()?;
    Some(
        match word.trim_start_matches(['-', '+']).starts_with('0') && number.unsigned_abs() > 7 {
            true => Err(Invalid::new(
                format!("`{word}` is ambiguous: the kernel reads a leading 0 as octal"),
                "write it without the zero",
            )),
            false => Ok(number.to_string()),
        },
    )
}

pub fn is_ordered(key: &Key, value: &str) -> bool {
    Pair::of(key).is_none()
        && syntax(key) == Syntax::Fields
        && Value::new(value).numbers().is_some()
}

fn syntax(key: &Key) -> Syntax {
    key.parse::<SysctlKey>()
        .map_or(Syntax::Fields, |key| key.syntax())
}

pub fn settings(target: &Target, machine: &Machine) -> Vec<Setting> {
    by_rule(target.of(Tuner::Sysctl), |rule| {
        let aims = match settable(&rule.key) {
            Ok(key) => aims(key, rule, target, machine)?,
            Err(invalid) => vec![Request::Refused(invalid)],
        };
        Ok(aims
            .into_iter()
            .map(|aim| Setting::new(rule, aim))
            .collect())
    })
}

fn aims(key: SysctlKey, rule: &Rule, target: &Target, machine: &Machine) -> Reading<Vec<Request>> {
    if let Some((pair, number)) = Pair::of(&rule.key).zip(rule.value.parse().ok()) {
        return Ok(vec![Request::Set(
            Knob::from(crate::knob::kinds::twins::Twins { pair }),
            pair.value(&rule.key, number),
        )]);
    }
    let set = Request::Set(
        crate::knob::kinds::sysctl::Sysctl::new(machine.host, key)?.into(),
        Value::new(&rule.value),
    );
    let Some(name) = module_for(rule, machine)? else {
        return Ok(vec![set]);
    };
    Ok(match machine.module(&name)? {
        Module::Missing => vec![Request::Unsupported(format!(
            "this kernel has no {name} module"
        ))],
        Module::Loadable
            if machine.host.takes_actions()
                && target.rule(&format!("devices.modules.{name}")).is_none() =>
        {
            vec![
                Request::Set(
                    Knob::from(crate::knob::kinds::module::Module { name }),
                    Value::new("loaded"),
                ),
                set,
            ]
        }
        Module::Loadable | Module::Present => vec![set],
    })
}

/// The module behind a congestion control that the kernel does not offer yet.
fn module_for(rule: &Rule, machine: &Machine) -> Reading<Option<Name>> {
    if &*rule.key != "net.ipv4.tcp_congestion_control" {
        return Ok(None);
    }
    match machine.sysctl("net/ipv4/tcp_available_congestion_control")? {
        Some(offered) if !offered.split(' ').any(|name| name == rule.value) => {
            Ok(Name::new(&format!("tcp_{}", rule.value)))
        }
        _ => Ok(None),
    }
}

/// A key that this kernel lacks may be right on another machine, so a likely slip is only a warning.
pub fn warnings(target: &Target, machine: &Machine) -> Vec<String> {
    let slip = |rule: &Rule| {
        let key = rule.key.parse::<SysctlKey>().ok()?;
        if machine.host.exists(&key.path()) != Ok(false)
            || key.require_host_value(machine.host).is_err()
        {
            return None;
        }
        let known = machine.sysctl_names();
        let same_name = known
            .iter()
            .find(|name| name.rsplit('.').next() == rule.key.rsplit('.').next());
        let near = nearest(&rule.key, known.iter().map(String::as_str))
            .filter(|near| strsim::damerau_levenshtein(near, &rule.key) <= 2);
        Some(format!(
            "this kernel has no {}; did you mean {}?",
            rule.key,
            near.or(same_name.map(String::as_str))?
        ))
    };
    target
        .of(Tuner::Sysctl)
        .filter(|rule| rule.about.location.is_some())
        .filter_map(slip)
        .collect()
}
